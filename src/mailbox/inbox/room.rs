//! Telling blocked producers of the room that has come back.

use std::time::Duration;

use super::queues::Inbox;
use crate::mailbox::MAX_CLASSES;
use crate::wait::Line;

impl<H: Send + 'static> Inbox<H> {
    /// The room that has come back since blocked producers were last told.
    #[inline]
    fn unannounced_room(&self, class: usize) -> u64 {
        self.readers[class].room_returned() - self.announced_room[class]
    }

    #[inline]
    pub(crate) fn has_room_to_announce(&self) -> bool {
        (0..self.readers.len()).any(|class| self.unannounced_room(class) > 0)
    }

    /// Whether so much room has come back in `class` that waking its producers is worth the call.
    pub(crate) fn has_much_room_to_announce(&self, class: usize) -> bool {
        self.unannounced_room(class) * 4 >= self.control.0.classes[class].ring.capacity()
    }

    /// Whether a producer is asleep for want of room. One that is about to be sends a request.
    #[inline]
    pub(crate) fn has_blocked_producers(&self) -> bool {
        self.control.0.classes.iter().any(|class| !class.room.is_empty())
    }

    /// Wakes the producers that wait for the room that has come back. A mail's room is free as
    /// soon as it has run; only the sleepers need telling.
    #[inline]
    pub(crate) fn announce_room(&mut self) {
        for (index, reader) in (0..MAX_CLASSES).zip(&mut self.readers) {
            let announced = &mut self.announced_room[index];
            let returned = reader.room_returned() - *announced;
            if returned > 0 {
                *announced += returned;
                reader.allow_skipping_fences();
            } else if !self.lines[index].is_calling() {
                continue;
            }
            let room = &self.control.0.classes[index].room;
            self.lines[index].call(room, returned, || reader.free_room());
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
