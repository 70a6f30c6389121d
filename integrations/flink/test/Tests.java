import java.util.Map;
import java.util.regex.Pattern;
import org.apache.flink.api.common.JobID;
import org.apache.flink.runtime.client.JobExecutionException;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.function.ThrowingRunnable;

/** Runs the tests in whose names the pattern "only" is found, and stops at the first that fails. */
public final class Tests {
    static final String RESTORE_FROM = "execution.state-recovery.path";
    static final Map<String, String> NO_PERIODIC_CHECKPOINTS =
            Map.of("execution.checkpointing.interval", "600 d", "execution.checkpointing.min-pause", "300 d");

    private static int ran;

    public static void main(String[] args) throws Exception {
        try (Cluster cluster = new Cluster("-Xmx300m", "-XX:TieredStopAtLevel=1")) {
            run("operator: events keep their order", new OperatorTest(cluster)::eventsKeepTheirOrder);
            run("operator: a barrier flushes, and cancel frees", new OperatorTest(cluster)::barrierFlushesAndCancelFrees);
            run("operator: the delay flushes and fires timers", new OperatorTest(cluster)::delayFlushesAndFiresTimers);
            run("operator: cancel ends a wait", new OperatorTest(cluster)::cancelEndsAWaitAndSurvivesAFailedClose);
            run("operator: failures keep their message", new OperatorTest(cluster)::failuresKeepTheirMessage);
            run("operator: nothing follows a failure", new OperatorTest(cluster)::nothingFollowsAFailureDownstream);
            run("operator: BATCH fires processing timers", new OperatorTest(cluster)::batchModeFiresProcessingTimers);
            run("operator: a decoder may collect", new OperatorTest(cluster)::decoderMayCollect);
            run("operator: a latency marker keeps its place", new OperatorTest(cluster)::latencyMarkerFollowsTheRecords);

            run("state: plain state keeps its parallelism", new OperatorTest(cluster)::plainStateKeepsItsParallelism);
            run("state: the task goes on in a snapshot", new OperatorTest(cluster)::snapshotIsAwaitedOffTheTaskThread);
            run("state: RocksDB and ForSt with heap timers", new StateTest(cluster)::backendsWithTimersOnTheHeap);
            run("state: more than the heap holds", new StateTest(cluster)::stateLargerThanTheHeap);
            run("state: a savepoint of the first release", new StateTest(cluster)::savepointOfTheFirstRelease);

            run("notices: no timer fires after a stop", new NoticeTest(cluster)::noTimerFiresAfterAStop);
            run("notices: no block wakes a stopped chain", new NoticeTest(cluster)::noBlockWakesAStoppedChain);
            run("notices: they wait for the barrier", new NoticeTest(cluster)::nothingComesBetweenSnapshotAndBarrier);
            run("notices: a record behind the snapshot", new NoticeTest(cluster)::recordBehindTheSnapshotDeclinesIt);

            run("lists: they share as Flink's do", new ListTest(cluster)::shareAsFlinksDo);
            run("lists: a subtask with no item is restored", new ListTest(cluster)::subtaskWithNoItemIsRestoredToo);
            run("lists: on a keyed stream", new ListTest(cluster)::shareOnAKeyedStreamFromACheckpoint);
            run("lists: a savepoint of the second release", new ListTest(cluster)::savepointOfTheSecondRelease);

            run("metrics: they show as Flink's own", new MetricsTest(cluster)::showAsFlinksOwn);
            run("metrics: a stuck task has them too", new MetricsTest(cluster)::areReadWhileTheTaskIsStuck);

            recover("records", cluster, KnownWords.write(cluster.work, WordCount::countNatively));
            recover("keyed state", cluster, KnownWords.write(cluster.work, KnownWords::inKeyedState));

            run("blocks: times and order are kept", new OperatorTest(cluster)::blocksKeepTimesAndOrder);
            run("blocks: BATCH keeps their order", new OperatorTest(cluster)::blocksKeepTheirOrderInBatchMode);
            KnownWords words = KnownWords.write(cluster.work, KnownWords::inBlocks);
            run("blocks: exact from an unaligned checkpoint", new RecoveryTest(cluster, words)::rescaleWithRecordsInFlight);
            recover("blocks", cluster, words);

            KnownBids bids = KnownBids.write(cluster.work);
            run("windows: exact in BATCH mode", new RecoveryTest(cluster, bids)::batchMode);
            run("windows: exact from an unaligned checkpoint", new RecoveryTest(cluster, bids)::rescaleWithRecordsInFlight);
            recover("windows", cluster, bids);
        }
        check(ran > 0, "no test has such a name");
    }

    private static void recover(String form, Cluster cluster, RecoveryTest.Job job) throws Exception {
        run(form + ": exact at parallelism 2, then 3, then 1", new RecoveryTest(cluster, job)::rescale);
        run(form + ": exact after a TaskManager is killed", new RecoveryTest(cluster, job)::killTaskManager);
    }

    private static void run(String name, ThrowingRunnable<Exception> test) throws Exception {
        if (!Pattern.compile(System.getProperty("only", "")).matcher(name).find()) {
            return;
        }
        System.out.print(name + " ... ");
        System.out.flush();
        test.run();
        System.out.println("ok");
        ran++;
    }

    static void expectFailure(Cluster cluster, JobID job, String message) throws Exception {
        try {
            cluster.join(job);
            throw new AssertionError("the job did not fail");
        } catch (JobExecutionException failure) {
            String trace = ExceptionUtils.stringifyException(failure);
            check(trace.contains(message), trace);
        }
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise);
        }
    }
}
