//! Telling blocked producers of the room that has come back.

use std::time::Duration;

use super::queues::Inbox;
use crate::mailbox::MAX_CLASSES;
use crate::wait::Line;

impl<H: Send + 'static> Inbox<H> {
    #[inline]
    pub(crate) fn has_room_to_announce(&self) -> bool {
        self.readers.iter().any(|reader| reader.unannounced_room() > 0)
    }

    /// Whether so much room has come back in `class` that waking its producers is worth the call.
    pub(crate) fn has_much_room_to_announce(&self, class: usize) -> bool {
        self.readers[class].unannounced_room() * 4 >= self.control.0.classes[class].ring.capacity()
    }

    /// Whether a producer is asleep for want of room. One that is about to be sends a request.
    #[inline]
    pub(crate) fn has_blocked_producers(&self) -> bool {
        self.control.0.classes.iter().any(|class| !class.room.is_empty())
    }

    /// Wakes the producers that wait for the room that has come back. A mail's room is free as
    /// soon as it has run; only the sleepers need telling.
    #[inline(always)]
    pub(crate) fn announce_room(&mut self) {
        if self.is_calling || self.feeds.is_calling() || self.has_room_to_announce() {
            self.call_producers();
        }
    }

    #[inline(never)]
    fn call_producers(&mut self) {
        self.is_calling = false;
        for (index, reader) in (0..MAX_CLASSES).zip(&mut self.readers) {
            let returned = reader.announce_room();
            if returned > 0 {
                reader.allow_skipping_fences();
            } else if !self.lines[index].is_calling() {
                continue;
            }
            let room = &self.control.0.classes[index].room;
            self.lines[index].call(room, returned, || reader.free_room());
            self.is_calling |= self.lines[index].is_calling();
        }
        self.feeds.call_again();
    }

    /// How long the owner may sleep: it must see to room that a woken producer leaves unclaimed.
    #[inline]
    pub(crate) fn longest_sleep(&self) -> Duration {
        let lines = &self.lines[..self.readers.len()];
        lines
            .iter()
            .filter_map(Line::next_call)
            .chain(self.feeds.next_call())
            .min()
            .unwrap_or(Duration::MAX)
    }
}
