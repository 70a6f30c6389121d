import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** Entry point: {@code Traces SEED OUTDIR [FAMILY...]}. */
public final class Traces {
    private interface Family {
        void record(Random random, Trace out) throws Exception;
    }

    public static void main(String[] args) throws Exception {
        Map<String, Family> families = new LinkedHashMap<>();
        families.put("mailbox", MailboxTrace::record);
        families.put("watermarks", WatermarkTrace::record);
        families.put("timers", TimerTrace::record);
        families.put("keygroups", KeyGroupTrace::record);
        families.put("lifecycle", LifecycleTrace::record);

        long seed = Long.parseLong(args[0]);
        List<String> wanted =
                args.length > 2
                        ? List.of(args).subList(2, args.length)
                        : List.copyOf(families.keySet());
        if (!families.keySet().containsAll(wanted)) {
            throw new IllegalArgumentException("the families are " + families.keySet());
        }
        Path dir = Files.createDirectories(Path.of(args[1]));
        for (String name : wanted) {
            Trace out = new Trace();
            out.line("# Apache Flink 2.3.0,", name + ", seed", seed);
            families.get(name).record(new Random(seed * 0x9E3779B97F4A7C15L + name.hashCode()), out);
            Files.writeString(dir.resolve(name + ".trace"), out.toString());
        }
    }
}
