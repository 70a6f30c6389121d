import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.file.StandardOpenOption.APPEND;

import java.io.IOException;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Consumer;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;

/** Counts the words in about {@code bytes} of a text that repeats. */
record WordRace(Path text, long bytes, Combining combining) implements Race {
    /** How a Java subtask counts before the shuffle. With NONE, Java splits the text for both sides. */
    enum Combining {
        TUNED,
        ORDINARY,
        NONE
    }

    private static final int PIECE = 16 * 1024;

    /** Each byte in lower case, or 0 if it is no part of a word. */
    private static final byte[] LOWER = new byte[256];

    static {
        for (int next = 0; next < LOWER.length; next++) {
            LOWER[next] = (byte) (next >= 0x80 ? next : Character.isLetterOrDigit(next) ? Character.toLowerCase(next) : 0);
        }
    }

    /** Copies a file, as often as it takes to fill some pieces. */
    static Path prepare(Path file, Path folder) throws IOException {
        Path text = Files.copy(file, folder.resolve("text"));
        text.toFile().setWritable(true);
        Files.writeString(text, "\n", APPEND);
        while (Files.size(text) < 64 * PIECE) {
            Files.write(text, Files.readAllBytes(text), APPEND);
        }
        return text;
    }

    @Override
    public DataStream<String> job(StreamExecutionEnvironment env, boolean natively) {
        DataStream<byte[]> pieces = Replay.of(env.fromSequence(0, bytes / PIECE), text, WordRace::piece);
        if (combining != Combining.NONE && natively) {
            return WordCount.countInBlocks(pieces, new Bytes());
        } else if (combining != Combining.NONE) {
            return pieces.transform("combine", Types.TUPLE(Types.STRING, Types.LONG), new Combine(combining))
                    .keyBy(counted -> counted.f0, Types.STRING)
                    .process(new Count<>(counted -> counted.f1), Types.STRING);
        }
        DataStream<String> words = pieces.flatMap((piece, out) -> split(piece, out::collect), Types.STRING);
        return natively
                ? WordCount.countNatively(words)
                : words.keyBy(word -> word).process(new Count<>(word -> 1), Types.STRING);
    }

    @Override
    public long items(String lines) {
        return lines.lines().mapToLong(line -> Long.parseLong(line.split("\t")[0])).sum();
    }

    private static byte[] piece(ByteBuffer text, long number) {
        int index = (int) (number % (text.limit() / PIECE)), start = cut(text, index * PIECE);
        byte[] piece = new byte[cut(text, (index + 1) * PIECE) - start];
        text.get(start, piece);
        return piece;
    }

    /** The first place from {@code at} on that is not inside a word. */
    private static int cut(ByteBuffer text, int at) {
        while (at > 0 && LOWER[text.get(at - 1) & 0xFF] != 0) {
            at++;
        }
        return at;
    }

    static void split(byte[] piece, Consumer<String> words) {
        for (int next = 0; next < piece.length; next++) {
            int start = next;
            while (next < piece.length && (piece[next] = LOWER[piece[next] & 0xFF]) != 0) {
                next++;
            }
            if (next > start) {
                words.accept(new String(piece, start, next - start, ISO_8859_1));
            }
        }
    }

    /** What combine_words.c does. */
    private static final class Combine extends AbstractStreamOperator<Tuple2<String, Long>>
            implements OneInputStreamOperator<byte[], Tuple2<String, Long>> {
        private static final long serialVersionUID = 1;
        private final Combining combining;
        private transient WordSums sums;

        Combine(Combining combining) {
            this.combining = combining;
        }

        @Override
        public void open() {
            sums = combining == Combining.TUNED ? new WordSums.Tuned() : new WordSums.Ordinary();
        }

        @Override
        public void processElement(StreamRecord<byte[]> piece) {
            sums.count(piece.getValue(), this::emit);
        }

        @Override
        public void prepareSnapshotPreBarrier(long id) {
            sums.drain(this::emit);
        }

        @Override
        public void processWatermark(Watermark watermark) {
            sums.drain(this::emit);
            output.emitWatermark(watermark);
        }

        private void emit(String word, long count) {
            output.collect(new StreamRecord<>(Tuple2.of(word, count)));
        }
    }

    private interface Weight<T> extends Serializable {
        long of(T record);
    }

    /** What count_words.c does, with Flink's own state and timers. */
    private static final class Count<T> extends KeyedProcessFunction<String, T, String> {
        private static final long serialVersionUID = 1;
        private final Weight<T> weight;
        private transient ValueState<Long> count;

        Count(Weight<T> weight) {
            this.weight = weight;
        }

        @Override
        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        @Override
        public void processElement(T record, Context context, Collector<String> out) throws Exception {
            Long seen = count.value();
            if (seen == null) {
                context.timerService().registerEventTimeTimer(Long.MAX_VALUE);
            }
            count.update((seen == null ? 0 : seen) + weight.of(record));
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
            out.collect(count.value() + "\t" + context.getCurrentKey());
            count.clear();
        }
    }
}
