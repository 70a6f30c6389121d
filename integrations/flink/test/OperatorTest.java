import static java.nio.file.StandardOpenOption.APPEND;

import corepost.flink.CorepostOperator;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.core.execution.CheckpointType;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.client.JobExecutionException;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;
import org.apache.flink.util.ExceptionUtils;

/** What passes between Flink and the chain in probe.c. Both sides write to one log. */
@SuppressWarnings("deprecation") // The old source interface is the short way to script watermarks.
final class OperatorTest {
    private final Cluster cluster;
    private final Path log;
    private final Map<String, String> options = new HashMap<>();
    private String library = Cluster.HOME.resolve("libprobe.so").toString();
    /** So long that only what a test does can flush a batch. */
    private Duration delay = Duration.ofDays(1);
    private int parallelism = 1;

    OperatorTest(Cluster cluster) throws Exception {
        this.cluster = cluster;
        log = Files.createTempFile(cluster.work, "probe", ".log");
        options.put("execution.checkpointing.interval", "600 d");
        options.put("execution.checkpointing.min-pause", "300 d");
    }

    void eventsKeepTheirOrder() throws Exception {
        String large = "x".repeat(100_000);
        cluster.join(
                submit(
                        "a+b+c@1", "alarm@7", large + "@2", "@3", "watermark@6", "d@7", "watermark@7", "idle@0",
                        "e@9", "end@0"));
        expect(
                "open 0", "a@1", "b@1", "c@1", large + "@2", "@3", "watermark 6", "d@7", "alarm@7",
                "watermark 7", "idle", "active", "e@9", "watermark " + Long.MAX_VALUE, "finish",
                "barrier", "complete", "close", "release");
    }

    void barrierFlushesAndCancelFrees() throws Exception {
        JobID job = submit("a@1", "sent@0");
        awaitLine("sent");
        cluster.client.triggerCheckpoint(job, CheckpointType.CONFIGURED).get();
        awaitLine("complete");
        cluster.client.cancel(job).get();
        awaitLine("release");
        expect("open 0", "a@1", "barrier", "complete", "close", "release");
    }

    void delayFlushesAndFiresTimers() throws Exception {
        delay = Duration.ofMillis(10);
        JobID job = submit("a@1", "soon@2");
        awaitLine("processing timer");
        cluster.client.cancel(job).get();
        awaitLine("release");
        expect("open 0", "a@1", "processing timer", "close", "release");
    }

    void cancelEndsAWaitAndSurvivesAFailedClose() throws Exception {
        // The first waits for the chain to take a record, and the second in the middle of one.
        for (String[] script :
                new String[][] {
                    {"fail close@1", "hang@2", "a@3", "watermark@4"}, {"fail close+hang+a@1", "watermark@4"}
                }) {
            JobID job = submit(script);
            awaitLine("hanging");
            cluster.client.cancel(job).get();
            awaitLine("release");
            cluster.client.requestJobResult(job).get();
            Files.writeString(log, "");
        }
        cluster.join(submit("end@0"));
        Tests.check(cluster.processes.stream().allMatch(Process::isAlive), "a TaskManager has stopped");
    }

    void failuresKeepTheirMessage() throws Exception {
        expectFailure(submit("fail@1", "end@0"), "the probe objects \uD83D\uDE45");
        expect("open 0", "close", "release");
        delay = Duration.ofMillis(10);
        expectFailure(submit("throw@1"), "downstream objects");
        expect("open 0", "close", "release");
        expectFailure(submit("fail close@1", "end@0"), "the probe cannot close");
        library += ".missing";
        expectFailure(submit("end@0"), library);
    }

    void plainStateKeepsItsParallelism() throws Exception {
        JobID job = submit("a@1", "b@2", "sent@0");
        awaitLine("sent");
        String folder = cluster.work.toUri().toString();
        options.put(
                "execution.state-recovery.path",
                cluster.client.stopWithSavepoint(job, false, folder, SavepointFormatType.CANONICAL).get());
        cluster.join(job);
        cluster.join(submit("end@0"));
        Tests.check(Files.readAllLines(log).contains("open 2"), "the probe's count was not restored");
        parallelism = 2;
        expectFailure(submit("end@0"), "cannot go from parallelism 1 to 2");
    }

    private JobID submit(String... script) throws Exception {
        var env = cluster.environment(parallelism, options);
        env.getConfig().disableClosureCleaner(); // It cannot see inside a record.
        var text = new SimpleStringSchema();
        var probe = new CorepostOperator<>(library, log.toString(), text, text).flushEvery(delay);
        env.addSource(new Script(List.of(script), log.toString(), new Semaphore(0)))
                .uid("script")
                .transform("probe", Types.STRING, probe)
                .uid("probe")
                .transform("log", Types.STRING, new Logger(log.toString()));
        return cluster.submit(env);
    }

    private void awaitLine(String line) throws Exception {
        Cluster.await('"' + line + '"', () -> Files.readAllLines(log).contains(line));
    }

    private void expect(String... lines) throws Exception {
        List<String> logged = Files.readAllLines(log).stream().filter(line -> !line.equals("sent")).toList();
        Tests.check(logged.equals(List.of(lines)), "the log is " + logged.toString().replaceAll("x{9,}", "x..."));
        Files.writeString(log, "");
    }

    private void expectFailure(JobID job, String message) throws Exception {
        try {
            cluster.join(job);
            throw new AssertionError("the job did not fail");
        } catch (JobExecutionException failure) {
            String trace = ExceptionUtils.stringifyException(failure);
            Tests.check(trace.contains(message), trace);
        }
    }

    /** Sends each "text@time" as a record or the event it names, and stays open unless told to end. */
    private record Script(List<String> steps, String log, Semaphore ended) implements SourceFunction<String> {
        @Override
        public void run(SourceContext<String> out) throws Exception {
            for (String step : steps) {
                String text = step.substring(0, step.indexOf('@'));
                long time = Long.parseLong(step.substring(text.length() + 1));
                synchronized (out.getCheckpointLock()) {
                    switch (text) {
                        case "watermark" -> out.emitWatermark(new Watermark(time));
                        case "idle" -> out.markAsTemporarilyIdle();
                        case "sent" -> append(log, text);
                        case "end" -> ended.release();
                        default -> out.collectWithTimestamp(text, time);
                    }
                }
            }
            ended.acquire();
        }

        @Override
        public void cancel() {
            ended.release();
        }
    }

    private static void append(String log, String line) throws Exception {
        Files.writeString(Path.of(log), line + "\n", APPEND);
    }

    private static final class Logger extends AbstractStreamOperator<String>
            implements OneInputStreamOperator<String, String> {
        private static final long serialVersionUID = 1;
        private final String log;

        Logger(String log) {
            this.log = log;
        }

        @Override
        public void processElement(StreamRecord<String> record) throws Exception {
            Tests.check(!record.getValue().equals("throw"), "downstream objects");
            append(log, record.getValue() + (record.hasTimestamp() ? "@" + record.getTimestamp() : ""));
        }

        @Override
        public void processWatermark(Watermark watermark) throws Exception {
            append(log, "watermark " + watermark.getTimestamp());
        }

        @Override
        public void processWatermarkStatus(WatermarkStatus status) throws Exception {
            append(log, status.isIdle() ? "idle" : "active");
        }

        @Override
        public void prepareSnapshotPreBarrier(long id) throws Exception {
            append(log, "barrier");
        }
    }
}
