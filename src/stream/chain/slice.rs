//! When a run of timers or async results must let the mailbox have a turn.

use std::time::Duration;

use super::Cx;

/// How long a slice may keep the mailbox's own timers and waiters waiting.
const LONGEST: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct WorkSlice {
    done: u32,
    start: Option<Duration>,
}

impl WorkSlice {
    /// Counts a piece of work, and says whether mail is waiting or the time is up.
    pub fn ends_here(&mut self, cx: &mut Cx) -> bool {
        self.done += 1;
        let reads_clock = self.done.is_power_of_two() || self.done.is_multiple_of(32);
        cx.has_mail()
            || reads_clock && cx.is_pressed_for_time() && {
                let now = cx.now();
                now.saturating_sub(*self.start.get_or_insert(now)) >= LONGEST
            }
    }
}
