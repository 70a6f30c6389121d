//! A completed checkpoint: what it holds, its bytes, and who gets what at a restore.
//!
//! ```
//! use corepost::stream::checkpoint::{Checkpoint, Snapshot};
//!
//! let mut snapshot = Snapshot::default();
//! snapshot.key_groups.insert(3, b"low".to_vec());
//! snapshot.key_groups.insert(100, b"high".to_vec());
//! let mut checkpoint = Checkpoint::new(7, 128)?;
//! checkpoint.insert("count", vec![snapshot])?;
//! let stored = checkpoint.to_bytes();
//!
//! // Later, in a job where "count" has two subtasks:
//! let restored = Checkpoint::from_bytes(&stored)?.fit(128, [("count", 2)])?;
//! assert_eq!(restored.snapshots("count").unwrap()[1].key_groups[&100], b"high");
//! # Ok::<(), corepost::Error>(())
//! ```

mod barriers;
mod collector;
mod completed;
mod format;
#[cfg(corepost_loom)]
pub(crate) mod model;
mod parts;
mod pending;
mod rescale;
mod sections;
mod snapshot;
mod store;
mod subtasks;
mod writer;

pub(super) use barriers::BarrierLog;
pub(super) use collector::Collector;
pub use pending::PendingCheckpoint;
pub use sections::Sharing;
pub(super) use sections::{Table, Tables, about_state};
pub use snapshot::Snapshot;
pub use store::CheckpointStore;
use subtasks::Subtasks;
pub use writer::SnapshotWriter;

pub use completed::Checkpoint;
use completed::NO_MEMORY;

pub use super::job::Checkpoints;
pub use super::time::saved::{SavedTimer, SavedTimers};
