//! Feeds: rings with one writer each, for bulk data.
//!
//! The writer's side is [`raw`], under the typed [`values`] and [`bytes`]. The owner's side is
//! [`readers`], and [`hub`] is where the two meet.

#![allow(unsafe_code)]

mod bytes;
mod hub;
mod meter;
mod raw;
mod readers;
mod values;

pub use bytes::{ByteFeed, RecordReservation};
pub(super) use hub::Hub;
pub use raw::RawFeed;
pub(super) use readers::{FeedFilter, FoundFeed, Handled, Readers};
pub use values::{Feed, FeedReservation};

pub use crate::ring::feed::Records;

/// The most bytes in one feed.
pub const MAX_FEED_BYTES: usize = 1 << 29;
/// The most values or records that a feed's handler gets at once.
pub const MAX_FEED_SLICE: usize = 256;
