package corepost.flink;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.util.SortedMap;
import java.util.TreeMap;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.KeyGroupStatePartitionStreamProvider;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.util.FlinkException;

/**
 * Keeps a chain's snapshot in Flink's checkpoints: each key group's part as raw keyed state, which
 * Flink moves when it rescales, and the rest as operator state, with the parallelism that saved it.
 * On a stream that is not keyed, Flink has no key groups, and every part belongs to the rest.
 */
final class ChainState {
    private final SortedMap<Integer, byte[]> parts = new TreeMap<>();
    private final ListState<Tuple2<Integer, byte[]>> plain;
    private final int parallelism;
    private final boolean keyed;

    /** Hands the chain whatever Flink restored. */
    ChainState(StateInitializationContext context, int parallelism, boolean keyed, NativeChain chain)
            throws Exception {
        this.parallelism = parallelism;
        this.keyed = keyed;
        var descriptor =
                new ListStateDescriptor<Tuple2<Integer, byte[]>>(
                        "corepost", Types.TUPLE(Types.INT, Types.PRIMITIVE_ARRAY(Types.BYTE)));
        plain = context.getOperatorStateStore().getListState(descriptor);
        for (Tuple2<Integer, byte[]> saved : plain.get()) {
            if (saved.f0 != parallelism) {
                throw new FlinkException(
                        "corepost: state without a key group cannot go from parallelism %d to %d"
                                .formatted(saved.f0, parallelism));
            }
            chain.restore(saved.f1);
        }
        if (!keyed) {
            return;
        }
        for (KeyGroupStatePartitionStreamProvider group : context.getRawKeyedStateInputs()) {
            DataInputStream in = new DataInputStream(group.getStream());
            byte[] part = in.readNBytes(in.readInt());
            if (part.length > 0) {
                chain.restore(part);
            }
        }
    }

    /** Forgets the parts of a snapshot that Flink did not come back for. */
    void clear() {
        parts.clear();
    }

    void add(int keyGroup, byte[] part) {
        parts.put(keyGroup, part);
    }

    void write(StateSnapshotContext context) throws Exception {
        plain.clear();
        SortedMap<Integer, byte[]> rest = keyed ? parts.headMap(0) : parts;
        for (byte[] part : rest.values()) {
            plain.add(Tuple2.of(parallelism, part));
        }
        rest.clear();
        if (parts.isEmpty()) {
            return;
        }
        var stream = context.getRawKeyedOperatorStateOutput();
        DataOutputStream out = new DataOutputStream(stream);
        // Flink opens every key group of a subtask at a restore, so each needs an entry.
        for (int keyGroup : stream.getKeyGroupList()) {
            byte[] part = parts.containsKey(keyGroup) ? parts.remove(keyGroup) : new byte[0];
            stream.startNewKeyGroup(keyGroup);
            out.writeInt(part.length);
            out.write(part);
        }
        if (!parts.isEmpty()) {
            throw new FlinkException(
                    "corepost: the chain has a timer in key group %d, which this subtask does not own"
                            .formatted(parts.firstKey()));
        }
    }
}
