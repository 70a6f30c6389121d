//! A job restores a checkpoint that the first release wrote, with its key groups and timers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::{Clock, MailboxOptions};
use corepost::stream::checkpoint::{Checkpoint, Snapshot, SnapshotWriter};
use corepost::stream::timer_queue::KeyedTimer;
use corepost::stream::{
    Chain, ChainId, Edge, Inlet, InletOptions, Job, JobBuilder, JobOptions, Meta, Operator, Output,
    TimeDomain,
};
use corepost::task::Executor;

/// What [`interrupted_job`] returned when this file was built at commit fe82b30. Never rewrite it.
const RELEASED: &[u8] = include_bytes!("job-0.1.0.checkpoint");

const KEYS: u8 = 20;
const PATIENCE: Duration = Duration::from_secs(60);

/// A timer that has fired: whether it follows event time, its key, and that key's count.
type Fired = (bool, u8, u8);

/// Counts each key, and sets a timer of each kind for it.
#[derive(Default)]
struct Count(BTreeMap<u8, u8>);

impl Operator for Count {
    type In = u8;
    type Out = Fired;

    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<Fired>) -> Result<()> {
        for (&group, entries) in saved.iter().flat_map(|saved| &saved.key_groups) {
            for entry in entries.chunks(2) {
                assert_eq!(out.subtask().key_groups().group_of(entry[0].into()), group);
                self.0.insert(entry[0], entry[1]);
            }
        }
        Ok(())
    }

    fn process(&mut self, key: u8, out: &mut Output<Fired>) -> Result<()> {
        *self.0.entry(key).or_default() += 1;
        out.register_timer(TimeDomain::Event, &[key], 1000 + i64::from(key))?;
        out.register_timer(TimeDomain::Processing, &[key], FAR_FUTURE).map(drop)
    }

    fn on_timer(
        &mut self,
        domain: TimeDomain,
        timer: &KeyedTimer,
        out: &mut Output<Fired>,
    ) -> Result<()> {
        let key = timer.key[0];
        out.emit((domain == TimeDomain::Event, key, self.0[&key]))
    }

    fn snapshot(&mut self, mut snapshot: SnapshotWriter, out: &mut Output<Fired>) -> Result<()> {
        for (&key, &count) in &self.0 {
            let group = out.subtask().key_groups().group_of(key.into());
            snapshot.key_group(group)?.extend([key, count]);
        }
        snapshot.finish();
        Ok(())
    }
}

/// A processing time in the year 2286, in milliseconds.
const FAR_FUTURE: i64 = 10_000_000_000_000;

/// A mailbox clock that leaps past [`FAR_FUTURE`] when it is told to.
#[derive(Default)]
struct LeapingClock(AtomicBool);

impl Clock for LeapingClock {
    fn now(&self) -> Duration {
        let has_leapt = self.0.load(Ordering::SeqCst);
        Duration::from_millis(if has_leapt { FAR_FUTURE as u64 } else { 0 })
    }
}

struct Running {
    job: Job,
    inlet: Inlet<u8>,
    fired: mpsc::Receiver<Fired>,
    clock: Arc<LeapingClock>,
}

fn start(parallelism: usize, saved: Option<Checkpoint>) -> Result<Running> {
    let ((report, fired), clock) = (mpsc::channel(), Arc::<LeapingClock>::default());
    let (inlet, keys) = Chain::inlet::<u8>("keys", &InletOptions::default())?;
    let counter = |_| {
        let (report, mut options) = (report.clone(), MailboxOptions::default());
        options.clock = Some(clock.clone());
        let chain = Chain::input::<u8>().operator("count", Count::default()).mailbox(options);
        chain.sink(move |timer| report.send(timer).unwrap()).build()
    };
    let mut job = JobBuilder::new(&JobOptions::default())?;
    let from = job.chain("read", vec![keys.key_by(|&key| key).build_with_outputs()?])?;
    let to = job.chain("count", (0..parallelism).map(counter).collect::<Result<_>>()?)?;
    job.connect(from, to, Edge::ByKey)?;
    job.restore(saved);
    Ok(Running { job: job.submit(&Executor::unpinned(4)?)?, inlet, fired, clock })
}

/// Counts key `k` `k + 1` times in two subtasks, and takes a checkpoint before any timer has fired.
fn interrupted_job() -> Result<Vec<u8>> {
    let Running { job, inlet, .. } = start(2, None)?;
    let keys: Vec<_> =
        (0..KEYS).flat_map(|key| std::iter::repeat_n(key, (key + 1).into())).collect();
    for (position, &key) in (1..).zip(&keys) {
        inlet.push_with(key, Meta::NONE, Some(position), PATIENCE)?;
    }
    loop {
        let checkpoint = job.checkpoints().take(PATIENCE)?;
        if checkpoint.snapshots("keys").unwrap()[0].position == Some(keys.len() as u64) {
            job.cancel();
            return Ok(checkpoint.to_bytes());
        }
    }
}

/// Every timer fires once, in the subtask that has its key's count.
fn check_restore(bytes: &[u8], parallelism: usize) -> Result<()> {
    let checkpoint = Checkpoint::from_bytes(bytes)?;
    assert_eq!(checkpoint.snapshots("keys").unwrap()[0].position, Some(210));
    let Running { job, inlet, fired, clock } = start(parallelism, Some(checkpoint))?;
    let expect = |in_event_time, keys: std::ops::Range<u8>| {
        let mut seen: Vec<_> =
            keys.clone().map(|_| fired.recv_timeout(PATIENCE).unwrap()).collect();
        seen.sort();
        assert_eq!(seen, Vec::from_iter(keys.map(|key| (in_event_time, key, key + 1))));
    };
    inlet.push_watermark(1009, PATIENCE)?;
    expect(true, 0..10);

    // After this, every subtask has started and has read its clock.
    job.checkpoints().take(PATIENCE)?;
    clock.0.store(true, Ordering::SeqCst);
    (0..parallelism).for_each(|index| job.subtask(ChainId(1), index).unwrap().control().wake());
    expect(false, 0..KEYS);

    inlet.end();
    expect(true, 10..KEYS);
    job.join(PATIENCE)?;
    assert_eq!(fired.try_recv().ok(), None);
    Ok(())
}

#[test]
fn the_first_releases_checkpoint_restores_at_any_parallelism() -> Result<()> {
    (1..=3).try_for_each(|parallelism| check_restore(RELEASED, parallelism))
}

#[test]
fn todays_checkpoint_of_the_same_job_restores_alike() -> Result<()> {
    check_restore(&interrupted_job()?, 3)
}
