import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.apache.flink.core.fs.Path.fromLocalFile;

import corepost.flink.Blocks;
import corepost.flink.CorepostOperator;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.enumerate.NonSplittingRecursiveEnumerator;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;

/** Counts a file's words in a Flink cluster, with the counting in count_words.c. */
public final class WordCount {
    public static void main(String[] args) throws Exception {
        Path file = input(args);
        try (Cluster cluster = new Cluster()) {
            Path results = cluster.work.resolve("results");
            StreamExecutionEnvironment env = cluster.environment(2, Map.of());
            write(countNatively(read(env, file)), results);
            cluster.join(cluster.submit(env));
            System.out.write(report(results).getBytes(ISO_8859_1));
        }
        System.exit(System.out.checkError() ? 1 : 0);
    }

    /** The file that the one argument names. Exits with a message if it cannot be read. */
    static Path input(String[] args) {
        if (args.length != 1 || args[0].isEmpty()) {
            System.err.println("name one text file: FILE=path");
            System.exit(2);
        }
        Path file = Path.of(args[0]);
        if (!Files.isRegularFile(file) || !Files.isReadable(file)) {
            System.err.println(file + ": not a readable file");
            System.exit(1);
        }
        return file.toAbsolutePath();
    }

    static SingleOutputStreamOperator<String> read(StreamExecutionEnvironment env, Path file) {
        FileSource<String> source =
                FileSource.forRecordStreamFormat(new Words(), fromLocalFile(file.toFile()))
                        // By default Flink passes over a file whose name begins with "." or "_".
                        .setFileEnumerator(() -> new NonSplittingRecursiveEnumerator(any -> true))
                        .build();
        return env.fromSource(source, WatermarkStrategy.noWatermarks(), "read").uid("read");
    }

    /** From words to one "count, tab, word" line for each, at the end of the input. */
    static DataStream<String> countNatively(DataStream<String> words) {
        String library = Cluster.library("count_words");
        SimpleStringSchema bytes = new SimpleStringSchema(ISO_8859_1);
        return words.keyBy(word -> word)
                .transform("count", Types.STRING, new CorepostOperator<>(library, "", bytes, bytes))
                .uid("count");
    }

    /** The same from pieces of text that cut no word, in the block form. */
    static <T> DataStream<String> countInBlocks(DataStream<T> text, SerializationSchema<T> encoder) {
        return Blocks.from(text, encoder, Cluster.library("combine_words"), "")
                .into(Cluster.library("count_words"), "sums", new SimpleStringSchema(ISO_8859_1))
                .uid("count");
    }

    static void write(DataStream<String> lines, Path folder) {
        SimpleStringEncoder<String> encoder = new SimpleStringEncoder<>(ISO_8859_1.name());
        FileSink<String> sink =
                FileSink.forRowFormat(fromLocalFile(folder.toFile()), encoder)
                        .withBucketAssigner(new BasePathBucketAssigner<>())
                        .build();
        lines.sinkTo(sink).uid("write");
    }

    /** The lines that the job committed, by falling count and then by bytes. */
    static String report(Path folder) throws IOException {
        List<String> lines = new ArrayList<>();
        try (var parts = Files.newDirectoryStream(Files.createDirectories(folder), "part-*")) {
            for (Path part : parts) {
                lines.addAll(Files.readAllLines(part, ISO_8859_1));
            }
        }
        Comparator<String> byCount =
                Comparator.comparingLong(line -> Long.parseLong(line, 0, line.indexOf('\t'), 10));
        return lines.stream()
                .sorted(byCount.reversed().thenComparing(Comparator.naturalOrder()))
                .map(line -> line + "\n")
                .collect(Collectors.joining());
    }
}
