import static java.nio.ByteOrder.LITTLE_ENDIAN;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * NEXMark's events, {@code perPiece} at a time, each as three numbers: its kind, auction and time.
 * Laps and watermarks are those of tests/nexmark/QUERIES.md. Flink gives each of the source's {@code
 * subtasks} a range of the numbers below {@code pieces}; they take turns, to stay close in event time.
 */
record Events(int perPiece, long pieces, int subtasks) implements Replay.Format {
    static final int SIZE = 24, AUCTION = 8, TIME = 16;
    static final long BID = 2;

    private static final List<String> KINDS = List.of("Person", "Auction", "Bid");
    private static final long AUCTIONS_A_LAP = 60_000, MILLIS_A_LAP = 100_000, WATERMARK_LAG = 4000;

    /** Parses the generator's lines into a pool. */
    static Path prepare(Path lines, Path folder) throws IOException {
        Path pool = folder.resolve("events");
        try (var events = new ObjectMapper().readerFor(JsonNode.class).<JsonNode>readValues(lines.toFile());
                var out = new BufferedOutputStream(Files.newOutputStream(pool))) {
            while (events.hasNext()) {
                JsonNode event = events.next();
                String kind = event.fieldNames().next();
                JsonNode body = event.get(kind);
                out.write(encode(KINDS.indexOf(kind), body.path("auction").asLong(), body.get("date_time").asLong()));
            }
        }
        return pool;
    }

    static byte[] encode(long kind, long auction, long time) {
        return view(new byte[SIZE]).putLong(kind).putLong(auction).putLong(time).array();
    }

    static ByteBuffer view(byte[] piece) {
        return ByteBuffer.wrap(piece).order(LITTLE_ENDIAN);
    }

    @Override
    public byte[] piece(ByteBuffer pool, long number) {
        long share = pieces / subtasks, start = (number % share * subtasks + number / share) * perPiece * SIZE;
        long lap = start / pool.limit();
        byte[] piece = new byte[perPiece * SIZE];
        pool.get((int) (start % pool.limit()), piece);
        ByteBuffer events = view(piece);
        for (int at = 0; at < piece.length; at += SIZE) {
            events.putLong(at + AUCTION, events.getLong(at + AUCTION) + lap * AUCTIONS_A_LAP);
            events.putLong(at + TIME, events.getLong(at + TIME) + lap * MILLIS_A_LAP);
        }
        return piece;
    }

    @Override
    public long watermark(byte[] piece) {
        return view(piece).getLong(piece.length - SIZE + TIME) - WATERMARK_LAG;
    }
}
