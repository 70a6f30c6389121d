//! How one end of a channel asks the other to wake it.
//!
//! An [`Event`](crate::mailbox::Event) wakes a thread that is asleep. The ends of a channel never
//! sleep on it: each is a task that goes on running mail, and only suspends its default action. So
//! this flag merely decides whether to send that task a request, and the request does the waking.

use crate::sync::{AtomicBool, Ordering, fence};

/// How one end of a channel asks the other to wake it.
#[derive(Default)]
pub struct WakeRequest(AtomicBool);

impl WakeRequest {
    /// Makes the request. The caller then looks at the channel once more.
    #[inline]
    pub fn ask(&self) {
        // Ordering: pairs with the swap in `take`, whose caller can then find the task to wake.
        self.0.store(true, Ordering::Release);
        // Ordering: pairs with the fence in `take`. Either the other end sees this request, or the
        // caller's next look sees what the other end has done.
        fence(Ordering::SeqCst);
    }

    /// Called after sending or receiving: takes the request, if there is one.
    #[inline]
    pub fn take(&self) -> bool {
        // Ordering: pairs with the fence in `ask`.
        fence(Ordering::SeqCst);
        // Ordering: the load only spares a write; the swap pairs with the store in `ask`.
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Acquire)
    }
}
