import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Scanner;

/**
 * Answers the requests that src/external.rs describes.
 *
 * <p>In the variant "flink" a mailbox's default action is suspended, so its loop sleeps when it has
 * no mail, as in an idle task. In "flink-busy" the action is empty and always available, so the
 * loop never sleeps, as in a busy task.
 */
public final class Main {
    /** The consumer's core, then the producers'. */
    private static String[] cores;

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler(
                (thread, error) -> {
                    error.printStackTrace();
                    Runtime.getRuntime().halt(1);
                });
        boolean busy = args[0].equals("flink-busy");
        cores = Arrays.copyOfRange(args, 1, args.length);
        for (Scanner requests = new Scanner(System.in); requests.hasNext(); ) {
            String work = requests.next();
            long amount = requests.nextLong();
            long nanos = requests.nextLong() * 1_000_000;
            requests.nextLine(); // The pauses, which are for native rivals.
            System.out.println(
                    switch (work) {
                        case "post" -> Mailboxes.throughput(busy, (int) amount, nanos);
                        case "round-trip" -> Mailboxes.roundTrip(busy, (int) amount, nanos);
                        case "chain" -> Jobs.chain(amount);
                        case "exchange" -> Jobs.exchange(amount);
                        default -> throw new IllegalArgumentException(work);
                    });
        }
        Jobs.stop();
        System.exit(0);
    }

    static void pinAsConsumer() {
        pin(cores[0]);
    }

    static void pinAsProducer(int index) {
        pin(cores[1 + index % (cores.length - 1)]);
    }

    /** Java has no call for this, so taskset does it. The JVM's own threads stay unpinned. */
    private static void pin(String core) {
        try {
            String thread = Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString();
            ProcessBuilder taskset =
                    new ProcessBuilder("taskset", "--pid", "--cpu-list", core, thread)
                            .redirectOutput(ProcessBuilder.Redirect.DISCARD);
            require(taskset.start().waitFor() == 0, "the thread is pinned");
        } catch (IOException | InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void require(boolean condition, String what) {
        if (!condition) {
            throw new IllegalStateException("not true: " + what);
        }
    }
}
