import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;
import org.apache.flink.util.function.RunnableWithException;

/**
 * The two-lane model of ../FORMAT.md. It supplies no result to any trace: it only decides
 * which cases are named "quirk", namely those where Flink does something else.
 */
final class TwoLaneMailbox implements MailboxDriver {
    private record Entry(long serial, String id, int priority, RunnableWithException body) {}

    private final List<Entry> urgent = new ArrayList<>();
    private final List<Entry> ordinary = new ArrayList<>();
    private long posted;
    private boolean open = true;
    private boolean suspended;
    private boolean stopped;
    private boolean finished;

    @Override
    public boolean post(String id, int priority, String option, RunnableWithException body) {
        if (open) {
            Entry entry = new Entry(posted++, id, option.equals("deferrable") ? -1 : priority, body);
            (option.equals("urgent") ? urgent : ordinary).add(entry);
        }
        return open;
    }

    private static boolean runFirst(List<Entry> lane, Predicate<Entry> eligible) throws Exception {
        for (int i = 0; i < lane.size(); i++) {
            if (eligible.test(lane.get(i))) {
                lane.remove(i).body().run();
                return true;
            }
        }
        return false;
    }

    @Override
    public boolean tryYield(int floor) throws Exception {
        Predicate<Entry> eligible = entry -> entry.priority() >= floor;
        return runFirst(urgent, eligible) || runFirst(ordinary, eligible);
    }

    @Override
    public void suspend() {
        suspended = true;
    }

    @Override
    public void resume() {
        suspended = false;
    }

    @Override
    public void pause() {
        post(null, Integer.MAX_VALUE, "urgent", () -> stopped = true);
    }

    @Override
    public void finish() {
        post(null, Integer.MAX_VALUE, "urgent", () -> stopped = finished = true);
    }

    @Override
    public void run(RunnableWithException defaultAction) throws Exception {
        stopped = finished;
        while (!stopped) {
            long cut = posted;
            boolean ran = true;
            while (ran && !stopped) {
                ran = runFirst(urgent, e -> true) || runFirst(ordinary, e -> e.serial() < cut);
            }
            while (suspended && !stopped) {
                if (!tryYield(-1)) {
                    throw new Unusable("would block for ever");
                }
            }
            if (!stopped) {
                defaultAction.run();
            }
        }
    }

    @Override
    public void quiesce() {
        open = false;
    }

    private List<Entry> takeAll() {
        List<Entry> all = new ArrayList<>(urgent);
        all.addAll(ordinary);
        urgent.clear();
        ordinary.clear();
        return all;
    }

    @Override
    public void drain() throws Exception {
        for (Entry entry : takeAll()) {
            entry.body().run();
        }
    }

    @Override
    public List<String> close() {
        open = false;
        return takeAll().stream().map(Entry::id).filter(Objects::nonNull).toList();
    }
}
