import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Comparator;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The native windows of {@link HotItems}, on bids out of order, against a count of every window. */
record KnownBids(Path pool, String expected) implements RecoveryTest.Job {
    private static final int PIECES = 10_000, PER_PIECE = 20;

    static KnownBids write(Path folder) throws IOException {
        Random random = new Random(1);
        ByteArrayOutputStream events = new ByteArrayOutputStream();
        Map<Long, Map<Long, Long>> windows = new TreeMap<>(Comparator.reverseOrder());
        for (int i = 0; i < PIECES * PER_PIECE; i++) {
            // The auctions all have four digits, so that they sort alike as numbers and as text.
            long auction = 1000 + random.nextInt(300), time = 10_000 + i + random.nextInt(2000);
            events.write(Events.encode(Events.BID, auction, time));
            for (long start = time - time % 2000; start > time - 10_000; start -= 2000) {
                windows.computeIfAbsent(start, first -> new TreeMap<>()).merge(auction, 1L, Long::sum);
            }
        }
        StringBuilder rows = new StringBuilder();
        windows.forEach(
                (start, counts) -> {
                    counts.values().retainAll(Collections.singleton(Collections.max(counts.values())));
                    counts.forEach((auction, count) -> rows.append(start + "\t" + auction + "\t" + count + "\n"));
                });
        return new KnownBids(Files.write(folder.resolve("bids"), events.toByteArray()), rows.toString());
    }

    @Override
    public DataStream<String> build(StreamExecutionEnvironment env, RecoveryTest test) {
        var numbers = test.brake(env.fromSequence(0, PIECES - 1).setParallelism(1).uid("numbers"));
        return HotItems.inBlocks(Replay.of(numbers, pool, new Events(PER_PIECE, PIECES, 1)));
    }

    @Override
    public long records() {
        return PIECES;
    }
}
