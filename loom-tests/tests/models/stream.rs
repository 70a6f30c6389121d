//! Channels, barrier alignment, and a stream task that is cancelled.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use corepost::mailbox::{Budget, Clock, Idle, MailboxOptions, Step};
use corepost::stream::checkpoint::{Checkpoints, SnapshotWriter};
use corepost::stream::*;
use corepost::task::{Task, TaskOptions};
use corepost::{ErrorKind, Result};
use corepost_loom_tests::{
    Ledger, Letter, Model, Secret, hold_at, on_a_large_stack, race, reached, spawn,
};

/// Builds with a clock that stands still, so that every execution paces and flushes alike.
pub fn still<P: Prefix>(chain: Chain<P>) -> Chain<P> {
    struct Still;
    impl Clock for Still {
        fn now(&self) -> Duration {
            Duration::ZERO
        }
    }
    let mut options = MailboxOptions::default().capacities([1]).idle(Idle::Sleep);
    options.clock = Some(Arc::new(Still));
    chain.mailbox(options)
}

/// An inlet that holds one letter.
fn inlet() -> (Inlet<Letter>, Chain<impl Prefix<Out = Letter>>) {
    let mut options = InletOptions::default();
    options.capacity = 1;
    let (inlet, chain) = Chain::inlet::<Letter>("in", &options).unwrap();
    (inlet, still(chain))
}

/// Connects each of `sources` to `reader`, by a channel that is full at `buffers` bytes.
fn connect<const N: usize>(
    sources: Vec<StreamTask>,
    reader: StreamTask,
    buffers: usize,
) -> ([Parked; N], Checkpoints) {
    connect_with(JobOptions::default(), sources, reader, buffers)
}

fn connect_with<const N: usize>(
    mut options: JobOptions,
    sources: Vec<StreamTask>,
    reader: StreamTask,
    buffers: usize,
) -> ([Parked; N], Checkpoints) {
    (options.channels.buffers, options.channels.buffer_size) = (buffers, 1);
    options.channels.overdraft = 0;
    let mut job = JobBuilder::new(&options).unwrap();
    let (from, to) = (job.chain("from", sources).unwrap(), job.chain("to", vec![reader]).unwrap());
    job.connect(from, to, Edge::Rebalance).unwrap();
    let (tasks, checkpoints) = job.take_tasks().unwrap();
    let mut tasks = tasks.into_iter();
    (std::array::from_fn(|_| Parked(tasks.next())), checkpoints)
}

/// A task between threads. Only a few of its steps race: all of them would be too many to search.
struct Parked(Option<StreamTask>);

impl Parked {
    fn step(&mut self, actions: u64) -> Step {
        let mut task = self.0.take().unwrap().start().unwrap();
        let step = task.step(Budget::count(actions)).unwrap();
        self.0 = Some(task.disown());
        step
    }
}

/// Steps the tasks in turn to their ends. One whose wake-up was lost stays idle, and fails this.
fn finish<const N: usize>(mut tasks: [Parked; N]) {
    let mut round = || tasks.each_mut().map(|task| task.step(u64::MAX));
    assert!((0..8).any(|_| round().iter().all(|step| matches!(step, Step::Exited(_)))));
}

/// What happened, which loom does not see.
#[derive(Clone, Default)]
struct History(Arc<Mutex<String>>);

impl History {
    fn add(&self, step: char) {
        self.0.lock().unwrap().push(step);
    }

    fn text(&self) -> String {
        self.0.lock().unwrap().clone()
    }
}

#[test]
fn a_channel_hands_over_its_buffers_and_then_its_end() {
    let outcomes = ["a ran, b ran", "a ran, b refused"];
    Model::bounded(2).without_fences().reaching(outcomes).check(|| {
        let (ledger, (inlet, chain)) = (Ledger::default(), inlet());
        let mut task = chain.sink(Letter::open).build().unwrap().start().unwrap();
        let pusher = spawn((inlet, ledger.clone()), |(inlet, ledger)| {
            for name in ['a', 'b'] {
                let _ = inlet.try_push(ledger.letter(name)).map_err(Letter::take_back);
            }
            inlet.end();
        });
        let _ = task.step(Budget::count(2)).unwrap();
        pusher.join();
        task.handle().control().resume();
        assert!(matches!(task.step(Budget::UNLIMITED).unwrap(), Step::Exited(_)));
        reached(ledger.fates());
    });
}

