//! Gathers the snapshots of one checkpoint, from whichever threads finish them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::Snapshot;
use crate::mailbox::Event;
use crate::metrics::Level;
use crate::os::Deadline;
use crate::stream::exclusive::Exclusive;
use crate::stream::lendable::Loans;
use crate::stream::memory::{try_collect, try_copy_text};
use crate::sync::{self, Arc, Mutex};
use crate::{Error, ErrorKind, Result};

/// How many pieces may wait to be written before their operators have to wait too.
const MAX_PIECES: usize = if cfg!(corepost_loom) { 1 } else { 4 };

/// From this size on, memory matters more than that a task never holds its input.
const LARGE: u64 = 16 << 20;

/// Takes the next piece of a snapshot.
pub type Pieces<'a> = &'a mut dyn FnMut(Snapshot) -> Result<()>;
pub(super) type Deferred = Box<dyn FnOnce(Pieces<'_>) -> Result<()> + Send>;

/// Which snapshot: the operator's index in [`Collector::operators`], and the subtask.
pub(super) type Place = (usize, usize);

/// A snapshot, and the work that is left to do on it.
#[derive(Default)]
pub(super) struct Draft {
    pub saved: Snapshot,
    pub deferred: Exclusive<Vec<Deferred>>,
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

struct Progress {
    /// By operator and subtask.
    drafts: Vec<Vec<Option<Draft>>>,
    /// What has been sent ahead of its draft.
    pieces: VecDeque<(Place, Snapshot)>,
    /// How many snapshots and tasks have yet to report.
    missing: usize,
    failure: Option<Error>,
}

/// Pieces, and at last all the drafts.
type Arrival = ControlFlow<Vec<Vec<Option<Draft>>>, (Place, Snapshot)>;

impl Progress {
    fn next(&mut self) -> Option<Result<Arrival>> {
        if let Some(failure) = &self.failure {
            return Some(Err(failure.clone()));
        } else if let Some(piece) = self.pieces.pop_front() {
            return Some(Ok(Arrival::Continue(piece)));
        } else if self.missing > 0 {
            return None;
        }
        self.failure = Some(Error::new(ErrorKind::WrongState, "the checkpoint was handed out"));
        Some(Ok(Arrival::Break(std::mem::take(&mut self.drafts))))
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
        let progress = Progress { drafts, pieces: VecDeque::new(), missing, failure: None };
        let (progress, changed) = (Mutex::new(progress), Event::new());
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
            // Ordering: only the thread that gathers stores this. A task that misses it goes on longer.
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
        self.report(|drafts| drafts[operator][subtask] = Some(draft));
    }

    /// Sends part of a snapshot ahead, and waits for room for it. If the checkpoint fails, the piece
    /// is dropped.
    pub(super) fn send_ahead(&self, place: Place, piece: Snapshot) {
        let mut piece = Some((place, piece));
        let sent = self.changed.wait_until(self.streams_until.unwrap_or(Deadline::NEVER), || {
            let mut progress = sync::lock(&self.progress);
            let has_room = progress.failure.is_none() && progress.pieces.len() < MAX_PIECES;
            progress.pieces.extend(piece.take_if(|_| has_room));
            (has_room || progress.failure.is_some()).then_some(())
        });
        match sent {
            Ok(()) => self.changed.notify_all(),
            Err(ErrorKind::TimedOut) => self.fail(ErrorKind::TimedOut.into()),
            Err(kind) => self.decline(format!("a task that was saving its state was {kind}")),
        }
    }

    pub fn decline(&self, cause: impl std::fmt::Display) {
        self.fail(Error::new(ErrorKind::Declined, cause.to_string()));
    }

    /// Gives the checkpoint up. The first error counts.
    pub fn fail(&self, error: Error) {
        sync::lock(&self.progress).failure.get_or_insert(error);
        self.changed.notify_all();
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

    /// Gives `take` every piece of every snapshot: at least one of each, and each one's in order.
    /// Only the wait for the tasks has a deadline.
    pub(super) fn gather(
        &self,
        deadline: Deadline,
        mut take: impl FnMut(Place, Snapshot) -> Result<()>,
    ) -> Result<()> {
        let mut sent_ahead = BTreeMap::<Place, u64>::new();
        let drafts = loop {
            match self.changed.wait_until(deadline, || sync::lock(&self.progress).next())?? {
                Arrival::Break(drafts) => break drafts,
                Arrival::Continue((place, piece)) => {
                    self.changed.notify_all();
                    *sent_ahead.entry(place).or_default() += piece.encoded_size();
                    take(place, piece)?;
                }
            }
        };
        for (operator, subtasks) in drafts.into_iter().enumerate() {
            for (subtask, Draft { saved, deferred, loans, size }) in
                subtasks.into_iter().flatten().enumerate()
            {
                let place = (operator, subtask);
                let mut bytes = sent_ahead.remove(&place).unwrap_or(0) + saved.encoded_size();
                take(place, saved)?;
                let remind =
                    || loans.iter().filter(|_| self.spares_memory()).for_each(|it| it.remind());
                let mut send = |piece: Snapshot| {
                    bytes += piece.encoded_size();
                    take(place, piece).map(|()| remind())
                };
                for work in deferred.into_inner() {
                    Error::catch(|| work(&mut send))?;
                    remind();
                }
                size.inspect(|(sizes, index)| sizes[*index].set(bytes));
            }
        }
        Ok(())
    }
}
