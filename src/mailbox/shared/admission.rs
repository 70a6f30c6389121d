//! Keeping posts out for a while.
//!
//! The owner shuts each ring's gate, as a group does, and pauses each feed. A producer that meets the
//! gate asks [`Shared::admission`]. So a post is either among those that the owner then waits for, or
//! it has not succeeded.

use std::cell::Cell;

use super::control::{Control, Shared};
use crate::sync::{Ordering, fence, per_thread, set_for_now};
use crate::{ErrorKind, Result};

/// Which posts and pushes a mailbox accepts. Those of its own callbacks, other than to a feed, always are.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Admission {
    /// The lowest floor that is accepted.
    pub floor: u16,
    /// What becomes of the rest.
    pub excluded: Excluded,
}

/// What becomes of a post that is not admitted.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Excluded {
    /// As at a full class.
    Waits,
    /// As closed.
    IsRefused,
    /// The same, but it waits during a reprieve; see `Control::set_reprieve`.
    IsRefusedForNow,
}

impl Admission {
    /// As at first.
    pub const ALL: Self = Self { floor: 0, excluded: Excluded::Waits };

    pub(crate) fn to_word(self) -> u32 {
        u32::from(self.floor) << 2 | self.excluded as u32
    }

    fn from_word(word: u32) -> Self {
        let excluded = [Excluded::Waits, Excluded::IsRefused, Excluded::IsRefusedForNow];
        Self { floor: (word >> 2) as u16, excluded: excluded[word as usize & 3] }
    }
}

per_thread!(static IS_IMPATIENT: Cell<bool> = false);

/// Runs `body` so that it is refused where it would wait to be admitted: the mailbox may be waiting for it.
pub fn impatiently<T>(body: impl FnOnce() -> T) -> T {
    let _earlier = set_for_now(&IS_IMPATIENT, true);
    body()
}

impl Shared {
    /// For a thread that has met the gate: whether it may pass, or else `Full` or `Closed`.
    #[cold]
    pub(crate) fn admission(
        &self,
        floor: u16,
        is_own: impl FnOnce() -> bool,
    ) -> Result<(), ErrorKind> {
        // Ordering: pairs with `Ring::shut_gate` and `Hub::refuse_outsiders`.
        fence(Ordering::Acquire);
        // Ordering: that fence makes it fresh, and so does the event's before a sleep.
        let admission = Admission::from_word(self.admission.load(Ordering::Relaxed));
        if self.feeds.is_refusing_all()
            || self.membership.get().is_some_and(|it| !it.admits_this_thread())
        {
            Err(ErrorKind::Closed)
        } else if floor >= admission.floor || is_own() {
            Ok(())
        } else {
            let waits = match admission.excluded {
                // Ordering: it matters only to a post that happens after `set_reprieve`.
                Excluded::IsRefusedForNow if self.has_reprieve.load(Ordering::Relaxed) => true,
                excluded => excluded == Excluded::Waits && !IS_IMPATIENT.with(Cell::get),
            };
            Err(if waits { ErrorKind::Full } else { ErrorKind::Closed })
        }
    }
}

impl Control {
    /// Says whether the owner is about to admit posts again, so that none is refused until it has.
    pub(crate) fn set_reprieve(&self, has_reprieve: bool) {
        // Ordering: see `Shared::admission`.
        self.0.has_reprieve.store(has_reprieve, Ordering::Relaxed);
    }
}
