//! The one way in which user code is called.

use super::context::Context;
use super::mail::State;
use crate::error::catch;
use crate::mailbox::{Function, Work};
use crate::{Error, Result};

impl<S: State + ?Sized> Context<S> {
    /// Whether a watchdog reads its activity.
    pub(crate) fn is_watched(&self) -> bool {
        self.control().0.is_watched.get() != 0
    }

    /// Calls user code once: under the guard, in sight of the watchdog, and with a panic turned into
    /// an error.
    #[inline(always)]
    pub(crate) fn perform(
        &mut self,
        work: Work,
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.perform_as(move || (work, 0, None), action)
    }

    /// The same for work that has a class, and perhaps a function.
    #[inline(always)]
    pub(crate) fn perform_as(
        &mut self,
        describe: impl FnOnce() -> (Work, usize, Option<Function>),
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.is_wrapped {
            self.perform_wrapped(describe, action)
        } else {
            Error::catch(|| action(self))
        }
    }

    #[inline(never)]
    fn perform_wrapped(
        &mut self,
        describe: impl FnOnce() -> (Work, usize, Option<Function>),
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer = self.is_watched().then(|| {
            let (work, class, function) = describe();
            self.control().meters().activity.begin(work, class, function)
        });
        let outcome = match self.guard {
            Some(_) => self.perform_guarded(action),
            None => Error::catch(|| action(self)),
        };
        outer.inspect(|&outer| self.control().meters().activity.replace(outer));
        outcome
    }

    #[inline(always)]
    fn perform_guarded(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let guard = self.guard.take();
        let (mut action, mut outcome) = (Some(action), Ok(()));
        let mut once = || {
            if let Some(action) = action.take() {
                outcome = Error::catch(|| action(self));
            }
        };
        let held = catch(|| guard.iter().for_each(|guard| guard.hold(&mut once)));
        // A mail runs exactly once, even if the guard fails to call it.
        once();
        self.guard = guard;
        outcome.and(held)
    }
}
