import static java.nio.charset.StandardCharsets.UTF_8;

import corepost.flink.Blocks;
import corepost.flink.CorepostOperator;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.LatencyMarker;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;
import org.apache.flink.util.Collector;

/** What passes between Flink and the chain in probe.c. Both sides write to one log. */
final class OperatorTest {
    private final Cluster cluster;
    private final Path log;
    private final Map<String, String> options = new HashMap<>(Tests.NO_PERIODIC_CHECKPOINTS);
    private String library = Cluster.library("probe");
    private DeserializationSchema<String> decoder = new SimpleStringSchema();
    /** So long that only what a test does can flush a batch. */
    private Duration delay = Duration.ofDays(1);
    private int parallelism = 1;

    OperatorTest(Cluster cluster) throws Exception {
        this.cluster = cluster;
        log = Files.createTempFile(cluster.work, "probe", ".log");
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
        cluster.checkpoint(job);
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
        Tests.expectFailure(cluster, submit("fail@1", "end@0"), "the probe objects \uD83D\uDE45");
        expect("open 0", "close", "release");
        delay = Duration.ofMillis(10);
        Tests.expectFailure(cluster, submit("throw@1"), "downstream objects");
        expect("open 0", "close", "release");
        Tests.expectFailure(cluster, submit("fail close@1", "end@0"), "the probe cannot close");
        library += ".missing";
        Tests.expectFailure(cluster, submit("end@0"), library);
    }

    void nothingFollowsAFailureDownstream() throws Exception {
        var env = cluster.environment(1, options);
        // The probe's async stage must be done with "throw" before it takes the next piece.
        var script = Script.of(env, log, "throw+a@1", "watermark@1", "b@2", "end@0");
        probe(script.transform("shrug", Types.STRING, new Shrugger()));
        Tests.expectFailure(cluster, cluster.submit(env), "downstream objects");
        expect("open 0", "close", "release");
    }

    void plainStateKeepsItsParallelism() throws Exception {
        JobID job = submit("a@1", "b@2", "sent@0");
        awaitLine("sent");
        options.put(Tests.RESTORE_FROM, cluster.stopWithSavepoint(job));
        cluster.join(submit("end@0"));
        Tests.check(Files.readAllLines(log).contains("open 2"), "the probe's count was not restored");
        parallelism = 2;
        Tests.expectFailure(cluster, submit("end@0"), "cannot go from parallelism 1 to 2");
    }

    void snapshotIsAwaitedOffTheTaskThread() throws Exception {
        delay = Duration.ofMillis(10);
        JobID job = submit("defer@1", "sent@0");
        awaitLine("sent");
        options.put(Tests.RESTORE_FROM, cluster.checkpointAndCancel(job));
        cluster.join(submit("end@0"));
        Tests.check(Files.readAllLines(log).contains("open 1"), "the probe's count was not restored");
    }

    void batchModeFiresProcessingTimers() throws Exception {
        options.put("execution.runtime-mode", "BATCH");
        var env = cluster.environment(1, options);
        probe(env.fromData("tomorrow", "a").keyBy(key -> 0));
        cluster.join(cluster.submit(env));
        expect("open 0", "a", "tomorrow", "watermark " + Long.MAX_VALUE, "finish", "close", "release");
    }

    void decoderMayCollect() throws Exception {
        decoder = new Letters();
        cluster.join(submit("ab@1", "@2", "c@3", "end@0"));
        List<String> records = Files.readAllLines(log).stream().filter(line -> line.contains("@")).toList();
        Tests.check(records.equals(List.of("a@1", "b@1", "c@3")), "the records are " + records);
    }

    void latencyMarkerFollowsTheRecords() throws Exception {
        var env = cluster.environment(1, options);
        // The probe's async stage must be done with the first piece before it takes the second.
        probe(Script.of(env, log, "a+hang@1").transform("mark", Types.STRING, new Marker()));
        JobID job = cluster.submit(env);
        awaitLine("marker");
        cluster.client.cancel(job).get();
        awaitLine("release");
        // A timer may flush "a" before or after the probe logs this line.
        Files.writeString(log, Files.readString(log).replace("hanging\n", ""));
        expect("open 0", "a@1", "marker", "close", "release");
    }

