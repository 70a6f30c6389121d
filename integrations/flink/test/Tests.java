import org.apache.flink.util.function.ThrowingRunnable;

/** Runs every test on one cluster, and stops at the first that fails. */
public final class Tests {
    public static void main(String[] args) throws Exception {
        try (Cluster cluster = new Cluster()) {
            run("events keep their order", new OperatorTest(cluster)::eventsKeepTheirOrder);
            run("a barrier flushes, and cancel frees", new OperatorTest(cluster)::barrierFlushesAndCancelFrees);
            run("the delay flushes and fires timers", new OperatorTest(cluster)::delayFlushesAndFiresTimers);
            run("cancel ends a wait", new OperatorTest(cluster)::cancelEndsAWaitAndSurvivesAFailedClose);
            run("failures keep their message", new OperatorTest(cluster)::failuresKeepTheirMessage);
            run("plain state keeps its parallelism", new OperatorTest(cluster)::plainStateKeepsItsParallelism);
            run("exact counts at parallelism 2, then 3, then 1", new RecoveryTest(cluster)::rescale);
            // Last, as it leaves one TaskManager.
            run("exact counts after a TaskManager is killed", new RecoveryTest(cluster)::killTaskManager);
        }
    }

    private static void run(String name, ThrowingRunnable<Exception> test) throws Exception {
        System.out.print(name + " ... ");
        System.out.flush();
        test.run();
        System.out.println("ok");
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise);
        }
    }
}
