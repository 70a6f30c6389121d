package corepost.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.OutputStream;
import org.apache.flink.util.function.FunctionWithException;

/** A chain's snapshot behind snapshot.c. It stays in native memory, and any one thread may write it. */
final class NativeSnapshot extends NativePeer implements AutoCloseable {
    private long handle;
    private FunctionWithException<Integer, OutputStream, Exception> parts;
    private Lists lists;

    void adopt(long pending) {
        handle = pending;
    }

    /**
     * Waits until the snapshot is finished, and writes each part to the stream that {@code parts}
     * opens for its key group. They come in rising order, and last, as -1, what belongs to none.
     * The items of lists go to {@code lists} instead.
     */
    void write(FunctionWithException<Integer, OutputStream, Exception> parts, Lists lists) throws Exception {
        this.parts = parts;
        this.lists = lists;
        write(handle);
    }

    @Override
    public void close() {
        free(handle);
        handle = 0;
    }

    // snapshot.c calls these two, and closes the stream.

    private OutputStream onPart(int keyGroup) throws Exception {
        return parts.apply(keyGroup);
    }

    private OutputStream onItem(byte[] operator, byte[] list, boolean union) {
        String owner = new String(operator, UTF_8);
        return list == null ? lists.addOwner(owner) : lists.addItem(owner, new String(list, UTF_8), union);
    }

    private native void write(long handle) throws Exception;

    private static native void free(long handle);
}
