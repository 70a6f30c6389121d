//! A store that is slow, or hangs, and what must go on meanwhile.

use std::io::Write;
use std::time::Duration;

use corepost::stream::checkpoint::{Checkpoint, SnapshotWriter};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

const KEYS: u64 = 2000;
/// The bytes of each key that make a state of 6 MB, and one of 24 MB.
const SMALL: u64 = 3000;
const LARGE: u64 = 12_000;

/// Sets each key to a text of the length that its record gives.
struct Keep(ValueState<u64, String>);

impl KeyedOperator for Keep {
    type Key = u64;
    type In = u64;
    type Out = ();

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u64>> {
        vec![&mut self.0]
    }

    fn process(&mut self, n: u64, key: &CurrentKey<u64>, _: &mut Output<()>) -> Result<()> {
        *self.0.get_or_insert_with(key, String::new)? = "x".repeat((n / KEYS) as usize);
        Ok(())
    }
}

/// If it has a size, it appends as much as those texts would take, in their place.
struct Append(Option<usize>, Log);

impl Operator for Append {
    type In = u64;
    type Out = u64;

    fn process(&mut self, n: u64, out: &mut Output<u64>) -> Result<()> {
        let Some(size) = &mut self.0 else { return out.emit(n) };
        *size = (n / KEYS * KEYS) as usize;
        Ok(())
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<u64>) -> Result<()> {
        self.1.add("saving".into());
        writer.append(&vec![0; self.0.unwrap_or(0)]).map(|()| writer.finish())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hangs {
    Before,
    Midway,
    After,
}

/// Calls its function, if it has one, in its first write.
struct Disk<F>(Vec<u8>, Option<F>);

impl<F: FnOnce()> Write for Disk<F> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.1.take().into_iter().for_each(|hang| hang());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct Setup {
    job: Job,
    inlet: Inlet<u64>,
    log: Log,
    /// Lets the store go on with one checkpoint.
    go: Log<()>,
    /// Gets true when the store hangs, and false when it finds that its checkpoint has failed.
    hung: Log<bool>,
    stored: Log<Result<u64>>,
}

impl Setup {
    fn new(hangs: Hangs, appends: bool, timeout: Duration) -> Self {
        let (log, go, stored, (inlet, chain)) = (Log::new(), Log::new(), Log::new(), inlet("in"));
        let chain = chain.operator("append", Append(appends.then_some(0), log.clone()));
        let keep = Keep(ValueState::new("texts"));
        let task = chain.keyed(|n| n % KEYS).keyed_operator("keep", keep).build().unwrap();
        let mut options = JobOptions::default();
        options.checkpoint_timeout = timeout;
        let (mut job, told, mut tell) =
            (JobBuilder::new(&options).unwrap(), go.clone(), stored.adder());
        job.chain("keep", vec![task]).unwrap();
        let hung = Log::new();
        let notes = hung.clone();
        job.store_with(move |pending| {
            let hang = || {
                notes.add(true);
                told.next(1);
            };
            (hangs == Hangs::Before).then(hang);
            let mut disk = Disk(Vec::new(), (hangs == Hangs::Midway).then_some(hang));
            pending.write_to(&mut disk, Duration::MAX).inspect_err(|_| notes.add(false))?;
            (hangs == Hangs::After).then(hang);
            Checkpoint::read_from(&disk.0[..]).map(drop)
        });
        job.on_stored(move |stored| tell(stored.map(|it| it.id())));
        Self { job: submit(job), inlet, log, go, hung, stored }
    }

    /// Whether the first checkpoint has got as far as the place where the store hangs.
    fn store_hangs(&self) -> bool {
        self.hung.next(1)[0]
    }

    fn records(&self) -> u64 {
        self.job.subtask(ChainId(0), 0).unwrap().counters().records_in
    }

    /// Changes every key, and waits until the task has done that.
    fn set_all(&self, length: u64) {
        let before = self.records();
        for key in 0..KEYS {
            self.inlet.push_with(length * KEYS + key, Meta::NONE, None, PATIENCE).unwrap();
        }
        eventually(|| self.records() == before + KEYS);
    }

    fn end_checkpoint(&self) -> Result<u64> {
        self.go.add(());
        self.stored.next(1).remove(0)
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        self.job.cancel();
        self.go.add(());
    }
}

fn every_way() -> impl Iterator<Item = (Hangs, bool)> {
    [Hangs::Before, Hangs::Midway, Hangs::After]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
}

#[test]
fn a_small_state_never_waits_for_the_store_whatever_came_before() {
    for (hangs, appends) in every_way() {
        let it = Setup::new(hangs, appends, Duration::MAX);
        for (id, length) in (1..).zip([SMALL, SMALL, LARGE, SMALL]) {
            it.set_all(length);
            it.job.checkpoints().trigger().unwrap();
            it.log.until("saving");
            (length == SMALL).then(|| it.set_all(length));
            assert_eq!(it.end_checkpoint().unwrap(), id);
        }
    }
}

#[test]
fn a_large_state_waits_no_longer_than_the_timeout_and_a_late_store_confirms_nothing() {
    for (hangs, appends) in every_way() {
        with_enough_time(|timeout| {
            let it = Setup::new(hangs, appends, timeout);
            it.set_all(LARGE);
            if !(saves_in_time(&it.job, &it.log) && it.store_hangs()) {
                return false;
            }
            it.set_all(LARGE);
            eventually(|| has_failed_a_checkpoint(&it.job));
            assert_error(it.end_checkpoint(), ErrorKind::TimedOut, "checkpoint 1 was waiting for");

            it.set_all(1);
            it.job.checkpoints().trigger().unwrap();
            it.end_checkpoint().is_ok()
        });
    }
}

#[test]
fn a_suspension_and_a_join_do_not_wait_for_a_store_that_hangs() {
    let attempt = |hangs, timeout| {
        let it = Setup::new(hangs, false, timeout);
        it.set_all(100);
        assert_error(it.job.suspend(Duration::MAX), ErrorKind::TimedOut, "checkpoint 1");
        if !it.store_hangs() {
            return false;
        }
        it.set_all(100);
        assert_error(it.job.suspend(Duration::MAX), ErrorKind::TimedOut, "not returned");
        it.job.cancel();
        assert_error(it.job.join(PATIENCE / 2), ErrorKind::Cancelled, "");
        true
    };
    std::thread::scope(|threads| {
        for hangs in [Hangs::Before, Hangs::Midway, Hangs::After] {
            threads.spawn(move || with_enough_time(|timeout| attempt(hangs, timeout)));
        }
    });
}

#[test]
fn a_job_whose_input_ends_fails_if_its_store_hangs() {
    for has_hung_before in [false, true] {
        // This store hangs before it asks for anything, so any timeout will do.
        let it = Setup::new(Hangs::Before, false, Duration::from_millis(1));
        if has_hung_before {
            it.job.checkpoints().trigger().unwrap();
            assert!(it.store_hangs());
        }
        it.inlet.end();
        assert_error(it.job.join(PATIENCE / 2), ErrorKind::Failed, "store has not returned");
    }
}

#[test]
fn no_operator_hears_of_an_abort_while_the_store_may_yet_keep_the_checkpoint() {
    with_enough_time(|timeout| {
        let (log, go, mut options) = (Log::new(), Log::new(), JobOptions::default());
        options.checkpoint_timeout = timeout;
        let ((_inlet, chain), had_all, stored) = (inlet("in"), Log::new(), Log::new());
        let (mut job, told) = (JobBuilder::new(&options).unwrap(), go.clone());
        let (mut note, mut tell) = (had_all.adder(), stored.adder());
        job.chain("a", vec![chain.operator("a", Probe::new("a", &log)).build().unwrap()]).unwrap();
        job.store_with(move |pending| {
            let checkpoint = pending.wait(Duration::MAX);
            note(checkpoint.is_ok());
            checkpoint.map(|_| drop(told.next(1)))
        });
        job.on_stored(move |stored| tell(stored.is_ok()));
        let job = submit(job);
        let suspended = job.suspend(Duration::MAX);
        (0..2).for_each(|_| go.add(()));
        job.checkpoints().trigger().unwrap();
        let was_in_time = had_all.next(1)[0] && stored.next(2) == [false, true];
        if was_in_time {
            assert_error(suspended, ErrorKind::TimedOut, "the job's store");
            let heard = log.until("a.complete:2");
            assert!(
                !heard.iter().any(|it| it == "a.aborted:1" || it == "a.complete:1"),
                "{heard:?}"
            );
        }
        job.cancel();
        was_in_time
    });
}
