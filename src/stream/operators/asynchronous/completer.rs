//! Where the results of requests wait for the task's thread.

use std::collections::VecDeque;

use crate::mailbox::Signal;
use crate::stream::memory::{try_collect, try_with_capacity};
use crate::stream::record::{Data, Item, Meta};
use crate::sync::{self, Arc, Mutex};
use crate::{Error, ErrorKind, Result};

/// One cell for each request that may be in flight.
pub struct Cells<U: ?Sized + Data> {
    cells: Vec<Mutex<ResultCell<U>>>,
    /// The cells whose requests have completed, oldest first. It has room for them all.
    completed: Mutex<VecDeque<usize>>,
    /// A completion is a signal, so that it gets through a full mailbox.
    pub signal: Signal,
}

struct ResultCell<U: ?Sized + Data> {
    /// Rises when a request has its outcome, which shuts its completer out.
    generation: u64,
    results: U::Batch,
    /// None if it has timed out.
    outcome: Option<Result<()>>,
}

impl<U: ?Sized + Data> Cells<U> {
    pub fn new(count: usize, signal: Signal) -> Result<Arc<Self>> {
        let cell = |_| {
            Ok(Mutex::new(ResultCell { generation: 0, results: Default::default(), outcome: None }))
        };
        let cells = try_collect((0..count).map(cell))?;
        Ok(Arc::new(Self {
            cells,
            completed: Mutex::new(try_with_capacity(count)?.into()),
            signal,
        }))
    }

    /// Hands over the cells of the requests that have completed since the last call.
    pub fn take_completed(&self, each: impl FnMut(usize)) {
        sync::lock(&self.completed).drain(..).for_each(each);
    }

    /// Ends a request that is late. Returns false if it has completed after all, in which case
    /// [`take_completed`](Self::take_completed) has it.
    pub fn time_out(&self, index: usize) -> bool {
        let mut cell = sync::lock(&self.cells[index]);
        cell.generation += 1;
        cell.outcome.is_none()
    }

    /// Takes the outcome of a request that has ended, and its results for the empty `results`.
    pub fn collect(&self, index: usize, results: &mut U::Batch) -> Option<Result<()>> {
        let mut cell = sync::lock(&self.cells[index]);
        std::mem::swap(&mut cell.results, results);
        cell.outcome.take()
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
    pub(super) fn new(cells: Arc<Cells<U>>, index: usize, meta: Meta) -> Self {
        let generation = Some(sync::lock(&cells.cells[index]).generation);
        Self { cells, index, generation, meta }
    }

    /// What travelled beside the request's record, and will travel beside its results.
    pub fn meta(&self) -> Meta {
        self.meta
    }

    /// Completes the request with one result.
    pub fn complete(mut self, result: Item<'_, U>) {
        let outcome = self.push(result);
        self.settle(outcome);
    }

    /// Adds a result, of which a request may have any number.
    /// The error is `OutOfMemory`.
    pub fn push(&mut self, result: Item<'_, U>) -> Result<()> {
        let mut cell = sync::lock(&self.cells.cells[self.index]);
        if Some(cell.generation) == self.generation {
            if !U::reserve(&mut cell.results, &result) {
                return Err(ErrorKind::OutOfMemory.into());
            }
            U::store(&mut cell.results, result);
        }
        Ok(())
    }

    /// Completes the request with the results pushed so far.
    pub fn finish(mut self) {
        self.settle(Ok(()));
    }

    /// Fails the task.
    pub fn fail(mut self, cause: Error) {
        self.settle(Err(cause));
    }

    fn settle(&mut self, outcome: Result<()>) {
        let mut cell = sync::lock(&self.cells.cells[self.index]);
        if Some(cell.generation) == self.generation.take() {
            (cell.outcome, cell.generation) = (Some(outcome), cell.generation + 1);
            sync::lock(&self.cells.completed).push_back(self.index);
            drop(cell);
            self.cells.signal.raise();
        }
    }
}

impl<U: ?Sized + Data> Drop for Completer<U> {
    fn drop(&mut self) {
        if self.generation.is_some() {
            self.settle(Err(Error::new(ErrorKind::Failed, "a request was dropped uncompleted")));
        }
    }
}
