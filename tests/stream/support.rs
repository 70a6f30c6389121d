//! What the tests share: a log to wait on, an operator that writes to it, and small jobs.

use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use corepost::mailbox::{Budget, Clock, MailboxOptions, Step};
use corepost::stream::checkpoint::SnapshotWriter;
use corepost::stream::timer_queue::KeyedTimer;
use corepost::stream::*;
use corepost::task::{Executor, Task, TaskOptions};
use corepost::{Error, ErrorKind, Result};

/// How long a test waits for what must happen before it calls that a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// What has happened, in order.
pub struct Log<T = String>(Arc<(Mutex<Vec<T>>, Condvar)>);

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn add(&self, entry: T) {
        self.0.0.lock().unwrap().push(entry);
        self.0.1.notify_all();
    }

    pub fn adder(&self) -> impl FnMut(T) + Send + use<T> {
        let log = self.clone();
        move |entry| log.add(entry)
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.0.lock().unwrap())
    }

    /// Waits for `count` entries, and takes those.
    #[track_caller]
    pub fn next(&self, count: usize) -> Vec<T> {
        self.take_up_to(|entries| (entries.len() >= count).then_some(count))
    }

    #[track_caller]
    fn take_up_to(&self, end: impl Fn(&[T]) -> Option<usize>) -> Vec<T> {
        let entries = self.0.0.lock().unwrap();
        let waited = self.0.1.wait_timeout_while(entries, PATIENCE, |all| end(all).is_none());
        let mut entries = waited.unwrap().0;
        let end = end(&entries).expect("the entry never came");
        entries.drain(..end).collect()
    }
}

impl Log {
    /// Waits for `entry`, and takes all up to it.
    #[track_caller]
    pub fn until(&self, entry: &str) -> Vec<String> {
        self.take_up_to(|entries| Some(entries.iter().position(|other| other == entry)? + 1))
    }

    pub fn has(&self, entry: &str) -> bool {
        self.0.0.lock().unwrap().iter().any(|other| other == entry)
    }

    /// Takes what is there, as one line.
    pub fn line(&self) -> String {
        self.take().join(" ")
    }
}

type Hook = Box<dyn FnMut(&mut Probe, &mut Output<u64>) -> Result<()> + Send>;

/// Logs each call as `name.call`, runs that call's hook if it has one, and passes everything on.
pub struct Probe {
    name: &'static str,
    log: Log,
    hooks: Vec<(&'static str, Hook)>,
    /// Where its snapshots go, if it does not finish them at once.
    deferred: Option<Log<SnapshotWriter>>,
}

impl Probe {
    pub fn new(name: &'static str, log: &Log) -> Self {
        Self { name, log: log.clone(), hooks: Vec::new(), deferred: None }
    }

    pub fn on(
        mut self,
        call: &'static str,
        hook: impl FnMut(&mut Probe, &mut Output<u64>) -> Result<()> + Send + 'static,
    ) -> Self {
        self.hooks.push((call, Box::new(hook)));
        self
    }

    pub fn failing(self, call: &'static str) -> Self {
        self.on(call, move |probe, _| Err(Error::failed(format!("{}.{call}", probe.name))))
    }

    pub fn deferring(self, snapshots: &Log<SnapshotWriter>) -> Self {
        Self { deferred: Some(snapshots.clone()), ..self }
    }

    pub fn note(&self, what: impl std::fmt::Display) {
        self.log.add(format!("{}.{what}", self.name));
    }

    fn called(&mut self, call: String, out: &mut Output<u64>) -> Result<()> {
        self.note(&call);
        let Some(index) = self.hooks.iter().position(|hook| hook.0 == call) else { return Ok(()) };
        self.hooks.remove(index).1(self, out)
    }
}

impl Operator for Probe {
    type In = u64;
    type Out = u64;

    fn process(&mut self, record: u64, out: &mut Output<u64>) -> Result<()> {
        self.called(record.to_string(), out)?;
        out.emit(record)
    }

    fn open(&mut self, out: &mut Output<u64>) -> Result<()> {
        self.called("open".into(), out)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<u64>) -> Result<()> {
        self.called(if time == i64::MAX { "max".into() } else { format!("w{time}") }, out)?;
        out.emit_watermark(time)
    }

    fn on_idle(&mut self, idle: bool, out: &mut Output<u64>) -> Result<()> {
        self.called(if idle { "idle" } else { "active" }.into(), out)?;
        out.emit_idle(idle)
    }

    fn on_timer(&mut self, _: TimeDomain, timer: &KeyedTimer, out: &mut Output<u64>) -> Result<()> {
        self.called(format!("timer:{}", String::from_utf8_lossy(&timer.key)), out)
    }