#[test]
fn a_push_wakes_the_task_and_room_wakes_the_pusher() {
    Model::bounded(2).reaching(["ab"]).check(|| {
        let (ledger, (inlet, chain)) = (Ledger::default(), inlet());
        let task = chain.sink(Letter::open).build().unwrap();
        let pusher = spawn((inlet, ledger.clone()), |(inlet, ledger)| {
            ['a', 'b'].into_iter().for_each(|name| inlet.push(ledger.letter(name)).unwrap());
            inlet.end();
        });
        task.run().unwrap();
        pusher.join();
        reached(ledger.ran());
    });
}

/// The allowance doubles whenever the task runs dry, and is worn down again by the next push.
#[test]
fn an_inlet_that_grows_and_shrinks_strands_no_pusher() {
    Model::bounded(2).reaching(["ab"]).check(|| {
        let (ledger, mut options) = (Ledger::default(), InletOptions::default());
        (options.capacity, options.drain_time) = (2, Duration::from_nanos(1));
        let (inlet, chain) = Chain::inlet::<Letter>("in", &options).unwrap();
        let task = still(chain).sink(Letter::open).build().unwrap();
        inlet.try_push(ledger.letter('a')).unwrap();
        let pusher = spawn((inlet, ledger.clone()), |(inlet, ledger)| {
            inlet.push(ledger.letter('b')).unwrap();
            inlet.end();
        });
        task.run().unwrap();
        pusher.join();
        reached(ledger.ran());
    });
}

#[test]
fn the_tasks_end_wakes_a_blocked_pusher() {
    let outcomes = ["a released, b refused", "a refused, b refused"];
    Model::exhaustive().reaching(outcomes).check(|| {
        let (ledger, (inlet, chain)) = (Ledger::default(), inlet());
        let task = chain.build().unwrap();
        let pusher = spawn((inlet, ledger.clone()), |(inlet, ledger)| {
            ['a', 'b'].map(|name| inlet.push(ledger.letter(name)).map_err(Letter::take_back))
        });
        drop(task);
        let _ = pusher.join();
        reached(ledger.fates());
    });
}

/// Steps a task that has been given all its input, and says whether it ends.
fn ends(mut task: HostedTask) -> bool {
    matches!(task.step(Budget::UNLIMITED).unwrap(), Step::Exited(_))
}

#[test]
fn two_pushers_share_one_place() {
    let outcomes = ["a ran, b ran", "a ran, b refused", "a refused, b ran"];
    Model::bounded(2).reaching(outcomes).check(|| {
        let (ledger, (inlet, chain)) = (Ledger::default(), inlet());
        let mut task = chain.sink(Letter::open).build().unwrap().start().unwrap();
        let pushers = ['a', 'b'].map(|name| {
            spawn((inlet.clone(), ledger.clone()), move |(inlet, ledger)| {
                let _ = inlet.try_push(ledger.letter(name)).map_err(Letter::take_back);
            })
        });
        let _ = task.step(Budget::count(1)).unwrap();
        pushers.into_iter().for_each(|pusher| pusher.join());
        inlet.end();
        assert!(ends(task));
        reached(ledger.fates());
    });
}

#[test]
fn the_end_of_input_waits_for_a_push_that_was_admitted() {
    Model::bounded(3).reaching(["a ran", "a refused"]).check(|| {
        let (ledger, (inlet, chain)) = (Ledger::default(), inlet());
        let task = chain.sink(Letter::open).build().unwrap();
        let pusher = spawn((inlet.clone(), ledger.clone()), |(inlet, ledger)| {
            let _ = inlet.try_push(ledger.letter('a')).map_err(Letter::take_back);
        });
        inlet.end();
        task.run().unwrap();
        pusher.join();
        reached(ledger.fates());
    });
}

#[test]
fn abandoning_an_inlet_wakes_and_cancels_the_task() {
    Model::bounded(3).reaching([ErrorKind::Cancelled]).check(|| {
        let (inlet, chain) = inlet();
        let (task, pusher) = (chain.build().unwrap(), spawn((), |()| inlet.abandon()));
        reached(task.run().unwrap_err().kind());
        pusher.join();
    });
}

