//! A task's graceful stop: a finish after which no accepted mail is left.

use super::step::Allowance;
use crate::Result;
use crate::mailbox::callbacks::Hook;
use crate::mailbox::shared::request;
use crate::mailbox::{Context, Control, State};
use crate::sync::Ordering;

impl Control {
    /// Has the loop end its default action, refuse posts, and run every accepted mail and any raised
    /// signals. It then returns [`Exit::Finished`](super::Exit::Finished), with the mailbox quiesced.
    pub(crate) fn stop(&self) {
        self.0.request(request::FINISH | request::STOP);
    }

    /// Whether the mailbox was dropped, not closed, while it held accepted mail.
    pub(crate) fn was_dropped_with_mail(&self) -> bool {
        // Ordering: the answer matters only to the thread that dropped it.
        self.0.dropped_with_mail.load(Ordering::Relaxed)
    }
}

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
            self.stopping = false;
            return Ok(());
        };
        self.run_work(state, work)?;
        allowance.spend(1);
        if self.has_waiters() {
            self.settle();
        }
        Ok(())
    }
}
