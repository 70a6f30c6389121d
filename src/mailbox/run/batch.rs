//! The batch of a round: which work runs next, and what may cut in.
//!
//! A batch is counted in mails, which may be slow. So while a timer is set, or a thread waits for
//! room or a flush, or a descriptor is watched, it also watches the time.

use std::time::{Duration, Instant};

use super::catch_up::CatchUp;
use super::pace::Pace;
use super::step::Allowance;
use crate::Result;
use crate::mailbox::inbox::{Found, Handled, Next, TailSnapshot};
use crate::mailbox::shared::request;
use crate::mailbox::{Context, Priority, State};
use crate::sync::SPINS;

/// The most timers that fire in one round.
const TIMERS_PER_ROUND: u32 = 64;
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

/// The loop's place in its round.
pub(crate) struct Round {
    pub(crate) phase: Phase,
    /// Mails from one set of fairness turns to the next, or `None` for strict priority.
    pub(crate) length: Option<u32>,
    left: u32,
    /// Strict priority: the mail that belongs to this round.
    pub(crate) snapshot: TailSnapshot,
    /// Strict priority: the round began only because the action was suspended, so a resume ends it.
    pub(crate) awaits_resume: bool,
    /// A hook that yields to more mail must not keep its round from ending.
    pub(crate) has_run_hook: bool,
    catch_up: CatchUp,
    pub(crate) timer_pace: Pace,
    waiter_pace: Pace,
    /// The zero of `waiter_pace`, which goes by real time.
    created: Instant,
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

impl<S: State + ?Sized> Context<S> {
    /// Runs mail until the batch ends, which moves the phase on, or the loop must stop.
    #[inline(never)]
    pub(crate) fn run_batch(
        &mut self,
        state: &mut S::Target<'_>,
        acts: bool,
        allowance: &mut Allowance,
    ) -> Result<()> {
        while self.exit.is_none() && !allowance.is_spent() {
            if self.has_requests() {
                // A mail follows whatever the budget, so that no flood of signals starves it.
                if self.serve_requests(state)? {
                    allowance.spend(1);
                    // The batch's last place stays with a mail, or the top class might get none.
                    self.round.left -= u32::from(self.round.left > 1);
                }
                if self.exit.is_some() {
                    break;
                }
            }
            let Some(work) = self.next_in_batch(acts) else { break };
            self.inbox.begin_turn(work);
            self.note_work();
            // The first piece of work runs before anything else is looked at, for its latency.
            let (slice, mut outcome) = match work {
                Next::Mail(mail) => (Handled::default(), self.run_measured_mail(state, mail)),
                Next::Feed(feed) => self.run_feed(state, feed),
            };
            let (has_timers, has_waiters) = (self.has_timers_to_pace(), self.has_waiters());
            // A feed's slice is one item of a batch or a budget, but takes the time of many mails.
            let (items, mails, caught_up) = match work {
                Next::Mail(mail) if outcome.is_ok() => {
                    let most = (allowance.spare().min(self.round.left.into()) as u32)
                        .min(self.inbox.longest_streak(mail))
                        .min(if has_timers { self.round.timer_pace.spare() } else { u32::MAX })
                        .min(if has_waiters { self.round.waiter_pace.spare() } else { u32::MAX });
                    let more;
                    (more, outcome) = self.run_streak(state, mail, most);
                    (1 + more, 1 + more, more < most)
                }
                _ => (1, slice.values.max(1), slice.caught_up),
            };
            self.round.left -= items - 1;
            allowance.spend(items.into());
            outcome?;
            if has_waiters {
                self.serve_waiters(work.class(), mails);
            }
            if has_timers && self.round.timer_pace.is_due(mails, || self.timers.now()) {
                self.begin_timers(true);
                break;
            }
            if !acts && self.round.catch_up.pauses_after(mails, caught_up) {
                self.fall_behind(work);
            }
        }
        Ok(())
    }

    /// Under strict priority, timers wait for the end of the batch however long it takes.
    #[inline(always)]
    fn has_timers_to_pace(&self) -> bool {
        !self.timers.is_empty() && self.round.length.is_some()
    }

    fn begin_timers(&mut self, interrupt: bool) {
        self.round.timer_pace.restart();
        self.round.phase = Phase::Timers { left: TIMERS_PER_ROUND, interrupt };
    }

    /// Whether anything is more pressing than the next due timer.
    pub(crate) fn must_leave_timers(&mut self) -> bool {
        self.has_requests()
            || self.inbox.find_in(0).is_some()
            || self.has_timers_to_pace() && self.round.timer_pace.is_due(1, || self.timers.now())
    }

