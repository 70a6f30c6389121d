//! What all threads share of a mailbox, and the [`Control`] that steers it.

mod admission;
mod control;
mod flush;
mod group;
mod hub;
mod pool;

pub use admission::{Accepted, Admission, Catching, Excluded, impatiently};
pub(crate) use control::{Class, Shared, request};
pub use control::{Control, Lifecycle};
pub(crate) use flush::Flusher;
pub(crate) use group::{Group, WindingDown};
pub(crate) use hub::Notice;
pub(crate) use pool::{Half, Pool, PooledBytes};
