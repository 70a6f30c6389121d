//! What all threads share of a mailbox, and the [`Control`] that steers it.

mod admission;
mod control;
mod flush;
mod group;
mod hub;
mod measures;
mod pool;
mod signal;
mod tag;

pub use admission::{Admission, Excluded, impatiently};
pub(crate) use control::{Class, Shared, request};
pub use control::{Control, Lifecycle};
pub(crate) use flush::Flushes;
#[cfg(corepost_loom)]
pub use group::ModelGroup;
pub(crate) use group::{Group, Membership};
pub(crate) use hub::Notice;
pub(crate) use pool::{Half, PooledBytes};
pub use signal::Signal;
pub(crate) use signal::{FAN_OUT, Flag, Flags, UNREGISTER};
pub(crate) use tag::Tag;
