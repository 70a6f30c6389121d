//! The mailbox loop: Flink's `MailboxProcessor`.
//!
//! A round is a batch of mail, a fairness turn for each lower class if the batch was cut short,
//! the due timers, and one default action. A budget can end at any point of a round, and the next
//! step carries on from there.

use std::time::Duration;

use super::control::request;
use super::mail::{Cut, Found};
use super::step::Allowance;
use super::trail::Trail;
use super::{Budget, Context, Exit, Priority, State, Step};
use crate::Result;

/// The most timers that fire in one round.
const TIMERS_PER_ROUND: u32 = 64;

#[derive(Clone, Copy)]
enum Phase {
    Start,
    Batch,
    /// The fairness turn of this class.
    Turn(usize),
    /// This many timers may still fire.
    Timers(u32),
    Action,
}

/// The loop's place in its round.
pub(super) struct Round {
    phase: Phase,
    /// Mails from one set of fairness turns to the next, or `None` for strict priority.
    length: Option<u32>,
    left: u32,
    /// Strict priority: the mail that belongs to this round.
    cut: Cut,
    /// Strict priority: the round began only because the action was suspended, so a resume ends it.
    awaits_resume: bool,
    trail: Trail,
}

impl Round {
    pub(super) fn new(priority: Priority, classes: usize) -> Self {
        let length = match priority {
            // The turns of the other classes count towards the wait of each.
            Priority::Fair(mails) => Some(mails.saturating_sub(classes as u32 - 1).max(1)),
            Priority::Strict => None,
        };
        let left = length.unwrap_or(0);
        let (cut, trail) = (Cut::default(), Trail::default());
        Self { phase: Phase::Start, length, left, cut, awaits_resume: false, trail }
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
                        self.round.cut = self.inbox.cut();
                    }
                    self.round.phase = Phase::Batch;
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
                Phase::Timers(left) => {
                    self.round.phase = Phase::Action;
                    if self.fire_timer(state, 0)? {
                        allowance.spend(1);
                        if left > 1 && !self.has_requests() && self.inbox.find_in(0).is_none() {
                            self.round.phase = Phase::Timers(left - 1);
                        }
                    }
                }
                Phase::Action => {
                    // Only now: a mail or timer that yields may take a flush's wake-up.
                    self.answer_flushes();
                    self.round.phase = Phase::Start;
                    self.round.awaits_resume = action.is_some() && !acts;
                    if let Some(action) = action.as_mut().filter(|_| acts) {
                        self.perform(|cx| action(state, cx))?;
                        allowance.spend(1);
                    } else if action.is_none() && self.quiesced && !self.has_work() {
                        self.close_if_dry()?;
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
                    self.round.left = self.round.left.saturating_sub(1);
                }
                if self.exit.is_some() {
                    break;
                }
            }
            let Some(mail) = self.next_in_batch(acts) else { break };
            let most = allowance.spare().min(self.round.left.into()) as u32;
            let (more, outcome) = self.run_streak(state, mail, most);
            self.round.left -= more;
            allowance.spend(1 + u64::from(more));
            outcome?;
            if !acts && self.round.trail.pauses_after(1 + more, more < most) {
                self.fall_behind(mail.class);
            }
        }
        Ok(())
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
            // The top class needs no turn, but it does need the turn's look behind its holes.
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
        self.inbox.return_room();
        self.round.phase =
            if self.timers.is_empty() { Phase::Action } else { Phase::Timers(TIMERS_PER_ROUND) };
    }

    /// Gives back room and answers flushes. No mail may be running.
    pub(super) fn settle(&mut self) {
        self.inbox.return_room();
        self.answer_flushes();
    }

    #[inline]
    fn answer_flushes(&mut self) {
        if !self.is_closed() {
            self.flusher.answer(&self.sender.control().0.flushes, &mut self.inbox);
        }
    }

    fn has_work(&mut self) -> bool {
        self.has_requests() || self.inbox.has_mail(true) || self.inbox.owes_room()
    }

    fn wait_for_work(&mut self) {
        let timeout = self.next_timer().unwrap_or(Duration::MAX);
        if self.requests != 0 || timeout.is_zero() {
            return;
        }
        let shared = &*self.sender.control().0;
        let mut all_empty = false;
        self.idle.wait(shared, timeout, |thorough| {
            let found =
                shared.has_requests() || self.inbox.has_mail(thorough) || self.inbox.owes_room();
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
        if self.has_work() {
            self.control().0.bell.disarm_descriptor();
            return Step::More;
        }
        self.round.restart();
        Step::Idle { next_timer }
    }

    /// Quiesced and seemingly empty: takes in the last posts, and closes if there were none.
    fn close_if_dry(&mut self) -> Result<()> {
        self.inbox.seal();
        if self.inbox.has_mail(true) {
            return Ok(());
        }
        self.settle();
        self.close_as(Exit::Drained)
    }
}
