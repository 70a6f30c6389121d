//! A graceful stop, after which no accepted mail is left, and the owner's part in that of a group.

use std::time::Duration;

use super::step::Allowance;
use crate::Result;
use crate::mailbox::callbacks::Hook;
use crate::mailbox::shared::Membership;
use crate::mailbox::{Context, State};

impl<S: State + ?Sized> Context<S> {
    /// Runs the next mail of a loop that is stopping, or completes the stop if there is none.
    #[cold]
    pub(crate) fn advance_stop(
        &mut self,
        state: &mut S::Target<'_>,
        allowance: &mut Allowance,
    ) -> Result<()> {
        self.quiesce();
        self.inbox.seal();
        let Some(work) = self.inbox.find_next(true) else {
            self.run_signals(state, 0)?;
            self.run_hook(Hook::BatchEnd, state)?;
            self.status.end_stop();
            return Ok(());
        };
        self.run_work(state, work)?;
        allowance.spend(1);
        if self.has_waiters() {
            self.settle();
        }
        Ok(())
    }

    /// Comes before any work. If the group is over, it stops the loop instead.
    #[inline(always)]
    pub(crate) fn withdraw_from_wave(&mut self) {
        if std::mem::take(&mut self.winding_down.has_confirmed) && self.membership().withdraw() {
            self.status.begin_stop();
        }
    }

    /// Comes before the loop idles. Whatever keeps it from confirming will wake it again.
    #[cold]
    pub(crate) fn confirm_wave(&mut self) {
        if !self.is_quiet() {
            return;
        }
        let is_disturbed = std::mem::take(&mut self.winding_down.is_disturbed);
        let wave = self.membership().wave(is_disturbed);
        // Only now is all that was sent before this wave sure to be visible.
        if self.is_quiet() {
            self.winding_down.has_confirmed = true;
            self.membership().confirm(wave);
        }
    }

    fn is_quiet(&mut self) -> bool {
        let has_work = self.has_work();
        let shared = &*self.control().0;
        // These may end by waking another member, with no work done here.
        let owes_news = shared.has_open_promises()
            || shared.classes.iter().any(|class| class.ring.depth() > 0)
            || self.inbox.longest_sleep() != Duration::MAX;
        self.winding_down.is_disturbed |= owes_news;
        !has_work && !owes_news
    }

    fn membership(&self) -> &Membership {
        self.control().0.membership.get().expect("it comes before the request")
    }
}

#[cfg(corepost_loom)]
impl Context<()> {
    /// For a model: only what a member of a group does before it works.
    pub fn withdraw(&mut self) {
        self.withdraw_from_wave();
    }

    /// The same for what it does when it runs dry.
    pub fn run_dry(&mut self, has_worked: bool) {
        self.withdraw();
        self.winding_down.is_disturbed |= has_worked;
        self.confirm_wave();
    }
}