    /** The probe is the last of three chains, behind two shuffles. */
    void blocksKeepTimesAndOrder() throws Exception {
        String large = "x".repeat(100_000), unread = Files.createTempFile(cluster.work, "probe", ".log").toString();
        var env = cluster.environment(1, options);
        var script = Script.of(env, log, "a+b@1", large + "@2", "@3", "alarm@7", "watermark@6", "c@7", "watermark@7", "idle@0");
        Blocks.from(script, new SimpleStringSchema(), library, unread)
                .flushEvery(Duration.ofMillis(20))
                .configure(operator -> operator.uid("first"))
                .through(library, unread)
                .into(library, log.toString(), decoder)
                .transform("log", Types.STRING, new Logger(log.toString()));
        JobID job = cluster.submit(env);
        awaitLine("idle");
        cluster.client.cancel(job).get();
        awaitLine("release");
        expect(
                "open 0", "a@1", "b@1", large + "@2", "@3", "watermark 6", "c@7", "alarm@7", "watermark 7", "idle",
                "close", "release");
    }

    /** Each large record is a block, and sorting those by key would change their order. */
    void blocksKeepTheirOrderInBatchMode() throws Exception {
        options.put("execution.runtime-mode", "BATCH");
        String large = "x".repeat(40_000), unread = Files.createTempFile(cluster.work, "probe", ".log").toString();
        var env = cluster.environment(1, options);
        var records = env.fromData("key by size", large + "22", large + "1", large + "333");
        Blocks.from(records, new SimpleStringSchema(), library, unread)
                .into(library, unread, decoder)
                .filter(record -> record.startsWith(large))
                .transform("log", Types.STRING, new Logger(log.toString()));
        cluster.join(cluster.submit(env));
        expect(large + "22", large + "1", large + "333", "watermark " + Long.MAX_VALUE);
    }

    private JobID submit(String... script) throws Exception {
        var env = cluster.environment(parallelism, options);
        probe(Script.of(env, log, script));
        return cluster.submit(env);
    }

    private void probe(DataStream<String> input) {
        var probe = new CorepostOperator<>(library, log.toString(), new SimpleStringSchema(), decoder);
        input.transform("probe", Types.STRING, probe.flushEvery(delay))
                .uid("probe")
                .transform("log", Types.STRING, new Logger(log.toString()));
    }

    private void awaitLine(String line) throws Exception {
        Script.awaitLine(log, line);
    }

    private void expect(String... lines) throws Exception {
        List<String> logged = Files.readAllLines(log).stream().filter(line -> !line.equals("sent")).toList();
        Tests.check(logged.equals(List.of(lines)), "the log is " + logged.toString().replaceAll("x{9,}", "x..."));
        Files.writeString(log, "");
    }

    /** A record for each letter, by the form of the method that takes a collector. */
    private static final class Letters extends AbstractDeserializationSchema<String> {
        private static final long serialVersionUID = 1;

        @Override
        public String deserialize(byte[] bytes) {
            return null;
        }

        @Override
        public void deserialize(byte[] bytes, Collector<String> out) {
            new String(bytes, UTF_8).chars().forEach(letter -> out.collect(Character.toString(letter)));
        }
    }

    /** Sends a latency marker behind each record. */
    private static final class Marker extends AbstractStreamOperator<String>
            implements OneInputStreamOperator<String, String> {
        private static final long serialVersionUID = 1;

        @Override
        public void processElement(StreamRecord<String> record) {
            output.collect(record);
            output.emitLatencyMarker(new LatencyMarker(0, getOperatorID(), 0));
        }
    }

    /** Goes on after a watermark has failed, as Flink does for a while after a timer has. */
    private static final class Shrugger extends AbstractStreamOperator<String>
            implements OneInputStreamOperator<String, String> {
        private static final long serialVersionUID = 1;

        @Override
        public void processElement(StreamRecord<String> record) {
            output.collect(record);
        }

        @Override
        public void processWatermark(Watermark watermark) {
            try {
                output.emitWatermark(watermark);
            } catch (RuntimeException failure) {
                LOG.info("Going on", failure);
            }
        }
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
            Script.append(log, record.getValue() + (record.hasTimestamp() ? "@" + record.getTimestamp() : ""));
        }

        @Override
        public void processWatermark(Watermark watermark) throws Exception {
            Script.append(log, "watermark " + watermark.getTimestamp());
        }

        @Override
        public void processWatermarkStatus(WatermarkStatus status) throws Exception {
            Script.append(log, status.isIdle() ? "idle" : "active");
        }

        @Override
        public void processLatencyMarker(LatencyMarker marker) throws Exception {
            Script.append(log, "marker");
        }

        @Override
        public void prepareSnapshotPreBarrier(long id) throws Exception {
            Script.append(log, "barrier");
        }
    }
}
