//! Plays one seed: chooses what happens next, and checks what comes of it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use corepost::internal::stream::CheckpointsExt;
use corepost::mailbox::{Budget, Context, Step};
use corepost::stream::checkpoint::{Checkpoint, PendingCheckpoint};
use corepost::stream::{Operators, Scope};
use corepost::{Error, ErrorKind, Result};
use fastrand::Rng;

use crate::heads::position;
use crate::job::{self, Running};
use crate::plan::{Plan, Row, Stage, Way};
use crate::reference;
use crate::world::World;

/// The ticks after which whatever is awaited counts as stalled.
const PATIENCE: usize = 100_000;

struct Simulation<'a> {
    plan: &'a Plan,
    world: Arc<World>,
    random: Rng,
    job: Running,
    parallelism: [usize; 2],
    /// The newest checkpoint that was stored, and where each head reads on from it.
    stored: (Option<Vec<u8>>, Vec<usize>),
    has_exited: Vec<bool>,
    /// The host has ended the input.
    is_ending: bool,
    /// The odds of an offer, of a request's end and of idle mail, against 20 for a step.
    odds: [u32; 3],
    ticks: u64,
    trace: Vec<String>,
    /// Sums up all that each step has done.
    course: DefaultHasher,
}

/// Returns a digest of the job's course, or a report of what went wrong.
pub fn play(seed: u64) -> Result<u64, String> {
    let mut random = Rng::with_seed(seed);
    let (plan, world) = (&Plan::draw(&mut random), World::new(random.fork()));
    let (parallelism, positions) = ([0; 2].map(|_| random.usize(1..=3)), vec![0; plan.heads.len()]);
    let job = job::start(plan, &world, parallelism, &positions, None).unwrap();
    let mut simulation = Simulation {
        has_exited: vec![false; job.tasks.len()],
        odds: [random.u32(1..10), random.u32(2..20), [0, 2, 20][random.usize(..3)]],
        stored: (None, positions),
        is_ending: false,
        ticks: 0,
        trace: Vec::new(),
        course: DefaultHasher::new(),
        plan,
        world,
        random,
        job,
        parallelism,
    };
    let outcome = simulation.run();
    simulation.world.get().requests.clear();
    let trace = &simulation.trace[simulation.trace.len().saturating_sub(12)..];
    let report = |error| format!("{error}\n  {plan:?}\n  {}", trace.join("\n  "));
    outcome.map(|()| simulation.course.finish()).map_err(report)
}