#[test]
fn a_held_pusher_holds_up_no_other_push() {
    Model::exhaustive().reaching(["ab", "ba"]).check_each(0..32, |step| {
        let ledger = Ledger::default();
        let (inlet, chain) = Chain::inlet::<Letter>("in", &InletOptions::default()).unwrap();
        let mut task = still(chain).sink(Letter::open).build().unwrap().start().unwrap();
        let _ = task.step(Budget::UNLIMITED).unwrap();
        let (give, back) = std::sync::mpsc::channel();
        let (other, seen) = (inlet.clone(), ledger.clone());
        let others = move || {
            other.try_push(seen.letter('b')).unwrap();
            // The held push may have taken the task's request to be woken.
            task.handle().control().resume();
            let _ = task.step(Budget::UNLIMITED).unwrap();
            assert!(seen.ran().contains('b'));
            give.send(task).unwrap();
        };
        let ((), was_held) = hold_at(step, || inlet.try_push(ledger.letter('a')).unwrap(), others);
        assert!(!was_held || step < 31, "some steps are not tried");
        inlet.end();
        assert!(ends(back.try_recv().unwrap()));
        reached(ledger.ran());
    });
}

#[test]
fn a_resume_reaches_a_source_with_what_was_written_before() {
    Model::exhaustive().without_fences().reaching([false, true]).check(|| {
        let (news, mut paused) = (Secret::default(), false);
        let seen = news.clone();
        let source = Chain::pull::<(), _>(move |out| {
            if std::mem::replace(&mut paused, true) {
                assert_eq!(seen.get(), 1);
                return Err(ErrorKind::Failed.into());
            }
            out.pause_input();
            Ok(())
        });
        let mut task = still(source).build().unwrap().start().unwrap();
        let _ = task.step(Budget::count(1)).unwrap();
        let waker = spawn((task.handle().clone(), news), |(task, news)| {
            news.set(1);
            task.resume();
        });
        reached(task.step(Budget::count(1)).is_err());
        waker.join();
    });
}

/// A writer of the letters in `runs`, a run for each pull, and a reader that notes them.
fn narrow_channel(runs: &'static [&str], history: &History) -> [Parked; 2] {
    let letters = Chain::iter(runs).flat_map(|run| run.chars()).process::<char, _>(|name, out| {
        if name == '!' { Err(ErrorKind::Failed.into()) } else { out.emit(name) }
    });
    let reader = still(Chain::input::<char>()).then(history.clone()).build().unwrap();
    connect(vec![still(letters).build_with_outputs().unwrap()], reader, 1).0
}

#[test]
fn a_buffer_resumes_the_reader_and_room_resumes_the_writer() {
    Model::bounded(4).reaching(["", "a"]).check_each([0, 1], |sent_before| {
        let history = History::default();
        let [mut writer, mut reader] = narrow_channel(&["a", "b", "c"], &history);
        let _ = writer.step(sent_before);
        let writer = spawn(writer, |writer| writer.step(2));
        let _ = reader.step(1);
        reached(history.text());
        finish([writer.finish().0, reader]);
        assert_eq!(history.text(), "abc.");
    });
}

#[test]
fn room_ends_a_wait_in_emit() {
    Model::bounded(4).reaching([ErrorKind::Failed]).check(|| {
        let [mut writer, mut reader] = narrow_channel(&["a", "bc!"], &History::default());
        let _ = writer.step(1);
        let writer = spawn(writer, |writer| writer.0.take().unwrap().run());
        let _ = reader.step(1);
        reached(writer.join().unwrap_err().kind());
    });
}

