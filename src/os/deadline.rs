//! Timeouts as points on the monotonic clock.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

/// When a wait ends. A timeout too long for the clock means never.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub(crate) const NEVER: Self = Self(None);

    #[inline]
    pub(crate) fn after(timeout: Duration) -> Self {
        if timeout == Duration::MAX {
            Self::NEVER
        } else {
            Self(Instant::now().checked_add(timeout))
        }
    }

    #[inline]
    pub(crate) fn is_never(self) -> bool {
        self.0.is_none()
    }

    /// The time left, which is `Duration::MAX` if there is no deadline.
    #[inline]
    pub(crate) fn remaining(self) -> Duration {
        self.0.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }

    #[inline]
    pub(crate) fn passed(self) -> bool {
        self.0.is_some_and(|end| Instant::now() >= end)
    }
}

/// One timeout spread over several waits. The clock is not read until the first of them.
pub(crate) struct LazyDeadline {
    timeout: Duration,
    deadline: OnceCell<Deadline>,
}

impl LazyDeadline {
    #[inline]
    pub(crate) fn new(timeout: Duration) -> Self {
        Self { timeout, deadline: OnceCell::new() }
    }

    /// Zero only if the timeout was, so that running out is reported as `TimedOut`, not `Full`.
    #[cold]
    pub(crate) fn remaining(&self) -> Duration {
        let deadline = self.deadline.get_or_init(|| Deadline::after(self.timeout));
        deadline.remaining().max(Duration::from_nanos(1)).min(self.timeout)
    }
}
