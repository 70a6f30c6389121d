//! What a mailbox measures, and what it shows a watchdog.

mod activity;
mod feed_meter;
mod meters;
mod stats;

pub(crate) use activity::Doing;
#[cfg(corepost_loom)]
pub use activity::ModelActivity;
pub use activity::{Function, Work};
pub(crate) use feed_meter::FeedMeter;
pub(crate) use meters::Meters;
pub use stats::{ClassStats, Stats};
