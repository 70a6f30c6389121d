package corepost.flink;

import java.util.List;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.io.network.api.writer.ResultPartitionWriter;
import org.apache.flink.streaming.api.graph.NonChainedOutput;
import org.apache.flink.streaming.api.graph.StreamConfig;
import org.apache.flink.util.FlinkException;

/**
 * How a chain's output is sorted: the key groups are cut into {@code count} ranges, as Flink cuts
 * them among subtasks, and each range fills blocks of its own.
 */
record Lanes(int count, int keyGroups) {
    static final Lanes ONE = new Lanes(1, 1);

    /** The fewest lanes with which all the records of a block go where Flink sends its first. */
    static Lanes after(StreamConfig operator, Environment task) throws FlinkException {
        List<?> edges =
                operator.getOperatorNonChainedOutputs(task.getUserCodeClassLoader().asClassLoader()).stream()
                        .map(NonChainedOutput::getDataSetId)
                        .toList();
        // An unaligned checkpoint holds blocks in flight, which another parallelism may restore.
        boolean byKeyGroup = CheckpointingOptions.isUnalignedCheckpointEnabled(task.getJobConfiguration());
        Lanes lanes = null;
        for (ResultPartitionWriter writer : task.getAllWriters()) {
            if (!edges.contains(writer.getPartitionId().getPartitionId().getIntermediateDataSetID())) {
                continue;
            }
            int keyGroups = writer.getNumTargetKeyGroups(), count = writer.getNumberOfSubpartitions();
            if (lanes != null && lanes.keyGroups != keyGroups) {
                throw new FlinkException(
                        "corepost: the readers of one stream of blocks differ in max parallelism: %d and %d"
                                .formatted(lanes.keyGroups, keyGroups));
            }
            byKeyGroup |= lanes != null && lanes.count != count;
            lanes = new Lanes(byKeyGroup ? keyGroups : count, keyGroups);
        }
        return lanes == null ? ONE : lanes;
    }
}
