//! A snapshot's timers, which stay as their bytes until a task restores them.

use std::mem::take;

use crate::Result;
use crate::stream::memory::{consume_bytes, free_gently, try_grow};

/// The bytes of a timer before its key: its time, its hash and the key's length.
const HEAD: usize = 8 + 4 + 8;

/// The timers of a snapshot in one kind of time, in no particular order.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct SavedTimers(pub(crate) Vec<u8>);

/// One of [`SavedTimers`].
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct SavedTimer<'a> {
    /// When it is due.
    pub time: i64,
    /// The hash that routed the key, which decides the timer's key group.
    pub key_hash: i32,
    /// The key.
    pub key: &'a [u8],
}

impl<'a> SavedTimer<'a> {
    fn take(from: &mut &'a [u8]) -> Option<Self> {
        let (time, rest) = from.split_first_chunk()?;
        let (key_hash, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        *from = rest;
        Some(Self { time: i64::from_le_bytes(*time), key_hash: i32::from_le_bytes(*key_hash), key })
    }
}

impl SavedTimers {
    /// Takes over a checkpoint's section, unless it ends inside a timer.
    pub(crate) fn from_bytes(section: Vec<u8>) -> Option<Self> {
        let mut rest = &section[..];
        while !rest.is_empty() {
            SavedTimer::take(&mut rest)?;
        }
        Some(Self(section))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Counts them, one by one.
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Each of them.
    pub fn iter(&self) -> impl Iterator<Item = SavedTimer<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || SavedTimer::take(&mut rest))
    }

    /// Adds one. The error is `OutOfMemory`.
    pub fn push(&mut self, SavedTimer { time, key_hash, key }: SavedTimer<'_>) -> Result<()> {
        if self.0.capacity() - self.0.len() < HEAD + key.len() {
            let more = self.0.len().max(HEAD + key.len());
            try_grow(&mut self.0, more)?;
        }
        self.0.extend_from_slice(&time.to_le_bytes());
        self.0.extend_from_slice(&key_hash.to_le_bytes());
        self.0.extend_from_slice(&(key.len() as u64).to_le_bytes());
        self.0.extend_from_slice(key);
        Ok(())
    }

    /// Shows `visit` each timer, and gives their memory back as it goes.
    pub(crate) fn consume(
        mut self,
        mut visit: impl FnMut(SavedTimer<'_>) -> Result<()>,
    ) -> Result<()> {
        consume_bytes(take(&mut self.0), |rest| {
            visit(SavedTimer::take(rest).expect("they were checked"))
        })
    }
}

impl Drop for SavedTimers {
    fn drop(&mut self) {
        free_gently(take(&mut self.0));
    }
}
