//! Where a future leaves its waker for whoever will wake it.

use std::cell::UnsafeCell;
use std::task::Waker;

use crate::error::catch;
use crate::sync::unreported::AtomicBool;
use crate::sync::{Ordering, Witness};

/// Holds the waker of one future at a time. Nobody waits for it: whoever finds it in use gives up.
#[derive(Default)]
pub(crate) struct WakerSlot {
    is_in_use: AtomicBool,
    waker: UnsafeCell<Option<Waker>>,
    witness: Witness,
}

// SAFETY: only the thread that has set `is_in_use` touches the waker.
unsafe impl Sync for WakerSlot {}
// No user code runs while the slot is in use.
impl std::panic::RefUnwindSafe for WakerSlot {}

impl WakerSlot {
    /// Leaves a clone of `waker`. If the slot is in use, it wakes the future for another try.
    pub(crate) fn set(&self, waker: &Waker) {
        if !self.swap(&mut Some(waker.clone())) {
            waker.wake_by_ref();
        }
    }

    /// Takes the waker. If the slot is in use, either another thread is taking it, or the future is
    /// setting it and will then look again at what it waits for.
    pub(crate) fn take(&self) -> Option<Waker> {
        let mut waker = None;
        self.swap(&mut waker);
        waker
    }

    /// Wakes the future. A panic in its runtime must not reach whoever had only news for it.
    pub(crate) fn wake(&self) {
        if let Some(waker) = self.take() {
            let _ = catch(|| waker.wake());
        }
    }

    fn swap(&self, waker: &mut Option<Waker>) -> bool {
        // Ordering: pairs with the store below.
        if self.is_in_use.swap(true, Ordering::Acquire) {
            return false;
        }
        self.witness.touch();
        // SAFETY: this thread has set `is_in_use`.
        std::mem::swap(unsafe { &mut *self.waker.get() }, waker);
        // Ordering: pairs with the swap above.
        self.is_in_use.store(false, Ordering::Release);
        true
    }
}
