import corepost.flink.CorepostOperator;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;

/** Who gets the items of the lists in lists.c. Each job has a split list and a union list. */
final class ListTest {
    private static final String[] LETTERS = {"a@1", "b@1", "c@1", "d@1", "watermark@7", "sent@0"};

    private final Cluster cluster;
    private final Path log;
    private final Map<String, String> options = new HashMap<>(Tests.NO_PERIODIC_CHECKPOINTS);
    private boolean keyed;

    ListTest(Cluster cluster) throws Exception {
        this.cluster = cluster;
        log = Files.createTempFile(cluster.work, "lists", ".log");
    }

    void shareAsFlinksDo() throws Exception {
        run(2, 2, LETTERS);
        expect("split 0 [fresh]", "split 1 [fresh]", "union 0 [fresh]", "union 1 [fresh]");
        run(2, 2, "sent@0");
        expect("split 0 [bd] at 7", "split 1 [ac] at 7", "union 0 [abcd] at 7", "union 1 [abcd] at 7");
        run(3, 3, "sent@0");
        expectSplit("abcd", 1, 1, 2);
        expect("union 0 [abcd]", "union 1 [abcd]", "union 2 [abcd]");
        run(1, 1, "sent@0");
        expect("split 0 [abcd]", "union 0 [abcd]");
    }

    void subtaskWithNoItemIsRestoredToo() throws Exception {
        run(2, 2, "a@1", "sent@0");
        run(2, 2, "sent@0");
        expect("split 0 []", "split 1 [a]", "union 0 [a]", "union 1 [a]");
        // This job ends only if Flink accepts its last checkpoint, in which two subtasks have no item.
        cluster.join(submit(3, 3, "end@0"));
        expectSplit("a", 0, 0, 1);
        expect("union 0 [a]", "union 1 [a]", "union 2 [a]");
    }

    void shareOnAKeyedStreamFromACheckpoint() throws Exception {
        keyed = true;
        JobID job = submit(1, 1, LETTERS);
        Script.awaitLine(log, "sent");
        options.put(Tests.RESTORE_FROM, cluster.checkpointAndCancel(job));
        Files.writeString(log, "");
        run(2, 2, "sent@0");
        expectSplit("abcd", 2, 2);
        expect("union 0 [abcd]", "union 1 [abcd]");
    }

    /** The operator, shim and library of commit a25b17f took that savepoint, with run(2, 2, LETTERS). */
    void savepointOfTheSecondRelease() throws Exception {
        String savepoint = Cluster.HOME.resolve("second-release.savepoint").toUri().toString();
        options.put(Tests.RESTORE_FROM, savepoint);
        // Flink shows a subtask only its own share of what that release saved.
        run(2, 2, "sent@0");
        expect("split 0 [bd] at 7", "split 1 [ac] at 7", "union 0 [bd] at 7", "union 1 [ac] at 7");
        run(1, 1, "sent@0");
        expect("split 0 [abcd]", "union 0 [ac]");

        options.put(Tests.RESTORE_FROM, savepoint);
        run(1, 2, "sent@0");
        expectSplit("abcd", 4);

        options.put(Tests.RESTORE_FROM, savepoint);
        Tests.expectFailure(cluster, submit(2, 3), "cannot go from parallelism 2 to 3");
    }

    /** Runs a script, and has the next job start from a savepoint taken behind it. */
    private void run(int splits, int unions, String... script) throws Exception {
        JobID job = submit(splits, unions, script);
        Script.awaitLine(log, "sent");
        options.put(Tests.RESTORE_FROM, cluster.stopWithSavepoint(job));
    }

    private JobID submit(int splits, int unions, String... script) throws Exception {
        Files.writeString(log, "");
        var env = cluster.environment(1, options);
        DataStream<String> letters = Script.of(env, log, script);
        letters =
                keyed
                        ? letters.keyBy(letter -> letter)
                        : letters.partitionCustom((Integer code, int count) -> code % count, String::hashCode);
        hold(letters, "split", splits);
        hold(letters, "union", unions);
        return cluster.submit(env);
    }

    private void hold(DataStream<String> letters, String sharing, int parallelism) {
        var text = new SimpleStringSchema();
        var holder = new CorepostOperator<>(Cluster.library("lists"), sharing + " " + log, text, text);
        letters.transform(sharing, Types.STRING, holder).uid(sharing).setParallelism(parallelism);
    }

    /** The log has these lines. The order of a line's items is Flink's choice. */
    private void expect(String... lines) throws Exception {
        List<String> logged = Files.readAllLines(log);
        for (String line : lines) {
            boolean found = logged.stream().anyMatch(it -> inOrder(it).equals(inOrder(line)));
            Tests.check(found, "the log is " + logged + ", without " + line);
        }
    }

    /** The subtasks got the split list's items once each, in shares of these sizes. */
    private void expectSplit(String items, Integer... sizes) throws Exception {
        List<String> shares =
                Files.readAllLines(log).stream().filter(line -> line.startsWith("split")).map(ListTest::items).toList();
        Tests.check(
                sorted(String.join("", shares)).equals(items)
                        && shares.stream().map(String::length).sorted().toList().equals(List.of(sizes)),
                "the shares are " + shares);
    }

    private static String inOrder(String line) {
        return line.contains("[") ? line.replaceFirst("\\[.*]", "[" + sorted(items(line)) + "]") : line;
    }

    private static String items(String line) {
        return line.substring(line.indexOf('[') + 1, line.indexOf(']'));
    }

    private static String sorted(String letters) {
        return letters.chars().sorted().mapToObj(Character::toString).collect(Collectors.joining());
    }
}
