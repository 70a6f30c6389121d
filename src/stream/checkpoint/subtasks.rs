//! The snapshots of one operator, by subtask.

use std::fmt;
use std::sync::OnceLock;

use super::Snapshot;
use crate::Result;
use crate::stream::memory::{try_collect, try_push};

static EMPTY: Snapshot = Snapshot::EMPTY;

#[derive(Clone)]
pub enum Subtasks {
    All(Vec<Snapshot>),
    /// In one key group's part of a checkpoint, most subtasks have nothing. To store an empty
    /// snapshot for each would take memory for subtasks times key groups.
    Few {
        count: usize,
        /// The others with their subtasks, in rising order.
        stored: Vec<(usize, Snapshot)>,
        /// A copy of them all, made only for a caller who asks for a slice.
        slice: OnceLock<Vec<Snapshot>>,
    },
}

impl Subtasks {
    /// So many empty snapshots, which take no memory.
    pub fn empty(count: usize) -> Self {
        Self::Few { count, stored: Vec::new(), slice: OnceLock::new() }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::All(all) => all.len(),
            Self::Few { count, .. } => *count,
        }
    }

    /// The snapshot of a subtask below [`len`](Self::len).
    pub fn get(&self, subtask: usize) -> &Snapshot {
        match self {
            Self::All(all) => &all[subtask],
            Self::Few { stored, .. } => search(stored, subtask).map_or(&EMPTY, |at| &stored[at].1),
        }
    }

    pub fn get_mut(&mut self, subtask: usize) -> Result<&mut Snapshot> {
        match self {
            Self::All(all) => Ok(&mut all[subtask]),
            Self::Few { stored, slice, .. } => {
                slice.take();
                let at = search(stored, subtask).or_else(|at| {
                    try_push(stored, (subtask, Snapshot::EMPTY))?;
                    stored[at..].rotate_right(1);
                    Result::<_>::Ok(at)
                })?;
                Ok(&mut stored[at].1)
            }
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Snapshot> {
        (0..self.len()).map(|subtask| self.get(subtask))
    }

    /// The snapshots that may hold anything, with their subtasks.
    pub fn stored(&self) -> impl Iterator<Item = (usize, &Snapshot)> {
        let (all, few) = match self {
            Self::All(all) => (&all[..], &[][..]),
            Self::Few { stored, .. } => (&[][..], &stored[..]),
        };
        all.iter().enumerate().chain(few.iter().map(|(subtask, snapshot)| (*subtask, snapshot)))
    }

    pub fn into_stored(self) -> impl Iterator<Item = (usize, Snapshot)> {
        let (all, few) = match self {
            Self::All(all) => (all, Vec::new()),
            Self::Few { stored, .. } => (Vec::new(), stored),
        };
        all.into_iter().enumerate().chain(few)
    }

    pub fn has_state(&self) -> bool {
        self.stored().any(|(_, snapshot)| !snapshot.is_empty())
    }

    pub fn as_slice(&self) -> &[Snapshot] {
        match self {
            Self::All(all) => all,
            Self::Few { slice, .. } => slice.get_or_init(|| self.iter().cloned().collect()),
        }
    }

    /// Stores every snapshot from now on, empty or not.
    pub fn expand(&mut self) -> Result<&mut Vec<Snapshot>> {
        if let Self::Few { count, stored, .. } = self {
            let mut all = try_collect((0..*count).map(|_| Ok(Snapshot::EMPTY)))?;
            stored.drain(..).for_each(|(subtask, snapshot)| all[subtask] = snapshot);
            *self = Self::All(all);
        }
        let Self::All(all) = self else { unreachable!("it has just been expanded") };
        Ok(all)
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::All(all) => Self::All(try_collect(all.iter().map(Snapshot::try_clone))?),
            Self::Few { count, stored, .. } => {
                let copies = stored.iter().map(|(subtask, it)| Ok((*subtask, it.try_clone()?)));
                Self::Few { count: *count, stored: try_collect(copies)?, slice: OnceLock::new() }
            }
        })
    }
}

fn search(stored: &[(usize, Snapshot)], subtask: usize) -> Result<usize, usize> {
    stored.binary_search_by_key(&subtask, |(subtask, _)| *subtask)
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
