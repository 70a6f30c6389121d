//! Lets one thread end another's sleep without knowing what that thread is waiting for.
//!
//! A thread that runs under an [`Interrupt`] leaves the address of its futex there while it
//! sleeps. Whoever raises the interrupt wakes that futex, and the sleeper keeps it alive until then.

use std::cell::Cell;
use std::ptr;
use std::time::Duration;

use super::Futex;
use crate::ErrorKind;
use crate::sync::unreported::AtomicUsize;
use crate::sync::{Ordering, Witness, per_thread, set_for_now};

const RAISED: usize = 1;

/// Once it is raised, it ends every sleep of the thread that runs under it.
#[derive(Default)]
pub(crate) struct Interrupt {
    /// The address of the futex being slept on, or 0, and [`RAISED`].
    state: AtomicUsize,
    /// Moves when the raiser has finished with that address.
    let_go: Futex,
    borrowed_futex: Witness,
}

/// One of the interrupts that a thread runs under. They form a list on its stack.
struct InterruptScope {
    interrupt: *const Interrupt,
    outer: *const InterruptScope,
}

per_thread!(static INNERMOST: Cell<*const InterruptScope> = ptr::null());

impl Interrupt {
    /// Ends the present sleep and every later one. This never waits.
    pub(crate) fn raise(&self) {
        // Ordering: pairs with the first exchange in `watch`, so the futex exists here.
        let state = self.state.fetch_or(RAISED, Ordering::Acquire);
        if state != 0 && state & RAISED == 0 {
            self.borrowed_futex.touch();
            // SAFETY: `watch` put the address there, and does not return until it is cleared.
            unsafe { &*ptr::with_exposed_provenance::<Futex>(state) }.wake_all();
            // Ordering: pairs with `wait_for_raiser`, so the futex is freed only after this.
            self.state.swap(RAISED, Ordering::Release);
            self.let_go.wake_all();
        }
    }

    /// Runs `body` under `interrupt`, if there is one, and any that the thread is under already.
    #[inline(always)]
    pub(crate) fn cover<T>(interrupt: Option<&Self>, body: impl FnOnce() -> T) -> T {
        let outer = INNERMOST.with(Cell::get);
        let scope = interrupt.map(|interrupt| InterruptScope { interrupt, outer });
        let _outer = set_for_now(&INNERMOST, scope.as_ref().map_or(outer, ptr::from_ref));
        body()
    }

    /// Whether the calling thread is running under it, and no other inside that.
    pub(crate) fn is_innermost(&self) -> bool {
        // SAFETY: a scope is in the list only while `cover` runs.
        unsafe { INNERMOST.with(Cell::get).as_ref() }.is_some_and(|it| ptr::eq(it.interrupt, self))
    }

    /// Calls `sleep`, which sleeps on `futex`, unless this is raised already.
    fn watch(&self, futex: &Futex, sleep: impl FnOnce() -> bool) -> bool {
        let address = ptr::from_ref(futex).expose_provenance();
        self.borrowed_futex.touch();
        // Ordering: pairs with `raise`. A failure reads nothing further.
        match self.state.compare_exchange(0, address, Ordering::Release, Ordering::Relaxed) {
            Ok(_) => {}
            // The thread is under this interrupt twice.
            Err(state) if state == address => return sleep(),
            Err(_) => return false,
        }
        let slept = sleep();
        // Ordering: if this succeeds, no other thread has seen the address.
        if self.state.compare_exchange(address, 0, Ordering::Relaxed, Ordering::Relaxed).is_err() {
            self.wait_for_raiser();
        }
        self.borrowed_futex.touch();
        slept
    }

    #[cold]
    fn wait_for_raiser(&self) {
        // Ordering: pairs with the swap in `raise`. It is a write so as to read the latest value.
        while self.state.fetch_or(RAISED, Ordering::Acquire) != RAISED {
            self.let_go.wait(super::FIRST_FUTEX_VALUE, Duration::MAX);
        }
    }
}

/// Runs `body` under no interrupt: for clean-up, and for waits that something's lifetime needs.
pub(crate) fn uninterrupted<T>(body: impl FnOnce() -> T) -> T {
    let _outer = set_for_now(&INNERMOST, ptr::null());
    body()
}

/// As [`Futex::wait`], but an interrupt ends it early, and from then on it answers `Cancelled`.
pub(crate) fn sleep(futex: &Futex, seen: u32, timeout: Duration) -> Result<(), ErrorKind> {
    fn under(scope: *const InterruptScope, futex: &Futex, seen: u32, timeout: Duration) -> bool {
        // SAFETY: a scope is in the list only while `cover` runs, which borrows its interrupt.
        match unsafe { scope.as_ref().map(|scope| (&*scope.interrupt, scope.outer)) } {
            Some((interrupt, outer)) => {
                interrupt.watch(futex, || under(outer, futex, seen, timeout))
            }
            None => {
                futex.wait(seen, timeout);
                true
            }
        }
    }
    under(INNERMOST.with(Cell::get), futex, seen, timeout).then_some(()).ok_or(ErrorKind::Cancelled)
}
