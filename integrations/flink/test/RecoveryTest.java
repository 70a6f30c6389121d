import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.stream.Collectors;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.core.execution.CheckpointType;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The example's counts stay exact through a change of parallelism and a lost TaskManager. */
final class RecoveryTest {
    private static final int WORDS = 500_000;

    /** How many words each attempt takes at full speed, before it crawls. */
    private static final int STRIDE = 100_000;

    private final Cluster cluster;
    private final Path folder;
    private final String expected;

    /** Writes a text whose counts are known from how it is made. */
    RecoveryTest(Cluster cluster) throws Exception {
        this.cluster = cluster;
        folder = Files.createTempDirectory(cluster.work, "recovery");
        Random random = new Random(1);
        Map<String, Long> counts = new HashMap<>();
        StringBuilder text = new StringBuilder("\u00EF\u00BB\u00BF");
        for (int i = 0; i < WORDS; i++) {
            String tail = Integer.toString(random.nextInt(1 + random.nextInt(20_000)), 36) + "\u00C9".repeat(i % 2);
            counts.merge("w" + tail, 1L, Long::sum);
            text.append(i % 3 == 0 ? "W" : "w").append(tail).append(i % 9 == 0 ? ".\r\n" : " ");
        }
        Files.writeString(folder.resolve("_text"), text, ISO_8859_1);
        var byCount = Map.Entry.<String, Long>comparingByValue().reversed();
        expected =
                counts.entrySet().stream()
                        .sorted(byCount.thenComparing(Map.Entry.comparingByKey()))
                        .map(entry -> entry.getValue() + "\t" + entry.getKey() + "\n")
                        .collect(Collectors.joining());
    }

    void rescale() throws Exception {
        Map<String, String> options = Map.of();
        for (int parallelism : new int[] {2, 3}) {
            JobID job = submit(parallelism, options);
            awaitStride();
            String savepoint =
                    cluster.client
                            .stopWithSavepoint(job, false, folder.toUri().toString(), SavepointFormatType.CANONICAL)
                            .get();
            options = Map.of("execution.state-recovery.path", savepoint);
        }
        finish(submit(1, options), 2);
    }

    void killTaskManager() throws Exception {
        // The job's two slots are spread, so either TaskManager holds half of the counts.
        JobID job = submit(2, Map.of("restart-strategy.type", "exponential-delay"));
        awaitStride();
        cluster.client.triggerCheckpoint(job, CheckpointType.CONFIGURED).get();
        cluster.processes.get(1).destroyForcibly().waitFor();
        awaitStride(); // Only a new attempt reports a stride again.
        finish(job, 1);
    }

    private JobID submit(int parallelism, Map<String, String> options) throws Exception {
        StreamExecutionEnvironment env = cluster.environment(parallelism, options);
        var words = WordCount.read(env, folder.resolve("_text")).map(new Brake(folder.toString())).uid("brake");
        WordCount.write(WordCount.countNatively(words), folder.resolve("results"));
        return cluster.submit(env);
    }

    private void awaitStride() throws Exception {
        Cluster.await("the job to be under way", () -> Files.deleteIfExists(folder.resolve("stride")));
    }

    /** Lets the job end, and checks that it resumed behind {@code strides} and counted exactly. */
    private void finish(JobID job, int strides) throws Exception {
        Files.createFile(folder.resolve("released"));
        long read = cluster.join(job).<Long>getAccumulatorResult("read");
        Tests.check(0 < read && read <= WORDS - strides * STRIDE, "the last attempt read " + read + " words");
        Tests.check(WordCount.report(folder.resolve("results")).equals(expected), "the counts are wrong");
    }

    /** Keeps the job in mid-file, yet moving so that barriers pass, until the test releases it. */
    private static final class Brake extends RichMapFunction<String, String> {
        private static final long serialVersionUID = 1;
        private final String folder;
        private final LongCounter read = new LongCounter();
        private boolean released;

        Brake(String folder) {
            this.folder = folder;
        }

        @Override
        public void open(OpenContext context) {
            getRuntimeContext().addAccumulator("read", read);
        }

        @Override
        public String map(String word) throws Exception {
            read.add(1);
            if (read.getLocalValuePrimitive() == STRIDE) {
                Files.writeString(Path.of(folder, "stride"), "");
            }
            if (read.getLocalValuePrimitive() >= STRIDE && !released) {
                Thread.sleep(5);
                released = Files.exists(Path.of(folder, "released"));
            }
            return word;
        }
    }
}
