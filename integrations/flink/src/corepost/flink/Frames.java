package corepost.flink;

import static java.lang.invoke.MethodHandles.byteArrayViewVarHandle;
import static java.nio.ByteOrder.LITTLE_ENDIAN;

import java.lang.annotation.Native;
import java.lang.invoke.VarHandle;
import java.util.Arrays;

/**
 * Records laid end to end, as they cross to native code and as they lie in a block. Each frame is
 * the record's size, its key hash, its timestamp, and then its bytes.
 */
final class Frames {
    @Native static final int HEADER = 16;

    /** The most bytes in a batch or a block, unless it is a single record. */
    @Native static final int BATCH = 32 * 1024;

    private static final VarHandle INT = byteArrayViewVarHandle(int[].class, LITTLE_ENDIAN);
    private static final VarHandle LONG = byteArrayViewVarHandle(long[].class, LITTLE_ENDIAN);

    private Frames() {}

    /** Writes a frame at {@code at}, and returns its end. */
    static int put(byte[] frames, int at, byte[] record, int keyHash, long timestamp) {
        INT.set(frames, at, record.length);
        INT.set(frames, at + 4, keyHash);
        LONG.set(frames, at + 8, timestamp);
        System.arraycopy(record, 0, frames, at + HEADER, record.length);
        return at + HEADER + record.length;
    }

    static int end(byte[] frames, int at) {
        return at + HEADER + (int) INT.get(frames, at);
    }

    static int keyHash(byte[] frames, int at) {
        return (int) INT.get(frames, at + 4);
    }

    static long timestamp(byte[] frames, int at) {
        return (long) LONG.get(frames, at + 8);
    }

    static byte[] record(byte[] frames, int at) {
        return Arrays.copyOfRange(frames, at + HEADER, end(frames, at));
    }
}
