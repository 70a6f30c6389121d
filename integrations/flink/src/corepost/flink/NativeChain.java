package corepost.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayDeque;
import java.util.Queue;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.util.FlinkException;
import org.apache.flink.util.Preconditions;
import org.apache.flink.util.function.ThrowingRunnable;

/**
 * A corepost chain behind shim.c, for one thread. Records and events cross in batches of frames.
 *
 * <p>A frame is a kind (for a record, its length), a key hash, a time or checkpoint id, and then a
 * record's bytes.
 */
final class NativeChain implements AutoCloseable {
    // The kinds of frame other than a record.
    static final int WATERMARK = -1, IDLE = -2, ACTIVE = -3, END = -4, COMPLETE = -5, ABORTED = -6;

    private static final int HEADER = 16;
    private static final int BATCH = 32 * 1024;

    static {
        System.loadLibrary("corepost_flink");
    }

    /** Takes what comes out of the chain. */
    interface Receiver {
        void record(byte[] bytes, long timestamp) throws Exception;

        void event(int kind, long time) throws Exception;

        /** A part of a snapshot. The key group is negative for what belongs to none. */
        void state(int keyGroup, byte[] part);
    }

    private record Event(int kind, long value) {}

    private final Receiver receiver;
    private final Queue<Event> events = new ArrayDeque<>();
    private ByteBuffer input = allocate(BATCH);
    private long handle;
    private boolean busy;

    NativeChain(Receiver receiver) throws Exception {
        this.receiver = receiver;
        handle = create();
    }

    /** Adds one part of an earlier snapshot to the state that the chain starts with. */
    void restore(byte[] part) throws Exception {
        restore(handle, part);
    }

    void start(String library, String argument, TaskInfo task) throws Exception {
        int subtask = task.getIndexOfThisSubtask();
        int parallelism = task.getNumberOfParallelSubtasks();
        int keyGroups = task.getMaxNumberOfParallelSubtasks();
        call(() -> start(handle, cString(library), cString(argument), subtask, parallelism, keyGroups));
    }

    void record(byte[] bytes, int keyHash, long timestamp) throws Exception {
        if (input.remaining() - HEADER < bytes.length) {
            flush();
            if (input.capacity() - HEADER < bytes.length) {
                input = allocate(Math.addExact(HEADER, bytes.length));
            }
        }
        input.putInt(bytes.length).putInt(keyHash).putLong(timestamp).put(bytes);
    }

    /** Sends an event, behind the records so far. */
    void event(int kind, long value) throws Exception {
        events.add(new Event(kind, value));
        // A downstream operator that yields can bring a checkpoint's notice while the chain runs.
        if (!busy) {
            flush();
        }
    }

    /** Sends the records so far, and lets the chain run its mail and its due timers. */
    void flush() throws Exception {
        call(this::send);
    }

    /** Takes a snapshot behind the records so far. Its parts go to the receiver. */
    void snapshot(long id) throws Exception {
        flush();
        call(() -> snapshot(handle, id));
    }

    @Override
    public void close() throws Exception {
        long closing = handle;
        handle = 0;
        if (closing != 0) {
            close(closing);
        }
    }

    private void call(ThrowingRunnable<Exception> body) throws Exception {
        Preconditions.checkState(!busy && handle != 0, "the chain is running or closed");
        busy = true;
        try {
            body.run();
            for (Event event; (event = events.poll()) != null; send()) {
                input.putInt(event.kind()).putInt(0).putLong(event.value());
            }
        } finally {
            busy = false;
        }
    }

    private void send() throws Exception {
        int length = input.position();
        process(handle, input.clear(), length);
    }

    private static ByteBuffer allocate(int size) {
        return ByteBuffer.allocateDirect(size).order(ByteOrder.nativeOrder());
    }

    private static ByteBuffer cString(String text) {
        Preconditions.checkArgument(text.indexOf('\0') < 0, "a C string cannot hold NUL");
        byte[] bytes = text.getBytes(UTF_8);
        return allocate(bytes.length + 1).put(bytes);
    }

    // The shim calls these four. A buffer is valid only during the call.

    private void onOutput(int size, ByteBuffer frames) throws Exception {
        frames.order(ByteOrder.nativeOrder());
        while (frames.position() < size) {
            int kind = frames.getInt();
            frames.getInt(); // Flink keys the output afresh.
            long time = frames.getLong();
            if (kind < 0) {
                receiver.event(kind, time);
            } else {
                byte[] bytes = new byte[kind];
                frames.get(bytes);
                receiver.record(bytes, time);
            }
        }
    }

    private void onState(int keyGroup, ByteBuffer part) {
        byte[] bytes = new byte[part.remaining()];
        part.get(bytes);
        receiver.state(keyGroup, bytes);
    }

    /** Flink cancels a task that does not return by interrupting it. */
    private void onWait() throws InterruptedException {
        if (Thread.interrupted()) {
            throw new InterruptedException("interrupted while waiting for the corepost chain");
        }
    }

    private void onFailure(int status, ByteBuffer message) throws FlinkException {
        throw new FlinkException("corepost status " + status + ", " + UTF_8.decode(message));
    }

    private native long create() throws Exception;

    private native void restore(long handle, byte[] part) throws Exception;

    private native void start(
            long handle, ByteBuffer library, ByteBuffer argument, int subtask, int parallelism, int keyGroups)
            throws Exception;

    private native void process(long handle, ByteBuffer frames, int length) throws Exception;

    private native void snapshot(long handle, long id) throws Exception;

    private native void close(long handle) throws Exception;
}
