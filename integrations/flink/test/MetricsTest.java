import corepost.flink.CorepostOperator;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.streaming.api.datastream.DataStream;

/** A chain's metrics, as Flink's REST interface reports them. */
final class MetricsTest {
    private final Cluster cluster;
    private final Path log;

    MetricsTest(Cluster cluster) throws Exception {
        this.cluster = cluster;
        log = Files.createTempFile(cluster.work, "metrics", ".log");
    }

    void showAsFlinksOwn() throws Exception {
        var env = cluster.environment(1, Tests.NO_PERIODIC_CHECKPOINTS);
        chain(Script.of(env, log, "a@1", "b@1", "a@1", "watermark@7").keyBy(word -> word), "tally");
        JobID job = cluster.submit(env);
        String tally = "0.tally.corepost.operator.tally.floor.1.";
        await(job, tally + "operator_records_in_total", "3");
        await(job, tally + "operator_keys", "2.0");
        await(job, tally + "domain.event.operator_timers", "2.0");
        await(job, tally + "operator_watermark", "7.0"); // The chain had no such metric at its start.
        cluster.client.cancel(job).get();
        cluster.client.requestJobResult(job).get();
    }

    /** The task enters the chain once, at the watermark, and never comes back. */
    void areReadWhileTheTaskIsStuck() throws Exception {
        var env = cluster.environment(1, Tests.NO_PERIODIC_CHECKPOINTS);
        chain(Script.of(env, log, "hang@2", "c@3", "watermark@4"), "probe");
        JobID job = cluster.submit(env);
        Script.awaitLine(log, "hanging");
        Cluster.await("a first reading", () -> age(job) > 0);
        double before = age(job);
        Cluster.await("a later reading", () -> age(job) > before + 2);
        cluster.client.cancel(job).get();
        Script.awaitLine(log, "release");
    }

    private double age(JobID job) throws Exception {
        double seconds = 0;
        for (String state : List.of("busy", "idle")) {
            String value = read(job, "0.probe.corepost.task_" + state + "_seconds_total");
            seconds += value == null ? 0 : Double.parseDouble(value);
        }
        return seconds;
    }

    private void chain(DataStream<String> input, String library) {
        var text = new SimpleStringSchema();
        var operator = new CorepostOperator<>(Cluster.library(library), log.toString(), text, text);
        input.transform(library, Types.STRING, operator.flushEvery(Duration.ofDays(1)));
    }

    private void await(JobID job, String metric, String value) throws Exception {
        Cluster.await(metric + " to be " + value, () -> value.equals(read(job, metric)));
    }

    private String read(JobID job, String metric) throws Exception {
        for (var vertex : cluster.client.getJobDetails(job).get().getJobVertexInfos()) {
            String path = "/jobs/%s/vertices/%s/metrics?get=%s".formatted(job, vertex.getJobVertexID(), metric);
            try (var answer = URI.create(cluster.client.getWebInterfaceURL() + path).toURL().openStream()) {
                var found = new ObjectMapper().readTree(answer);
                if (!found.isEmpty()) {
                    return found.get(0).get("value").asText();
                }
            }
        }
        return null;
    }
}
