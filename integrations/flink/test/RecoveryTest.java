import java.io.DataInputStream;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A job's results stay exact through a change of parallelism and a lost TaskManager. */
final class RecoveryTest {
    /** A job with known results. */
    interface Job {
        /** Its source has parallelism 1, and goes through {@code test}'s brake. */
        DataStream<String> build(StreamExecutionEnvironment env, RecoveryTest test);

        /** How many records that source has. */
        long records();

        String expected();
    }

    private final Cluster cluster;
    private final Job job;
    private final Path folder;
    private final Map<String, String> options = new HashMap<>();

    /** How many records each attempt takes at full speed, before it crawls. */
    private final long stride;

    RecoveryTest(Cluster cluster, Job job) throws Exception {
        this.cluster = cluster;
        this.job = job;
        folder = Files.createTempDirectory(cluster.work, "recovery");
        stride = job.records() / 5;
    }

    void rescale() throws Exception {
        for (int parallelism : new int[] {2, 3}) {
            JobID running = submit(parallelism);
            awaitStride();
            options.put(Tests.RESTORE_FROM, cluster.stopWithSavepoint(running));
        }
        finish(submit(1), 2);
    }

    /** A savepoint is always aligned, so this restores a checkpoint. */
    void rescaleWithRecordsInFlight() throws Exception {
        options.putAll(Tests.NO_PERIODIC_CHECKPOINTS);
        options.put("execution.checkpointing.unaligned.enabled", "true");
        options.put("execution.buffer-timeout.enabled", "false");
        JobID running = submit(2);
        awaitStride();
        String checkpoint = cluster.checkpointAndCancel(running);
        try (var in = new DataInputStream(Files.newInputStream(Path.of(URI.create(checkpoint))))) {
            var saved = Checkpoints.loadCheckpointMetadata(in, getClass().getClassLoader(), checkpoint);
            var subtasks = saved.getOperatorStates().stream().flatMap(operator -> operator.getStates().stream());
            Tests.check(subtasks.anyMatch(it -> it.getResultSubpartitionState().hasState()), "nothing was in flight");
        }
        options.put(Tests.RESTORE_FROM, checkpoint);
        finish(submit(3), 1);
    }

    /** Flink's scheduler then shares the key groups out by their size. */
    void batchMode() throws Exception {
        options.put("execution.runtime-mode", "BATCH");
        options.put("execution.batch.adaptive.auto-parallelism.avg-data-volume-per-task", "100kb");
        options.put("execution.batch.adaptive.auto-parallelism.max-parallelism", "3");
        finish(submit(ExecutionConfig.PARALLELISM_DEFAULT), 0);
    }

    void killTaskManager() throws Exception {
        // The job's two slots are spread, so either TaskManager holds half of the state.
        options.put("restart-strategy.type", "exponential-delay");
        JobID running = submit(2);
        awaitStride();
        cluster.checkpoint(running);
        cluster.killTaskManager();
        awaitStride(); // Only a new attempt reports a stride again.
        finish(running, 1);
        cluster.replaceTaskManager();
    }

    <T> DataStream<T> brake(DataStream<T> source) {
        return source.map(new Brake<T>(folder.toString(), stride), source.getType()).uid("brake").setParallelism(1);
    }

    private JobID submit(int parallelism) throws Exception {
        StreamExecutionEnvironment env = cluster.environment(parallelism, options);
        WordCount.write(job.build(env, this), folder.resolve("results"));
        return cluster.submit(env);
    }

    private void awaitStride() throws Exception {
        Cluster.await("the job to be under way", () -> Files.deleteIfExists(folder.resolve("stride")));
    }

    /** Lets the job end, and checks that it resumed behind {@code strides} and was exact. */
    private void finish(JobID running, int strides) throws Exception {
        Files.createFile(folder.resolve("released"));
        long read = cluster.join(running).<Long>getAccumulatorResult("read");
        Tests.check(0 < read && read <= job.records() - strides * stride, "the last attempt read " + read);
        Tests.check(WordCount.report(folder.resolve("results")).equals(job.expected()), "the results are wrong");
    }

    /** Keeps the job in mid-file, yet moving so that barriers pass, until the test releases it. */
    private static final class Brake<T> extends RichMapFunction<T, T> {
        private static final long serialVersionUID = 1;
        /** How long it crawls over one stride. */
        private static final long CRAWL_MILLIS = 500_000;

        private final String folder;
        private final long stride;
        private final LongCounter read = new LongCounter();
        private boolean released;

        Brake(String folder, long stride) {
            this.stride = stride;
            this.folder = folder;
        }

        @Override
        public void open(OpenContext context) {
            getRuntimeContext().addAccumulator("read", read);
        }

        @Override
        public T map(T record) throws Exception {
            read.add(1);
            if (read.getLocalValuePrimitive() == stride) {
                Files.writeString(Path.of(folder, "stride"), "");
            }
            if (read.getLocalValuePrimitive() >= stride && !released) {
                Thread.sleep(CRAWL_MILLIS / stride);
                released = Files.exists(Path.of(folder, "released"));
            }
            return record;
        }
    }
}
