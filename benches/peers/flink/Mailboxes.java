import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLongArray;
import org.apache.flink.api.common.operators.MailboxExecutor;
import org.apache.flink.streaming.runtime.tasks.mailbox.MailboxDefaultAction;
import org.apache.flink.streaming.runtime.tasks.mailbox.MailboxProcessor;

/** Flink's own mailbox and loop, doing the work of src/work/throughput.rs and round_trip.rs. */
final class Mailboxes {
    private static final int CAPACITY = 1024;
    private static final int BATCH = 64;

    /** A mailbox loop on a pinned thread of its own. */
    private static final class Loop implements AutoCloseable {
        final MailboxExecutor executor;
        private final MailboxProcessor processor;
        private final Thread thread;

        Loop(boolean busy, Runnable pin) {
            MailboxDefaultAction action =
                    busy ? controller -> {} : controller -> controller.suspendDefaultAction();
            CompletableFuture<MailboxProcessor> created = new CompletableFuture<>();
            thread =
                    new Thread(
                            () -> {
                                pin.run();
                                MailboxProcessor own = new MailboxProcessor(action);
                                created.complete(own);
                                try {
                                    own.runMailboxLoop();
                                } catch (Exception e) {
                                    throw new IllegalStateException(e);
                                }
                            });
            thread.start();
            processor = created.join();
            executor = processor.getMailboxExecutor(0);
        }

        @Override
        public void close() throws InterruptedException {
            processor.allActionsCompleted();
            thread.join();
        }
    }

    /**
     * The consumer's sum, and a bound, which Flink's mailbox lacks. Room is taken and given back a
     * batch at a time, so that the bound costs next to nothing.
     */
    private static final class Tally {
        /** Places in {@link #words}, each on cache lines of its own. */
        private static final int TAKEN = 16, RETURNED = 32, MAILS = 48, SUM = 49;

        private final AtomicLongArray words = new AtomicLongArray(80);

        void takeRoomForBatch() {
            long wanted = words.addAndGet(TAKEN, BATCH);
            while (wanted > words.get(RETURNED) + CAPACITY) {
                Thread.yield();
            }
        }

        void accept(long a, long b, long c) {
            long mails = words.getPlain(MAILS) + 1;
            words.setPlain(MAILS, mails);
            words.setPlain(SUM, words.getPlain(SUM) + a + b + c);
            if (mails % BATCH == 0) {
                words.setRelease(RETURNED, mails);
            }
        }
    }

    /** Mails a second. */
    static String throughput(boolean busy, int producers, long nanos) throws Exception {
        Tally tally = new Tally();
        long[] sent = new long[producers];
        CountDownLatch pinned = new CountDownLatch(producers);
        CompletableFuture<Long> start = new CompletableFuture<>();
        CompletableFuture<Long> end = new CompletableFuture<>();
        try (Loop loop = new Loop(busy, Main::pinAsConsumer)) {
            List<Thread> threads = new ArrayList<>();
            for (int p = 0; p < producers; p++) {
                int index = p;
                Runnable produce =
                        () -> {
                            Main.pinAsProducer(index);
                            pinned.countDown();
                            sent[index] = produce(loop.executor, tally, start.join() + nanos);
                        };
                threads.add(new Thread(produce));
            }
            threads.forEach(Thread::start);
            pinned.await();
            start.complete(System.nanoTime());
            for (Thread thread : threads) {
                thread.join();
            }
            loop.executor.execute(() -> end.complete(System.nanoTime()), "end");
            end.join();
        }
        long expected = Arrays.stream(sent).map(n -> n * (n - 1) / 2 * 7 + n).sum();
        Main.require(tally.words.get(Tally.SUM) == expected, "the payloads add up");
        return Double.toString(tally.words.get(Tally.MAILS) * 1e9 / (end.join() - start.join()));
    }

    private static long produce(MailboxExecutor executor, Tally tally, long deadline) {
        long sent = 0;
        for (; System.nanoTime() - deadline < 0; sent += BATCH) {
            sendBatch(executor, tally, sent);
        }
        return sent;
    }

    private static void sendBatch(MailboxExecutor executor, Tally tally, long first) {
        tally.takeRoomForBatch();
        for (long n = first; n < first + BATCH; n++) {
            long a = n, b = 2 * n, c = 4 * n + 1;
            executor.execute(() -> tally.accept(a, b, c), "add");
        }
    }

    /** That percentile of the trips from one loop to another and back, in nanoseconds. */
    static String roundTrip(boolean busy, int percentile, long nanos) throws Exception {
        try (Loop near = new Loop(busy, () -> Main.pinAsProducer(0));
                Loop far = new Loop(busy, Main::pinAsConsumer)) {
            long[] sorted = new PingPong(near.executor, far.executor, nanos).play();
            return Long.toString(sorted[(int) ((long) sorted.length * percentile / 100)]);
        }
    }

    private static final class PingPong {
        private final CompletableFuture<Void> finished = new CompletableFuture<>();
        private final MailboxExecutor near;
        private final MailboxExecutor far;
        private final long[] times;
        private final long deadline;
        private int trips;
        private long left;
        private long sum;

        PingPong(MailboxExecutor near, MailboxExecutor far, long nanos) {
            this.near = near;
            this.far = far;
            times = new long[(int) (nanos / 100)];
            deadline = System.nanoTime() + nanos;
        }

        long[] play() {
            near.execute(this::ping, "start");
            finished.join();
            Main.require(sum == 3L * trips * (trips + 1) / 2, "the answers add up");
            return Arrays.stream(times, 0, trips).sorted().toArray();
        }

        private void ping() {
            long a = trips + 1, b = 2 * a, c = 0;
            MailboxExecutor back = near;
            left = System.nanoTime();
            far.execute(() -> back.execute(() -> arrive(a, b, c), "pong"), "ping");
        }

        private void arrive(long a, long b, long c) {
            times[trips++] = System.nanoTime() - left;
            sum += a + b + c;
            if (trips < times.length && left - deadline < 0) {
                ping();
            } else {
                finished.complete(null);
            }
        }
    }
}
