//! Seeing to the threads that wait for the owner.

use crate::mailbox::{Context, State};
use crate::sync::SPINS;

impl<S: State + ?Sized> Context<S> {
    /// Whether anyone is waiting for room, a flush or a descriptor. Serving them within a batch only
    /// brings forward what the batch's end does, so the models leave that out.
    #[inline(always)]
    pub(crate) fn has_waiters(&self) -> bool {
        SPINS
            && (self.inbox.has_blocked_producers()
                || self.flusher.is_awaited()
                || !self.watches.is_empty())
    }

    /// Wakes the threads whose room has come back or whose flush is complete.
    pub(crate) fn settle(&mut self) {
        // In this order, as looking for a flush's mail can turn up an abandoned slot.
        self.answer_flushes();
        self.inbox.announce_room();
    }

    #[inline]
    pub(crate) fn answer_flushes(&mut self) {
        if !self.status.is_closed() {
            self.flusher.answer(&self.control.0.flushes, &mut self.inbox);
        }
    }

    pub(crate) fn has_work(&mut self) -> bool {
        self.has_requests() || self.inbox.has_mail(true) || self.inbox.has_room_to_announce()
    }
}
