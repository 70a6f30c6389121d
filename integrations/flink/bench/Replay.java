import static java.nio.ByteOrder.LITTLE_ENDIAN;

import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** The source that both sides of a race share: numbered pieces of a file in memory, lap after lap. */
final class Replay extends AbstractStreamOperator<byte[]> implements OneInputStreamOperator<Long, byte[]> {
    private static final long serialVersionUID = 1;

    interface Format extends Serializable {
        byte[] piece(ByteBuffer pool, long number);

        /** The watermark that follows a piece, or {@code Long.MIN_VALUE} for none. */
        default long watermark(byte[] piece) {
            return Long.MIN_VALUE;
        }
    }

    private final String file;
    private final Format format;
    private transient ByteBuffer pool;

    private Replay(Path file, Format format) {
        this.file = file.toString();
        this.format = format;
    }

    static DataStream<byte[]> of(DataStream<Long> numbers, Path file, Format format) {
        return numbers.transform("replay", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO, new Replay(file, format))
                .setParallelism(numbers.getParallelism());
    }

    @Override
    public void open() throws Exception {
        try (FileChannel channel = FileChannel.open(Path.of(file))) {
            pool = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size()).order(LITTLE_ENDIAN);
        }
    }

    @Override
    public void processElement(StreamRecord<Long> number) {
        byte[] piece = format.piece(pool, number.getValue());
        long watermark = format.watermark(piece);
        output.collect(new StreamRecord<>(piece));
        if (watermark > Long.MIN_VALUE) {
            output.emitWatermark(new Watermark(watermark));
        }
    }
}
