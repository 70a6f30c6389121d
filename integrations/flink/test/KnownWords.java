import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.stream.Collectors;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The example's job, in either form, on a text whose counts are known from how it is made. */
record KnownWords(Path file, String expected, boolean inBlocks) implements RecoveryTest.Job {
    private static final int WORDS = 500_000;

    static KnownWords write(Path folder, boolean inBlocks) throws IOException {
        Random random = new Random(1);
        Map<String, Long> counts = new HashMap<>();
        StringBuilder text = new StringBuilder("\u00EF\u00BB\u00BF");
        for (int i = 0; i < WORDS; i++) {
            String tail = Integer.toString(random.nextInt(1 + random.nextInt(20_000)), 36) + "\u00C9".repeat(i % 2);
            counts.merge("w" + tail, 1L, Long::sum);
            text.append(i % 3 == 0 ? "W" : "w").append(tail).append(i % 9 == 0 ? ".\r\n" : " ");
        }
        var byCount = Map.Entry.<String, Long>comparingByValue().reversed();
        String expected =
                counts.entrySet().stream()
                        .sorted(byCount.thenComparing(Map.Entry.comparingByKey()))
                        .map(entry -> entry.getValue() + "\t" + entry.getKey() + "\n")
                        .collect(Collectors.joining());
        return new KnownWords(Files.writeString(folder.resolve("_text"), text, ISO_8859_1), expected, inBlocks);
    }

    @Override
    public DataStream<String> build(StreamExecutionEnvironment env, RecoveryTest test) {
        DataStream<String> words = test.brake(WordCount.read(env, file).setParallelism(1));
        return inBlocks
                ? WordCount.countInBlocks(words, new SimpleStringSchema(ISO_8859_1))
                : WordCount.countNatively(words);
    }

    @Override
    public long records() {
        return WORDS;
    }
}
