//! Changing which posts are admitted, and running exactly those that were accepted before.

use crate::Result;
use crate::mailbox::inbox::TailSnapshot;
use crate::mailbox::{Admission, Context, State};
use crate::sync::{Ordering, fence};

/// The work at or above a floor that had been accepted at one moment.
#[derive(Clone, Copy)]
pub struct Accepted {
    end: TailSnapshot,
    floor: u16,
}

/// What came of running some of that.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Catching {
    /// One mail, or one slice of a feed.
    Ran,
    /// All that is left is a post that has not finished, or an open reservation.
    Waiting,
    /// None is left.
    Done,
}

impl<S: State + ?Sized> Context<S> {
    /// Changes what is accepted, and returns the work from `floor` up that has been so far. No feed's
    /// handler may be running.
    pub(crate) fn admit(&mut self, admission: Admission, floor: u16) -> Accepted {
        if admission == Admission::ALL {
            // First, or an admitted push would be taken back and tried again until then.
            self.inbox.feeds.pause_below(0);
        }
        let shared = &*self.control.0;
        // Ordering: published by what follows; see `Shared::admission`.
        shared.admission.store(admission.to_word(), Ordering::Relaxed);
        if admission == Admission::ALL {
            shared.classes.iter().for_each(|class| class.ring.open_gate());
            shared.feeds.accept_pushes();
            // Ordering: pairs with the fences in `refuse_outsiders`, so a group or a close that this
            // has undone is seen here.
            fence(Ordering::SeqCst);
        }
        if admission != Admission::ALL
            || shared.membership.get().is_some()
            || shared.feeds.is_refusing_all()
        {
            shared.refuse_outsiders();
        }
        if admission != Admission::ALL {
            self.inbox.feeds.pause_below(admission.floor);
        }
        shared.wake_producers();
        Accepted { end: self.inbox.snapshot(), floor }
    }

    /// Runs the next piece of that work.
    pub(crate) fn run_accepted(
        &mut self,
        state: &mut S::Target<'_>,
        accepted: &Accepted,
    ) -> Result<Catching> {
        match self.inbox.find_before(accepted.floor, &accepted.end) {
            Some(work) => self.run_work(state, work).map(|()| Catching::Ran),
            None if self.inbox.has_hole_before(&accepted.end) => Ok(Catching::Waiting),
            None => Ok(Catching::Done),
        }
    }
}
