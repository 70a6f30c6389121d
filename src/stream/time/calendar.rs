//! Processing time: milliseconds since 1970, which follow the calendar but never go back.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use crate::mailbox::Clock;

/// How soon a sleeping task notices that the calendar has leapt, as it does when the machine wakes.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Calendar {
    /// For a clock that has no calendar, the time since 1970 at which it read zero.
    epoch: Option<Duration>,
    latest: Cell<i64>,
}

impl Calendar {
    pub fn new(clock: &dyn Clock) -> Self {
        let today = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let epoch = clock.calendar().is_none().then(|| today().saturating_sub(clock.now()));
        Self { epoch, latest: Cell::new(0) }
    }

    #[inline]
    pub fn now(&self, clock: &dyn Clock) -> i64 {
        let time = match self.epoch {
            Some(epoch) => epoch.saturating_add(clock.now()),
            None => clock.calendar().unwrap_or_default(),
        };
        let millis =
            time.as_secs().saturating_mul(1000).saturating_add(time.subsec_millis().into());
        self.latest.set(self.latest.get().max(millis.try_into().unwrap_or(i64::MAX)));
        self.latest.get()
    }

    /// How long to sleep on `clock` before looking whether `time` has come.
    pub fn sleep_before(&self, time: i64, clock: &dyn Clock) -> Duration {
        let delay = time.saturating_sub(self.now(clock)).try_into().unwrap_or(0);
        Duration::from_millis(delay).min(self.epoch.map_or(LONGEST_SLEEP, |_| Duration::MAX))
    }
}
