package corepost.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.MetricGroup;

/**
 * Shows a chain's metrics as Flink's, through metrics.c. A reporter's thread reads them without the
 * task's help, so a task that is held up has them too.
 */
final class NativeMetrics extends NativePeer implements AutoCloseable {
    /** A reporter asks for one value after another, and one reading serves them all. */
    private static final long FRESH_NANOS = Duration.ofMillis(50).toNanos();

    /** The labels are names and values by turns. */
    private record Series(List<String> labels, String name, boolean isCounter) {}

    private final MetricGroup group;
    private final Set<Series> registered = new HashSet<>();

    // The lock guards these. Flink's own locks are never taken under it.
    private final Map<Series, Double> values = new HashMap<>();
    private final List<String> texts = new ArrayList<>();
    private long handle;
    private long readAt = System.nanoTime() - FRESH_NANOS;

    /** Takes over the handle of a chain's stream. */
    NativeMetrics(long stream, MetricGroup operator) {
        handle = stream;
        group = operator.addGroup("corepost");
    }

    /** Tells Flink of the metrics that have appeared since the last call. For the task's thread. */
    void registerNew() {
        for (Series series : allSeries()) {
            if (registered.add(series)) {
                register(series);
            }
        }
    }

    /** The metrics keep their last values. */
    @Override
    public synchronized void close() {
        if (handle != 0) {
            try {
                read(handle);
            } finally {
                free(handle);
                handle = 0;
            }
        }
    }

    private void register(Series series) {
        MetricGroup labelled = group;
        for (int i = 0; i < series.labels.size(); i += 2) {
            String value = series.labels.get(i + 1);
            labelled = labelled.addGroup(series.labels.get(i), value.isEmpty() ? "unnamed" : value);
        }
        if (series.isCounter) {
            labelled.counter(series.name, new Total(series));
        } else {
            labelled.gauge(series.name, () -> valueOf(series));
        }
    }

    private synchronized List<Series> allSeries() {
        refresh();
        return List.copyOf(values.keySet());
    }

    private synchronized double valueOf(Series series) {
        refresh();
        return values.get(series);
    }

    private void refresh() {
        if (handle != 0 && System.nanoTime() - readAt >= FRESH_NANOS) {
            read(handle);
            readAt = System.nanoTime();
        }
    }

    // For each metric, metrics.c gives its labels and its name as texts, and then its numbers.

    private void onText(byte[] text) {
        texts.add(new String(text, UTF_8));
    }

    private void onValue(double value, boolean isTotal) {
        // Flink's counters hold whole numbers.
        put("", value, isTotal && !texts.get(texts.size() - 1).endsWith("_seconds_total"));
        texts.clear();
    }

    private void onHistogram(double sum, long count) {
        put("_sum", sum, false);
        put("_count", count, true);
        texts.clear();
    }

    private void put(String suffix, double value, boolean isCounter) {
        int last = texts.size() - 1;
        String name = texts.get(last).substring("corepost_".length()) + suffix;
        values.put(new Series(List.copyOf(texts.subList(0, last)), name, isCounter), value);
    }

    private native void read(long handle);

    private static native void free(long handle);

    /** A counter that only the chain changes. */
    private final class Total implements Counter {
        private final Series series;

        Total(Series series) {
            this.series = series;
        }

        @Override
        public long getCount() {
            return (long) valueOf(series);
        }

        @Override
        public void inc(long amount) {
            throw new UnsupportedOperationException("the chain keeps this count");
        }

        @Override
        public void inc() {
            inc(1);
        }

        @Override
        public void dec(long amount) {
            inc(-amount);
        }

        @Override
        public void dec() {
            inc(-1);
        }
    }
}
