import corepost.flink.Blocks;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.AllWindowFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * NEXMark's query 5, in three steps: each subtask counts bids by auction and pane, the auction's owner
 * adds those up in sliding windows, and one subtask finds the highest.
 */
record HotItems(Path pool, long pieces) implements Race {
    private static final int PER_PIECE = 1000;
    private static final Duration PANE = Duration.ofSeconds(2), WINDOW = Duration.ofSeconds(10);

    /** An auction, and a number of its bids. */
    private static final TypeInformation<Tuple2<Long, Long>> BIDS = Types.TUPLE(Types.LONG, Types.LONG);

    @Override
    public DataStream<String> job(StreamExecutionEnvironment env, boolean natively) {
        var events = Replay.of(env.fromSequence(0, pieces - 1), pool, new Events(PER_PIECE, pieces, PARALLELISM));
        return natively ? inBlocks(events) : inJava(events);
    }

    @Override
    public long items(String lines) {
        return lines.isEmpty() ? 0 : pieces * PER_PIECE;
    }

    static DataStream<String> inBlocks(DataStream<byte[]> events) {
        String library = Cluster.library("hot_items");
        return Blocks.from(events, new Bytes(), library, "panes")
                .through(library, "windows")
                .configure(operator -> operator.uid("windows"))
                .into(library, "top", new SimpleStringSchema())
                .setParallelism(1)
                .uid("top");
    }

    private static DataStream<String> inJava(DataStream<byte[]> events) {
        AllWindowFunction<List<Tuple2<Long, Long>>, String, TimeWindow> rows =
                (window, top, out) -> {
                    for (var bids : top.iterator().next()) {
                        out.collect((window.getEnd() - WINDOW.toMillis()) + "\t" + bids.f0 + "\t" + bids.f1);
                    }
                };
        return events.transform("panes", BIDS, new PaneCounts())
                .keyBy(bids -> bids.f0, Types.LONG)
                .window(SlidingEventTimeWindows.of(WINDOW, PANE))
                .reduce((some, more) -> Tuple2.of(some.f0, some.f1 + more.f1))
                .windowAll(TumblingEventTimeWindows.of(PANE))
                .aggregate(new Highest(), rows, Types.LIST(BIDS), Types.STRING);
    }

    /** As in hot_items.cpp. */
    private static final class PaneCounts extends AbstractStreamOperator<Tuple2<Long, Long>>
            implements OneInputStreamOperator<byte[], Tuple2<Long, Long>> {
        private static final long serialVersionUID = 1;
        private static final long PANE_MILLIS = PANE.toMillis();
        private transient TreeMap<Long, Map<Long, long[]>> panes;

        @Override
        public void open() {
            panes = new TreeMap<>();
        }

        @Override
        public void processElement(StreamRecord<byte[]> piece) {
            ByteBuffer events = Events.view(piece.getValue());
            long last = Long.MIN_VALUE;
            Map<Long, long[]> counts = null;
            for (int at = 0; at < events.limit(); at += Events.SIZE) {
                if (events.getLong(at) != Events.BID) {
                    continue;
                }
                long pane = events.getLong(at + Events.TIME) / PANE_MILLIS * PANE_MILLIS + PANE_MILLIS - 1;
                if (pane != last) {
                    counts = panes.computeIfAbsent(last = pane, first -> new HashMap<>());
                }
                counts.computeIfAbsent(events.getLong(at + Events.AUCTION), first -> new long[1])[0]++;
            }
        }

        @Override
        public void processWatermark(Watermark watermark) {
            emitUpTo(watermark.getTimestamp());
            output.emitWatermark(watermark);
        }

        @Override
        public void prepareSnapshotPreBarrier(long id) {
            emitUpTo(Long.MAX_VALUE);
        }

        private void emitUpTo(long time) {
            while (!panes.isEmpty() && panes.firstKey() <= time) {
                long last = panes.firstKey();
                panes.remove(last)
                        .forEach((auction, count) -> output.collect(new StreamRecord<>(Tuple2.of(auction, count[0]), last)));
            }
        }
    }

    private static final class Highest
            implements AggregateFunction<Tuple2<Long, Long>, List<Tuple2<Long, Long>>, List<Tuple2<Long, Long>>> {
        private static final long serialVersionUID = 1;

        @Override
        public List<Tuple2<Long, Long>> createAccumulator() {
            return new ArrayList<>();
        }

        @Override
        public List<Tuple2<Long, Long>> add(Tuple2<Long, Long> bids, List<Tuple2<Long, Long>> top) {
            int order = top.isEmpty() ? 0 : Long.compare(bids.f1, top.get(0).f1);
            if (order > 0) {
                top.clear();
            }
            if (order >= 0) {
                top.add(bids.copy());
            }
            return top;
        }

        @Override
        public List<Tuple2<Long, Long>> merge(List<Tuple2<Long, Long>> top, List<Tuple2<Long, Long>> later) {
            later.forEach(bids -> add(bids, top));
            return top;
        }

        @Override
        public List<Tuple2<Long, Long>> getResult(List<Tuple2<Long, Long>> top) {
            return top;
        }
    }
}
