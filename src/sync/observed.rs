//! Atomics and a lock guard that report their own ordering to the [`observer`].

#![allow(dead_code, reason = "every type gets every operation")]

use std::ops::{Deref, DerefMut};

use super::Ordering::{self, AcqRel, Acquire, Release, SeqCst};
use super::{Mutex, observer, unreported};

/// Performs `operation` on `point`, and reports what `order` makes of it.
#[inline(always)]
fn ordered<P, T>(point: &P, order: Ordering, operation: impl FnOnce() -> T) -> T {
    if matches!(order, Release | AcqRel | SeqCst) {
        observer::release(point);
    }
    let value = operation();
    if matches!(order, Acquire | AcqRel | SeqCst) {
        observer::acquire(point);
    }
    value
}

/// The weakest ordering that covers both outcomes of a conditional update.
#[inline(always)]
fn either(success: Ordering, failure: Ordering) -> Ordering {
    match (success, failure) {
        (_, Ordering::Relaxed) => success,
        (Ordering::Relaxed | Acquire, _) => Acquire,
        _ => AcqRel,
    }
}

macro_rules! atomic {
    ($name:ident, $value:ty, $($update:ident),+) => {
        #[derive(Debug, Default)]
        pub(crate) struct $name(unreported::$name);

        impl $name {
            pub(crate) const fn new(value: $value) -> Self {
                Self(unreported::$name::new(value))
            }

            #[inline(always)]
            pub(crate) fn load(&self, order: Ordering) -> $value {
                ordered(self, either(Ordering::Relaxed, order), || self.0.load(order))
            }

            #[inline(always)]
            pub(crate) fn store(&self, value: $value, order: Ordering) {
                ordered(self, order, || self.0.store(value, order));
            }

            $(#[inline(always)]
            pub(crate) fn $update(&self, value: $value, order: Ordering) -> $value {
                ordered(self, order, || self.0.$update(value, order))
            })+

            #[inline(always)]
            pub(crate) fn compare_exchange(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let exchange = || self.0.compare_exchange(current, new, success, failure);
                ordered(self, either(success, failure), exchange)
            }

            #[inline(always)]
            pub(crate) fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                // The standard library's loop is often not inlined, and then tests its orderings as it runs.
                let mut current = self.load(failure);
                while let Some(new) = update(current) {
                    match self.compare_exchange(current, new, success, failure) {
                        Ok(_) => return Ok(current),
                        Err(other) => current = other,
                    }
                }
                Err(current)
            }
        }
    };
}

atomic!(AtomicBool, bool, swap, fetch_and, fetch_or);
atomic!(AtomicU8, u8, swap, fetch_and, fetch_or, fetch_add, fetch_sub, fetch_max);
atomic!(AtomicU32, u32, swap, fetch_and, fetch_or, fetch_add, fetch_sub, fetch_max);
atomic!(AtomicU64, u64, swap, fetch_and, fetch_or, fetch_add, fetch_sub, fetch_max);
atomic!(AtomicUsize, usize, swap, fetch_and, fetch_or, fetch_add, fetch_sub, fetch_max);

pub(crate) struct MutexGuard<'a, T> {
    guard: unreported::MutexGuard<'a, T>,
    mutex: &'a Mutex<T>,
}

/// Locks `mutex`, as [`unreported::lock`] does.
#[inline(always)]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let guard = unreported::lock(mutex);
    observer::acquire(mutex);
    MutexGuard { guard, mutex }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        observer::release(self.mutex);
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
