//! The batch of a round: which work runs next, and what may cut in.
//!
//! A batch is counted in mails, which may be slow. So while a timer is set, or a thread waits for
//! room or a flush, or a descriptor is watched, it also watches the time.

use super::catch_up::depths_to_pause_again;
use super::processor::Processor;
use super::round::{Phase, TIMERS_PER_ROUND};
use crate::Result;
use crate::mailbox::State;
use crate::mailbox::inbox::{Found, FoundFeed, Handled, Next};
use crate::mailbox::shared::request;
use crate::sync::SPINS;

/// What a run of mails, or a feed's slice, has done.
struct Stint {
    /// A feed's slice is one item of a batch or a budget, but takes the time of this many mails.
    mails: u32,
    /// Its queue had no more.
    caught_up: bool,
}

impl<S: State + ?Sized> Processor<'_, '_, S> {
    /// Runs mail until the batch ends, which moves the phase on, or the loop must stop.
    #[inline(never)]
    pub(crate) fn run_batch(&mut self, acts: bool) -> Result<()> {
        while self.may_go_on()?
            && let Some(next) = self.next_in_batch(acts)
        {
            self.cx.begin_work(next);
            let Stint { mails, caught_up } = match next {
                Next::Mail(mail) => self.run_mails(mail)?,
                Next::Feed(feed) => self.run_slice(feed)?,
            };
            if self.cx.has_waiters() {
                self.serve_waiters(next.class(), mails);
            }
            if self.are_timers_due(mails) {
                self.begin_timers(true);
                break;
            }
            if !acts && self.round.catch_up.pauses_after(mails, caught_up) {
                self.fall_behind(next);
            }
        }
        Ok(())
    }

    /// Serves any requests. A mail follows those whatever the budget, so that no flood of signals starves it.
    #[inline(always)]
    fn may_go_on(&mut self) -> Result<bool> {
        if self.cx.status.exit().is_some() || self.allowance.is_spent() {
            return Ok(false);
        }
        let has_run_signals = match self.cx.requests {
            0 if !self.cx.control.0.has_requests() => false,
            request::SIGNAL if !self.cx.control.0.has_requests() => self.run_signals()?,
            _ => self.serve_requests()?,
        };
        if has_run_signals {
            self.allowance.spend(1);
            // The batch's last place stays with a mail, or the top class might get none.
            self.round.left -= u32::from(self.round.left > 1);
        }
        Ok(self.cx.status.exit().is_none())
    }

    /// The first runs before anything else is looked at, for its latency.
    #[inline(always)]
    fn run_mails(&mut self, first: Found) -> Result<Stint> {
        self.cx.run_measured_mail(self.state, first).inspect_err(|_| self.allowance.spend(1))?;
        let most = self.longest_streak(first);
        let (more, outcome) = self.run_streak(first, most);
        self.round.left -= more;
        self.allowance.spend(1 + u64::from(more));
        outcome.map(|()| Stint { mails: 1 + more, caught_up: more < most })
    }

    #[inline(always)]
    fn run_slice(&mut self, feed: FoundFeed) -> Result<Stint> {
        let (Handled { values, caught_up }, outcome) = self.cx.run_feed(self.state, feed);
        self.allowance.spend(1);
        outcome.map(|()| Stint { mails: values.max(1), caught_up })
    }

    /// How many mails may follow `first` before the batch must look up.
    #[inline(always)]
    fn longest_streak(&self, first: Found) -> u32 {
        (self.allowance.spare().min(self.round.left.into()) as u32)
            .min(self.cx.inbox.longest_streak(first))
            .min(if self.has_timers_to_pace() { self.round.timer_pace.spare() } else { u32::MAX })
            .min(if self.cx.has_waiters() { self.round.waiter_pace.spare() } else { u32::MAX })
    }

    #[inline(always)]
    fn are_timers_due(&mut self, mails: u32) -> bool {
        self.has_timers_to_pace() && self.round.timer_pace.is_due(mails, || self.cx.now())
    }

    /// Under strict priority, timers wait for the end of the batch however long it takes.
    #[inline(always)]
    fn has_timers_to_pace(&self) -> bool {
        !self.cx.timers.is_empty() && self.round.length.is_some()
    }

    fn begin_timers(&mut self, interrupt: bool) {
        self.round.timer_pace.restart();
        self.round.phase = Phase::Timers { left: TIMERS_PER_ROUND, interrupt };
    }

    /// Whether anything is more pressing than the next due timer.
    pub(crate) fn must_leave_timers(&mut self) -> bool {
        self.cx.has_requests() || self.cx.inbox.find_in(0).is_some() || self.are_timers_due(1)
    }

