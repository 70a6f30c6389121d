//! Event time: merging watermarks, and the queue of keyed timers.

pub mod attention;
pub mod calendar;
pub mod drift;
pub(super) mod pending;
pub mod progress;
pub mod saved;
mod sorted_set;
pub mod timer_queue;
pub mod watermark;
