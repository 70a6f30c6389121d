import static java.nio.file.StandardOpenOption.APPEND;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Semaphore;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.streaming.api.watermark.Watermark;

/** Sends each "text@time" as a record or the event it names, and stays open unless told to end. */
@SuppressWarnings("deprecation") // The old source interface is the short way to script watermarks.
record Script(List<String> steps, String log, Semaphore ended) implements SourceFunction<String> {
    static DataStream<String> of(StreamExecutionEnvironment env, Path log, String... steps) {
        env.getConfig().disableClosureCleaner(); // It cannot see inside a record.
        return env.addSource(new Script(List.of(steps), log.toString(), new Semaphore(0))).uid("script");
    }

    static void append(String log, String line) throws Exception {
        Files.writeString(Path.of(log), line + "\n", APPEND);
    }

    static void awaitLine(Path log, String line) throws Exception {
        Cluster.await('"' + line + '"', () -> Files.readAllLines(log).contains(line));
    }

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
