//! Callbacks that any thread can raise without room.

use super::context::{Callback, callback, dispose};
use super::control::request;
use super::{Context, Control, State};
use crate::sync::{Arc, AtomicBool, Ordering};
use crate::{Outcome, Result};

/// Raises a callback that was registered with [`Context::signal`].
#[derive(Clone)]
pub struct Signal {
    raised: Arc<AtomicBool>,
    control: Control,
}

impl Signal {
    /// Has the owner call the callback, ahead of waiting mail. This never fails, waits or allocates.
    ///
    /// Raises coalesce: one call follows any number of them, and sees all that was written before
    /// them. Once the mailbox is closed, raising does nothing.
    pub fn raise(&self) {
        // Ordering: pairs with `run_signals`. A swap, not a store, so that the owner acquires from
        // every raise that it answers.
        self.raised.swap(true, Ordering::Release);
        // Even if it was raised already: that thread may be stopped just here.
        self.control.0.request(request::SIGNAL);
    }
}

impl std::fmt::Debug for Signal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Signal").finish_non_exhaustive()
    }
}

struct Entry<S: State + ?Sized> {
    raised: Arc<AtomicBool>,
    floor: u16,
    /// `None` while it runs.
    callback: Option<Callback<S>>,
}

impl<S: State + ?Sized> Entry<S> {
    fn is_raised(&self) -> bool {
        // Ordering: the request that follows a raise makes it visible.
        self.raised.load(Ordering::Relaxed)
    }

    fn may_run(&self, floor: u16) -> bool {
        self.floor >= floor && self.callback.is_some()
    }
}

pub(super) struct Signals<S: State + ?Sized>(Vec<Entry<S>>);

impl<S: State + ?Sized> Default for Signals<S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<S: State + ?Sized> Signals<S> {
    pub(super) fn any_raised(&self, floor: u16) -> bool {
        self.0.iter().any(|entry| entry.may_run(floor) && entry.is_raised())
    }

    pub(super) fn clear(&mut self) -> Result<()> {
        self.0.drain(..).map(dispose).fold(Ok(()), Result::and)
    }
}

impl<S: State + ?Sized> Drop for Signals<S> {
    fn drop(&mut self) {
        let _ = self.clear();
    }
}

impl<S: State + ?Sized> Context<S> {
    /// Registers `body` until the mailbox closes. It may run in a yield at `floor` or below.
    pub fn signal<R: Outcome>(
        &mut self,
        floor: u16,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Signal {
        let raised = Arc::new(AtomicBool::new(false));
        if !self.is_closed() {
            let callback = Some(callback::<S, R>(body));
            self.signals.0.push(Entry { raised: Arc::clone(&raised), floor, callback });
        }
        Signal { raised, control: self.control().clone() }
    }

    /// Calls each raised signal at or above `floor` once, and says whether there was one. One
    /// that ends the loop leaves the rest raised.
    pub(super) fn run_signals(&mut self, state: &mut S::Target<'_>, floor: u16) -> Result<bool> {
        if self.requests & request::SIGNAL == 0 {
            return Ok(false);
        }
        let (mut ran, mut index, exit) = (false, 0, self.exit);
        // The request stands until the end, so a callback that yields or fails strands no other.
        while let Some(entry) = self.signals.0.get_mut(index) {
            if entry.floor >= floor
                && entry.is_raised()
                && let Some(mut callback) = entry.callback.take()
            {
                // Ordering: pairs with `Signal::raise`.
                entry.raised.swap(false, Ordering::Acquire);
                let outcome = self.perform(|cx| callback(state, cx));
                match self.signals.0.get_mut(index) {
                    Some(entry) => entry.callback = Some(callback),
                    None => return outcome.and(dispose(callback)).map(|()| true),
                }
                outcome?;
                if self.exit != exit {
                    return Ok(true);
                }
                ran = true;
            }
            index += 1;
        }
        if !self.signals.0.iter().any(Entry::is_raised) {
            self.requests &= !request::SIGNAL;
        }
        Ok(ran)
    }
}
