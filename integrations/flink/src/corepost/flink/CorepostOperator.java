package corepost.flink;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.FutureTask;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.RuntimeContextInitializationContextAdapters;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.runtime.checkpoint.CheckpointException;
import org.apache.flink.runtime.checkpoint.CheckpointFailureReason;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.checkpoint.SavepointType;
import org.apache.flink.runtime.event.WatermarkEvent;
import org.apache.flink.runtime.jobgraph.JobType;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.operators.OperatorAttributes;
import org.apache.flink.streaming.api.operators.OperatorAttributesBuilder;
import org.apache.flink.streaming.api.operators.OperatorSnapshotFutures;
import org.apache.flink.streaming.api.operators.TimestampedCollector;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.LatencyMarker;
import org.apache.flink.streaming.runtime.streamrecord.RecordAttributes;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.Preconditions;

/**
 * A Flink operator that runs a native corepost chain on Flink's task thread, a record at a time.
 * {@link Blocks} keeps the records native from one chain to the next.
 */
public final class CorepostOperator<IN, OUT> extends AbstractStreamOperator<OUT>
        implements OneInputStreamOperator<IN, OUT> {
    private static final long serialVersionUID = 1;

    /** How often to look for metrics that the chain has added. */
    private static final long SURVEY_MILLIS = 1000;

    private final String library;
    private final String argument;
    // Each is null if that side's records are blocks.
    private final SerializationSchema<IN> encoder;
    private final DeserializationSchema<OUT> decoder;
    private long flushMillis = 10;

    private transient NativeChain chain;
    private transient ChainState state;
    private transient NativeSnapshot snapshot;
    private transient NativeMetrics chainMetrics;
    private transient boolean keyed;
    private transient long lastSnapshot;

    /**
     * @param library a shared library, on each TaskManager, that defines a function of corepost_flink.h
     * @param argument the text that function is given
     * @param encoder makes the bytes that the chain receives
     * @param decoder reads the bytes that the chain emits
     */
    public CorepostOperator(
            String library,
            String argument,
            SerializationSchema<IN> encoder,
            DeserializationSchema<OUT> decoder) {
        this(
                Preconditions.checkNotNull(encoder, "encoder"),
                Preconditions.checkNotNull(decoder, "decoder"),
                library,
                argument);
    }

    private CorepostOperator(
            SerializationSchema<IN> encoder, DeserializationSchema<OUT> decoder, String library, String argument) {
        this.library = Preconditions.checkNotNull(library, "library");
        this.argument = Preconditions.checkNotNull(argument, "argument");
        this.encoder = encoder;
        this.decoder = decoder;
    }

    /** A side that has no schema takes or gives blocks, and its type must be {@code byte[]}. */
    static <IN, OUT> CorepostOperator<IN, OUT> withBlocks(
            String library, String argument, SerializationSchema<IN> encoder, DeserializationSchema<OUT> decoder) {
        return new CorepostOperator<>(encoder, decoder, library, argument);
    }

    /** Sets how long a part-filled batch, mail or a due timer may wait. The default is 10 ms. */
    public CorepostOperator<IN, OUT> flushEvery(Duration delay) {
        Preconditions.checkArgument(delay.toMillis() > 0, "the delay must be at least 1 ms");
        flushMillis = delay.toMillis();
        return this;
    }

    Duration flushDelay() {
        return Duration.ofMillis(flushMillis);
    }

    /** The library's file name. The argument stays out of Flink's logs, as it may hold a secret. */
    String name() {
        return library.substring(library.lastIndexOf('/') + 1);
    }

    @Override
    protected boolean isUsingCustomRawKeyedState() {
        return true;
    }

    /** In BATCH mode Flink would sort blocks by their first keys, and so reorder the other keys' records. */
    @Override
    public OperatorAttributes getOperatorAttributes() {
        return new OperatorAttributesBuilder().setInternalSorterSupported(encoder == null).build();
    }

    @Override
    public void initializeState(StateInitializationContext context) throws Exception {
        keyed = getKeyedStateBackend() != null;
        Lanes lanes = decoder == null ? Lanes.after(config, getContainingTask().getEnvironment()) : Lanes.ONE;
        chain = new NativeChain(new Downstream(), lanes);
        state = new ChainState(getRuntimeContext().getTaskInfo(), keyed);
        state.restore(context, chain);
    }

    @Override
    public void open() throws Exception {
        var context = getRuntimeContext();
        if (encoder != null) {
            encoder.open(RuntimeContextInitializationContextAdapters.serializationAdapter(context));
        }
        if (decoder != null) {
            decoder.open(RuntimeContextInitializationContextAdapters.deserializationAdapter(context));
        }
        boolean batchMode = getContainingTask().getEnvironment().getJobType() == JobType.BATCH;
        chain.start(library, argument, context.getTaskInfo(), batchMode);
        processingTimeService.scheduleWithFixedDelay(now -> chain.flush(), flushMillis, flushMillis);
        chainMetrics = chain.metrics(getMetricGroup());
        chainMetrics.registerNew();
        processingTimeService.scheduleWithFixedDelay(now -> chainMetrics.registerNew(), SURVEY_MILLIS, SURVEY_MILLIS);
    }

    @Override
    public void processElement(StreamRecord<IN> record) throws Exception {
        if (encoder == null) {
            chain.block((byte[]) record.getValue());
        } else {
            int keyHash = keyed ? getCurrentKey().hashCode() : 0;
            chain.record(encoder.serialize(record.getValue()), keyHash, record.getTimestamp());
        }
    }

    @Override
    public void processWatermark(Watermark watermark) throws Exception {
        chain.event(NativeChain.WATERMARK, watermark.getTimestamp());
    }

    @Override
    public void processWatermarkStatus(WatermarkStatus status) throws Exception {
        chain.event(status.isIdle() ? NativeChain.IDLE : NativeChain.ACTIVE, 0);
    }

    // These three pass the chain by, but not the records that came before them.

    @Override
    public void processLatencyMarker(LatencyMarker marker) throws Exception {
        chain.flush();
        super.processLatencyMarker(marker);
    }

    @Override
    public void processRecordAttributes(RecordAttributes attributes) throws Exception {
        chain.flush();
        super.processRecordAttributes(attributes);
    }

    @Override
    public void processWatermark(WatermarkEvent watermark) throws Exception {
        chain.flush();
        super.processWatermark(watermark);
    }

    /** The chain may emit as it prepares, so its snapshot is taken here, ahead of the barrier. */
    @Override
    public void prepareSnapshotPreBarrier(long id) throws Exception {
        if (chain.isStopped()) {
            return;
        }
        IOUtils.closeAll(snapshot); // One that was declined.
        snapshot = new NativeSnapshot();
        chain.snapshot(id, snapshot);
        lastSnapshot = id;
    }

    @Override
    public OperatorSnapshotFutures snapshotState(
            long id, long timestamp, CheckpointOptions options, CheckpointStreamFactory storage) throws Exception {
        if (!chain.passBarrier(options.getCheckpointType() instanceof SavepointType type && type.isSynchronous())) {
            return declined();
        }
        // The operator has none of Flink's timers, for which some backends would claim the raw keyed state.
        OperatorSnapshotFutures futures =
                stateHandler.snapshotState(
                        this, Optional.empty(), getOperatorName(), id, timestamp, options, storage, true, false);
        NativeSnapshot taken = snapshot;
        snapshot = null;
        Lists lists = new Lists(chain.mayHaveLists());
        state.save(taken, lists, id, timestamp, options, storage, getContainingTask().getCancelables(), futures);
        return futures;
    }

    /** Flink does not count this reason as a failure. */
    private static OperatorSnapshotFutures declined() {
        var refusal =
                new CheckpointException(
                        "corepost: the chain has stopped, or got records between its snapshot and the barrier",
                        CheckpointFailureReason.CHECKPOINT_DECLINED_TASK_NOT_READY);
        OperatorSnapshotFutures futures = new OperatorSnapshotFutures();
        futures.setOperatorStateRawFuture(
                new FutureTask<>(
                        () -> {
                            throw refusal;
                        }));
        return futures;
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
            IOUtils.closeAll(snapshot, chainMetrics, chain, super::close);
        } catch (Exception failure) {
            // Flink stops the whole TaskManager if the clean-up after a failure or a cancel throws.
            if (!getContainingTask().isFailing() && !getContainingTask().isCanceled()) {
                throw failure;
            }
            LOG.warn("The corepost chain closed with a failure", failure);
        }
    }

    private final class Downstream implements NativeChain.Receiver {
        private final TimestampedCollector<OUT> collector = new TimestampedCollector<>(output);

        @Override
        @SuppressWarnings("unchecked") // Without a decoder, OUT is byte[].
        public void frames(byte[] frames) throws Exception {
            if (decoder == null) {
                collector.collect((OUT) frames);
                return;
            }
            for (int at = 0; at < frames.length; at = Frames.end(frames, at)) {
                long timestamp = Frames.timestamp(frames, at);
                if (timestamp == Long.MIN_VALUE) {
                    collector.eraseTimestamp();
                } else {
                    collector.setAbsoluteTimestamp(timestamp);
                }
                decoder.deserialize(Frames.record(frames, at), collector);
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
    }
}
