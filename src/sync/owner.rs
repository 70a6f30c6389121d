//! Which thread owns something.

use std::sync::atomic::AtomicU64 as PlainU64;

use super::{AtomicU64, Ordering, per_thread};
use crate::error::{Error, ErrorKind, Result};

const NOBODY: u64 = 0;

/// The one thread that may use something, if any may. A thread that exits without releasing it
/// stays the owner: no later thread is ever taken for it.
#[derive(Default)]
pub struct Owner(AtomicU64);

impl Owner {
    /// Whether the calling thread is the owner.
    #[inline(always)]
    pub fn is_this_thread(&self) -> bool {
        // Ordering: a thread finds its own number here only if it put it there.
        self.0.load(Ordering::Relaxed) == Self::this_thread()
    }

    /// Gives `WrongThread` to any other thread. `noun` says what is owned.
    #[inline(always)]
    pub fn check(&self, noun: &str) -> Result<()> {
        if self.is_this_thread() { Ok(()) } else { Err(self.refusal(noun)) }
    }

    /// Makes this thread the owner, if there is none, and says whether it did.
    pub fn claim(&self) -> bool {
        let me = Self::this_thread();
        // Ordering: pairs with `release`, so the new owner sees all that the last one did.
        self.0.compare_exchange(NOBODY, me, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    /// Leaves it with no owner.
    pub fn release(&self) {
        // Ordering: pairs with `claim`.
        self.0.store(NOBODY, Ordering::Release);
    }

    /// A number for the calling thread that is never reused, as its address and its id can be.
    #[inline(always)]
    pub(crate) fn this_thread() -> u64 {
        static NEXT: PlainU64 = PlainU64::new(NOBODY + 1);
        per_thread!(static NUMBER: Cell<u64> = NOBODY);

        NUMBER.with(|number| {
            if number.get() == NOBODY {
                // Ordering: only uniqueness matters.
                number.set(NEXT.fetch_add(1, Ordering::Relaxed));
            }
            number.get()
        })
    }

    /// The number of the owner's thread, or one that no thread has.
    pub(crate) fn thread(&self) -> u64 {
        // Ordering: the caller's fence decides how fresh it is.
        self.0.load(Ordering::Relaxed)
    }

    /// Makes this thread the owner of something that Rust's own rules have already handed to it.
    pub(crate) fn take_over(&self) {
        // Ordering: whatever moved the value here has ordered this after the last owner's use.
        self.0.store(Self::this_thread(), Ordering::Relaxed);
    }

    #[cold]
    fn refusal(&self, noun: &str) -> Error {
        // Ordering: it only chooses the words.
        let is_free = self.0.load(Ordering::Relaxed) == NOBODY;
        let who = if is_free { "no thread" } else { "another thread" };
        Error::new(ErrorKind::WrongThread, format!("{who} owns this {noun}"))
    }
}
