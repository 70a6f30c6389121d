//! How much the loop may do, and what it says when it returns.

use std::time::Duration;

use crate::mailbox::Exit;
use crate::os::Deadline;

/// How much one step may do. It ends at whichever limit comes first.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Budget {
    /// The most mails, timers and default actions. A pass over raised signals counts as one, and
    /// a waiting mail follows it even past the limit.
    pub count: u64,
    /// The time after which nothing more is started. The first item always is.
    pub time: Duration,
}

impl Budget {
    /// Until there is nothing left to do.
    pub const UNLIMITED: Self = Self::count(u64::MAX);

    /// At most `count` items, however long they take.
    pub const fn count(count: u64) -> Self {
        Self { count, time: Duration::MAX }
    }

    /// The same count, within `time`.
    pub const fn within(self, time: Duration) -> Self {
        Self { time, ..self }
    }
}

/// Where a step left off.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[must_use]
pub enum Step {
    /// More is waiting: step again, without waiting for the descriptor.
    More,
    /// Nothing is waiting, and the descriptor becomes readable when something is.
    Idle {
        /// How long until the next timer is due, or the loop must see to blocked producers or watched
        /// descriptors.
        next_timer: Option<Duration>,
    },
    /// The loop has ended.
    Exited(Exit),
}

/// What is left of a budget.
pub(crate) struct Allowance {
    count: u64,
    deadline: Deadline,
}

impl Allowance {
    pub(crate) fn new(budget: Budget) -> Self {
        Self { count: budget.count, deadline: Deadline::after(budget.time) }
    }

    #[inline(always)]
    pub(crate) fn is_spent(&self) -> bool {
        self.count == 0
    }

    /// How many items may follow the next without a look at the budget: none if it has a time.
    #[inline(always)]
    pub(crate) fn spare(&self) -> u64 {
        if self.deadline.is_never() { self.count.saturating_sub(1) } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn spend(&mut self, items: u64) {
        self.count = if self.deadline.passed() { 0 } else { self.count.saturating_sub(items) };
    }
}