    fn snapshot(&mut self, snapshot: SnapshotWriter, out: &mut Output<u64>) -> Result<()> {
        self.called(format!("snapshot:{}", snapshot.checkpoint()), out)?;
        match &self.deferred {
            Some(snapshots) => snapshots.add(snapshot),
            None => snapshot.finish(),
        }
        Ok(())
    }

    fn checkpoint_complete(&mut self, id: u64, out: &mut Output<u64>) -> Result<()> {
        self.called(format!("complete:{id}"), out)
    }

    fn checkpoint_aborted(&mut self, id: u64, out: &mut Output<u64>) -> Result<()> {
        self.called(format!("aborted:{id}"), out)
    }

    fn finish(&mut self, out: &mut Output<u64>) -> Result<()> {
        self.called("finish".into(), out)
    }

    fn close(&mut self, out: &mut Output<u64>) -> Result<()> {
        self.called("close".into(), out)
    }
}

/// A clock that moves only when told to.
#[derive(Default)]
pub struct ManualClock(AtomicU64);

impl ManualClock {
    pub fn with_mailbox() -> (Arc<Self>, MailboxOptions) {
        let (clock, mut options) = (Arc::<Self>::default(), MailboxOptions::default());
        options.clock = Some(clock.clone());
        (clock, options)
    }

    pub fn advance(&self, millis: u64) {
        self.0.fetch_add(millis, Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::SeqCst))
    }
}

pub fn spawn(task: StreamTask) -> Task {
    Task::spawn(TaskOptions::named("test"), task).unwrap()
}

pub fn inlet(name: &str) -> (Inlet<u64>, Chain<Boxed<u64>>) {
    let (inlet, chain) = Chain::inlet::<u64>(name, &InletOptions::default()).unwrap();
    (inlet, chain.boxed())
}

/// A task that reads numbers from other tasks, or from the test, into one probe.
pub fn reader(probe: Probe) -> StreamTask {
    Chain::input::<u64>().operator(probe.name, probe).build().unwrap()
}

/// A job in which the chain "from" feeds the chain "to".
pub fn pair(
    options: &JobOptions,
    from: Vec<StreamTask>,
    edge: Edge,
    to: Vec<StreamTask>,
) -> JobBuilder {
    let mut job = JobBuilder::new(options).unwrap();
    let (from, to) = (job.chain("from", from).unwrap(), job.chain("to", to).unwrap());
    job.connect(from, to, edge).unwrap();
    job
}

/// A job in which `N` inlets feed one probe.
pub fn funnel<const N: usize>(probe: Probe) -> ([Inlet<u64>; N], JobBuilder) {
    let mut tasks = Vec::new();
    let inlets = [(); N].map(|()| {
        let (inlet, chain) = inlet("in");
        tasks.push(chain.build_with_outputs().unwrap());
        inlet
    });
    (inlets, pair(&JobOptions::default(), tasks, Edge::Rebalance, vec![reader(probe)]))
}

/// Channels that a few records fill.
pub fn narrow() -> JobOptions {
    let mut options = JobOptions::default();
    options.channels.buffers = 2;
    options.channels.buffer_size = 48;
    options.channels.overdraft = 120;
    options
}

pub fn submit(mut job: JobBuilder) -> Job {
    job.submit(&Executor::unpinned(16).unwrap()).unwrap()
}

/// Steps until nothing is left to do.
pub fn settle(task: &mut HostedTask) -> Step {
    task.step(Budget::UNLIMITED).unwrap()
}

/// Waits for a state that nothing announces, such as a counter's.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::yield_now();
    }
}

/// For a test whose job must get somewhere before its checkpoint times out. `attempt` says whether
/// it did, and is repeated with longer timeouts until it has.
#[track_caller]
pub fn with_enough_time(attempt: impl FnMut(Duration) -> bool) {
    let timeouts = std::iter::successors(Some(Duration::from_millis(100)), |&it| Some(it * 3));
    assert!(timeouts.take_while(|&it| it < PATIENCE).any(attempt), "no timeout was enough");
}

pub fn has_failed_a_checkpoint(job: &Job) -> bool {
    crate::readings::value(&job.metrics(), "checkpoints_failed_total", &[]) > 0.0
}

/// Starts the job's first checkpoint, and says whether `log` got "saving" before that failed.
pub fn saves_in_time(job: &Job, log: &Log) -> bool {
    job.checkpoints().trigger().unwrap();
    eventually(|| log.has("saving") || has_failed_a_checkpoint(job));
    log.has("saving")
}

#[track_caller]
pub fn assert_error<T>(outcome: Result<T>, kind: ErrorKind, mentions: &str) {
    let error = outcome.err().expect("an error");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(mentions), "{error}");
}

pub fn sorted<T: Ord + Debug>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items
}
