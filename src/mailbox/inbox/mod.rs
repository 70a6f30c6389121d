//! The owner's ends of the rings and feeds: what to run next, and giving room back. It calls no user code.

mod deferral;
mod feeds;
mod search;

pub(crate) use deferral::{Deferral, Reach};
pub(crate) use feeds::{Handled, OpenFeed, SliceHandler};
pub(crate) use search::{Found, Inbox, Next, TailSnapshot};
