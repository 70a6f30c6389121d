import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Times {@link WordCount} against the same job in plain Java, in alternating rounds. */
public final class Throughput {
    private static final int ROUNDS = 5;

    private final Cluster cluster;
    private final Path file;
    private String firstReport;

    private Throughput(Cluster cluster, Path file) {
        this.cluster = cluster;
        this.file = file;
    }

    public static void main(String[] args) throws Exception {
        Path file = WordCount.input(args);
        Map<Boolean, List<Double>> rates = Map.of(true, new ArrayList<>(), false, new ArrayList<>());
        try (Cluster cluster = new Cluster()) {
            Throughput race = new Throughput(cluster, file);
            // Round 0 warms the JVMs up, and the side that goes first takes turns.
            for (int round = 0; round <= ROUNDS; round++) {
                for (boolean natively : List.of(round % 2 == 0, round % 2 != 0)) {
                    double rate = race.millionWordsPerSecond(natively);
                    System.err.printf("round %d, %s: %.2f%n", round, name(natively), rate);
                    if (round > 0) {
                        rates.get(natively).add(rate);
                    }
                }
            }
        }
        System.out.println("| Counting in | Million words a second | Range |\n| --- | --- | --- |");
        for (boolean natively : List.of(true, false)) {
            List<Double> sorted = rates.get(natively).stream().sorted().toList();
            System.out.printf(
                    "| %s | %.2f | %.2f to %.2f |%n",
                    name(natively), sorted.get(ROUNDS / 2), sorted.get(0), sorted.get(ROUNDS - 1));
        }
    }

    private static String name(boolean natively) {
        return natively ? "C, through corepost" : "Plain Java";
    }

    private double millionWordsPerSecond(boolean natively) throws Exception {
        Path results = Files.createTempDirectory(cluster.work, "results");
        StreamExecutionEnvironment env = cluster.environment(2, Map.of());
        DataStream<String> words = WordCount.read(env, file);
        WordCount.write(
                natively ? WordCount.countNatively(words) : words.keyBy(w -> w).process(new Count()),
                results);
        long millis = cluster.join(cluster.submit(env)).getNetRuntime();

        String report = WordCount.report(results);
        firstReport = firstReport == null ? report : firstReport;
        if (!report.equals(firstReport)) {
            throw new IllegalStateException("two runs gave different counts");
        }
        return report.lines().mapToLong(line -> Long.parseLong(line.split("\t")[0])).sum() / 1e3 / millis;
    }

    /** What count_words.c does, with Flink's own state and timers. */
    private static final class Count extends KeyedProcessFunction<String, String, String> {
        private static final long serialVersionUID = 1;
        private transient ValueState<Long> count;

        @Override
        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        @Override
        public void processElement(String word, Context context, Collector<String> out) throws Exception {
            Long seen = count.value();
            if (seen == null) {
                context.timerService().registerEventTimeTimer(Long.MAX_VALUE);
            }
            count.update(seen == null ? 1 : seen + 1);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
            out.collect(count.value() + "\t" + context.getCurrentKey());
            count.clear();
        }
    }
}
