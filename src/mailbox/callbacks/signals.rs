//! The owner's side of signals: registering their callbacks, and calling those that are raised.

use super::agenda::{Agenda, NodeId};
use super::context::{Callback, Context, callback};
use super::mail::State;
use crate::error::dispose;
use crate::mailbox::shared::{FAN_OUT, Flag, Flags, UNREGISTER, request};
use crate::mailbox::{Signal, Work};
use crate::sync::Ordering;
use crate::{ErrorKind, Outcome, Result};

/// How many of the signals that are registered during a pass may join it. Futures that each await the
/// next would otherwise keep it going for ever.
const NEWCOMERS_PER_PASS: u64 = 16;
struct RegisteredSignal<S: State + ?Sized> {
    id: u64,
    /// `None` while it runs.
    callback: Option<Callback<S>>,
}

/// Signals that have a message and are not running are queued by their ids.
pub(crate) struct Signals<S: State + ?Sized> {
    agenda: Agenda<u64, RegisteredSignal<S>>,
    last_id: u64,
}

impl<S: State + ?Sized> Default for Signals<S> {
    fn default() -> Self {
        Self { agenda: Agenda::default(), last_id: 0 }
    }
}

impl<S: State + ?Sized> Signals<S> {
    /// Whether the last pass left a signal at or above `floor` to run.
    #[inline]
    pub(crate) fn any_raised(&self, floor: u16) -> bool {
        self.agenda.first(floor, None).is_some()
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        std::mem::take(&mut self.agenda).into_values().map(dispose).fold(Ok(()), Result::and)
    }

    /// Queues the signals that are marked in `flags`, whose first child has the index `first`.
    #[inline(always)]
    fn collect_below(&mut self, flags: &Flags, first: NodeId) {
        // Ordering: the request, or the mark above, that follows a mark makes it visible.
        if flags.marks.load(Ordering::Relaxed) == 0 {
            return;
        }
        // Ordering: pairs with `Signal::send`.
        let mut marks = flags.marks.swap(0, Ordering::Acquire);
        while marks != 0 {
            let child = marks.trailing_zeros();
            marks &= marks - 1;
            let flag = flags.child(child);
            self.queue_if_raised(first + child, flag);
            if flag.below.children.get().is_some() {
                self.collect_children_of(flag, first + child);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn collect_children_of(&mut self, flag: &Flag, index: NodeId) {
        self.collect_below(&flag.below, (index + 1).saturating_mul(FAN_OUT));
    }

    #[inline(always)]
    fn queue_if_raised(&mut self, index: NodeId, flag: &Flag) {
        let Some(&mut RegisteredSignal { id, callback: Some(_) }) = self.agenda.get_mut(index)
        else {
            return;
        };
        // Ordering: the mark that follows a message makes it visible.
        if flag.message.load(Ordering::Relaxed) >= id {
            self.agenda.enqueue(index, id);
        }
    }

    /// Takes a queued signal's message. Returns its callback to call, or drops it if so asked.
    fn start(&mut self, index: NodeId, id: u64, flag: &Flag) -> Result<Option<Callback<S>>> {
        self.agenda.set_aside(index);
        // Ordering: pairs with `Signal::send`.
        if flag.message.swap(0, Ordering::Acquire) == id + UNREGISTER {
            return dispose(self.agenda.remove(index)).map(|()| None);
        }
        Ok(self.agenda.get_mut(index).and_then(|entry| entry.callback.take()))
    }

    /// Puts a callback back after its call, unless that closed the mailbox.
    fn finish(&mut self, index: NodeId, callback: Callback<S>, flag: &Flag) -> Result<()> {
        let Some(entry) = self.agenda.get_mut(index) else { return dispose(callback) };
        entry.callback = Some(callback);
        // A yield inside the call may have taken its mark.
        self.queue_if_raised(index, flag);
        Ok(())
    }
}

impl<S: State + ?Sized> Drop for Signals<S> {
    fn drop(&mut self) {
        let _ = self.clear();
    }
}

impl<S: State + ?Sized> Context<S> {
    /// Registers `body` until it is [unregistered](Signal::unregister) or the mailbox closes. It may
    /// run in a yield at `floor` or below.
    ///
    /// # Panics
    /// If there is no memory for it, which [`try_signal`](Self::try_signal) returns as an error.
    pub fn signal<R: Outcome>(
        &mut self,
        floor: u16,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Signal {
        if self.status.is_closed() {
            return Signal { control: self.control().clone(), index: None, id: 0 };
        }
        self.try_signal(floor, body).expect("there is no memory for a signal")
    }

    /// As [`signal`](Self::signal), but says if it could not.
    ///
    /// # Errors
    /// `Closed`; `OutOfMemory`.
    pub fn try_signal<R: Outcome>(
        &mut self,
        floor: u16,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Result<Signal> {
        if self.status.is_closed() {
            return Err(ErrorKind::Closed.into());
        }
        self.control().0.signals.make(self.signals.agenda.next_index())?;
        self.signals.last_id += UNREGISTER + 1;
        let (id, callback) = (self.signals.last_id, Some(callback::<S, R>(body)?));
        let index = self.signals.agenda.add(floor, RegisteredSignal { id, callback })?;
        Ok(Signal { control: self.control().clone(), index: Some(index), id })
    }

    /// Calls each raised signal at or above `floor` once, in the order of their registration, and
    /// says whether there was one. One that ends the loop leaves the rest raised.
    pub(crate) fn run_signals(&mut self, state: &mut S::Target<'_>, floor: u16) -> Result<bool> {
        if self.requests & request::SIGNAL == 0 && self.signals.agenda.is_queue_empty() {
            return Ok(false);
        }
        let (mut ran, mut last, exit) = (false, None, self.status.exit());
        let newest = self.signals.last_id + NEWCOMERS_PER_PASS * (UNREGISTER + 1);
        loop {
            let flags = &self.control.0.signals;
            self.signals.collect_below(flags, 0);
            let next = self.signals.agenda.first(floor, last);
            let Some((id, index)) = next.filter(|next| next.0 <= newest) else { break };
            last = Some(id);
            let Some(mut callback) = self.signals.start(index, id, flags.find(index))? else {
                continue;
            };
            self.note_work();
            if self.signals.agenda.is_queue_empty() {
                // So that a long callback does not take its own signal for waiting work.
                self.requests &= !request::SIGNAL;
            }
            let outcome = self.perform(Work::Signal, |cx| callback(state, cx));
            // A yield inside may have ended a pass of its own, and this one may yet be cut short.
            self.requests |= request::SIGNAL;
            let flag = self.control.0.signals.find(index);
            let finished = self.signals.finish(index, callback, flag);
            outcome?;
            finished?;
            if self.status.exit() != exit {
                return Ok(true);
            }
            ran = true;
        }
        if !self.signals.any_raised(self.inbox.deferral().signal_floor()) {
            self.requests &= !request::SIGNAL;
        }
        Ok(ran)
    }
}
