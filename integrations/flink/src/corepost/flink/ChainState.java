package corepost.flink;

import static org.apache.flink.util.concurrent.FutureUtils.runIfNotDoneAndGet;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.concurrent.Callable;
import java.util.function.Function;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.state.AsyncSnapshotCallable;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.OperatorStateHandle;
import org.apache.flink.runtime.state.SnapshotResult;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateObject;
import org.apache.flink.runtime.state.StateSnapshotContextSynchronousImpl;
import org.apache.flink.runtime.state.StateUtil;
import org.apache.flink.streaming.api.operators.OperatorSnapshotFutures;
import org.apache.flink.util.FlinkException;

/**
 * Keeps a chain's snapshot in Flink's checkpoints: each key group's part as raw keyed state, which
 * Flink moves when it rescales; the {@link Lists} as managed operator state; and the rest as raw
 * operator state, with the parallelism that saved it. On a stream that is not keyed, Flink has no key
 * groups, and their parts belong to the rest.
 */
final class ChainState {
    /** The list in which the first release kept the rest. */
    private static final String OLD_REST = "corepost";

    private final int parallelism;
    private final boolean keyed;
    private final KeyGroupRange keyGroups;

    ChainState(TaskInfo task, boolean keyed) {
        this.keyed = keyed;
        parallelism = task.getNumberOfParallelSubtasks();
        keyGroups =
                KeyGroupRangeAssignment.computeKeyGroupRangeForOperatorIndex(
                        task.getMaxNumberOfParallelSubtasks(), parallelism, task.getIndexOfThisSubtask());
    }

    /** Hands the chain whatever Flink restored. */
    void restore(StateInitializationContext context, NativeChain chain) throws Exception {
        if (context.getOperatorStateStore().getRegisteredStateNames().contains(OLD_REST)) {
            var descriptor =
                    new ListStateDescriptor<Tuple2<Integer, byte[]>>(
                            OLD_REST, Types.TUPLE(Types.INT, Types.PRIMITIVE_ARRAY(Types.BYTE)));
            var list = context.getOperatorStateStore().getListState(descriptor);
            for (Tuple2<Integer, byte[]> saved : list.get()) {
                restoreRest(saved.f0, new ByteArrayInputStream(saved.f1), chain);
            }
            list.clear();
        }
        for (var partition : context.getRawOperatorStateInputs()) {
            DataInputStream in = new DataInputStream(partition.getStream());
            restoreRest(in.readInt(), new Chunks.Reader(in), chain);
        }
        Lists.restore(context.getOperatorStateStore(), chain);
        if (!keyed) {
            return;
        }
        for (var group : context.getRawKeyedStateInputs()) {
            Chunks.Reader part = new Chunks.Reader(group.getStream());
            if (part.hasMore()) {
                chain.restore(part);
            }
        }
    }

    private void restoreRest(int savedAt, InputStream part, NativeChain chain) throws Exception {
        if (savedAt == parallelism) {
            chain.restore(part);
        } else if (!chain.restoreRescaled(part)) {
            throw new FlinkException(
                    "corepost: state without a key group cannot go from parallelism %d to %d"
                            .formatted(savedAt, parallelism));
        }
    }

    /** Adds the writing of a snapshot to {@code futures}, which Flink runs off the task's thread. */
    void save(
            NativeSnapshot snapshot,
            Lists lists,
            long id,
            long timestamp,
            CheckpointOptions options,
            CheckpointStreamFactory storage,
            CloseableRegistry task,
            OperatorSnapshotFutures futures)
            throws Exception {
        Function<CloseableRegistry, StateSnapshotContextSynchronousImpl> streams =
                registry -> new StateSnapshotContextSynchronousImpl(id, timestamp, storage, keyGroups, registry);
        // One pass over the snapshot fills both streams and the lists. Each is discarded if its future is cancelled.
        Upload<KeyedStateHandle> groups = new Upload<>(streams, snapshot::close);
        Upload<OperatorStateHandle> rest = new Upload<>(streams, () -> {});
        Upload<OperatorStateHandle> shared = new Upload<>(streams, () -> {});
        groups.work =
                () -> {
                    Parts parts = new Parts(groups.streams, rest.streams);
                    snapshot.write(parts::open, lists);
                    parts.end();
                    return runIfNotDoneAndGet(groups.streams.getKeyedStateStreamFuture());
                };
        rest.work =
                () -> {
                    runIfNotDoneAndGet(futures.getKeyedStateRawFuture());
                    return runIfNotDoneAndGet(rest.streams.getOperatorStateStreamFuture());
                };
        shared.work =
                () -> {
                    runIfNotDoneAndGet(futures.getKeyedStateRawFuture());
                    return lists.write(id, timestamp, storage, options, shared.registry());
                };
        // The task's own backend holds only the remains of what it restored.
        StateUtil.discardStateFuture(futures.getOperatorStateManagedFuture());
        futures.setKeyedStateRawFuture(groups.toAsyncSnapshotFutureTask(task));
        futures.setOperatorStateRawFuture(rest.toAsyncSnapshotFutureTask(task));
        futures.setOperatorStateManagedFuture(shared.toAsyncSnapshotFutureTask(task));
    }

    private static final class Upload<T extends StateObject>
            extends AsyncSnapshotCallable<SnapshotResult<T>> {
        final StateSnapshotContextSynchronousImpl streams;
        private final Runnable cleanUp;
        Callable<SnapshotResult<T>> work;

        Upload(Function<CloseableRegistry, StateSnapshotContextSynchronousImpl> streams, Runnable cleanUp) {
            this.streams = streams.apply(snapshotCloseableRegistry);
            this.cleanUp = cleanUp;
        }

        /** What it holds is closed when the upload ends or is cancelled. */
        CloseableRegistry registry() {
            return snapshotCloseableRegistry;
        }

        @Override
        protected SnapshotResult<T> callInternal() throws Exception {
            return work.call();
        }

        @Override
        protected void cleanupProvidedResources() {
            cleanUp.run();
        }
    }

    /** Finds each part of one snapshot its place. A stream that gets none is never opened. */
    private final class Parts {
        private final StateSnapshotContextSynchronousImpl groups, rest;
        private int nextGroup = keyGroups.getStartKeyGroup();

        Parts(StateSnapshotContextSynchronousImpl groups, StateSnapshotContextSynchronousImpl rest) {
            this.groups = groups;
            this.rest = rest;
        }

        OutputStream open(int keyGroup) throws Exception {
            if (!keyed || keyGroup < 0) {
                var stream = rest.getRawOperatorStateOutput();
                stream.startNewPartition();
                new DataOutputStream(stream).writeInt(parallelism);
                return new Chunks.Writer(stream);
            }
            if (!keyGroups.contains(keyGroup)) {
                throw new FlinkException(
                        "corepost: the chain has a timer in key group %d, which this subtask does not own"
                                .formatted(keyGroup));
            }
            skipTo(keyGroup);
            return openNextGroup();
        }

        void end() throws Exception {
            if (nextGroup > keyGroups.getStartKeyGroup()) {
                skipTo(keyGroups.getEndKeyGroup() + 1);
            }
        }

        /** Flink opens every key group of a subtask at a restore, so each needs an entry. */
        private void skipTo(int keyGroup) throws Exception {
            while (nextGroup < keyGroup) {
                openNextGroup().close();
            }
        }

        private OutputStream openNextGroup() throws Exception {
            var stream = groups.getRawKeyedOperatorStateOutput();
            stream.startNewKeyGroup(nextGroup++);
            return new Chunks.Writer(stream);
        }
    }
}
