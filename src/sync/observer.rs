//! Tells a race detector in the host how the library's threads synchronise.
//!
//! ThreadSanitizer sees the host's code and its calls to libc, but not the atomics of a library
//! that was built without it. It would take every hand-over of the host's data for a race.

#![cfg_attr(any(not(target_os = "linux"), miri), allow(dead_code, reason = "nothing installs one"))]

use std::ffi::{c_char, c_int};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// A race detector's entry points, which gcc's runtime and clang's share. Addresses only name the
/// points at which threads meet.
pub(crate) struct Observer {
    /// All that this thread has done comes before a later `acquire` of `address`.
    pub release: Edge,
    pub acquire: Edge,
    /// These stop and resume watching this thread's memory accesses. Pairs nest.
    pub ignore_begin: Annotation,
    pub ignore_end: Annotation,
}

pub(crate) type Edge = extern "C" fn(address: usize);
pub(crate) type Annotation = extern "C" fn(file: FileName, line: c_int);

/// A C string, so that any call of an [`Annotation`] is safe.
#[repr(transparent)]
pub(crate) struct FileName(*const c_char);
const FILE: FileName = FileName(c"corepost".as_ptr());

static OBSERVER: OnceLock<Observer> = OnceLock::new();
/// Keeps the cost without an observer to a plain load and a branch.
static OBSERVED: AtomicBool = AtomicBool::new(false);

/// Call it before the library is used.
pub(crate) fn install(observer: Observer) {
    OBSERVER.get_or_init(|| observer);
    // Ordering: `OBSERVER` orders its own contents.
    OBSERVED.store(true, Ordering::Relaxed);
}

#[inline(always)]
pub(crate) fn is_installed() -> bool {
    // Ordering: see `install`.
    OBSERVED.load(Ordering::Relaxed)
}

#[inline(always)]
fn tell(message: impl FnOnce(&Observer)) {
    #[cold]
    #[inline(never)]
    fn deliver(message: impl FnOnce(&Observer)) {
        if let Some(observer) = OBSERVER.get() {
            message(observer);
        }
    }
    if is_installed() {
        deliver(message);
    }
}

/// Call it just before handing over through `point`.
#[inline(always)]
pub fn release<T: ?Sized>(point: &T) {
    let address = std::ptr::from_ref(point).addr();
    tell(move |observer| (observer.release)(address));
}

/// Call it just after taking over through `point`.
#[inline(always)]
pub fn acquire<T: ?Sized>(point: &T) {
    let address = std::ptr::from_ref(point).addr();
    tell(move |observer| (observer.acquire)(address));
}

/// Hides `body` from the observer. It is for giving back memory or a descriptor whose users only
/// a reference count has ordered. `body` must not unwind or call the host.
#[inline(always)]
pub fn unobserved<T>(body: impl FnOnce() -> T) -> T {
    tell(|observer| (observer.ignore_begin)(FILE, 0));
    let value = body();
    tell(|observer| (observer.ignore_end)(FILE, 0));
    value
}

/// A counted reference that reports its own end. The `Drop` of `T` calls [`acquire`] on itself,
/// and so comes after all that each holder did.
pub struct Share<T: ?Sized>(pub Arc<T>);

impl<T: ?Sized> Clone for Share<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: ?Sized> Deref for Share<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.0
    }
}

impl<T: ?Sized> Drop for Share<T> {
    fn drop(&mut self) {
        release::<T>(&self.0);
    }
}
