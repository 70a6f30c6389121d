//! Running mail, or waiting, from inside other work.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::mailbox::shared::request;
use crate::mailbox::{Context, State};
use crate::os::stack;
use crate::wait::{Hold, RECHECK, Wait};
use crate::{Error, ErrorKind, Result};

/// How deeply yields may nest, so that a queue of mails that each yield cannot exhaust the stack.
pub const MAX_YIELD_DEPTH: u32 = 128;

impl<S: State + ?Sized> Context<S> {
    /// Runs the raised signals, or else one due timer or one mail, among those whose floor is at
    /// least `floor`, and says whether anything ran. Skipped mail keeps its order and its room.
    ///
    /// # Errors
    /// The failure of what ran; `Closed`; `WrongState` past [`MAX_YIELD_DEPTH`], or inside another
    /// yield when the stack is nearly used up.
    pub fn try_yield(&mut self, state: &mut S::Target<'_>, floor: u16) -> Result<bool> {
        self.watches.look_if_due();
        self.check_open()?;
        if !self.status.begin_yield(MAX_YIELD_DEPTH) {
            let cause = format!("yields are nested more than {MAX_YIELD_DEPTH} deep");
            return Err(Error::new(ErrorKind::WrongState, cause));
        }
        let ran =
            stack::nest("a nested yield", || self.interruptibly(|cx| cx.run_one(state, floor)));
        self.status.end_yield();
        self.settle();
        self.report_closed();
        ran
    }

    /// Signals come first, then timers, then mail, except that whichever kind ran in the last yield
    /// goes to the back, so that none starves the others.
    fn run_one(&mut self, state: &mut S::Target<'_>, floor: u16) -> Result<bool> {
        let first = std::mem::take(&mut self.yield_turn);
        for kind in (first..first + 3).map(|turn| turn % 3) {
            let ran = match kind {
                0 => self.run_signals(state, floor)?,
                1 => self.fire_timer(state, floor)?,
                _ => match self.inbox.find_above(floor, &self.drained, true) {
                    Some(work) => self.run_work(state, work).map(|()| true)?,
                    None => false,
                },
            };
            if ran {
                self.yield_turn = kind + 1;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// As [`try_yield`](Self::try_yield), but waits until something has run.
    ///
    /// Skipped mail can fill its class, so what is awaited should come as a signal.
    ///
    /// # Errors
    /// Also `WouldBlock` under `step`, if there is nothing to run.
    pub fn yield_now(&mut self, state: &mut S::Target<'_>, floor: u16) -> Result<()> {
        while !self.try_yield(state, floor)? {
            self.check_may_wait()?;
            let shared = &*self.control.0;
            let timeout = self.timers.next_in(floor).unwrap_or(Duration::MAX);
            let timeout = timeout.min(self.inbox.longest_sleep()).min(self.watches.longest_nap());
            self.idle.wait(shared, None, timeout, |look| {
                let thorough = self.inbox.prepare_for(look);
                shared.has_requests()
                    || self.requests & request::SIGNAL != 0 && self.signals.any_raised(floor)
                    || self.inbox.find_above(floor, &self.drained, thorough).is_some()
                    || self.inbox.has_room_to_announce()
            });
        }
        Ok(())
    }

    /// Waits, running nothing, until `condition` holds. The thread that makes it hold must then
    /// call [`Control::wake`](crate::mailbox::Control::wake), or anything else that wakes the owner.
    ///
    /// # Errors
    /// `Closed`; `WouldBlock` under `step`.
    pub fn wait_until(&mut self, mut condition: impl FnMut() -> bool) -> Result<()> {
        let mut holds = false;
        loop {
            self.check_open()?;
            if holds || condition() {
                return Ok(());
            }
            self.check_may_wait()?;
            self.settle();
            let shared = &*self.control.0;
            self.idle.wait(shared, None, self.inbox.longest_sleep(), |_| {
                holds = condition();
                holds || shared.has_requests()
            });
        }
    }

    /// The same for room in channels, whose readers raise a signal here. `look` says what holds it up, if
    /// that reader has started. The error may also be `Deadlock`.
    pub(crate) fn wait_for_readers(
        &mut self,
        mut look: impl FnMut() -> ControlFlow<(), Option<Hold>>,
    ) -> Result<()> {
        loop {
            self.check_open()?;
            let ControlFlow::Continue(hold) = look() else { return Ok(()) };
            self.check_may_wait()?;
            self.settle();
            let noted = hold.as_ref().and_then(|hold| Wait::begin(hold.into(), 0));
            noted.as_ref().inspect(|it| it.prepare()).map_or(Ok(()), Wait::fall_asleep)?;
            let (shared, timeout) = (&*self.control.0, self.inbox.longest_sleep());
            self.idle.wait(shared, None, timeout.min(RECHECK), |_| shared.has_requests());
        }
    }

    pub(crate) fn check_open(&mut self) -> Result<()> {
        self.receive_requests()?;
        if self.status.is_closed() { Err(ErrorKind::Closed.into()) } else { Ok(()) }
    }

    fn check_may_wait(&self) -> Result<()> {
        if self.can_wait() { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
    }
}
