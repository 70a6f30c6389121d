//! Event time: merging watermarks, and the queue of keyed timers.

pub mod timer_queue;
pub mod watermark;
