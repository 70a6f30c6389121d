package corepost.flink;

import static org.apache.flink.util.concurrent.FutureUtils.runIfNotDoneAndGet;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.api.common.typeutils.base.IntSerializer;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.DefaultOperatorStateBackendBuilder;
import org.apache.flink.runtime.state.OperatorStateHandle;
import org.apache.flink.runtime.state.SnapshotResult;

/**
 * The lists in one snapshot of a chain. Each becomes a list of Flink's operator state, with a part
 * for each item, so Flink shares them out. The name of an operator that has lists is broadcast state.
 */
final class Lists {
    // How the names of Flink's states begin. Savepoints hold these.
    private static final String SPLIT = "corepost split ", UNION = "corepost union ", OWNER = "corepost owner ";

    private record Part(String state, ByteArrayOutputStream bytes) {}

    private final List<Part> parts = new ArrayList<>();
    private final boolean mayHaveAny;

    Lists(boolean mayHaveAny) {
        this.mayHaveAny = mayHaveAny;
    }

    OutputStream addOwner(String operator) {
        return add(OWNER + operator);
    }

    OutputStream addItem(String operator, String list, boolean union) {
        return add((union ? UNION : SPLIT) + operator + " " + list);
    }

    private OutputStream add(String state) {
        Part part = new Part(state, new ByteArrayOutputStream());
        parts.add(part);
        return part.bytes();
    }

    /** The task's own backend takes state only at the barrier, when a snapshot may be unfinished. */
    SnapshotResult<OperatorStateHandle> write(
            long id, long timestamp, CheckpointStreamFactory storage, CheckpointOptions options, CloseableRegistry cancel)
            throws Exception {
        var backend =
                new DefaultOperatorStateBackendBuilder(
                                Lists.class.getClassLoader(), new ExecutionConfig(), true, List.of(), cancel)
                        .build();
        cancel.registerCloseable(backend);
        // Flink never learns that a subtask with no state at all has finished. If another has a union
        // list, it then refuses the last checkpoint. An empty list is enough.
        if (mayHaveAny) {
            list(backend, SPLIT);
        }
        for (Part part : parts) {
            if (part.state().startsWith(OWNER)) {
                backend.getBroadcastState(owner(part.state())).put(0, part.bytes().toByteArray());
            } else {
                list(backend, part.state()).add(part.bytes().toByteArray());
            }
        }
        parts.clear();
        return runIfNotDoneAndGet(backend.snapshot(id, timestamp, storage, options));
    }

    /** Moves this subtask's share to the chain. */
    static void restore(OperatorStateStore store, NativeChain chain) throws Exception {
        for (String state : Set.copyOf(store.getRegisteredBroadcastStateNames())) {
            if (state.startsWith(OWNER)) {
                for (var entry : store.getBroadcastState(owner(state)).entries()) {
                    chain.restore(new ByteArrayInputStream(entry.getValue()));
                }
            }
        }
        for (String state : Set.copyOf(store.getRegisteredStateNames())) {
            if (state.startsWith(SPLIT) || state.startsWith(UNION)) {
                ListState<byte[]> list = list(store, state);
                for (byte[] item : list.get()) {
                    chain.restore(new ByteArrayInputStream(item));
                }
                list.clear();
            }
        }
    }

    private static ListState<byte[]> list(OperatorStateStore store, String state) throws Exception {
        var descriptor = new ListStateDescriptor<>(state, BytePrimitiveArraySerializer.INSTANCE);
        return state.startsWith(UNION) ? store.getUnionListState(descriptor) : store.getListState(descriptor);
    }

    private static MapStateDescriptor<Integer, byte[]> owner(String state) {
        return new MapStateDescriptor<>(state, IntSerializer.INSTANCE, BytePrimitiveArraySerializer.INSTANCE);
    }
}
