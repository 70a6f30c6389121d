import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * The work of src/work/chain.rs and exchange.rs, as one job for each request, on a cluster that
 * stays up. The time runs from the first record to the last sink's end of input, so it leaves out
 * deployment. Each job answers with nanoseconds and a sum, which the harness checks.
 */
final class Jobs {
    private static final long KEYS = 1024;

    private static MiniCluster cluster;
    private static volatile long start;
    private static final AtomicLong end = new AtomicLong();
    private static final AtomicLong total = new AtomicLong();

    static String chain(long records) throws Exception {
        StreamExecutionEnvironment env = environment();
        FlatMapFunction<Long, Long> twice =
                (x, out) -> {
                    out.collect(x);
                    out.collect(x + 1);
                };
        env.fromSequence(0, records - 1)
                .map(new First(false))
                .filter(x -> (x & 3) != 0)
                .flatMap(twice, Types.LONG)
                .sinkTo(new Sum());
        return run(env, 1);
    }

    static String exchange(long records) throws Exception {
        StreamExecutionEnvironment env = environment();
        env.fromSequence(0, records - 1)
                .map(new First(true))
                .keyBy(x -> x % KEYS, Types.LONG)
                .sinkTo(new Sum())
                .setParallelism(2);
        return run(env, 2);
    }

    static void stop() throws Exception {
        if (cluster != null) {
            cluster.close();
        }
    }

    private static StreamExecutionEnvironment environment() {
        Configuration config = new Configuration();
        config.setString("restart-strategy.type", "none");
        config.setString("pipeline.object-reuse", "true");
        return new StreamExecutionEnvironment(config).setParallelism(1);
    }

    private static String run(StreamExecutionEnvironment env, int tasks) throws Exception {
        JobGraph graph = env.getStreamGraph().getJobGraph();
        Main.require(graph.getNumberOfVertices() == tasks, "the job has " + tasks + " tasks");
        if (cluster == null) {
            cluster = LocalCluster.start();
        }
        cluster.executeJobBlocking(graph);
        return (end.get() - start) + " " + Long.toUnsignedString(total.getAndSet(0));
    }

    /** The map after the source, which also starts the clock. */
    private static final class First extends RichMapFunction<Long, Long> {
        private final boolean hasOwnTask;

        First(boolean hasOwnTask) {
            this.hasOwnTask = hasOwnTask;
        }

        @Override
        public void open(OpenContext context) {
            if (hasOwnTask) {
                Main.pinAsProducer(0);
            }
        }

        @Override
        public Long map(Long x) {
            if (x == 0) {
                start = System.nanoTime();
            }
            return 3 * x + 1;
        }
    }

    private static final class Sum implements Sink<Long> {
        @Override
        public SinkWriter<Long> createWriter(WriterInitContext context) {
            Main.pinAsConsumer();
            return new SinkWriter<>() {
                private long sum;

                @Override
                public void write(Long value, Context unused) {
                    sum += value;
                }

                @Override
                public void flush(boolean endOfInput) {
                    end.set(System.nanoTime());
                    total.addAndGet(sum);
                    sum = 0;
                }

                @Override
                public void close() {}
            };
        }
    }
}
