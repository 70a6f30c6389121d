//! The loop's place in its round, which it keeps from one step to the next.

use std::time::{Duration, Instant};

use super::catch_up::CatchUp;
use super::pace::Pace;
use crate::mailbox::Priority;
use crate::mailbox::inbox::TailSnapshot;

/// The most timers that fire in one round.
pub(crate) const TIMERS_PER_ROUND: u32 = 64;
/// How long mail may keep due timers waiting, and timers mail, on the mailbox's clock.
const TIMER_INTERVAL: Duration = Duration::from_millis(1);
/// How long a thread may sleep on when its room has come back or its flush is complete.
const WAITER_INTERVAL: Duration = Duration::from_micros(100);

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Start,
    Batch,
    /// The fairness turn of this class.
    Turn(usize),
    /// `left` more timers may fire. If they interrupt a batch, it goes on afterwards.
    Timers {
        left: u32,
        interrupt: bool,
    },
    Action,
}

pub(crate) struct Round {
    pub(crate) phase: Phase,
    /// Mails from one set of fairness turns to the next, or `None` for strict priority.
    pub(crate) length: Option<u32>,
    pub(crate) left: u32,
    /// Strict priority: the mail that belongs to this round.
    pub(crate) snapshot: TailSnapshot,
    /// Strict priority: the round began only because the action was suspended, so a resume ends it.
    pub(crate) awaits_resume: bool,
    /// A hook that yields to more mail must not keep its round from ending.
    pub(crate) has_run_hook: bool,
    /// The last look for work was a thorough one, and found none.
    pub(crate) was_quiet: bool,
    pub(crate) catch_up: CatchUp,
    pub(crate) timer_pace: Pace,
    pub(crate) waiter_pace: Pace,
    /// The zero of `waiter_pace`, which goes by real time.
    pub(crate) created: Instant,
}

impl Round {
    pub(crate) fn new(priority: Priority, classes: usize) -> Self {
        let length = match priority {
            // The turns of the other classes count towards the wait of each.
            Priority::Fair(mails) => Some(mails.saturating_sub(classes as u32 - 1).max(1)),
            Priority::Strict => None,
        };
        Self {
            phase: Phase::Start,
            length,
            left: length.unwrap_or(0),
            snapshot: TailSnapshot::default(),
            awaits_resume: false,
            has_run_hook: false,
            was_quiet: false,
            catch_up: CatchUp::default(),
            timer_pace: Pace::new(TIMER_INTERVAL),
            waiter_pace: Pace::new(WAITER_INTERVAL),
            created: Instant::now(),
        }
    }

    pub(crate) fn refill(&mut self) {
        self.left = self.length.unwrap_or(0);
    }

    pub(crate) fn restart(&mut self) {
        self.phase = Phase::Start;
        (self.awaits_resume, self.has_run_hook) = (false, false);
        self.refill();
    }
}
