//! Where the results of requests wait for the task's thread.

use crate::mailbox::Signal;
use crate::stream::record::{Data, Item};
use crate::sync::{self, Arc, Mutex};
use crate::{Error, ErrorKind, Result};

/// One cell for each request that may be in flight.
pub struct Cells<U: ?Sized + Data> {
    cells: Box<[Mutex<Cell<U>>]>,
    /// A completion is a signal, so that it gets through a full mailbox.
    completed: Signal,
}

struct Cell<U: ?Sized + Data> {
    /// Rises when a request is retired, which shuts its completer out.
    generation: u64,
    results: U::Batch,
    outcome: Option<Result<()>>,
}

impl<U: ?Sized + Data> Cells<U> {
    pub fn new(count: usize, completed: Signal) -> Arc<Self> {
        let cell =
            |_| Mutex::new(Cell { generation: 0, results: Default::default(), outcome: None });
        Arc::new(Self { cells: (0..count).map(cell).collect(), completed })
    }

    /// Frees a cell whose request has completed, or in any case if `force`. Its results are
    /// exchanged for the empty `results`. The inner option is its outcome.
    pub fn retire(
        &self,
        index: usize,
        force: bool,
        results: &mut U::Batch,
    ) -> Option<Option<Result<()>>> {
        let mut cell = sync::lock(&self.cells[index]);
        (force || cell.outcome.is_some()).then(|| {
            cell.generation += 1;
            std::mem::swap(&mut cell.results, results);
            cell.outcome.take()
        })
    }

    pub fn is_complete(&self, index: usize) -> bool {
        sync::lock(&self.cells[index]).outcome.is_some()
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
}

impl<U: ?Sized + Data> Completer<U> {
    pub(super) fn new(cells: Arc<Cells<U>>, index: usize) -> Self {
        let generation = Some(sync::lock(&cells.cells[index]).generation);
        Self { cells, index, generation }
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
            cell.outcome = Some(outcome);
            drop(cell);
            self.cells.completed.raise();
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
