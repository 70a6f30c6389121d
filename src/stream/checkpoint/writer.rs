//! Where an operator saves its state.

use std::mem::take;
use std::ops::Range;

use super::Snapshot;
use super::collector::{Collector, Draft, Pieces, Place};
use crate::metrics::Level;
use crate::stream::lendable::{Copies, Loans};
use crate::stream::memory::{PIECE, out_of_memory};
use crate::stream::record::Subtask;
use crate::sync::Arc;
use crate::{Error, Result};

/// A piece has room for this much of each key group, so that little of it goes to their headers.
const PER_KEY_GROUP: usize = PIECE >> 10;

/// Where an operator saves its state for one checkpoint. It may move to another thread.
///
/// Dropping it unfinished declines the checkpoint, and the job carries on.
#[must_use = "call `finish`"]
pub struct SnapshotWriter {
    collector: Arc<Collector>,
    /// None if the operator has no share in the checkpoint, or has reported.
    place: Option<Place>,
    owned: Range<u32>,
    draft: Draft,
    /// How many bytes have been appended since the last piece went ahead.
    appended: usize,
    loans: std::sync::Arc<Loans>,
}

// One that a panic drops declines its checkpoint.
impl std::panic::UnwindSafe for SnapshotWriter {}
impl std::panic::RefUnwindSafe for SnapshotWriter {}

impl SnapshotWriter {
    /// `index` is that of the snapshot among the operator's. `size` names which of some instruments
    /// gets the snapshot's size, once all of it has been gathered.
    pub(crate) fn new(
        collector: Arc<Collector>,
        (name, index): (Option<&str>, usize),
        subtask: Subtask,
        loans: std::sync::Arc<Loans>,
        size: (std::sync::Arc<[Level]>, usize),
    ) -> Self {
        let operator = |name| collector.index_of(name).expect("it expects every named operator");
        let place = name.map(|name| (operator(name), index));
        let draft = Draft { size: Some(size), ..Draft::default() };
        Self { collector, place, owned: subtask.owned(), draft, appended: 0, loans }
    }

    pub(crate) fn saved(&mut self) -> &mut Snapshot {
        &mut self.draft.saved
    }

    /// How many bytes make a piece.
    pub(crate) fn piece_size(&self) -> usize {
        PIECE.max(self.owned.len() * PER_KEY_GROUP)
    }

    /// Something is lent to this snapshot in pieces of this total weight.
    pub(crate) fn limit_copies(&self, copies: &Copies, weight: usize) {
        self.loans.add(copies, weight);
    }

    /// Leaves `work`, which makes more pieces, to the thread that waits for the checkpoint.
    pub(crate) fn defer(&mut self, work: impl FnOnce(Pieces<'_>) -> Result<()> + Send + 'static) {
        self.draft.loans = Some(self.loans.clone());
        self.draft.deferred.push(Box::new(work));
    }

    /// The checkpoint's id.
    pub fn checkpoint(&self) -> u64 {
        self.collector.id
    }

    /// The plain state, to append to. It can be restored only at the same parallelism.
    pub fn state(&mut self) -> &mut Vec<u8> {
        &mut self.saved().state
    }

    /// The state of a key group that this subtask owns, to append to.
    pub fn key_group(&mut self, group: u32) -> Result<&mut Vec<u8>> {
        if !self.owned.contains(&group) {
            let owned = &self.owned;
            return Err(Error::invalid(format!(
                "key group {group} is not in this subtask's {owned:?}"
            )));
        }
        self.saved().key_group_mut(group)
    }

    /// Appends to the plain state, for a state that is too large to hold twice.
    ///
    /// In a job that has a store, about every 1 MiB goes on to the store at once, and this waits
    /// while the store is behind, up to the checkpoint's timeout.
    /// [`state`](Self::state) and [`key_group`](Self::key_group) then
    /// show only what has not gone yet. The error is `OutOfMemory`.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.append_to(bytes, |writer| Ok(writer.state()))
    }

    /// The same for the state of a key group that this subtask owns.
    pub fn append_keyed(&mut self, group: u32, bytes: &[u8]) -> Result<()> {
        self.append_to(bytes, |writer| writer.key_group(group))
    }

    fn append_to(
        &mut self,
        mut bytes: &[u8],
        target: impl Fn(&mut Self) -> Result<&mut Vec<u8>>,
    ) -> Result<()> {
        let streamed = self.place.filter(|_| self.collector.streams_until.is_some());
        let piece_size = if streamed.is_some() { self.piece_size() } else { usize::MAX };
        loop {
            let (now, later) = bytes.split_at(bytes.len().min(piece_size - self.appended));
            let state = target(self)?;
            state.try_reserve(now.len()).map_err(out_of_memory)?;
            state.extend_from_slice(now);
            self.appended += now.len();
            let Some(place) = streamed.filter(|_| !later.is_empty()) else { return Ok(()) };
            let Snapshot { state, key_groups, .. } = self.saved();
            let (state, key_groups) = (take(state), take(key_groups));
            let piece = Snapshot { state, key_groups, ..Snapshot::default() };
            self.draft.sent_ahead += piece.encoded_size();
            // A checkpoint that fails is no failure of the operator.
            let _ = self.collector.send(place, piece);
            (self.appended, bytes) = (0, later);
        }
    }

    /// Hands the snapshot in.
    pub fn finish(mut self) {
        if let Some(place) = self.place.take() {
            self.collector.hand_in(place, take(&mut self.draft));
        }
    }

    /// Gives the checkpoint up, and tells its requester why. The job carries on.
    pub fn decline(mut self, cause: impl std::fmt::Display) {
        self.place = None;
        self.collector.decline(cause);
    }
}

impl Drop for SnapshotWriter {
    fn drop(&mut self) {
        match self.place.map(|(operator, _)| &self.collector.operators[operator].0) {
            Some(name) => self.collector.decline(format!("{name:?} did not finish its snapshot")),
            None if self.draft.saved.is_empty() && self.draft.deferred.is_empty() => {}
            None => self.collector.decline("an operator that has no name has state or timers"),
        }
    }
}