    /// Whether anyone is waiting for room, a flush or a descriptor. Serving them within a batch only
    /// brings forward what the batch's end does, so the models leave that out.
    #[inline(always)]
    pub(crate) fn has_waiters(&self) -> bool {
        SPINS
            && (self.inbox.has_blocked_producers()
                || self.flusher.is_awaited()
                || !self.watches.is_empty())
    }

    /// After `mails` of `class`: wakes the waiters, unless it is too soon to be worth the call.
    #[inline(never)]
    fn serve_waiters(&mut self, class: usize, mails: u32) {
        if self.round.waiter_pace.is_due(mails, || self.round.created.elapsed())
            || self.inbox.has_much_room_to_announce(class)
        {
            self.settle();
            self.watches.look_if_due();
        }
    }

    /// Leaves the queue of `work` alone for about a microsecond, unless anything else needs the thread.
    #[inline(never)]
    fn fall_behind(&mut self, work: Next) {
        if !self.stepping && self.exit.is_none() {
            self.idle.pause(|| self.has_requests() || !self.inbox.is_quiet_but_for(work));
        }
    }

    /// The hot loop. Runs up to `most` mails that follow `previous` in its class, while nothing
    /// else needs the thread, and returns how many.
    #[inline(always)]
    fn run_streak(
        &mut self,
        state: &mut S::Target<'_>,
        mut previous: Found,
        most: u32,
    ) -> (u32, Result<()>) {
        let mut done = 0;
        while done < most && self.exit.is_none() && !self.has_requests() {
            let Some(mail) = self.inbox.find_after(previous) else { break };
            (previous, done) = (mail, done + 1);
            if let Err(error) = self.run_mail(state, mail) {
                return (done, Err(error));
            }
        }
        (done, Ok(()))
    }

    #[cold]
    pub(crate) fn serve_requests(&mut self, state: &mut S::Target<'_>) -> Result<bool> {
        self.receive_requests()?;
        let waiting = self.requests & request::WAITING != 0;
        self.requests &= !request::INTERRUPTS;
        if SPINS && waiting {
            self.round.waiter_pace.read_soon();
            self.answer_flushes();
            self.serve_waiters(0, 1);
        }
        if self.requests & request::RESUME != 0 {
            self.requests &= !request::RESUME;
            self.resume();
        }
        if self.exit.is_some() {
            Ok(false)
        } else {
            self.run_signals(state, self.inbox.deferral().signal_floor())
        }
    }

    #[inline(always)]
    fn next_in_batch(&mut self, acts: bool) -> Option<Next> {
        if self.round.left == 0 {
            return self.next_when_spent();
        }
        self.round.left -= 1;
        let mail = self.inbox.find_next(false);
        if mail.is_none() { self.next_behind_holes(acts) } else { mail }
    }

    /// A fair batch is at its length, or priority is strict.
    fn next_when_spent(&mut self) -> Option<Next> {
        if self.round.length.is_some() {
            // The top class needs no turn. But a turn is also when the loop finds mail that waits
            // behind an unfinished post, and the top class does need that.
            self.inbox.find_in(0);
            self.round.refill();
            self.round.phase = Phase::Turn(1);
            return None;
        }
        let resumed = self.round.awaits_resume && !self.suspended;
        let (has_top_class, snapshot) = (self.inbox.classes() > 1, self.round.snapshot);
        let belongs = |work: &Next| has_top_class && work.class() == 0 || snapshot.covers(work);
        // Mail and feeds take turns, so newer work of one kind can hide older work of the other.
        let mail = self.inbox.find_next(true).filter(|_| !resumed).and_then(|work| {
            Some(work)
                .filter(belongs)
                .or_else(|| self.inbox.find_before_in(work.class(), &snapshot))
        });
        if mail.is_none() {
            self.end_batch();
        }
        mail
    }

    /// A quick look found nothing. Idling looks behind holes in its own time, but an action that
    /// is always ready never idles.
    fn next_behind_holes(&mut self, acts: bool) -> Option<Next> {
        if acts {
            if let Some(mail) = self.inbox.find_next(true) {
                return Some(mail);
            }
            self.round.refill();
        }
        self.end_batch();
        None
    }

    pub(crate) fn end_batch(&mut self) {
        self.inbox.announce_room();
        if self.timers.is_empty() {
            self.round.phase = Phase::Action;
        } else {
            self.begin_timers(false);
        }
    }
}
