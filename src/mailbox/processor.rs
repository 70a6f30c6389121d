//! The mailbox loop: Flink's `MailboxProcessor`.
//!
//! A round is a batch of mail, a fairness turn for each lower class if the batch was cut short,
//! the due timers, and one default action. A budget can end at any point of a round, and the next
//! step carries on from there.
//!
//! A batch is counted in mails, which may be slow. So while a timer is set, or a thread waits for
//! room or a flush, the loop also watches the time.

use std::time::{Duration, Instant};

use super::catch_up::CatchUp;
use super::control::request;
use super::idle::Look;
use super::mail::{Found, TailSnapshot};
use super::pace::Pace;
use super::step::Allowance;
use super::{Budget, Context, Exit, Priority, State, Step};
use crate::Result;

/// The most timers that fire in one round.
const TIMERS_PER_ROUND: u32 = 64;
/// How long mail may keep due timers waiting, and timers mail, on the mailbox's clock.
const TIMER_INTERVAL: Duration = Duration::from_millis(1);
/// How long a thread may sleep on when its room has come back or its flush is complete.
const WAITER_INTERVAL: Duration = Duration::from_micros(100);

#[derive(Clone, Copy)]
enum Phase {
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
pub(super) struct Round {
    phase: Phase,
    /// Mails from one set of fairness turns to the next, or `None` for strict priority.
    length: Option<u32>,
    left: u32,
    /// Strict priority: the mail that belongs to this round.
    cut: TailSnapshot,
    /// Strict priority: the round began only because the action was suspended, so a resume ends it.
    awaits_resume: bool,
    catch_up: CatchUp,
    timer_pace: Pace,
    waiter_pace: Pace,
    /// The zero of `waiter_pace`, which goes by real time.
    created: Instant,
}

impl Round {
    pub(super) fn new(priority: Priority, classes: usize) -> Self {
        let length = match priority {
            // The turns of the other classes count towards the wait of each.
            Priority::Fair(mails) => Some(mails.saturating_sub(classes as u32 - 1).max(1)),
            Priority::Strict => None,
        };
        Self {
            phase: Phase::Start,
            length,
            left: length.unwrap_or(0),
            cut: TailSnapshot::default(),
            awaits_resume: false,
            catch_up: CatchUp::default(),
            timer_pace: Pace::new(TIMER_INTERVAL),
            waiter_pace: Pace::new(WAITER_INTERVAL),
            created: Instant::now(),
        }
    }

    fn refill(&mut self) {
        self.left = self.length.unwrap_or(0);
    }

