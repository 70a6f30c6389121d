//! The mailbox loop: Flink's `MailboxProcessor`.
//!
//! A round is a batch of mail, a fairness turn for each lower class if the batch was cut short,
//! the due timers, the hook for the end of a batch, and one default action. A budget can end at any point of a round, and the next
//! step carries on from there.

use std::time::Duration;

use super::round::{Phase, Round};
use super::step::{Allowance, Step};
use crate::mailbox::callbacks::Hook;
use crate::mailbox::inbox::Look;
use crate::mailbox::{Context, Exit, State, Work};
use crate::{Outcome, Result};

/// The type of a default action that is absent.
pub(crate) type NoAction<S> = fn(&mut <S as State>::Target<'_>, &mut Context<S>) -> Result<()>;

/// One call of the loop.
pub(crate) struct Processor<'a, 'target, S: State + ?Sized> {
    pub cx: &'a mut Context<S>,
    pub state: &'a mut S::Target<'target>,
    pub round: &'a mut Round,
    pub allowance: Allowance,
}

impl<S: State + ?Sized> Processor<'_, '_, S> {
    /// Runs rounds until the loop ends or, under `step`, the budget or the work does.
    pub(crate) fn drive<R: Outcome>(
        &mut self,
        mut action: Option<impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R>,
    ) -> Result<Step> {
        loop {
            self.cx.receive_requests()?;
            if let Some(exit) = self.cx.status.exit() {
                return self.wind_up(exit);
            }
            let acts =
                action.is_some() && !self.cx.is_suspended() && !self.cx.winding_down.has_begun;
            let drains = action.is_none() && self.cx.status.is_quiesced;
            if self.allowance.is_spent() {
                return Ok(if acts || drains || self.must_end_round() {
                    Step::More
                } else {
                    self.rest()
                });
            }
            match self.round.phase {
                Phase::Start => {
                    self.begin_round();
                    self.run_batch(acts)?;
                }
                Phase::Batch => self.run_batch(acts)?,
                Phase::Turn(class) => self.give_turn(class)?,
                Phase::Timers { left, interrupt } => self.fire_next_timer(left, interrupt)?,
                Phase::Action
                    if self.cx.hooks.is_due(Hook::BatchEnd) && !self.round.has_run_hook =>
                {
                    self.round.has_run_hook = true;
                    self.cx.run_hook(Hook::BatchEnd, self.state)?;
                }
                Phase::Action => {
                    self.cx.answer_flushes();
                    self.cx.watches.look_if_due();
                    (self.round.phase, self.round.has_run_hook) = (Phase::Start, false);
                    self.round.awaits_resume = action.is_some() && !acts;
                    if let Some(action) = action.as_mut().filter(|_| acts) {
                        self.cx.hooks.note_action();
                        self.cx
                            .perform(Work::Callback, |cx| action(self.state, cx).into_result())?;
                        self.allowance.spend(1);
                    } else if drains && !self.cx.inbox.has_mail(true) {
                        self.close_if_dry()?;
                    } else if self.must_end_round() && !self.end_round()? {
                        continue;
                    } else if !self.cx.status.is_stepping() {
                        self.wait_for_work();
                    } else if let idle @ Step::Idle { .. } = self.rest() {
                        return Ok(idle);
                    }
                }
            }
        }
    }

    /// The loop must return, but a stop first runs the accepted mail.
    fn wind_up(&mut self, exit: Exit) -> Result<Step> {
        while self.cx.status.is_stopping() {
            if self.allowance.is_spent() {
                return Ok(Step::More);
            }
            self.cx.advance_stop(self.state, &mut self.allowance)?;
            self.cx.receive_requests()?;
        }
        // As in Flink, a strict loop comes back from a pause with a new round. A fair one
        // keeps its place, or frequent pauses would put off the turns for ever.
        if self.round.length.is_none() {
            self.round.restart();
        }
        Ok(Step::Exited(self.cx.status.exit().unwrap_or(exit)))
    }

    #[inline(always)]
    fn begin_round(&mut self) {
        self.cx.withdraw_from_wave();
        if self.round.length.is_none() {
            self.round.snapshot = self.cx.inbox.snapshot();
        }
        self.round.phase = Phase::Batch;
        self.round.timer_pace.restart();
    }

    fn give_turn(&mut self, class: usize) -> Result<()> {
        if class >= self.cx.inbox.classes() {
            self.end_batch();
            return Ok(());
        }
        self.round.phase = Phase::Turn(class + 1);
        let Some(next) = self.cx.inbox.find_in(class) else { return Ok(()) };
        self.cx.run_work(self.state, next).map(|()| self.allowance.spend(1))
    }

    fn fire_next_timer(&mut self, left: u32, interrupt: bool) -> Result<()> {
        self.round.phase = if interrupt { Phase::Batch } else { Phase::Action };
        if self.cx.fire_timer(self.state, self.cx.inbox.deferral().floor)? {
            self.allowance.spend(1);
            if left > 1 && !self.must_leave_timers() {
                self.round.phase = Phase::Timers { left: left - 1, interrupt };
            }
        }
        Ok(())
    }

    /// Whether the loop has a duty before it may idle.
    #[inline(always)]
    fn must_end_round(&self) -> bool {
        self.cx.hooks.is_due(Hook::BatchEnd)
            || self.cx.hooks.is_due(Hook::Idle)
            || self.cx.winding_down.has_begun
    }

    /// Does that duty, and says whether the loop may idle now.
    #[inline(never)]
    fn end_round(&mut self) -> Result<bool> {
        if self.cx.hooks.is_due(Hook::BatchEnd)
            || self.cx.has_requests()
            || self.cx.inbox.has_mail(true)
        {
            return Ok(false);
        }
        if self.cx.hooks.is_due(Hook::Idle) {
            return self.cx.run_hook(Hook::Idle, self.state).map(|()| false);
        }
        self.cx.settle();
        self.cx.confirm_wave();
        Ok(true)
    }

    /// How long until the loop has something to do that nobody will wake it for.
    fn next_deadline(&mut self) -> Option<Duration> {
        let for_producers = Some(self.cx.inbox.longest_sleep()).filter(|&it| it != Duration::MAX);
        self.cx.next_timer().into_iter().chain(for_producers).min()
    }

    fn wait_for_work(&mut self) {
        let timeout = self.next_deadline().unwrap_or(Duration::MAX);
        if self.cx.requests != 0 || timeout.is_zero() {
            return;
        }
        let shared = &*self.cx.control.0;
        let mut all_empty = false;
        let slept = self.cx.idle.wait(shared, self.cx.watches.poller(), timeout, |look| {
            let thorough = self.cx.inbox.prepare_for(look);
            if look == Look::Thorough {
                self.cx.watches.look();
            }
            let found = shared.has_requests()
                || self.cx.inbox.has_mail(thorough)
                || thorough && self.cx.inbox.has_room_to_announce();
            all_empty |= thorough && !found;
            found
        });
        if slept {
            self.cx.watches.look();
        }
        if all_empty {
            self.round.refill();
        }
    }

    /// Under `step`: reports whether more is waiting, with the descriptor armed if not.
    fn rest(&mut self) -> Step {
        self.cx.settle();
        let nap = Some(self.cx.watches.longest_nap()).filter(|&nap| nap != Duration::MAX);
        let next_timer = self.next_deadline().into_iter().chain(nap).min();
        if next_timer == Some(Duration::ZERO) || self.cx.has_work() {
            return Step::More;
        }
        self.cx.control().0.owner_wakeup.arm_descriptor();
        self.cx.inbox.prepare_for(Look::Last);
        if self.cx.has_work() {
            self.cx.control().0.owner_wakeup.disarm_descriptor();
            return Step::More;
        }
        self.round.restart();
        Step::Idle { next_timer }
    }

    /// Quiesced and seemingly empty: takes in the last posts, and closes if there were none.
    /// Raised signals get one last pass, so that one which raises itself cannot keep it open.
    fn close_if_dry(&mut self) -> Result<()> {
        self.cx.inbox.seal();
        if self.cx.inbox.has_mail(true) {
            return Ok(());
        }
        self.serve_requests()?;
        self.cx.run_hook(Hook::BatchEnd, self.state)?;
        if self.cx.status.exit().is_some() {
            return Ok(());
        }
        self.cx.settle();
        self.cx.close_as(Exit::Drained)
    }
}