    /// After `mails` of `class`: wakes the waiters, unless it is too soon to be worth the call.
    #[inline(never)]
    fn serve_waiters(&mut self, class: usize, mails: u32) {
        if self.round.waiter_pace.is_due(mails, || self.round.created.elapsed())
            || self.cx.inbox.has_much_room_to_announce(class)
        {
            self.cx.settle();
            self.cx.watches.look_if_due();
        }
    }

    /// Leaves the queue of `work` alone for a microsecond or a few, unless anything else needs the thread.
    #[inline(never)]
    fn fall_behind(&mut self, work: Next) {
        let (cx, inbox) = (&*self.cx, &self.cx.inbox);
        let pause = || cx.idle.pause(|| cx.has_requests() || !inbox.is_quiet_but_for(work));
        if !cx.status.is_stepping()
            && cx.status.exit().is_none()
            && pause()
            && let Next::Mail(Found { class, .. }) = work
        {
            depths_to_pause_again(cx.control.0.classes[class].ring.capacity())
                .all(|depths| inbox.readers[class].seems_as_deep_as(depths) && pause());
        }
    }

    /// Runs up to `most` mails that follow `first` in its class, while nothing else needs the thread,
    /// and returns how many.
    #[inline(always)]
    fn run_streak(&mut self, first: Found, most: u32) -> (u32, Result<()>) {
        let (mut last, mut done, mut outcome) = (first, 0, Ok(()));
        while done < most && outcome.is_ok() && !self.cx.is_interrupted() {
            let Some(mail) = self.cx.inbox.find_after(last) else { break };
            (last, outcome) = self.cx.run_mails(self.state, mail, most - done - 1);
            done = (last.ready.ticket - first.ready.ticket) as u32;
        }
        (done, outcome)
    }

    #[cold]
    pub(crate) fn serve_requests(&mut self) -> Result<bool> {
        self.cx.receive_requests()?;
        let waiting = self.cx.requests & request::WAITING != 0;
        self.cx.requests &= !request::INTERRUPTS;
        if SPINS && waiting {
            self.round.waiter_pace.read_soon();
            self.cx.answer_flushes();
            self.serve_waiters(0, 1);
        }
        if self.cx.requests & request::RESUME != 0 {
            self.cx.requests &= !request::RESUME;
            self.cx.resume();
        }
        if self.cx.status.exit().is_some() { Ok(false) } else { self.run_signals() }
    }

    #[inline(always)]
    fn run_signals(&mut self) -> Result<bool> {
        self.cx.run_signals(self.state, self.cx.inbox.deferral().signal_floor())
    }

    #[inline(always)]
    fn next_in_batch(&mut self, acts: bool) -> Option<Next> {
        if self.round.left == 0 {
            return self.next_when_spent();
        }
        self.round.left -= 1;
        // Between two actions there is seldom any, and then one look at each tail will do.
        if self.round.was_quiet {
            if acts && self.cx.inbox.is_quiet() {
                self.round.refill();
                self.end_batch();
                return None;
            }
            self.round.was_quiet = false;
        }
        let mail = self.cx.inbox.find_next(false);
        if mail.is_none() { self.next_behind_holes(acts) } else { mail }
    }

    /// A fair batch is at its length, or priority is strict.
    fn next_when_spent(&mut self) -> Option<Next> {
        if self.round.length.is_some() {
            // The top class needs no turn. But a turn is also when the loop finds mail that waits
            // behind an unfinished post, and the top class does need that.
            self.cx.inbox.find_in(0);
            self.round.refill();
            self.round.phase = Phase::Turn(1);
            return None;
        }
        let resumed = self.round.awaits_resume && !self.cx.is_suspended();
        let (has_top_class, snapshot) = (self.cx.inbox.classes() > 1, self.round.snapshot);
        let belongs = |work: &Next| has_top_class && work.class() == 0 || snapshot.covers(work);
        // Mail and feeds take turns, so newer work of one kind can hide older work of the other.
        let mail = self.cx.inbox.find_next(true).filter(|_| !resumed).and_then(|work| {
            Some(work)
                .filter(belongs)
                .or_else(|| self.cx.inbox.find_before_in(work.class(), &snapshot))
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
            if let Some(mail) = self.cx.inbox.find_next(true) {
                return Some(mail);
            }
            self.round.refill();
            self.round.was_quiet = true;
        }
        self.end_batch();
        None
    }

    pub(crate) fn end_batch(&mut self) {
        self.cx.inbox.announce_room();
        if self.cx.timers.is_empty() {
            self.round.phase = Phase::Action;
        } else {
            self.begin_timers(false);
        }
    }
}
