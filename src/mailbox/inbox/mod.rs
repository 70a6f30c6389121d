//! The owner's ends of the rings and feeds: what to run next, and giving room back. It calls no user code.

mod deferral;
mod feeds;
mod flusher;
mod queues;
mod room;
mod search;

pub(crate) use deferral::{Deferral, Reach};
pub(crate) use feeds::{FoundFeed, Handled, OpenFeed};
pub(crate) use flusher::Flusher;
pub(crate) use queues::Inbox;
pub(crate) use search::{Found, Look, Next, TailSnapshot};
