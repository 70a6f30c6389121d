import static java.nio.charset.StandardCharsets.ISO_8859_1;

import corepost.flink.CorepostOperator;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A word count on a text whose counts are known from how it is made. */
record KnownWords(Path file, String expected, UnaryOperator<DataStream<String>> count) implements RecoveryTest.Job {
    private static final int WORDS = 500_000;

    static KnownWords write(Path folder, UnaryOperator<DataStream<String>> count) throws IOException {
        Random random = new Random(1);
        Map<String, Long> counts = new HashMap<>();
        StringBuilder text = new StringBuilder("\u00EF\u00BB\u00BF");
        for (int i = 0; i < WORDS; i++) {
            String tail = Integer.toString(random.nextInt(1 + random.nextInt(20_000)), 36) + "\u00C9".repeat(i % 2);
            tail = "x".repeat(i % 7 == 0 ? 12 + i % 5 : 0) + tail; // Some differ only after 16 bytes.
            counts.merge("w" + tail, 1L, Long::sum);
            text.append(i % 3 == 0 ? "W" : "w").append(tail).append(i % 9 == 0 ? ".\r\n" : " ");
        }
        var byCount = Map.Entry.<String, Long>comparingByValue().reversed();
        String expected =
                counts.entrySet().stream()
                        .sorted(byCount.thenComparing(Map.Entry.comparingByKey()))
                        .map(entry -> entry.getValue() + "\t" + entry.getKey() + "\n")
                        .collect(Collectors.joining());
        return new KnownWords(Files.writeString(folder.resolve("_text"), text, ISO_8859_1), expected, count);
    }

    static DataStream<String> inBlocks(DataStream<String> words) {
        return WordCount.countInBlocks(words, new SimpleStringSchema(ISO_8859_1));
    }

    static DataStream<String> inKeyedState(DataStream<String> words) {
        var text = new SimpleStringSchema();
        var tally = new CorepostOperator<>(Cluster.library("tally"), "", text, text);
        return words.keyBy(word -> word).transform("tally", Types.STRING, tally).uid("tally");
    }

    @Override
    public DataStream<String> build(StreamExecutionEnvironment env, RecoveryTest test) {
        return count.apply(test.brake(WordCount.read(env, file).setParallelism(1)));
    }

    @Override
    public long records() {
        return WORDS;
    }
}
