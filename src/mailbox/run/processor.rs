//! The mailbox loop: Flink's `MailboxProcessor`.
//!
//! A round is a batch of mail, a fairness turn for each lower class if the batch was cut short,
//! the due timers, the hook for the end of a batch, and one default action. A budget can end at any point of a round, and the next
//! step carries on from there.

use std::time::Duration;

use super::batch::Phase;
use super::idle::Look;
use super::step::{Allowance, Budget, Exit, Step};
use crate::Result;
use crate::mailbox::callbacks::Hook;
use crate::mailbox::{Context, State, Work};

/// The type of a default action that is absent.
pub(crate) type NoAction<S> = fn(&mut <S as State>::Target<'_>, &mut Context<S>) -> Result<()>;

impl<S: State + ?Sized> Context<S> {
    /// Runs rounds until the loop ends or, under `step`, the budget or the work does.
    pub(crate) fn drive<A>(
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
            let acts = action.is_some() && !self.suspended && !self.winding_down.has_begun;
            if allowance.is_spent() {
                let more = acts || self.quiesced && action.is_none() || self.must_end_round();
                return Ok(if more { Step::More } else { self.rest() });
            }
            match self.round.phase {
                Phase::Start => {
                    self.withdraw_from_wave();
                    if self.round.length.is_none() {
                        self.round.snapshot = self.inbox.snapshot();
                    }
                    self.round.phase = Phase::Batch;
                    self.round.timer_pace.restart();
                    self.run_batch(state, acts, allowance)?;
                }
                Phase::Batch => self.run_batch(state, acts, allowance)?,
                Phase::Turn(class) if class < self.inbox.classes() => {
                    self.round.phase = Phase::Turn(class + 1);
                    if let Some(work) = self.inbox.find_in(class) {
                        self.run_work(state, work)?;
                        allowance.spend(1);
                    }
                }
                Phase::Turn(_) => self.end_batch(),
                Phase::Timers { left, interrupt } => {
                    self.round.phase = if interrupt { Phase::Batch } else { Phase::Action };
                    if self.fire_timer(state, self.inbox.deferral().floor)? {
                        allowance.spend(1);
                        if left > 1 && !self.must_leave_timers() {
                            self.round.phase = Phase::Timers { left: left - 1, interrupt };
                        }
                    }
                }
                Phase::Action if self.hooks.is_due(Hook::BatchEnd) && !self.round.has_run_hook => {
                    self.round.has_run_hook = true;
                    self.run_hook(Hook::BatchEnd, state)?;
                }
                Phase::Action => {
                    self.answer_flushes();
                    self.watches.look_if_due();
                    self.round.has_run_hook = false;
                    self.round.phase = Phase::Start;
                    self.round.awaits_resume = action.is_some() && !acts;
                    if let Some(action) = action.as_mut().filter(|_| acts) {
                        self.hooks.note_action();
                        self.perform(Work::Callback, |cx| action(state, cx))?;
                        allowance.spend(1);
                    } else if action.is_none() && self.quiesced && !self.inbox.has_mail(true) {
                        self.close_if_dry(state)?;
                    } else if self.must_end_round() && !self.end_round(state)? {
                        continue;
                    } else if !self.stepping {
                        self.wait_for_work();
                    } else if let idle @ Step::Idle { .. } = self.rest() {
                        return Ok(idle);
                    }
                }
            }
        }
    }

    /// Whether the loop has a duty before it may idle.
    #[inline(always)]
    fn must_end_round(&self) -> bool {
        self.hooks.is_due(Hook::BatchEnd)
            || self.hooks.is_due(Hook::Idle)
            || self.winding_down.has_begun
    }

    /// Does that duty, and says whether the loop may idle now.
    #[inline(never)]
    fn end_round(&mut self, state: &mut S::Target<'_>) -> Result<bool> {
        if self.hooks.is_due(Hook::BatchEnd) || self.has_requests() || self.inbox.has_mail(true) {
            return Ok(false);
        }
        if self.hooks.is_due(Hook::Idle) {
            return self.run_hook(Hook::Idle, state).map(|()| false);
        }
        self.settle();
        self.confirm_wave();
        Ok(true)
    }

    /// Wakes the threads whose room has come back or whose flush is complete.
    pub(crate) fn settle(&mut self) {
        // In this order, as looking for a flush's mail can turn up an abandoned slot.
        self.answer_flushes();
        self.inbox.announce_room();
    }

    #[inline]
    pub(crate) fn answer_flushes(&mut self) {
        if !self.is_closed() {
            self.flusher.answer(&self.sender.control().0.flushes, &mut self.inbox);
        }
    }

    pub(crate) fn has_work(&mut self) -> bool {
        self.has_requests() || self.inbox.has_mail(true) || self.inbox.has_room_to_announce()
    }

    /// How long until the loop has something to do that nobody will wake it for.
    fn next_deadline(&mut self) -> Option<Duration> {
        let for_producers = Some(self.inbox.longest_sleep()).filter(|&it| it != Duration::MAX);
        self.next_timer().into_iter().chain(for_producers).min()
    }

    fn wait_for_work(&mut self) {
        let timeout = self.next_deadline().unwrap_or(Duration::MAX);
        if self.requests != 0 || timeout.is_zero() {
            return;
        }
        let shared = &*self.sender.control().0;
        let mut all_empty = false;
        let slept = self.idle.wait(shared, self.watches.poller(), timeout, |look| {
            let thorough = self.inbox.prepare_for(look);
            if look == Look::Thorough {
                self.watches.look();
            }
            let found = shared.has_requests()
                || self.inbox.has_mail(thorough)
                || thorough && self.inbox.has_room_to_announce();
            all_empty |= thorough && !found;
            found
        });
        if slept {
            self.watches.look();
        }
        if all_empty {
            self.round.refill();
        }
    }

    /// Under `step`: reports whether more is waiting, with the descriptor armed if not.
    fn rest(&mut self) -> Step {
        self.settle();
        let nap = Some(self.watches.longest_nap()).filter(|&nap| nap != Duration::MAX);
        let next_timer = self.next_deadline().into_iter().chain(nap).min();
        if next_timer == Some(Duration::ZERO) || self.has_work() {
            return Step::More;
        }
        self.control().0.owner_wakeup.arm_descriptor();
        self.inbox.prepare_for(Look::Last);
        if self.has_work() {
            self.control().0.owner_wakeup.disarm_descriptor();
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
        self.run_hook(Hook::BatchEnd, state)?;
        if self.exit.is_some() {
            return Ok(());
        }
        self.settle();
        self.close_as(Exit::Drained)
    }
}
