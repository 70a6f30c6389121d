//! When a run of timers or async results must let the mailbox have a turn.

use std::time::Duration;

use super::Cx;
use crate::mailbox::Pace;

/// How long a slice may keep the mailbox's own timers and waiters waiting.
const LONGEST: Duration = Duration::from_millis(1);

pub struct WorkSlice(Pace);

impl WorkSlice {
    #[inline]
    pub fn begin() -> Self {
        let mut pace = Pace::new(LONGEST);
        pace.restart();
        Self(pace)
    }

    /// Counts a piece of work, and says whether mail is waiting or the time is up.
    #[inline(always)]
    pub fn ends_here(&mut self, cx: &mut Cx) -> bool {
        !cx.is_plainly_idle() && cx.has_mail()
            || cx.is_pressed_for_time() && self.0.is_due(1, || cx.now())
    }
}
