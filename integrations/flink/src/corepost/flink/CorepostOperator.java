package corepost.flink;

import java.time.Duration;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.RuntimeContextInitializationContextAdapters;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.Preconditions;

/** A Flink operator that runs a native corepost chain on Flink's task thread. */
public final class CorepostOperator<IN, OUT> extends AbstractStreamOperator<OUT>
        implements OneInputStreamOperator<IN, OUT> {
    private static final long serialVersionUID = 1;

    private final String library;
    private final String argument;
    private final SerializationSchema<IN> encoder;
    private final DeserializationSchema<OUT> decoder;
    private long flushMillis = 10;

    private transient NativeChain chain;
    private transient ChainState state;
    private transient boolean keyed;
    private transient long lastSnapshot;

    /**
     * @param library a shared library, on each TaskManager, that defines corepost_flink_build
     * @param argument the text that function is given
     * @param encoder makes the bytes that the chain receives
     * @param decoder reads the bytes that the chain emits
     */
    public CorepostOperator(
            String library,
            String argument,
            SerializationSchema<IN> encoder,
            DeserializationSchema<OUT> decoder) {
        this.library = Preconditions.checkNotNull(library, "library");
        this.argument = Preconditions.checkNotNull(argument, "argument");
        this.encoder = Preconditions.checkNotNull(encoder, "encoder");
        this.decoder = Preconditions.checkNotNull(decoder, "decoder");
    }

    /** Sets how long a part-filled batch, mail or a due timer may wait. The default is 10 ms. */
    public CorepostOperator<IN, OUT> flushEvery(Duration delay) {
        Preconditions.checkArgument(delay.toMillis() > 0, "the delay must be at least 1 ms");
        flushMillis = delay.toMillis();
        return this;
    }

    @Override
    protected boolean isUsingCustomRawKeyedState() {
        return true;
    }

    @Override
    public void initializeState(StateInitializationContext context) throws Exception {
        keyed = getKeyedStateBackend() != null;
        chain = new NativeChain(new Downstream());
        int parallelism = getRuntimeContext().getTaskInfo().getNumberOfParallelSubtasks();
        state = new ChainState(context, parallelism, keyed, chain);
    }

    @Override
    public void open() throws Exception {
        var context = getRuntimeContext();
        encoder.open(RuntimeContextInitializationContextAdapters.serializationAdapter(context));
        decoder.open(RuntimeContextInitializationContextAdapters.deserializationAdapter(context));
        chain.start(library, argument, context.getTaskInfo());
        processingTimeService.scheduleWithFixedDelay(now -> chain.flush(), flushMillis, flushMillis);
    }

    @Override
    public void processElement(StreamRecord<IN> record) throws Exception {
        int keyHash = keyed ? getCurrentKey().hashCode() : 0;
        chain.record(encoder.serialize(record.getValue()), keyHash, record.getTimestamp());
    }

    @Override
    public void processWatermark(Watermark watermark) throws Exception {
        chain.event(NativeChain.WATERMARK, watermark.getTimestamp());
    }

    @Override
    public void processWatermarkStatus(WatermarkStatus status) throws Exception {
        chain.event(status.isIdle() ? NativeChain.IDLE : NativeChain.ACTIVE, 0);
    }

    /** The chain may emit as it prepares, so its snapshot is taken here, ahead of the barrier. */
    @Override
    public void prepareSnapshotPreBarrier(long id) throws Exception {
        state.clear();
        chain.snapshot(id);
        lastSnapshot = id;
    }

    @Override
    public void snapshotState(StateSnapshotContext context) throws Exception {
        state.write(context);
    }

    @Override
    public void notifyCheckpointComplete(long id) throws Exception {
        super.notifyCheckpointComplete(id);
        chain.event(NativeChain.COMPLETE, id);
    }

    @Override
    public void notifyCheckpointAborted(long id) throws Exception {
        super.notifyCheckpointAborted(id);
        // The notice may overtake earlier barriers, for which the chain would then refuse snapshots.
        if (id <= lastSnapshot) {
            chain.event(NativeChain.ABORTED, id);
        }
    }

    @Override
    public void finish() throws Exception {
        chain.event(NativeChain.END, 0);
    }

    @Override
    public void close() throws Exception {
        try {
            IOUtils.closeAll(chain, super::close);
        } catch (Exception failure) {
            // Flink stops the whole TaskManager if the clean-up after a failure or a cancel throws.
            if (!getContainingTask().isFailing() && !getContainingTask().isCanceled()) {
                throw failure;
            }
            LOG.warn("The corepost chain closed with a failure", failure);
        }
    }

    private final class Downstream implements NativeChain.Receiver {
        @Override
        public void record(byte[] bytes, long timestamp) throws Exception {
            OUT value = decoder.deserialize(bytes);
            if (value != null) {
                boolean timed = timestamp != Long.MIN_VALUE;
                output.collect(timed ? new StreamRecord<>(value, timestamp) : new StreamRecord<>(value));
            }
        }

        @Override
        public void event(int kind, long time) {
            if (kind == NativeChain.WATERMARK) {
                output.emitWatermark(new Watermark(time));
            } else {
                output.emitWatermarkStatus(
                        kind == NativeChain.IDLE ? WatermarkStatus.IDLE : WatermarkStatus.ACTIVE);
            }
        }

        @Override
        public void state(int keyGroup, byte[] part) {
            state.add(keyGroup, part);
        }
    }
}
