import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Times each {@link Race} on the example's cluster, and writes the medians to throughput.tsv in
 * million words, events or records a second. The system property "only" is a pattern that picks
 * cases, and "percent" scales the inputs.
 */
public final class Throughput {
    private static final int ROUNDS = 5;

    private final Cluster cluster;
    private final Race race;
    private String firstLines;

    private Throughput(Cluster cluster, Race race) {
        this.cluster = cluster;
        this.race = race;
    }

    public static void main(String[] args) throws Exception {
        Path file = WordCount.input(args);
        long percent = Long.getLong("percent", 100);
        StringBuilder table = new StringBuilder("case\tnative\tjava\tratio\n");
        try (Cluster cluster = new Cluster()) {
            Path text = WordRace.prepare(file, cluster.work);
            Path events = Events.prepare(Cluster.HOME.resolve("events.jsonl"), cluster.work);
            Map<String, Race> races = new LinkedHashMap<>();
            races.put("word-count", new WordRace(text, percent * 20_000_000, WordRace.Combining.TUNED));
            races.put("word-count-ordinary", new WordRace(text, percent * 20_000_000, WordRace.Combining.ORDINARY));
            races.put("nexmark-q5", new HotItems(events, percent * 600));
            races.put("word-count-by-record", new WordRace(text, percent * 600_000, WordRace.Combining.NONE));
            races.put("crossing", new Crossing(percent * 3000));
            races.keySet().removeIf(Pattern.compile(System.getProperty("only", "")).asPredicate().negate());
            for (var race : races.entrySet()) {
                table.append(new Throughput(cluster, race.getValue()).row(race.getKey()));
            }
        }
        Files.writeString(Cluster.HOME.resolve("throughput.tsv"), table);
        System.out.print(table);
    }

    private String row(String name) throws Exception {
        Map<Boolean, List<Double>> rates = Map.of(true, new ArrayList<>(), false, new ArrayList<>());
        // Round 0 warms the JVMs up, and the side that goes first takes turns.
        for (int round = 0; round <= ROUNDS; round++) {
            for (boolean natively : List.of(round % 2 == 0, round % 2 != 0)) {
                Duration before = cluster.cpuTime();
                double rate = millionsPerSecond(natively);
                System.err.printf(
                        "%s, round %d, %s: %.2f, with %d ms of CPU%n",
                        name, round, natively ? "native" : "Java", rate, cluster.cpuTime().minus(before).toMillis());
                if (round > 0) {
                    rates.get(natively).add(rate);
                }
            }
        }
        double inNative = median(rates.get(true)), inJava = median(rates.get(false));
        return String.format(Locale.ROOT, "%s\t%.2f\t%.2f\t%.2f%n", name, inNative, inJava, inNative / inJava);
    }

    private static double median(List<Double> rates) {
        return rates.stream().sorted().toList().get(rates.size() / 2);
    }

    private double millionsPerSecond(boolean natively) throws Exception {
        Path results = Files.createTempDirectory(cluster.work, "results");
        StreamExecutionEnvironment env = cluster.environment(Race.PARALLELISM, Map.of("pipeline.object-reuse", "true"));
        WordCount.write(race.job(env, natively), results);
        long millis = cluster.join(cluster.submit(env)).getNetRuntime();

        String lines = WordCount.report(results);
        firstLines = firstLines == null ? lines : firstLines;
        if (!lines.equals(firstLines)) {
            throw new IllegalStateException("two runs gave different results");
        }
        if (race.items(lines) == 0) {
            throw new IllegalArgumentException("the input is empty");
        }
        return race.items(lines) / 1e3 / millis;
    }
}
