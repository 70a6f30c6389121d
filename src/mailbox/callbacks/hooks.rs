//! Callbacks at the end of a batch, and before the loop idles.

use super::context::{Callback, Context, callback};
use super::mail::State;
use crate::error::dispose;
use crate::mailbox::Work;
use crate::{ErrorKind, Outcome, Result};

#[derive(Clone, Copy)]
pub(crate) enum Hook {
    BatchEnd,
    Idle,
}

/// Each hook is due once work has been done since it last ran.
pub(crate) struct Hooks<S: State + ?Sized> {
    /// `None` while it runs.
    callbacks: [Option<Callback<S>>; 2],
    has_work_for: [bool; 2],
}

impl<S: State + ?Sized> Default for Hooks<S> {
    fn default() -> Self {
        Self { callbacks: [None, None], has_work_for: [false, true] }
    }
}

impl<S: State + ?Sized> Hooks<S> {
    /// A mail, a feed's handler, a signal or a timer is running or has run.
    #[inline(always)]
    pub(crate) fn note_batch(&mut self) {
        self.has_work_for = [true; 2];
    }

    #[inline(always)]
    pub(crate) fn note_action(&mut self) {
        self.has_work_for[Hook::Idle as usize] = true;
    }

    #[inline(always)]
    pub(crate) fn is_due(&self, hook: Hook) -> bool {
        self.callbacks[hook as usize].is_some() && self.has_work_for[hook as usize]
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        std::mem::take(&mut self.callbacks).into_iter().map(dispose).fold(Ok(()), Result::and)
    }
}

impl<S: State + ?Sized> Drop for Hooks<S> {
    fn drop(&mut self) {
        let _ = self.clear();
    }
}

impl<S: State + ?Sized> Context<S> {
    /// Calls `body` after each batch of mail, feeds, signals and timers, in place of any earlier
    /// hook. It also follows the last mail of a graceful stop or a drain, so work that mail leaves
    /// for it, such as a commit, is never lost. It does not run in a yield, or after a close.
    ///
    /// # Errors
    /// `Closed`; `OutOfMemory`.
    pub fn on_batch_end<R: Outcome>(
        &mut self,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Result<()> {
        self.set_hook(Hook::BatchEnd, callback::<S, R>(body)?)
    }

    /// Calls `body` when the loop has run out of work, before it waits or a step reports that it is
    /// idle, in place of any earlier hook. It runs again only after further work.
    ///
    /// # Errors
    /// `Closed`; `OutOfMemory`.
    pub fn on_idle<R: Outcome>(
        &mut self,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Result<()> {
        self.set_hook(Hook::Idle, callback::<S, R>(body)?)
    }

    fn set_hook(&mut self, hook: Hook, callback: Callback<S>) -> Result<()> {
        if self.status.is_closed() {
            return Err(ErrorKind::Closed.into());
        }
        self.hooks.callbacks[hook as usize] = Some(callback);
        Ok(())
    }

    /// Calls the hook if it is due.
    #[inline(always)]
    pub(crate) fn run_hook(&mut self, hook: Hook, state: &mut S::Target<'_>) -> Result<()> {
        if self.hooks.is_due(hook) { self.call_hook(hook as usize, state) } else { Ok(()) }
    }

    #[inline(never)]
    fn call_hook(&mut self, hook: usize, state: &mut S::Target<'_>) -> Result<()> {
        let Some(mut callback) = self.hooks.callbacks[hook].take() else { return Ok(()) };
        self.hooks.has_work_for[hook] = false;
        self.winding_down.is_disturbed = true;
        let outcome = self.perform(Work::Callback, |cx| callback(state, cx));
        if self.status.is_closed() || self.hooks.callbacks[hook].is_some() {
            return outcome.and(dispose(callback));
        }
        self.hooks.callbacks[hook] = Some(callback);
        outcome
    }
}
