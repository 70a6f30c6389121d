import org.apache.flink.api.common.serialization.SerializationSchema;

/** The encoder for records that are bytes already. */
final class Bytes implements SerializationSchema<byte[]> {
    private static final long serialVersionUID = 1;

    @Override
    public byte[] serialize(byte[] record) {
        return record;
    }
}
