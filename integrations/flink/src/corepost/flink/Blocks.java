package corepost.flink;

import java.time.Duration;
import java.util.function.Consumer;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.util.Preconditions;

/**
 * The output of a native chain on its way to the next, in blocks that Java never looks into. Each
 * record reaches the subtask that owns the key group of its key hash.
 *
 * <p>A library and its argument are as for {@link CorepostOperator}.
 */
public final class Blocks {
    private final CorepostOperator<?, byte[]> operator;
    private final SingleOutputStreamOperator<byte[]> stream;

    private <IN> Blocks(DataStream<IN> input, CorepostOperator<IN, byte[]> operator) {
        this.operator = operator;
        stream = input.transform(operator.name(), PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO, operator);
    }

    /** Runs a chain on Flink's records, of which {@code encoder} makes bytes. */
    public static <IN> Blocks from(
            DataStream<IN> input, SerializationSchema<IN> encoder, String library, String argument) {
        Preconditions.checkNotNull(encoder, "encoder");
        return new Blocks(input, CorepostOperator.<IN, byte[]>withBlocks(library, argument, encoder, null));
    }

    /** Shuffles the blocks to a keyed chain, whose output is blocks again. */
    public Blocks through(String library, String argument) {
        return new Blocks(byKey(), next(library, argument, null));
    }

    /** Shuffles the blocks to a keyed chain, whose output {@code decoder} makes Flink's records of. */
    public <OUT> SingleOutputStreamOperator<OUT> into(
            String library, String argument, DeserializationSchema<OUT> decoder) {
        var last = next(library, argument, Preconditions.checkNotNull(decoder, "decoder"));
        return byKey().transform(last.name(), decoder.getProducedType(), last);
    }

    /** Sets the uid, name or parallelism of the operator that makes these blocks. */
    public Blocks configure(Consumer<SingleOutputStreamOperator<?>> settings) {
        settings.accept(stream);
        return this;
    }

    /** As {@link CorepostOperator#flushEvery}, for that operator and those added after it. */
    public Blocks flushEvery(Duration delay) {
        operator.flushEvery(delay);
        return this;
    }

    private <OUT> CorepostOperator<byte[], OUT> next(
            String library, String argument, DeserializationSchema<OUT> decoder) {
        return CorepostOperator.<byte[], OUT>withBlocks(library, argument, null, decoder)
                .flushEvery(operator.flushDelay());
    }

    /** An integer is its own hash, so a block goes where its first record belongs. */
    private KeyedStream<byte[], Integer> byKey() {
        return stream.keyBy(block -> Frames.keyHash(block, 0), Types.INT);
    }
}
