//! Event time: merging watermarks, and the queue of keyed timers.

mod runs;
mod sorted_set;
pub mod timer_queue;
pub mod watermark;
