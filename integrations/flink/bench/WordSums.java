import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.function.ObjLongConsumer;

/** Counts the words in pieces of text, before the shuffle. */
interface WordSums {
    int MOST_WORDS = 1 << 17;

    /** May call {@link #drain} with {@code out} to make room. */
    void count(byte[] piece, ObjLongConsumer<String> out);

    void drain(ObjLongConsumer<String> out);

    /** As most would write it: a string for each word, and a {@code HashMap}. */
    final class Ordinary implements WordSums {
        private final Map<String, long[]> counts = new HashMap<>();

        @Override
        public void count(byte[] piece, ObjLongConsumer<String> out) {
            WordRace.split(piece, word -> counts.computeIfAbsent(word, first -> new long[1])[0]++);
            if (counts.size() > MOST_WORDS) {
                drain(out);
            }
        }

        @Override
        public void drain(ObjLongConsumer<String> out) {
            counts.forEach((word, count) -> out.accept(word, count[0]));
            counts.clear();
        }
    }

    /**
     * With the tricks of combine_words.c and word_sums.h. It lowers 8 bytes at a time where they lower
     * 16, as Java 17's vector instructions are not a stable interface.
     */
    final class Tuned implements WordSums {
        private static final VarHandle LONG = MethodHandles.byteArrayViewVarHandle(long[].class, LITTLE_ENDIAN);
        private static final long ONES = 0x0101010101010101L, TOPS = ONES << 7, ODD = 0x9E3779B97F4A7C15L;
        private static final int STRETCH = 64, HEAD = 16, SLOT_BITS = 18, SLOTS = 1 << SLOT_BITS;

        /** Where an entry's fields are. */
        private static final int SLOT_AND_SIZE = 0, COUNT = 8, TEXT = 16;

        /** 0, or 1 more than where an entry starts. */
        private final int[] slots = new int[SLOTS];

        private byte[] entries = {}, text = {};
        private int[] edges = {};
        private int used, words;

        @Override
        public void count(byte[] piece, ObjLongConsumer<String> out) {
            if (text.length < piece.length + STRETCH) {
                text = new byte[2 * piece.length + STRETCH];
                edges = new int[text.length];
            }
            System.arraycopy(piece, 0, text, 0, piece.length);
            Arrays.fill(text, piece.length, piece.length + STRETCH, (byte) 0);
            for (int edge = 0, end = findWords(piece.length); edge < end; edge += 2) {
                if (words == MOST_WORDS) {
                    drain(out);
                }
                countOnce(edges[edge], edges[edge + 1] - edges[edge]);
            }
        }

        @Override
        public void drain(ObjLongConsumer<String> out) {
            for (int at = 0, size; at < used; at += roomFor(size)) {
                size = (int) get(entries, at + SLOT_AND_SIZE);
                slots[(int) (get(entries, at + SLOT_AND_SIZE) >>> 32)] = 0;
                out.accept(new String(entries, at + TEXT, size, ISO_8859_1), get(entries, at + COUNT));
            }
            Arrays.fill(entries, 0, used, (byte) 0);
            used = words = 0;
        }

        /** Lowers the text, notes where each word starts and ends, and returns the number of notes. */
        private int findWords(int size) {
            int found = 0;
            long before = 0;
            for (int at = 0; at <= size; at += STRETCH) {
                long bits = 0;
                for (int next = 0; next < STRETCH; next += 8) {
                    bits |= lower(at + next) << next;
                }
                for (long changes = bits ^ (bits << 1 | before); changes != 0; changes &= changes - 1) {
                    edges[found++] = at + Long.numberOfTrailingZeros(changes);
                }
                before = bits >>> (STRETCH - 1);
            }
            return found;
        }

        /** Lowers 8 bytes. Returns a bit for each, set if it is part of a word. */
        private long lower(int at) {
            long bytes = get(text, at), ascii = bytes & ~TOPS;
            long letters = within(ascii | 0x20 * ONES, 'a', 'z') & ~bytes;
            LONG.set(text, at, bytes | letters >>> 2);
            return ((letters | within(ascii, '0', '9') | bytes & TOPS) >>> 7) * 0x0102040810204080L >>> 56;
        }

        /** The top bit of each byte that is in the range. */
        private static long within(long ascii, char first, char last) {
            return ascii + (0x80 - first) * ONES & ~(ascii + (0x7F - last) * ONES) & TOPS;
        }

        private void countOnce(int start, int size) {
            long low = get(text, start) & mask(size), high = get(text, start + 8) & mask(size - 8);
            long hash = low * ODD;
            hash = (hash ^ hash >>> 32 ^ high) * ODD;
            for (int next = HEAD; next < size; next++) {
                hash = (hash ^ text[start + next]) * ODD;
            }
            int slot = (int) (hash >>> (64 - SLOT_BITS));
            for (; slots[slot] != 0; slot = (slot + 1) & (SLOTS - 1)) {
                int at = slots[slot] - 1, known = at + TEXT;
                if ((int) get(entries, at + SLOT_AND_SIZE) == size
                        && get(entries, known) == low
                        && get(entries, known + 8) == high
                        && (size <= HEAD || Arrays.equals(entries, known, known + size, text, start, start + size))) {
                    LONG.set(entries, at + COUNT, get(entries, at + COUNT) + 1);
                    return;
                }
            }
            add(slot, start, size);
        }

        private void add(int slot, int start, int size) {
            if (entries.length < used + roomFor(size)) {
                entries = Arrays.copyOf(entries, 2 * (used + roomFor(size)));
            }
            LONG.set(entries, used + SLOT_AND_SIZE, (long) slot << 32 | size);
            LONG.set(entries, used + COUNT, 1L);
            System.arraycopy(text, start, entries, used + TEXT, size);
            slots[slot] = used + 1;
            used += roomFor(size);
            words++;
        }

        /** Keeps the first {@code size} of 8 bytes, with no branch. */
        private static long mask(int size) {
            int half = 4 * Math.max(0, Math.min(size, 8));
            return ~(-1L << half << half);
        }

        private static int roomFor(int size) {
            return TEXT + (size + HEAD - 1) / HEAD * HEAD;
        }

        private static long get(byte[] bytes, int at) {
            return (long) LONG.get(bytes, at);
        }
    }
}