/// The reader calls the writer, which waits in `emit` unless the reader has made room first.
#[test]
fn a_circle_through_a_channel_is_found_only_while_that_is_full() {
    let model = Model::bounded(2).in_stretches(40).finding_deadlocks();
    model.reaching(["answered", "deadlock"]).check_each([false, true], |makes_room| {
        let mut burst = Some("abc");
        let source = Chain::pull::<char, _>(move |out| {
            burst.take().unwrap_or_default().chars().try_for_each(|name| out.emit(name))?;
            out.pause_input();
            Ok(())
        });
        let source = still(source).operator("history", History::default());
        let mut source = source.build_with_outputs().unwrap();
        let (sender, control) = (source.operator::<History>("history").unwrap(), source.handle());
        let reader = still(Chain::input::<char>()).build().unwrap();
        let ([mut writer, mut reader], _) = connect(vec![source], reader, 1);
        let mut reader = reader.0.take().unwrap().start().unwrap();
        let writer = writer.0.take().unwrap();
        let writer = spawn((), |()| writer.run().map_err(|error| error.kind()));
        let answer = race(|| {
            if makes_room {
                let _ = reader.step(Budget::count(1)).unwrap();
            }
            sender.call(|_, _| (), Duration::MAX).map_err(|error| error.kind())
        });
        control.control().close();
        let failures = [answer, writer.join()].map(|it| it == Err(ErrorKind::Deadlock));
        assert_eq!(failures.iter().filter(|&&it| it).count(), usize::from(!makes_room));
        reached(if answer.is_ok() { "answered" } else { "deadlock" });
    });
}

/// A source that emits more than its channel holds when a checkpoint is complete, and nothing else.
struct Committer;

impl Operator for Committer {
    type In = Pull;
    type Out = char;

    fn process(&mut self, _: Pull, out: &mut Output<char>) -> Result<()> {
        out.pause_input();
        Ok(())
    }

    fn checkpoint_complete(&mut self, _: u64, out: &mut Output<char>) -> Result<()> {
        "abc".chars().try_for_each(|name| out.emit(name))
    }
}

#[test]
fn a_reader_that_is_suspended_ends_a_wait_in_emit() {
    Model::bounded(3).reaching([true]).check(|| {
        let source = still(Chain::source("source", Committer)).build_with_outputs().unwrap();
        let reader = still(Chain::input::<char>()).operator("reader", History::default());
        let ([mut writer, mut reader], checkpoints) =
            connect(vec![source], reader.build().unwrap(), 1);

        loom::stop_exploring();
        let is_confirmed = History::default();
        let requester = spawn((checkpoints, is_confirmed.clone()), |(checkpoints, done)| {
            checkpoints.confirm(checkpoints.take_and_halt(Duration::MAX).unwrap().id()).unwrap();
            done.add('!');
        });
        while is_confirmed.text().is_empty() {
            let _ = (writer.step(u64::MAX), reader.step(u64::MAX));
            loom::thread::yield_now();
        }
        let _checkpoints = requester.finish();
        loom::explore();
        let writer = spawn(writer, |writer| writer.0.take().unwrap().run());
        let _ = reader.step(1);
        reached(writer.join().is_ok());
    });
}

/// A source that sends this watermark, and fails if it is pulled again. At 1 it pauses instead.
fn with_watermark(time: i64) -> StreamTask {
    let mut has_sent = false;
    let source = Chain::pull::<char, _>(move |out| {
        if std::mem::replace(&mut has_sent, true) {
            return Err(ErrorKind::Failed.into());
        }
        if time == 1 {
            out.pause_input();
        }
        out.emit_watermark(time)
    });
    still(source).build_with_outputs().unwrap()
}

#[test]
fn a_source_that_catches_up_resumes_the_one_ahead() {
    Model::exhaustive().reaching([ErrorKind::Failed]).check(|| {
        let mut options = JobOptions::default();
        options.max_watermark_drift = Duration::from_millis(1);
        let sources = vec![with_watermark(2), with_watermark(1)];
        let reader = still(Chain::input::<char>()).build().unwrap();
        let ([mut ahead, behind, _reader], _) = connect_with(options, sources, reader, 1);
        let behind = spawn(behind, |behind| behind.step(1));
        let _ = ahead.step(1);
        let _behind = behind.finish();
        let mut ahead = ahead.0.take().unwrap().start().unwrap();
        reached(ahead.step(Budget::UNLIMITED).unwrap_err().kind());
    });
}

/// Emits a record just ahead of the barrier and another right behind it, and then ends.
struct AroundBarrier {
    is_past: bool,
}

impl Operator for AroundBarrier {
    type In = Pull;
    type Out = char;

