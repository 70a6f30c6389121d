//! Gathers the snapshots of one checkpoint, from whichever threads finish them.
//!
//! One thread waits for the snapshots and encodes what the tasks have lent. A store takes the pieces from
//! a short queue on another, so the first can always give up in time and return the loans.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Snapshot;
use crate::metrics::Level;
use crate::os::Deadline;
use crate::stream::lendable::Loans;
use crate::stream::memory::{try_collect, try_copy_text};
use crate::sync::{self, Arc, Mutex};
use crate::wait::Event;
use crate::{Error, ErrorKind, Result};

/// How many pieces may wait to be written before their operators have to wait too.
const MAX_PIECES: usize = if cfg!(corepost_loom) { 1 } else { 4 };

/// From this size on, memory matters more than that a task never holds its input.
const LARGE: u64 = 16 << 20;

/// Once a store has kept a piece waiting for this long, all of a checkpoint that is not [`LARGE`] may
/// wait for it. A model must not depend on the time.
const SLOW: Duration = if cfg!(corepost_loom) { Duration::MAX } else { Duration::from_millis(100) };

/// Takes the next piece of a snapshot.
pub type Pieces<'a> = &'a mut dyn FnMut(Snapshot) -> Result<()>;
pub(super) type Deferred = Box<dyn FnOnce(Pieces<'_>) -> Result<()> + Send>;

/// Which snapshot: the operator's index in [`Collector::operators`], and the subtask.
pub(super) type Place = (usize, usize);

/// A snapshot, and the work that is left to do on it.
#[derive(Default)]
pub(super) struct Draft {
    pub saved: Snapshot,
    /// How many bytes have gone ahead of it.
    pub sent_ahead: u64,
    pub deferred: Vec<Deferred>,
    /// Shows the task that its state is on loan.
    pub loans: Option<std::sync::Arc<Loans>>,
    /// The level at this index gets its size.
    pub size: Option<(std::sync::Arc<[Level]>, usize)>,
}

pub(crate) struct Collector {
    pub id: u64,
    pub begun: Instant,
    /// Its bytes, once it has been handed out.
    pub size: Level,
    pub(super) max_parallelism: u32,
    /// Each operator's name and parallelism, in the order of the names.
    pub(super) operators: Vec<(String, usize)>,
    /// Set if another thread takes the pieces of snapshots as they come, until this deadline.
    pub(super) streams_until: Option<Deadline>,
    spares_memory: AtomicBool,
    progress: Mutex<Progress>,
    changed: Event,
}

#[derive(Default)]
struct Progress {
    /// By operator and subtask.
    drafts: Vec<Vec<Option<Draft>>>,
    /// What waits for the store, and how many bytes have come that way in all.
    pieces: VecDeque<(Place, Snapshot)>,
    sent: u64,
    is_store_slow: bool,
    is_all_sent: bool,
    /// The store has had the last piece, and has been told so.
    is_all_received: bool,
    /// How many snapshots and tasks have yet to report.
    missing: usize,
    failure: Option<Error>,
}

impl Progress {
    fn has_room(&self) -> bool {
        self.pieces.len() < MAX_PIECES || self.is_store_slow && self.sent < LARGE
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The next piece for the store, or `None` after the last.
    fn next_piece(&mut self) -> Option<Result<Option<(Place, Snapshot)>>> {
        if let Err(failure) = self.check() {
            return Some(Err(failure));
        }
        let piece = self.pieces.pop_front();
        self.is_all_received = piece.is_none() && self.is_all_sent;
        (piece.is_some() || self.is_all_sent).then_some(Ok(piece))
    }
}

impl Collector {
    /// Expects a report from each of `tasks` tasks, and from each subtask of the named operators.
    pub fn new(
        (id, max_parallelism): (u64, u32),
        tasks: usize,
        named: &[(String, usize)],
        streams_until: Option<Deadline>,
    ) -> Result<Arc<Self>> {
        let copy = |(name, count): &(String, usize)| Ok((try_copy_text(name)?, *count));
        let mut operators = try_collect(named.iter().map(copy))?;
        operators.sort_unstable();
        let blank = |count| try_collect((0..count).map(|_| Ok(None)));
        let drafts = try_collect(operators.iter().map(|&(_, count)| blank(count)))?;
        let missing = tasks + named.iter().map(|(_, count)| count).sum::<usize>();
        let progress = Progress { drafts, missing, ..Progress::default() };
        let (progress, changed) = (Mutex::new(progress), Event::default());
        Ok(Arc::new(Self {
            id,
            begun: Instant::now(),
            size: Level::default(),
            max_parallelism,
            operators,
            streams_until,
            spares_memory: false.into(),
            progress,
            changed,
        }))
    }

    /// Says how many bytes a streamed checkpoint has, or is likely to have.
    pub fn expect_size(&self, bytes: u64) {
        if bytes >= LARGE && self.streams_until.is_some() {
            // Ordering: it carries no data. A task that misses it goes on longer.
            self.spares_memory.store(true, Ordering::Relaxed);
        }
    }

    /// Whether a task should rather hold its input than copy much of what it has lent.
    pub fn spares_memory(&self) -> bool {
        self.spares_memory.load(Ordering::Relaxed)
    }

    pub(super) fn index_of(&self, operator: &str) -> Option<usize> {
        self.operators.binary_search_by(|(name, _)| name.as_str().cmp(operator)).ok()
    }

    /// The operator and subtask of each snapshot that has yet to be handed in.
    pub fn unfinished(&self) -> Vec<(&str, usize)> {
        let mut unfinished = Vec::new();
        for ((name, _), drafts) in self.operators.iter().zip(&sync::lock(&self.progress).drafts) {
            let missing = (0..drafts.len()).filter(|&subtask| drafts[subtask].is_none());
            unfinished.extend(missing.map(|subtask| (name.as_str(), subtask)));
        }
        unfinished
    }

    /// A task has called all its operators, and none has failed.
    pub fn acknowledge(&self) {
        self.report(|_| {});
    }

    pub(super) fn hand_in(&self, (operator, subtask): Place, draft: Draft) {
        self.report(|drafts| {
            // There are none once the checkpoint has been withdrawn.
            if let Some(subtasks) = drafts.get_mut(operator) {
                subtasks[subtask] = Some(draft);
            }
        });
    }

    /// Sends a piece to the store, and waits for room for it. After an error the checkpoint has failed.
    pub(super) fn send(&self, place: Place, piece: Snapshot) -> Result<()> {
        let deadline = self.streams_until.unwrap_or(Deadline::NEVER);
        let (size, mut piece) = (piece.encoded_size(), Some((place, piece)));
        let mut attempt = || {
            let mut progress = sync::lock(&self.progress);
            let has_room = progress.failure.is_none() && progress.has_room();
            if has_room {
                progress.pieces.extend(piece.take());
                progress.sent += size;
                self.expect_size(progress.sent);
            }
            (has_room || progress.failure.is_some()).then(|| progress.check())
        };
        let soon = Deadline::after(deadline.remaining().min(SLOW));
        let sent = self.changed.wait_until(soon, &mut attempt).or_else(|_| {
            sync::lock(&self.progress).is_store_slow = true;
            self.changed.wait_until(deadline, attempt)
        });
        match sent {
            Ok(_) if deadline.passed() => self.fail(ErrorKind::TimedOut.into()),
            Ok(sent) => return sent.map(|()| self.changed.notify_all()),
            Err(ErrorKind::TimedOut) => self.fail(self.store_is_late()),
            Err(kind) => self.decline(format!("a task that was saving its state was {kind}")),
        }
        sync::lock(&self.progress).check()
    }

    /// Whether it streams, and every task has done its part.
    pub fn awaits_store(&self) -> bool {
        self.streams_until.is_some() && sync::lock(&self.progress).missing == 0
    }

    pub fn store_is_late(&self) -> Error {
        let cause = format!("checkpoint {} was waiting for the job's store", self.id);
        Error::new(ErrorKind::TimedOut, cause)
    }

    pub fn decline(&self, cause: impl std::fmt::Display) {
        self.fail(Error::new(ErrorKind::Declined, cause.to_string()));
    }

    /// Gives the checkpoint up. The first error counts.
    pub fn fail(&self, error: Error) {
        sync::lock(&self.progress).failure.get_or_insert(error);
        self.changed.notify_all();
    }

    /// The same, and lets go of all that it holds, as a store that hangs may keep it for ever. Returns
    /// whether that is too late, because the store has had all of it.
    pub fn withdraw(&self, error: Error) -> bool {
        self.fail(error);
        let mut progress = sync::lock(&self.progress);
        let _held = (take(&mut progress.drafts), take(&mut progress.pieces));
        let is_too_late = progress.is_all_received;
        drop(progress);
        is_too_late
    }

    fn report(&self, record: impl FnOnce(&mut [Vec<Option<Draft>>])) {
        let mut progress = sync::lock(&self.progress);
        record(&mut progress.drafts);
        progress.missing -= 1;
        if progress.missing == 0 {
            drop(progress);
            self.changed.notify_all();
        }
    }

    /// Sends the store every piece that has not gone ahead.
    pub fn send_all(&self) -> Result<()> {
        let deadline = self.streams_until.unwrap_or(Deadline::NEVER);
        self.gather(deadline, |place, piece| self.send(place, piece))?;
        sync::lock(&self.progress).is_all_sent = true;
        self.changed.notify_all();
        Ok(())
    }

    /// As [`gather`](Self::gather), for the store.
    pub(super) fn receive(
        &self,
        deadline: Deadline,
        mut take: impl FnMut(Place, Snapshot) -> Result<()>,
    ) -> Result<()> {
        let next = || sync::lock(&self.progress).next_piece();
        let wait = || match self.changed.wait_until(deadline, next) {
            Err(_) if self.awaits_store() => self.changed.wait_until(Deadline::NEVER, next),
            waited => waited,
        };
        while let Some((place, piece)) = wait()?? {
            self.changed.notify_all();
            take(place, piece)?;
        }
        Ok(())
    }

    /// Gives `take` every piece of every snapshot: at least one of each, and each one's in order.
    /// Only the wait for the tasks has a deadline.
    pub(super) fn gather(
        &self,
        deadline: Deadline,
        mut take: impl FnMut(Place, Snapshot) -> Result<()>,
    ) -> Result<()> {
        let drafts = self.changed.wait_until(deadline, || {
            let mut progress = sync::lock(&self.progress);
            let is_over = progress.missing == 0 || progress.failure.is_some();
            is_over.then(|| progress.check().map(|()| std::mem::take(&mut progress.drafts)))
        })??;
        for (operator, subtasks) in drafts.into_iter().enumerate() {
            for (subtask, Draft { saved, sent_ahead, deferred, loans, size }) in
                subtasks.into_iter().flatten().enumerate()
            {
                let place = (operator, subtask);
                let mut bytes = sent_ahead + saved.encoded_size();
                take(place, saved)?;
                let remind =
                    || loans.iter().filter(|_| self.spares_memory()).for_each(|it| it.remind());
                let mut send = |piece: Snapshot| {
                    bytes += piece.encoded_size();
                    take(place, piece).map(|()| remind())
                };
                for work in deferred {
                    Error::catch(|| work(&mut send))?;
                    remind();
                }
                size.inspect(|(sizes, index)| sizes[*index].set(bytes));
            }
        }
        Ok(())
    }
}
