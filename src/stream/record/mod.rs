//! Records, what travels with them, and the key groups that they belong to.

mod compound;
mod data;
mod edge;
pub mod key_groups;
mod mark;
mod raw;
mod subtask;

pub use compound::{Either, WithKey};
pub use data::{Data, Item, Meta, Run, UNKNOWN_SIZE};
pub(super) use data::{RECORD_OVERHEAD, RecordType};
pub use edge::Edge;
pub(super) use mark::{CROWD, Joined, Mark};
pub use raw::{Object, Raw, Record};
pub use subtask::Subtask;
