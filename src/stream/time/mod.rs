//! Event time: merging watermarks, and the queue of keyed timers.

pub mod attention;
pub mod calendar;
pub mod drift;
mod latest;
pub(super) mod pending;
pub mod progress;
mod run;
pub mod saved;
pub mod timer_queue;
pub mod watermark;