    fn restart(&mut self) {
        self.phase = Phase::Start;
        self.awaits_resume = false;
        self.refill();
    }
}

/// The type of a default action that is absent.
pub(super) type NoAction<S> = fn(&mut <S as State>::Target<'_>, &mut Context<S>) -> Result<()>;

impl<S: State + ?Sized> Context<S> {
    /// Runs rounds until the loop ends or, under `step`, the budget or the work does.
    pub(super) fn drive<A>(
        &mut self,
        state: &mut S::Target<'_>,
        mut action: Option<A>,
        budget: Budget,
    ) -> Result<Step>
    where
        A: FnMut(&mut S::Target<'_>, &mut Context<S>) -> Result<()>,
    {
        let allowance = &mut Allowance::new(budget);
        loop {
            self.receive_requests()?;
            if let Some(exit) = self.exit {
                if self.stopping && exit == Exit::Finished {
                    if allowance.is_spent() {
                        return Ok(Step::More);
                    }
                    self.advance_stop(state, allowance)?;
                    continue;
                }
                // As in Flink, a strict loop comes back from a pause with a new round. A fair one
                // keeps its place, or frequent pauses would put off the turns for ever.
                if self.round.length.is_none() {
                    self.round.restart();
                }
                return Ok(Step::Exited(exit));
            }
            let acts = action.is_some() && !self.suspended;
            if allowance.is_spent() {
                let more = acts || self.quiesced && action.is_none();
                return Ok(if more { Step::More } else { self.rest() });
            }
            match self.round.phase {
                Phase::Start => {
                    if self.round.length.is_none() {
                        self.round.cut = self.inbox.snapshot();
                    }
                    self.round.phase = Phase::Batch;
                    self.round.timer_pace.restart();
                    self.run_batch(state, acts, allowance)?;
                }
                Phase::Batch => self.run_batch(state, acts, allowance)?,
                Phase::Turn(class) if class < self.inbox.classes() => {
                    self.round.phase = Phase::Turn(class + 1);
                    if let Some(mail) = self.inbox.find_in(class) {
                        self.run_mail(state, mail)?;
                        allowance.spend(1);
                    }
                }
                Phase::Turn(_) => self.end_batch(),
                Phase::Timers { left, interrupt } => {
                    self.round.phase = if interrupt { Phase::Batch } else { Phase::Action };
                    if self.fire_timer(state, 0)? {
                        allowance.spend(1);
                        if left > 1 && !self.must_leave_timers() {
                            self.round.phase = Phase::Timers { left: left - 1, interrupt };
                        }
                    }
                }
                Phase::Action => {
                    self.answer_flushes();
                    self.round.phase = Phase::Start;
                    self.round.awaits_resume = action.is_some() && !acts;
                    if let Some(action) = action.as_mut().filter(|_| acts) {
                        self.perform(|cx| action(state, cx))?;
                        allowance.spend(1);
                    } else if action.is_none() && self.quiesced && !self.inbox.has_mail(true) {
                        self.close_if_dry(state)?;
                    } else if !self.stepping {
                        self.wait_for_work();
                    } else if let idle @ Step::Idle { .. } = self.rest() {
                        return Ok(idle);
                    }
                }
            }
        }
    }

    /// Runs mail until the batch ends, which moves the phase on, or the loop must stop.
    #[inline(never)]
    fn run_batch(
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
            let Some(mail) = self.next_in_batch(acts) else { break };
            let mut most = allowance.spare().min(self.round.left.into()) as u32;
            let (has_timers, has_waiters) = (self.has_timers_to_pace(), self.has_waiters());
            if has_timers {
                most = most.min(self.round.timer_pace.spare());
            }
            if has_waiters {
                most = most.min(self.round.waiter_pace.spare());
            }
            let (more, outcome) = self.run_streak(state, mail, most);
            self.round.left -= more;
            allowance.spend(1 + u64::from(more));
            outcome?;
            if has_waiters {
                self.serve_waiters(mail.class, 1 + more);
            }
            if has_timers && self.round.timer_pace.is_due(1 + more, || self.timers.now()) {
                self.begin_timers(true);
                break;
            }
            if !acts && self.round.catch_up.pauses_after(1 + more, more < most) {
                self.fall_behind(mail.class);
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
    fn must_leave_timers(&mut self) -> bool {
        self.has_requests()
            || self.inbox.find_in(0).is_some()
            || self.has_timers_to_pace() && self.round.timer_pace.is_due(1, || self.timers.now())
    }

    /// Whether another thread is waiting for room or for a flush.
    #[inline(always)]
    pub(super) fn has_waiters(&self) -> bool {
        self.inbox.has_blocked_producers() || self.flusher.is_awaited()
    }

    /// After `mails` of `class`: wakes the waiters, unless it is too soon to be worth the call.
    #[inline(never)]
    fn serve_waiters(&mut self, class: usize, mails: u32) {
        if self.round.waiter_pace.is_due(mails, || self.round.created.elapsed())
            || self.inbox.has_much_room_to_announce(class)
        {
            self.settle();
        }
    }

    /// Leaves `class` alone for about a microsecond, unless anything else needs the thread.
    #[inline(never)]
    fn fall_behind(&mut self, class: usize) {
        if !self.stepping && self.exit.is_none() {
            self.idle.pause(|| self.has_requests() || !self.inbox.is_quiet_but_for(class));
        }
    }

    /// The hot loop. Runs `mail` and up to `most` more that follow it in its class, while nothing
    /// else needs the thread, and returns how many more.
    #[inline(always)]
    fn run_streak(
        &mut self,
        state: &mut S::Target<'_>,
        mut mail: Found,
        most: u32,
    ) -> (u32, Result<()>) {
        let mut more = 0;
        loop {
            let outcome = self.run_mail(state, mail);
            if outcome.is_err() || more == most || self.exit.is_some() || self.has_requests() {
                return (more, outcome);
            }
            let Some(next) = self.inbox.find_after(mail) else { return (more, outcome) };
            (mail, more) = (next, more + 1);
        }
    }

    #[cold]
    fn serve_requests(&mut self, state: &mut S::Target<'_>) -> Result<bool> {
        self.receive_requests()?;
        if self.requests & request::WAITING != 0 {
            self.requests &= !request::WAITING;
            self.round.waiter_pace.read_soon();
            self.answer_flushes();
            self.serve_waiters(0, 1);
        }
        if self.requests & request::RESUME != 0 {
            self.requests &= !request::RESUME;
            self.resume();
        }
        if self.exit.is_some() { Ok(false) } else { self.run_signals(state, 0) }
    }

    #[inline(always)]
    fn next_in_batch(&mut self, acts: bool) -> Option<Found> {
        if self.round.left == 0 {
            return self.next_when_spent();
        }
        self.round.left -= 1;
        let mail = self.inbox.find_next(false);
        if mail.is_none() { self.next_behind_holes(acts) } else { mail }
    }

    /// A fair batch is at its length, or priority is strict.
    fn next_when_spent(&mut self) -> Option<Found> {
        if self.round.length.is_some() {
            // The top class needs no turn. But a turn is also when the loop finds mail that waits
            // behind an unfinished post, and the top class does need that.
            self.inbox.find_in(0);
            self.round.refill();
            self.round.phase = Phase::Turn(1);
            return None;
        }
        let resumed = self.round.awaits_resume && !self.suspended;
        let (has_top_class, cut) = (self.inbox.classes() > 1, self.round.cut);
        let belongs = |mail: &Found| has_top_class && mail.class == 0 || cut.covers(mail);
        let mail = self.inbox.find_next(true).filter(|mail| !resumed && belongs(mail));
        if mail.is_none() {
            self.end_batch();
        }
        mail
    }

    /// A quick look found nothing. Idling looks behind holes in its own time, but an action that
    /// is always ready never idles.
    fn next_behind_holes(&mut self, acts: bool) -> Option<Found> {
        if acts {
            if let Some(mail) = self.inbox.find_next(true) {
                return Some(mail);
            }
            self.round.refill();
        }
        self.end_batch();
        None
    }

    fn end_batch(&mut self) {
        self.inbox.announce_room();
        if self.timers.is_empty() {
            self.round.phase = Phase::Action;
        } else {
            self.begin_timers(false);
        }
    }

    /// Wakes the threads whose room has come back or whose flush is complete.
    pub(super) fn settle(&mut self) {
        // In this order, as looking for a flush's mail can turn up an abandoned slot.
        self.answer_flushes();
        self.inbox.announce_room();
    }

    #[inline]
    fn answer_flushes(&mut self) {
        if !self.is_closed() {
            self.flusher.answer(&self.sender.control().0.flushes, &mut self.inbox);
        }
    }

    fn has_work(&mut self) -> bool {
        self.has_requests() || self.inbox.has_mail(true) || self.inbox.has_room_to_announce()
    }

    fn wait_for_work(&mut self) {
        let timeout = self.next_timer().unwrap_or(Duration::MAX);
        if self.requests != 0 || timeout.is_zero() {
            return;
        }
        let shared = &*self.sender.control().0;
        let mut all_empty = false;
        self.idle.wait(shared, timeout, |look| {
            let thorough = self.inbox.prepare_for(look);
            let found = shared.has_requests()
                || self.inbox.has_mail(thorough)
                || self.inbox.has_room_to_announce();
            all_empty |= thorough && !found;
            found
        });
        if all_empty {
            self.round.refill();
        }
    }

    /// Under `step`: reports whether more is waiting, with the descriptor armed if not.
    fn rest(&mut self) -> Step {
        self.settle();
        let next_timer = self.next_timer();
        if next_timer == Some(Duration::ZERO) || self.has_work() {
            return Step::More;
        }
        self.control().0.bell.arm_descriptor();
        self.inbox.prepare_for(Look::Last);
        if self.has_work() {
            self.control().0.bell.disarm_descriptor();
            return Step::More;
        }
        self.round.restart();
        Step::Idle { next_timer }
    }

    /// Quiesced and seemingly empty: takes in the last posts, and closes if there were none.
    /// Raised signals get one last pass, so that one which raises itself cannot keep it open.
    fn close_if_dry(&mut self, state: &mut S::Target<'_>) -> Result<()> {
        self.inbox.seal();
        if self.inbox.has_mail(true) {
            return Ok(());
        }
        self.serve_requests(state)?;
        if self.exit.is_some() {
            return Ok(());
        }
        self.settle();
        self.close_as(Exit::Drained)
    }
}
