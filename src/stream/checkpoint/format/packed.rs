//! Timers that stay as their bytes until a task restores them.
//!
//! As `KeyedTimer`s they would take more than twice the memory that they take in the task.

use super::input::corrupt;
use crate::Result;
use crate::stream::memory::{consume_bytes, try_grow};

/// The content of a section of timers, which has been checked.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct PackedTimers(pub(in crate::stream::checkpoint) Vec<u8>);

pub struct PackedTimer<'a> {
    pub time: i64,
    pub key_hash: i32,
    pub key: &'a [u8],
    whole: &'a [u8],
}

impl<'a> PackedTimer<'a> {
    fn take(from: &mut &'a [u8]) -> Option<Self> {
        let (time, rest) = from.split_first_chunk()?;
        let (key_hash, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        let whole = from.split_off(..from.len() - rest.len())?;
        Some(Self {
            time: i64::from_le_bytes(*time),
            key_hash: i32::from_le_bytes(*key_hash),
            key,
            whole,
        })
    }
}

impl PackedTimers {
    pub const EMPTY: Self = Self(Vec::new());

    pub(super) fn check(section: Vec<u8>) -> Result<Self> {
        let mut rest = &section[..];
        while !rest.is_empty() {
            PackedTimer::take(&mut rest).ok_or_else(|| corrupt("a block ends inside a timer"))?;
        }
        Ok(Self(section))
    }

    pub fn push(&mut self, timer: PackedTimer<'_>) -> Result<()> {
        if self.0.capacity() - self.0.len() < timer.whole.len() {
            let more = timer.whole.len().max(self.0.len());
            try_grow(&mut self.0, more)?;
        }
        self.0.extend_from_slice(timer.whole);
        Ok(())
    }

    /// Shows `visit` each timer, and gives their memory back as it goes.
    pub fn consume(self, mut visit: impl FnMut(PackedTimer<'_>) -> Result<()>) -> Result<()> {
        consume_bytes(self.0, |rest| visit(PackedTimer::take(rest).expect("they were checked")))
    }
}
