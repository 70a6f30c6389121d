import corepost.flink.Blocks;
import corepost.flink.CorepostOperator;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.checkpoint.CheckpointMetaData;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.ExceptionUtils;

/** When the chain in hearer.c may run: not between its snapshot and the barrier, and not after a stop. */
final class NoticeTest {
    private static final Duration DELAY = Duration.ofMillis(10);
    // When the operator behind the chain meddles.
    private static final String AT_A_STOP = "at a stop", AT_A_RECORD = "at a record";
    private static final String AHEAD_OF_THE_BARRIER = "ahead of the barrier";

    private final Cluster cluster;
    private final Path log;
    private final Map<String, String> options = new HashMap<>(Tests.NO_PERIODIC_CHECKPOINTS);
    private final SimpleStringSchema text = new SimpleStringSchema();
    private boolean hasAnnouncer;

    NoticeTest(Cluster cluster) throws Exception {
        this.cluster = cluster;
        log = Files.createTempFile(cluster.work, "notices", ".log");
    }

    void noTimerFiresAfterAStop() throws Exception {
        JobID job = submit(AT_A_STOP, "a@1", "sent@0");
        Script.awaitLine(log, "sent");
        options.put(Tests.RESTORE_FROM, cluster.stopWithSavepoint(job));
        expect("a", "prepared", "barrier", "complete", "one more checkpoint");

        job = submit(AT_A_STOP, "sent@0");
        Script.awaitLine(log, "timer");
        cluster.stopWithSavepoint(job);
        expect("timer", "prepared", "barrier", "complete", "one more checkpoint");
    }

    /** What the first chain emits at the notice reaches the second behind the barrier. */
    void noBlockWakesAStoppedChain() throws Exception {
        var env = cluster.environment(1, options);
        Blocks.from(Script.of(env, log, "sent@0"), text, Cluster.library("hearer"), "")
                .into(Cluster.library("hearer"), "", text)
                .transform("log", Types.STRING, new Meddler(log.toString(), "never"));
        JobID job = cluster.submit(env);
        Script.awaitLine(log, "sent");
        cluster.stopWithSavepoint(job);
        expect("prepared", "prepared", "barrier", "complete");
    }

    void nothingComesBetweenSnapshotAndBarrier() throws Exception {
        for (String when : List.of(AT_A_RECORD, AHEAD_OF_THE_BARRIER)) {
            JobID job = submit(when, "sent@0");
            Script.awaitLine(log, "sent");
            cluster.checkpoint(job);
            Script.awaitLine(log, "timer");
            Script.awaitLine(log, "complete");
            cluster.client.cancel(job).get();
            cluster.client.requestJobResult(job).get();
            List<String> lines = lines();
            Tests.check(
                    lines.size() == 4 && lines.subList(0, 2).equals(List.of("prepared", "barrier")),
                    "with a yield " + when + ", the log is " + lines);
        }
    }

    /** A restore would lose that record, as neither the chain nor the operator before it has saved it. */
    void recordBehindTheSnapshotDeclinesIt() throws Exception {
        hasAnnouncer = true;
        JobID job = submit(AHEAD_OF_THE_BARRIER, "sent@0");
        Script.awaitLine(log, "sent");
        try {
            cluster.checkpoint(job);
            throw new AssertionError("the checkpoint was completed");
        } catch (ExecutionException declined) {
            String trace = ExceptionUtils.stringifyException(declined);
            Tests.check(trace.contains("between its snapshot and the barrier"), trace);
        }
        Script.awaitLine(log, "announced");
        cluster.checkpointAndCancel(job);
    }

    private JobID submit(String when, String... script) throws Exception {
        Files.writeString(log, "");
        var env = cluster.environment(1, options);
        DataStream<String> input = Script.of(env, log, script);
        if (hasAnnouncer) {
            input = input.transform("announce", Types.STRING, new Announcer());
        }
        var hearer = new CorepostOperator<>(Cluster.library("hearer"), "", text, text).flushEvery(DELAY);
        input.transform("hearer", Types.STRING, hearer)
                .uid("hearer")
                .transform("log", Types.STRING, new Meddler(log.toString(), when));
        return cluster.submit(env);
    }

    private List<String> lines() throws Exception {
        return Files.readAllLines(log).stream().filter(line -> !line.equals("sent")).toList();
    }

    private void expect(String... lines) throws Exception {
        Tests.check(lines().equals(List.of(lines)), "the log is " + lines().toString().replace("\0", ""));
    }

    /** Emits at a checkpoint's notice, as Flink's committer does. */
    private static final class Announcer extends AbstractStreamOperator<String>
            implements OneInputStreamOperator<String, String> {
        private static final long serialVersionUID = 1;

        @Override
        public void processElement(StreamRecord<String> record) {
            output.collect(record);
        }

        @Override
        public void notifyCheckpointComplete(long id) {
            output.collect(new StreamRecord<>("announced"));
        }
    }

    /**
     * Logs records and the first barrier. It makes certain what Flink does only at times: a yield that
     * brings notices, as in a full async operator, or one more checkpoint behind a stop.
     */
    private static final class Meddler extends AbstractStreamOperator<String>
            implements OneInputStreamOperator<String, String> {
        private static final long serialVersionUID = 1;
        private static final long EXTRA_CHECKPOINT = 1000;
        private final String log, when;
        private boolean hasSaved;

        Meddler(String log, String when) {
            this.log = log;
            this.when = when;
        }

        @Override
        public void processElement(StreamRecord<String> record) throws Exception {
            Script.append(log, record.getValue());
            if (when.equals(AT_A_RECORD) && record.getValue().equals("prepared")) {
                yieldToNoticesAndTheDelay();
            }
        }

        @Override
        public void prepareSnapshotPreBarrier(long id) throws Exception {
            if (when.equals(AHEAD_OF_THE_BARRIER)) {
                yieldToNoticesAndTheDelay();
            }
        }

        @Override
        public void snapshotState(StateSnapshotContext context) throws Exception {
            if (!hasSaved || context.getCheckpointId() == EXTRA_CHECKPOINT) {
                Script.append(log, hasSaved ? "one more checkpoint" : "barrier");
            }
            hasSaved = true;
        }

        @Override
        public void notifyCheckpointComplete(long id) {
            if (when.equals(AT_A_STOP)) {
                var options = CheckpointOptions.forCheckpointWithDefaultLocation();
                getContainingTask().triggerCheckpointAsync(new CheckpointMetaData(EXTRA_CHECKPOINT, 0), options);
            }
        }

        private void yieldToNoticesAndTheDelay() throws Exception {
            var task = getContainingTask();
            var timers = getProcessingTimeService();
            // The task's timers fire in order, so the chain's comes before this one.
            boolean[] fired = {false};
            timers.registerTimer(timers.getCurrentProcessingTime() + 2 * DELAY.toMillis(), now -> fired[0] = true);
            Future<Void> aborted = task.notifyCheckpointAbortAsync(0, 0), complete = task.notifyCheckpointCompleteAsync(1);
            // An operator on another branch of the task may yield at the chain's own priority.
            var mailbox = task.getMailboxExecutorFactory().createExecutor(config.getChainIndex() - 1);
            while (!fired[0] || !aborted.isDone() || !complete.isDone()) {
                mailbox.yield();
            }
        }
    }
}
