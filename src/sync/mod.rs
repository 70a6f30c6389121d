//! The one switch between the standard library and loom.
//!
//! Whatever carries a protocol between threads comes from here, so the models in `loom-tests`
//! check the code that ships. Counters that order nothing use `std` directly.

#![allow(unused_imports, reason = "each platform uses its own subset")]

#[cfg(corepost_loom)]
use {loom as backend, model as atomic};
#[cfg(not(corepost_loom))]
use {std as backend, std::sync::atomic};

#[cfg(corepost_loom)]
pub mod model;
#[cfg(not(corepost_loom))]
mod observed;
pub mod observer;
mod owner;
mod per_thread;

pub(crate) use atomic::{Ordering, fence};
pub(crate) use backend::hint::spin_loop;
pub(crate) use backend::sync::{Arc, Condvar, Mutex};
pub(crate) use backend::thread;
#[cfg(corepost_loom)]
pub(crate) use model::OnceLock;
#[cfg(not(corepost_loom))]
pub(crate) use observed::*;
pub use owner::Owner;
pub(crate) use per_thread::{per_thread, set_for_now};
#[cfg(not(corepost_loom))]
pub(crate) use std::sync::OnceLock;
#[cfg(corepost_loom)]
pub(crate) use unreported::*;

/// The same types without their reports to the [`observer`]: for what hands over none of the
/// host's data, and for the ring, which reports each slot by itself.
pub(crate) mod unreported {
    use super::Mutex;
    pub(crate) use super::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
    pub(crate) use super::backend::sync::MutexGuard;

    /// Locks `mutex`, poisoned or not: no lock here guards an invariant that a panic could break.
    pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// As [`unreported::lock`], for a mutex of the standard library, which no model sees.
pub(crate) fn lock_plain<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Whether to spin before sleeping. Under loom a spin adds schedules but no behaviour.
pub(crate) const SPINS: bool = !cfg!(corepost_loom);

/// Whether waits look for deadlock. Only the models of that pay for its steps.
#[cfg(not(corepost_loom))]
pub(crate) const fn finds_deadlocks() -> bool {
    true
}
#[cfg(corepost_loom)]
pub(crate) use model::{finds_deadlocks, lends_tails};

/// Whether a ring lends its tail to a lone producer. The same goes for that.
#[cfg(not(corepost_loom))]
pub(crate) const fn lends_tails() -> bool {
    true
}

/// Stands for raw memory that threads take turns with. Under loom, two touches that no
/// synchronisation orders fail the model; otherwise it is nothing.
#[derive(Default)]
pub(crate) struct Witness(#[cfg(corepost_loom)] loom::cell::UnsafeCell<()>);

#[cfg(corepost_loom)]
#[allow(unsafe_code)]
// SAFETY: it holds no data, and loom checks that its uses are ordered.
unsafe impl Sync for Witness {}

#[cfg(corepost_loom)]
impl std::panic::RefUnwindSafe for Witness {}

impl Witness {
    #[inline(always)]
    pub(crate) fn touch(&self) {
        #[cfg(corepost_loom)]
        self.0.with_mut(|_| ());
    }
}
