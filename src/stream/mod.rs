//! Stream processing on top of tasks: keys, event time and checkpoints.

pub mod checkpoint;
pub mod key_groups;
pub mod timer_queue;
pub mod watermark;
