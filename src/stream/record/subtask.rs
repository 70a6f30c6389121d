//! One of a chain's parallel copies, and the key groups that it owns.

use std::ops::Range;

use super::key_groups::KeyGroups;
use crate::{Error, Result};

/// Which of a chain's parallel copies a task is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Subtask {
    pub(crate) index: usize,
    pub(crate) groups: KeyGroups,
    /// The host shares keys out by a rule of its own.
    pub(crate) takes_any_key: bool,
}

impl Subtask {
    /// Subtask `index` of `parallelism`, in a job with `max_parallelism` key groups.
    pub fn new(index: usize, parallelism: usize, max_parallelism: u32) -> Result<Self> {
        let groups = KeyGroups::new(max_parallelism, parallelism)?;
        if index >= parallelism {
            return Err(Error::invalid(format!("there is no subtask {index} of {parallelism}")));
        }
        Ok(Self { index, groups, takes_any_key: false })
    }

    /// Its number, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How the key groups are shared among the chain's subtasks.
    pub fn key_groups(&self) -> KeyGroups {
        self.groups
    }

    /// Fails for a key that belongs to another subtask, whose state would be split between the two.
    #[inline(always)]
    pub(crate) fn check_owns(&self, key_hash: i32) -> Result<()> {
        if self.groups.parallelism() == 1 { Ok(()) } else { self.check_among_others(key_hash) }
    }

    #[inline(never)]
    fn check_among_others(&self, key_hash: i32) -> Result<()> {
        match self.groups.subtask_of(key_hash) {
            owner if owner == self.index || self.takes_any_key => Ok(()),
            owner => Err(Error::invalid(format!(
                "a key of subtask {owner} has come to subtask {}: route the records by that key",
                self.index
            ))),
        }
    }

    /// The key groups that it owns.
    pub fn owned(&self) -> Range<u32> {
        self.groups.range(self.index)
    }
}

impl Default for Subtask {
    /// The only subtask, with 128 key groups.
    fn default() -> Self {
        Self::new(0, 1, 128).expect("these are in range")
    }
}
