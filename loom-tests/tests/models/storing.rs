//! A checkpoint on its way to a store, and the suspension that waits for it.
//!
//! Under loom a piece is one byte, one piece may wait for the store, and nothing lent may be copied
//! without holding the input. Each model runs a whole job on four threads, which is too long to
//! search in one piece.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use corepost::stream::checkpoint::{PendingCheckpoint, SnapshotWriter};
use corepost::stream::*;
use corepost::task::Executor;
use corepost::{Error, ErrorKind, Result};
use corepost_loom_tests::{Model, on_a_large_stack, race, reached};
use loom::sync::mpsc;

use crate::stream::still;

/// A source that has two things to do after its snapshot, of which the first copies its timers.
#[derive(Clone, Default)]
struct Source {
    /// `|` is its snapshot, `r` a later turn, `C` and `A` the notices, and `.` its close.
    history: Arc<Mutex<String>>,
    turns_left: i64,
    on_last_turn: Option<mpsc::Sender<()>>,
}

impl Source {
    fn note(&self, step: char) -> Result<()> {
        self.history.lock().unwrap().push(step);
        Ok(())
    }
}

impl Operator for Source {
    type In = Pull;
    type Out = ();

    fn open(&mut self, out: &mut Output<()>) -> Result<()> {
        out.register_timer(TimeDomain::Event, b"", 0).map(drop)
    }

    fn process(&mut self, _: Pull, out: &mut Output<()>) -> Result<()> {
        if self.turns_left == 0 {
            out.pause_input();
            return Ok(());
        }
        // A later one than the first would lie apart from it, and need no copy.
        out.register_timer(TimeDomain::Event, b"", -self.turns_left)?;
        self.turns_left -= 1;
        // This ends the run of pulls, so that the task looks at its loans after each turn.
        out.pause_input();
        out.resume_input();
        self.note('r')?;
        let listener = self.on_last_turn.as_ref().filter(|_| self.turns_left == 0);
        listener.map_or(Ok(()), |listener| listener.send(()).map_err(Error::failed))
    }

    fn prepare_snapshot(&mut self, _: u64, out: &mut Output<()>) -> Result<()> {
        self.turns_left = 2;
        out.resume_input();
        Ok(())
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<()>) -> Result<()> {
        writer.append(b"abc")?;
        writer.finish();
        self.note('|')
    }

    fn checkpoint_complete(&mut self, _: u64, _: &mut Output<()>) -> Result<()> {
        self.note('C')
    }

    fn checkpoint_aborted(&mut self, _: u64, _: &mut Output<()>) -> Result<()> {
        self.note('A')
    }

    fn close(&mut self, _: &mut Output<()>) -> Result<()> {
        self.note('.')
    }
}

fn submit(
    source: &Source,
    store: impl FnMut(&mut PendingCheckpoint) -> Result<()> + Send + 'static,
) -> Job {
    let mut options = JobOptions::default();
    options.checkpoint_timeout = Duration::MAX;
    let mut job = JobBuilder::new(&options).unwrap();
    let task = still(Chain::source("source", source.clone())).build().unwrap();
    job.chain("source", vec![task]).unwrap();
    job.store_with(store);
    job.submit(&Executor::unpinned(1).unwrap()).unwrap()
}

fn model() -> Model {
    Model::bounded(1).in_stretches(16)
}

fn check_whole(pending: &mut PendingCheckpoint) -> Result<()> {
    let saved = pending.wait(Duration::MAX)?.remove("source").unwrap().remove(0);
    assert_eq!((&saved.state[..], saved.event_timers.len()), (&b"abc"[..], 1));
    Ok(())
}

#[test]
fn a_suspension_stores_every_piece_and_nothing_runs_after_it() {
    let body = || {
        let source = Source::default();
        let job = submit(&source, check_whole);
        assert_eq!(race(|| job.suspend(Duration::MAX)).unwrap(), 1);
        reached(source.history.lock().unwrap().clone());
    };
    model().reaching(["|C."]).check(move || on_a_large_stack(body));
}

/// The task must not be left waiting for room for a piece, nor halted.
#[test]
fn a_store_that_fails_lets_the_task_go_on() {
    let body = || {
        let source = Source::default();
        let job = submit(&source, |_| Err(Error::failed("no room")));
        assert_eq!(race(|| job.suspend(Duration::MAX)).unwrap_err().kind(), ErrorKind::Failed);
        let history = || source.history.lock().unwrap().clone();
        while !history().contains('A') || history().contains('|') && !history().contains("rr") {
            loom::thread::yield_now();
        }
        reached(if history().contains('|') { "saved" } else { "not saved" });
        job.cancel();
        job.join(Duration::MAX).unwrap_err();
    };
    model().reaching(["not saved", "saved"]).check(move || on_a_large_stack(body));
}

/// The store holds the checkpoint open until the task has gone on, which only the return of its
/// timers can bring about.
#[test]
fn a_task_that_has_copied_too_much_goes_on_when_its_loan_comes_back() {
    let body = || {
        let ((on_last_turn, last_turn), (on_stored, stored)) = (mpsc::channel(), mpsc::channel());
        let source = Source { on_last_turn: Some(on_last_turn), ..Source::default() };
        let history = source.history.clone();
        let store = move |pending: &mut PendingCheckpoint| {
            check_whole(pending)?;
            reached(history.lock().unwrap().replace('|', ""));
            last_turn.recv().unwrap();
            on_stored.send(()).map_err(Error::failed)
        };
        let job = submit(&source, store);
        race(|| {
            job.checkpoints().trigger().unwrap();
            stored.recv().unwrap();
        });
        job.cancel();
        job.join(Duration::MAX).unwrap_err();
    };
    model().reaching(["r", "rr"]).check(move || on_a_large_stack(body));
}
