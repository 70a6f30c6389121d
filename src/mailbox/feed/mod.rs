//! The writing ends of feeds: rings with one writer each, for bulk data.

mod bytes;
mod raw;
mod values;

pub use bytes::{ByteFeed, RecordReservation};
pub use raw::RawFeed;
pub use values::{Feed, FeedReservation};
