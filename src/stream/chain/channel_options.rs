//! The limits of the channels that a job connects to a port.

use std::time::Duration;

use crate::error::check_range;
use crate::{Error, Result};

pub const MAX_BUFFERS: usize = 1 << 16;
pub const MAX_BYTES: usize = 1 << 30;

/// The limits of each channel of a job. There is one channel for each pair of connected tasks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChannelOptions {
    /// How many full buffers a channel holds: 1 to 65,536, by default 8.
    pub buffers: usize,
    /// The bytes at which a buffer is full: up to 1 GiB, by default 32 KiB. A larger record
    /// stretches its buffer, and takes the room of several.
    pub buffer_size: usize,
    /// The bytes that one record's output may add for a full channel before `emit` has to wait: up
    /// to 1 GiB, by default 256 KiB.
    pub overdraft: usize,
    /// How long a busy task keeps a part-filled buffer: by default 10 ms. An idle one keeps none.
    pub flush_delay: Duration,
    /// A channel holds only about what its reader gets through in this time, so that a checkpoint's
    /// barrier does not wait long in it: by default 100 ms. With `Duration::MAX` it always holds all
    /// its buffers.
    pub drain_time: Duration,
}

impl Default for ChannelOptions {
    fn default() -> Self {
        let (flush_delay, drain_time) = (Duration::from_millis(10), Duration::from_millis(100));
        Self { buffers: 8, buffer_size: 32 << 10, overdraft: 256 << 10, flush_delay, drain_time }
    }
}

impl ChannelOptions {
    pub(crate) fn check(&self) -> Result<()> {
        check_range("a channel's number of buffers", self.buffers, 1, MAX_BUFFERS)?;
        check_range("a channel's buffer size", self.buffer_size, 1, MAX_BYTES)?;
        check_range("a channel's overdraft", self.overdraft, 0, MAX_BYTES)?;
        check_drain_time(self.drain_time)
    }
}

pub fn check_drain_time(time: Duration) -> Result<()> {
    if time.is_zero() { Err(Error::invalid("a drain time cannot be zero")) } else { Ok(()) }
}
