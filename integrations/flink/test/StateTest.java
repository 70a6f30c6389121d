import corepost.flink.CorepostOperator;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;

/** A chain's state in Flink's checkpoints: with other backends, at size, and from the first release. */
final class StateTest {
    private final Cluster cluster;
    private final Path log;
    private final Map<String, String> options = new HashMap<>(Tests.NO_PERIODIC_CHECKPOINTS);

    StateTest(Cluster cluster) throws Exception {
        this.cluster = cluster;
        log = Files.createTempFile(cluster.work, "state", ".log");
    }

    void backendsWithTimersOnTheHeap() throws Exception {
        for (String backend : List.of("rocksdb", "forst")) {
            options.remove(Tests.RESTORE_FROM);
            options.put("state.backend.type", backend);
            options.put("state.backend." + backend + ".timer-service.factory", "HEAP");
            checkpoint(WordCount::countNatively, "a@1", "b@1", "a@1", "sent@0");
            expect(WordCount::countNatively, 2, "3\ta\n1\tb\n", "a@1", "end@0");
        }
    }

    void stateLargerThanTheHeap() throws Exception {
        checkpoint(input -> keyed(input, "ballast", "384"), "sent@0");
        expect(input -> keyed(input, "ballast", "0"), 1, "384\tMiB\n", "end@0");
    }

    /** The operator, shim and library of commit fe82b30 took that savepoint, with this job. */
    void savepointOfTheFirstRelease() throws Exception {
        options.put(Tests.RESTORE_FROM, Cluster.HOME.resolve("first-release.savepoint").toUri().toString());
        // It had seen "a", "b", "a" and "c". The probe's count is plain state, so it stays at parallelism 1.
        UnaryOperator<DataStream<String>> job = input -> WordCount.countNatively(probe(input));
        checkpoint(job, "b@1", "sent@0");
        expect(job, 3, "3\ta\n2\tb\n1\tc\n", "a@1", "end@0");
        List<String> opens = Files.readAllLines(log).stream().filter(line -> line.startsWith("open")).toList();
        Tests.check(opens.equals(List.of("open 4", "open 5")), "the probe began with " + opens);
    }

    private DataStream<String> probe(DataStream<String> input) {
        var text = new SimpleStringSchema();
        var probe = new CorepostOperator<>(Cluster.library("probe"), log.toString(), text, text);
        return input.transform("probe", Types.STRING, probe).uid("probe").setParallelism(1)
                .filter(word -> !word.equals("finish")).setParallelism(1);
    }

    private static DataStream<String> keyed(DataStream<String> input, String library, String argument) {
        var text = new SimpleStringSchema();
        var operator = new CorepostOperator<>(Cluster.library(library), argument, text, text);
        return input.keyBy(key -> key).transform(library, Types.STRING, operator).uid(library);
    }

    /** Runs a script, and has the next job start from a checkpoint taken behind it. */
    private void checkpoint(UnaryOperator<DataStream<String>> job, String... script) throws Exception {
        JobID running = submit(job, 1, cluster.work.resolve("unused"), script);
        Script.awaitLine(log, "sent");
        options.put(Tests.RESTORE_FROM, cluster.checkpointAndCancel(running));
        Files.write(log, Files.readAllLines(log).stream().filter(line -> !line.equals("sent")).toList());
    }

    private void expect(UnaryOperator<DataStream<String>> job, int parallelism, String lines, String... script)
            throws Exception {
        Path results = Files.createTempDirectory(cluster.work, "results");
        cluster.join(submit(job, parallelism, results, script));
        String report = WordCount.report(results);
        Tests.check(report.equals(lines), "the results are " + report);
    }

    private JobID submit(UnaryOperator<DataStream<String>> job, int parallelism, Path results, String... script)
            throws Exception {
        var env = cluster.environment(parallelism, options);
        WordCount.write(job.apply(Script.of(env, log, script)), results);
        return cluster.submit(env);
    }
}
