//! Event time: merging watermarks, and the queue of keyed timers.

pub mod calendar;
pub mod drift;
pub(super) mod pending;
mod sorted_set;
pub mod timer_queue;
pub mod watermark;
