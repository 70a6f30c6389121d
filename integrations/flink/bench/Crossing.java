import corepost.flink.CorepostOperator;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** One thread hands short records to a chain, or to a Java function, that drops them. */
record Crossing(long thousands) implements Race {
    @Override
    public DataStream<String> job(StreamExecutionEnvironment env, boolean natively) {
        env.setParallelism(1);
        byte[][] words = {new byte[3], new byte[9], new byte[5], new byte[7]};
        DataStream<byte[]> records =
                env.fromSequence(1, thousands)
                        .flatMap(
                                (number, out) -> {
                                    for (int i = 0; i < 1000; i++) {
                                        out.collect(words[i % words.length]);
                                    }
                                },
                                PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO);
        if (!natively) {
            return records.flatMap((record, out) -> {}, Types.STRING);
        }
        var discard = new CorepostOperator<>(Cluster.library("discard"), "", new Bytes(), new SimpleStringSchema());
        return records.transform("discard", Types.STRING, discard);
    }

    @Override
    public long items(String lines) {
        return 1000 * thousands;
    }
}
