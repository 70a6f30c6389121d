//! Where the results of requests wait for the task's thread.

use std::collections::VecDeque;

use crate::mailbox::Signal;
use crate::stream::memory::{try_collect, try_with_capacity};
use crate::stream::record::{Data, Item, Meta};
use crate::sync::{self, Arc, Mutex};
use crate::{Error, ErrorKind, Result};

/// One cell for each request that may be in flight.
pub struct Cells<U: ?Sized + Data> {
    cells: Vec<Mutex<ResultCell<U::Batch>>>,
    /// The cells whose requests have completed, oldest first. It has room for them all.
    completed: Mutex<VecDeque<usize>>,
    /// A completion is a signal, so that it gets through a full mailbox.
    pub signal: Signal,
}

#[derive(Default)]
struct ResultCell<Batch> {
    /// How many of its requests have had their outcome. A rise shuts the completer out.
    generation: u64,
    results: Batch,
    count: usize,
    /// None if it has timed out.
    outcome: Option<Result<()>>,
}

impl<Batch> ResultCell<Batch> {
    #[inline(always)]
    fn store<U: ?Sized + Data<Batch = Batch>>(&mut self, result: Item<'_, U>) -> Result<()> {
        if !U::reserve(&mut self.results, &result) {
            return Err(ErrorKind::OutOfMemory.into());
        }
        U::store(&mut self.results, result);
        self.count += 1;
        Ok(())
    }
}

impl<U: ?Sized + Data> Cells<U> {
    pub fn new(count: usize, signal: Signal) -> Result<Arc<Self>> {
        let cells = try_collect((0..count).map(|_| Ok(Mutex::default())))?;
        let completed = Mutex::new(try_with_capacity(count)?.into());
        Ok(Arc::new(Self { cells, completed, signal }))
    }

    /// Hands over the cells of the requests that have completed since the last call.
    pub fn take_completed(&self, each: impl FnMut(usize)) {
        sync::lock(&self.completed).drain(..).for_each(each);
    }

    /// Ends a request that is late. Returns false if it has completed after all, in which case
    /// [`take_completed`](Self::take_completed) has it.
    pub fn time_out(&self, index: usize) -> bool {
        let mut cell = sync::lock(&self.cells[index]);
        let is_late = cell.outcome.is_none();
        cell.generation += u64::from(is_late);
        is_late
    }

    /// Takes the outcome of a request that has ended, which is its number of results, and those for the
    /// empty `results`.
    pub fn collect(&self, index: usize, results: &mut U::Batch) -> Option<Result<usize>> {
        let mut cell = sync::lock(&self.cells[index]);
        std::mem::swap(&mut cell.results, results);
        let count = std::mem::take(&mut cell.count);
        cell.outcome.take().map(|outcome| outcome.map(|()| count))
    }
}

/// Completes one request of an [`AsyncOperator`](super::AsyncOperator), from any thread, without
/// waiting for room. After a timeout or the task's end it has no effect.
///
/// Dropping it unused fails the task, as a record would be lost.
#[must_use]
pub struct Completer<U: ?Sized + Data> {
    cells: Arc<Cells<U>>,
    index: usize,
    /// None once it is used.
    generation: Option<u64>,
    meta: Meta,
}

impl<U: ?Sized + Data> Completer<U> {
    /// For the request of a cell that has had `generation` before.
    pub(super) fn new(cells: Arc<Cells<U>>, index: usize, generation: u64, meta: Meta) -> Self {
        Self { cells, index, generation: Some(generation), meta }
    }

    /// What travelled beside the request's record, and will travel beside its results.
    pub fn meta(&self) -> Meta {
        self.meta
    }

    /// Completes the request with one result.
    pub fn complete(mut self, result: Item<'_, U>) {
        self.settle(|cell| cell.store::<U>(result));
    }

    /// Adds a result, of which a request may have any number.
    /// The error is `OutOfMemory`.
    pub fn push(&mut self, result: Item<'_, U>) -> Result<()> {
        let mut cell = sync::lock(&self.cells.cells[self.index]);
        let is_open = Some(cell.generation) == self.generation;
        if is_open { cell.store::<U>(result) } else { Ok(()) }
    }

    /// Completes the request with the results pushed so far.
    pub fn finish(mut self) {
        self.settle(|_| Ok(()));
    }

    /// Fails the task.
    pub fn fail(mut self, cause: Error) {
        self.settle(|_| Err(cause));
    }

    /// Gives the request the outcome that `end` returns, unless it has one.
    #[inline]
    fn settle(&mut self, end: impl FnOnce(&mut ResultCell<U::Batch>) -> Result<()>) {
        let mut cell = sync::lock(&self.cells.cells[self.index]);
        // An unused `end` is dropped after the lock, as it may hold the user's results.
        if self.generation != Some(cell.generation) {
            self.generation = None;
            return;
        }
        // If `end` panics, the drop of this completer still fails the request.
        (cell.outcome, cell.generation) = (Some(end(&mut cell)), cell.generation + 1);
        self.generation = None;
        let mut completed = sync::lock(&self.cells.completed);
        completed.push_back(self.index);
        // The first one's raise has the task take them all.
        let is_first = completed.len() == 1;
        drop(completed);
        drop(cell);
        if is_first {
            self.cells.signal.raise();
        }
    }
}

impl<U: ?Sized + Data> Drop for Completer<U> {
    fn drop(&mut self) {
        if self.generation.is_some() {
            self.settle(|_| {
                Err(Error::new(ErrorKind::Failed, "a request was dropped uncompleted"))
            });
        }
    }
}
