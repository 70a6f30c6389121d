package corepost.flink;

import java.io.OutputStream;
import org.apache.flink.util.function.FunctionWithException;

/** A chain's snapshot behind snapshot.c. It stays in native memory, and any one thread may write it. */
final class NativeSnapshot extends NativePeer implements AutoCloseable {
    private long handle;
    private FunctionWithException<Integer, OutputStream, Exception> parts;

    void adopt(long pending) {
        handle = pending;
    }

    /**
     * Waits until the snapshot is finished, and writes each part to the stream that {@code parts}
     * opens for its key group. They come in rising order, and last, as -1, what belongs to none.
     */
    void write(FunctionWithException<Integer, OutputStream, Exception> parts) throws Exception {
        this.parts = parts;
        write(handle);
    }

    @Override
    public void close() {
        free(handle);
        handle = 0;
    }

    /** snapshot.c calls this, and closes the stream. */
    private OutputStream onPart(int keyGroup) throws Exception {
        return parts.apply(keyGroup);
    }

    private native void write(long handle) throws Exception;

    private static native void free(long handle);
}
