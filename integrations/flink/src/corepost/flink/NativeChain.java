package corepost.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.InputStream;
import java.lang.annotation.Native;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Queue;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.util.FlinkException;
import org.apache.flink.util.Preconditions;
import org.apache.flink.util.function.ThrowingRunnable;

/** A corepost chain behind chain.c, for one thread. Records cross in batches of {@link Frames}. */
final class NativeChain extends NativePeer implements AutoCloseable {
    // The events. Any but NONE also brings out all that the chain has emitted.
    @Native static final int NONE = 0, FLUSH = 1, WATERMARK = 2, IDLE = 3, ACTIVE = 4, END = 5;
    // A checkpoint's notices. The operators hear them, but run no mail and no timer.
    @Native static final int COMPLETE = 6, ABORTED = 7;

    /** Takes what comes out of the chain. */
    interface Receiver {
        /** Records of one lane. */
        void frames(byte[] frames) throws Exception;

        void event(int kind, long time) throws Exception;
    }

    private record Event(int kind, long value) {}

    private enum Phase {
        RUNNING,
        /** From its snapshot until the barrier has left. What it emitted now would come again after a restore. */
        AT_BARRIER,
        /** Behind the savepoint that stops the job. It hears notices, and leaves the rest to the next run. */
        STOPPED
    }

    private final Receiver receiver;
    private final Queue<Event> events = new ArrayDeque<>();
    private final byte[] batch = new byte[Frames.BATCH];
    private int used;
    private long handle;
    private boolean busy;
    private Phase phase = Phase.RUNNING;
    private Throwable failure;

    NativeChain(Receiver receiver, Lanes lanes) throws Exception {
        this.receiver = receiver;
        handle = create(lanes.count(), lanes.keyGroups());
    }

    /** Adds one part of an earlier snapshot to the state that the chain starts with. */
    void restore(InputStream part) throws Exception {
        restore(handle, part);
    }

    /** The same for a part with no key group from another parallelism. False if it holds state that cannot move. */
    boolean restoreRescaled(InputStream part) throws Exception {
        return restoreRescaled(handle, part);
    }

    void start(String library, String argument, TaskInfo task, boolean batchMode) throws Exception {
        int subtask = task.getIndexOfThisSubtask();
        int parallelism = task.getNumberOfParallelSubtasks();
        int keyGroups = task.getMaxNumberOfParallelSubtasks();
        call(() -> start(handle, cString(library), cString(argument), subtask, parallelism, keyGroups, batchMode));
    }

    boolean mayHaveLists() throws Exception {
        return mayHaveLists(handle);
    }

    /** The metrics of a chain that has started, to be shown in an operator's group. */
    NativeMetrics metrics(MetricGroup operator) throws Exception {
        return new NativeMetrics(stream(handle), operator);
    }

    void record(byte[] bytes, int keyHash, long timestamp) throws Exception {
        if (bytes.length > Frames.BATCH - Frames.HEADER - used) {
            call(() -> send(NONE, 0));
            if (bytes.length > Frames.BATCH - Frames.HEADER) {
                byte[] alone = new byte[Math.addExact(Frames.HEADER, bytes.length)];
                Frames.put(alone, 0, bytes, keyHash, timestamp);
                block(alone);
                return;
            }
        }
        used = Frames.put(batch, used, bytes, keyHash, timestamp);
    }

    /** Sends frames at once. No single record may be waiting. */
    void block(byte[] frames) throws Exception {
        call(() -> push(frames, frames.length, NONE, 0));
    }

    /** Sends a notice, or an event behind the records so far. */
    void event(int kind, long value) throws Exception {
        events.add(new Event(kind, value));
        // Another operator that yields can bring a notice or a flush while the chain runs, or ahead of the barrier.
        if (!busy && phase != Phase.AT_BARRIER) {
            call(() -> {});
        }
    }

    /** Sends the records so far, and lets the chain run its mail and its due timers. */
    void flush() throws Exception {
        event(FLUSH, 0);
    }

    boolean isStopped() {
        return phase == Phase.STOPPED;
    }

    /** Takes a snapshot behind the records so far, and gives it to {@code into}. Events then wait. */
    void snapshot(long id, NativeSnapshot into) throws Exception {
        flush();
        phase = Phase.AT_BARRIER;
        call(() -> into.adopt(snapshot(handle, id)));
    }

    /**
     * Says that a barrier has left, and returns whether the chain's snapshot holds all the records ahead
     * of it. The events that have waited go with the next call.
     */
    boolean passBarrier(boolean stops) {
        boolean isWhole = phase == Phase.AT_BARRIER && used == 0;
        phase = stops || isStopped() ? Phase.STOPPED : Phase.RUNNING;
        return isWhole;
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
        // Flink runs mail for a while after a timer has thrown, and the output that was under way is lost.
        if (failure != null) {
            throw new FlinkException("corepost: the chain has failed", failure);
        }
        busy = true;
        try {
            body.run();
            for (Event event; phase != Phase.AT_BARRIER && (event = events.poll()) != null; ) {
                if (event.kind() == COMPLETE || event.kind() == ABORTED) {
                    tell(handle, event.kind(), event.value());
                } else {
                    send(event.kind(), event.value());
                }
            }
        } catch (Throwable thrown) {
            failure = thrown;
            throw thrown;
        } finally {
            busy = false;
        }
    }

    private void send(int event, long value) throws Exception {
        int size = used;
        used = 0;
        push(batch, size, event, value);
    }

    /** All input and every step but a snapshot's go through here. */
    private void push(byte[] frames, int size, int event, long value) throws Exception {
        if (!isStopped()) {
            phase = Phase.RUNNING; // Records ahead of the barrier spoil its snapshot.
            process(handle, frames, size, event, value);
        }
    }

    private static ByteBuffer cString(String text) {
        Preconditions.checkArgument(text.indexOf('\0') < 0, "a C string cannot hold NUL");
        byte[] bytes = text.getBytes(UTF_8);
        return ByteBuffer.allocateDirect(bytes.length + 1).put(bytes);
    }

    // outlet.c calls these two.

    private void onFrames(byte[] frames) throws Exception {
        receiver.frames(frames);
    }

    private void onEvent(int kind, long time) throws Exception {
        receiver.event(kind, time);
    }

    private native long create(int lanes, int keyGroups) throws Exception;

    private native void restore(long handle, InputStream part) throws Exception;

    private native boolean restoreRescaled(long handle, InputStream part) throws Exception;

    private native void start(
            long handle,
            ByteBuffer library,
            ByteBuffer argument,
            int subtask,
            int parallelism,
            int keyGroups,
            boolean batchMode)
            throws Exception;

    private native boolean mayHaveLists(long handle) throws Exception;

    private native long stream(long handle) throws Exception;

    private native void process(long handle, byte[] frames, int size, int event, long value) throws Exception;

    private native void tell(long handle, int notice, long id) throws Exception;

    private native long snapshot(long handle, long id) throws Exception;

    private native void close(long handle) throws Exception;
}
