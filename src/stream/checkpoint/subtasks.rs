//! The snapshots of one operator, by subtask.

use std::fmt;
use std::sync::{LazyLock, OnceLock};

use super::Snapshot;
use crate::Result;
use crate::stream::memory::{out_of_memory, try_collect};

static EMPTY: LazyLock<Snapshot> = LazyLock::new(Snapshot::default);

/// In one key group's part of a checkpoint, most subtasks have nothing. To store an empty snapshot
/// for each would take memory for subtasks times key groups, so any may be left out.
#[derive(Clone, Default)]
pub struct Subtasks {
    count: usize,
    stored: Vec<Snapshot>,
    /// The subtask of each of those, in rising order.
    owners: Vec<usize>,
    /// If any is left out, a copy of them all, made only for a caller who asks for a slice.
    slice: OnceLock<Vec<Snapshot>>,
}

impl Subtasks {
    /// So many empty snapshots, which take no memory.
    pub fn empty(count: usize) -> Self {
        Self { count, ..Self::default() }
    }

    pub fn all(stored: Vec<Snapshot>) -> Result<Self> {
        let (count, owners) = (stored.len(), try_collect((0..stored.len()).map(Ok))?);
        Ok(Self { count, stored, owners, slice: OnceLock::new() })
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn get(&self, subtask: usize) -> &Snapshot {
        self.owners.binary_search(&subtask).map_or(&EMPTY, |at| &self.stored[at])
    }

    pub fn get_mut(&mut self, subtask: usize) -> Result<&mut Snapshot> {
        self.slice.take();
        let found @ (Ok(at) | Err(at)) = self.owners.binary_search(&subtask);
        if found.is_err() {
            self.stored.try_reserve(1).and(self.owners.try_reserve(1)).map_err(out_of_memory)?;
            self.stored.insert(at, Snapshot::default());
            self.owners.insert(at, subtask);
        }
        Ok(&mut self.stored[at])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Snapshot> {
        (0..self.count).map(|subtask| self.get(subtask))
    }

    /// Each snapshot that is not left out, with its subtask.
    pub fn stored(&self) -> impl Iterator<Item = (usize, &Snapshot)> {
        self.owners.iter().copied().zip(&self.stored)
    }

    pub fn into_stored(self) -> impl Iterator<Item = (usize, Snapshot)> {
        self.owners.into_iter().zip(self.stored)
    }

    pub fn has_state(&self) -> bool {
        self.stored.iter().any(|snapshot| !snapshot.is_empty())
    }

    pub fn as_slice(&self) -> &[Snapshot] {
        match self.stored.len() == self.count {
            true => &self.stored,
            false => self.slice.get_or_init(|| self.iter().cloned().collect()),
        }
    }

    /// Leaves none out from now on.
    pub fn expand(&mut self) -> Result<&mut [Snapshot]> {
        if self.stored.len() < self.count {
            let all = Self::all(try_collect((0..self.count).map(|_| Ok(Snapshot::default())))?)?;
            let few = std::mem::replace(self, all);
            few.into_stored().for_each(|(subtask, snapshot)| self.stored[subtask] = snapshot);
        }
        Ok(&mut self.stored)
    }

    pub fn into_all(mut self) -> Result<Vec<Snapshot>> {
        self.expand()?;
        Ok(self.stored)
    }

    pub fn try_clone(&self) -> Result<Self> {
        let stored = try_collect(self.stored.iter().map(Snapshot::try_clone))?;
        let owners = try_collect(self.owners.iter().copied().map(Ok))?;
        Ok(Self { stored, owners, ..Self::empty(self.count) })
    }
}

impl PartialEq for Subtasks {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Subtasks {}

impl fmt::Debug for Subtasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