    fn process(&mut self, _: Pull, out: &mut Output<char>) -> Result<()> {
        if self.is_past {
            return out.emit('>').and(out.end_input());
        }
        out.pause_input();
        Ok(())
    }

    fn prepare_snapshot(&mut self, _: u64, out: &mut Output<char>) -> Result<()> {
        self.is_past = true;
        out.resume_input();
        out.emit('<')
    }
}

/// Notes each record, each snapshot as `|`, and its close as `.`.
impl Operator for History {
    type In = char;
    type Out = char;

    fn process(&mut self, record: char, out: &mut Output<char>) -> Result<()> {
        self.add(record);
        out.emit(record)
    }

    fn snapshot(&mut self, snapshot: SnapshotWriter, _: &mut Output<char>) -> Result<()> {
        self.add('|');
        snapshot.finish();
        Ok(())
    }

    fn close(&mut self, _: &mut Output<char>) -> Result<()> {
        self.add('.');
        Ok(())
    }
}

/// Two sources and their reader, in a job that has been asked for a checkpoint. The left source has
/// sent its barrier and a record behind it. `race` steps the right source and the reader.
fn align(race: impl FnOnce(Parked, &mut Parked) -> Parked) {
    let history = History::default();
    let source = |_| {
        let chain = Chain::source("source", AroundBarrier { is_past: false });
        still(chain).build_with_outputs().unwrap()
    };
    let reader = still(Chain::input::<char>()).operator("reader", history.clone());
    let ([mut left, right, mut reader], checkpoints) =
        connect((0..2).map(source).collect(), reader.build().unwrap(), 64);

    loom::stop_exploring();
    let requester = spawn(checkpoints, |checkpoints| checkpoints.take(Duration::MAX));
    while left.0.as_ref().unwrap().handle().counters().records_out < 2 {
        loom::thread::yield_now();
        let _ = left.step(u64::MAX);
    }
    let right = race(right, &mut reader);
    loom::stop_exploring();
    reached(history.text().replace('>', ""));
    finish([left, right, reader]);
    requester.join().unwrap();
    assert_eq!(history.text(), "<<|>>.");
}

#[test]
fn a_snapshot_falls_between_the_records_of_every_channel() {
    Model::bounded(3).reaching(["<", "<<", "<<|"]).check(|| {
        align(|right, reader| {
            loom::explore();
            let right = spawn(right, |right| right.step(2));
            let _ = reader.step(4);
            right.finish().0
        });
    });
}

/// The reader holds the left channel already, and races only with the right record and barrier.
#[test]
fn the_last_barrier_ends_the_alignment() {
    Model::exhaustive().reaching(["<", "<<"]).check(|| {
        align(|right, reader| {
            let _ = reader.step(u64::MAX);
            loom::explore();
            let right = spawn(right, |right| right.step(1));
            let _ = reader.step(1);
            right.finish().0
        });
    });
}

#[test]
fn two_operators_take_a_record_and_mail_while_the_task_is_cancelled() {
    let outcomes = [
        "m refused, r refused",
        "m refused, r released",
        "m refused, r ran",
        "m released, r released",
        "m released, r ran",
        "m ran, r released",
        "m ran, r ran",
    ];
    let body = || {
        let (ledger, (inlet, chain)) = (Ledger::default(), inlet());
        let (first, second) = (History::default(), History::default());
        let chain =
            chain.map(|letter| letter.open()).map(|()| 'r').operator("first", first.clone());
        let mut stream = chain.operator("second", second.clone()).build().unwrap();
        let sender = stream.operator::<History>("first").unwrap();
        let task = Task::spawn(TaskOptions::named("model"), stream).unwrap();
        let host = spawn((inlet, sender, ledger.clone()), |(inlet, sender, ledger)| {
            let _ = inlet.push(ledger.letter('r')).map_err(Letter::take_back);
            let _ = ledger.post(sender.mailbox(), 'm');
        });
        task.cancel();
        assert_eq!(task.join(Duration::MAX).unwrap_err().kind(), ErrorKind::Cancelled);
        host.join();
        let expected = if ledger.ran().contains('r') { "r." } else { "." };
        assert_eq!([first.text(), second.text()], [expected; 2]);
        reached(ledger.fates());
    };
    Model::bounded(2).reaching(outcomes).check(move || on_a_large_stack(body));
}