impl Simulation<'_> {
    fn run(&mut self) -> Result<()> {
        self.fill_waiting_heads();
        self.disturb()?;
        // Timers in processing time that are pending at the end never fire.
        if matches!(self.plan.stage, Stage::Delay(_)) || self.random.u8(..3) > 0 {
            let all = Vec::from_iter(self.plan.heads.iter().map(|head| head.events.len()));
            self.await_rows(&all)?;
            self.disturb()?;
            self.await_rows(&all)?;
        }
        self.note("the input ends");
        self.is_ending = true;
        self.job.doors.iter().for_each(|door| door.end());
        if self.random.bool() {
            self.disturb()?;
        }
        self.await_exit()?;
        self.compare(&reference::rows(self.plan, &self.given(), true))
    }

    /// Runs for a while, with checkpoints, suspensions and crashes.
    fn disturb(&mut self) -> Result<()> {
        for _ in 0..self.random.usize(..8) {
            self.idle_about(150)?;
            match self.random.u8(..5) {
                0 => self.restart("a crash")?,
                1 | 2 => self.checkpoint(false)?,
                _ => self.checkpoint(true)?,
            }
        }
        Ok(())
    }

    fn idle_about(&mut self, most_ticks: usize) -> Result<()> {
        (0..self.random.usize(..most_ticks)).try_for_each(|_| self.tick())
    }

    fn tick(&mut self) -> Result<()> {
        self.ticks += 1;
        let (task, door) =
            (self.random.usize(..self.job.tasks.len()), self.random.usize(..self.job.doors.len()));
        let [offers, completions, mails] = self.odds.map(|odds| self.random.u32(..20) < odds);
        let door = &mut self.job.doors[door];
        if offers && (!self.is_ending || door.is_mail()) {
            door.offer_many(self.random.usize(1..6));
        }
        if self.plan.has_chatter {
            door.chatter(self.random.u8(..4) == 0);
        }
        if mails {
            let _ =
                self.job.senders[task].try_post(|_: &mut Scope<'_>, _: &mut Context<Operators>| ());
        }
        let mut outside = self.world.get();
        if completions && !outside.requests.is_empty() {
            let which = self.random.usize(..outside.requests.len());
            outside.requests.remove(which).complete();
        }
        match self.random.u8(..100) {
            0 => outside.sleep(self.random.u64(..200)),
            1..4 => outside.pass(self.random.u64(..200)),
            _ => outside.pass(self.random.u64(..2)),
        }
        drop(outside);
        let step = self.job.tasks[task].step(Budget::count(self.random.u64(1..8)))?;
        self.has_exited[task] = matches!(step, Step::Exited(_));
        let counters = self.job.tasks[task].handle().counters();
        (counters.records_in, counters.records_out).hash(&mut self.course);
        Ok(())
    }

    /// Ticks until `is_done` says so.
    fn await_that(&mut self, what: &str, mut is_done: impl FnMut(&Self) -> bool) -> Result<()> {
        for _ in 0..PATIENCE {
            if is_done(self) {
                return Ok(());
            }
            self.tick()?;
        }
        Err(Error::failed(format!("{what} never came")))
    }

    fn await_exit(&mut self) -> Result<()> {
        self.await_that("the end", |it| !it.has_exited.contains(&false))
    }

    /// All that is due must come with no more input, and without the end of input.
    fn await_rows(&mut self, all: &[usize]) -> Result<()> {
        let expected = reference::rows(self.plan, all, false);
        let total = |rows: &[Row]| rows.iter().map(|row| row.2).sum::<u64>();
        let is_there =
            |it: &Self| it.given() == all && total(&it.world.get().rows) >= total(&expected);
        let waited = self.await_that("the rest of the input", is_there);
        self.compare(&expected).and(waited)
    }

    fn compare(&self, expected: &[Row]) -> Result<()> {
        let rows = reference::comparable(self.plan, self.world.get().rows.clone());
        let only_in = |these: &[Row], those: &[Row]| {
            let count = |rows: &[Row], row: &Row| rows.iter().filter(|&other| other == row).count();
            Vec::from_iter(
                these.iter().filter(|&row| count(these, row) > count(those, row)).take(4).copied(),
            )
        };
        match rows == expected {
            true => Ok(()),
            false => Err(Error::failed(format!(
                "of {} rows it lacks {:?}, and has {:?} besides",
                expected.len(),
                only_in(expected, &rows),
                only_in(&rows, expected)
            ))),
        }
    }

    fn checkpoint(&mut self, suspends: bool) -> Result<()> {
        let (checkpoints, before) = (self.job.checkpoints.clone(), self.given());
        let mut failure = Ok(());
        let taken = checkpoints.take_by_stepping(suspends, |pending| {
            self.store(pending)
                .unwrap_or_else(|error| {
                    failure = Err(error);
                    None
                })
                .ok_or_else(|| ErrorKind::Declined.into())
        });
        failure?;
        let kind = if suspends { "a suspension" } else { "a checkpoint" };
        let Ok(bytes) = taken else {
            self.note(format!("{kind} that fails"));
            return Ok(());
        };
        let saved = Checkpoint::from_bytes(&bytes)?;
        self.idle_about(30)?;
        if self.random.u8(..5) == 0 {
            self.note(format!("{kind} that is aborted"));
            return checkpoints.abort(saved.id());
        }
        // An inlet's position leaves out the marks behind its last record, which a suspension has read.
        let is_read = |index: usize| suspends && self.plan.heads[index].way == Way::Inlet;
        let read_on =
            |index| position(&saved, index).max(if is_read(index) { before[index] } else { 0 });
        self.stored = (Some(bytes), (0..before.len()).map(read_on).collect());
        self.note(format!("{kind} at {:?}", self.stored.1));
        if self.random.u8(..6) == 0 {
            return self.restart("a crash before its confirmation");
        }
        checkpoints.confirm(saved.id())?;
        if !suspends {
            return Ok(());
        }
        self.await_exit()?;
        let mut heads = self.job.doors.iter().zip(&self.stored.1);
        match heads.find(|(door, saved)| door.is_mail() && door.given() != **saved) {
            Some((door, saved)) => Err(Error::failed(format!(
                "{} mails were accepted, and {saved} saved",
                door.given()
            ))),
            None => self.restart("the suspension"),
        }
    }

    /// A store that may be slow or fail. It gives `None` if the checkpoint is not taken.
    fn store(&mut self, mut pending: PendingCheckpoint) -> Result<Option<Vec<u8>>> {
        let (is_patient, is_streamed, mut bytes) =
            (self.random.u8(..4) > 0, self.random.bool(), Vec::new());
        for _ in 0..if is_patient { PATIENCE / 20 } else { self.random.usize(..8) } {
            self.idle_about(40)?;
            bytes.clear();
            let written = match is_streamed {
                true => pending.write_to(&mut bytes, Duration::ZERO),
                false => pending.wait(Duration::ZERO).and_then(|whole| whole.write_to(&mut bytes)),
            };
            match written {
                Ok(()) => return Ok(Some(bytes)),
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                Err(_) if self.has_exited.contains(&true) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        if is_patient { Err(Error::failed("a checkpoint never came")) } else { Ok(None) }
    }

    fn restart(&mut self, cause: &str) -> Result<()> {
        self.job.tasks.clear();
        self.world.get().requests.clear();
        if self.plan.rescales {
            self.parallelism = [0; 2].map(|_| self.random.usize(1..=3));
        }
        self.note(format!("a restart on {:?} subtasks after {cause}", self.parallelism));
        let (bytes, positions) = &self.stored;
        let saved = bytes.as_deref().map(Checkpoint::from_bytes).transpose()?;
        self.job = job::start(self.plan, &self.world, self.parallelism, positions, saved)?;
        self.has_exited = vec![false; self.job.tasks.len()];
        match self.is_ending {
            true => self.job.doors.iter_mut().for_each(|door| door.close()),
            false => self.fill_waiting_heads(),
        }
        Ok(())
    }

    fn fill_waiting_heads(&mut self) {
        for (door, head) in self.job.doors.iter_mut().zip(&self.plan.heads) {
            while head.times_out() && door.offer() {}
        }
    }

    fn given(&self) -> Vec<usize> {
        self.job.doors.iter().map(|door| door.given()).collect()
    }

    fn note(&mut self, what: impl std::fmt::Display) {
        self.trace.push(format!("tick {}: {what}", self.ticks));
    }
}
