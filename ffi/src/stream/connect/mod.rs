//! Partitioned sources and exactly-once sinks, over a C host's callbacks.

mod committer;
mod names;
mod partitions;
mod two_phase;
mod write_ahead;

pub use names::*;
pub use partitions::*;
pub use two_phase::*;
pub use write_ahead::*;
