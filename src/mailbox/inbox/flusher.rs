//! The owner's side of a flush.

use super::queues::Inbox;
use super::search::TailSnapshot;
use crate::mailbox::shared::Flushes;
use crate::sync::Ordering;

#[derive(Default)]
pub(crate) struct Flusher {
    /// The highest number noted.
    noted: u64,
    /// What must run before `noted` is answered, if it has not been.
    awaited: Option<TailSnapshot>,
}

impl Flusher {
    #[inline(always)]
    pub(crate) fn is_awaited(&self) -> bool {
        self.awaited.is_some()
    }

    /// Answers the flushes that are complete.
    #[inline]
    pub(crate) fn answer<H: Send + 'static>(&mut self, flushes: &Flushes, inbox: &mut Inbox<H>) {
        if let Some(snapshot) = &self.awaited {
            if !inbox.has_finished(snapshot) {
                return;
            }
            self.complete(flushes);
        }
        // Ordering: pairs with `Control::ask_for_flush`.
        let asked = flushes.asked.load(Ordering::Acquire);
        if asked != self.noted {
            self.noted = asked;
            let snapshot = self.awaited.insert(inbox.snapshot());
            if inbox.has_finished(snapshot) {
                self.complete(flushes);
            }
        }
    }

    #[cold]
    fn complete(&mut self, flushes: &Flushes) {
        self.awaited = None;
        // Ordering: pairs with `Control::outcome_of_flush`.
        flushes.done.store(self.noted, Ordering::Release);
        flushes.answered.notify_all();
    }
}
