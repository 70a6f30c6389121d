//! The time that timers go by.

use std::time::{Duration, Instant, SystemTime};

/// The time that timers go by.
///
/// The owner sleeps as if the clock ran at the real rate. After moving it by hand, call
/// [`Control::wake`](super::Control::wake).
pub trait Clock: Send + Sync {
    /// The time since any fixed moment.
    fn now(&self) -> Duration;

    /// The time since 1970, which a chain's processing time follows. With `None`, the default, that
    /// starts from the machine's calendar and then follows [`now`](Self::now).
    fn calendar(&self) -> Option<Duration> {
        None
    }
}

impl Clock for Instant {
    fn now(&self) -> Duration {
        self.elapsed()
    }

    fn calendar(&self) -> Option<Duration> {
        Some(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }
}
