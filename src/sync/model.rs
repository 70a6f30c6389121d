//! loom's atomics as the models see them: a thread can be held before any operation, fences can
//! be left out, and a gap in loom's search is closed.
//!
//! loom tries a write earlier only if it races with the *last* access to that atomic. A writer that
//! loads first thus hides the loads of other threads, and real schedules are never tried. So each
//! load here also touches a marker of its own, and a write touches the marker of each hidden
//! load. That is a race which loom does see, and it synchronises nothing.

#![allow(missing_docs, reason = "the methods are those of the standard atomics")]

use std::cell::{Cell, RefCell};
pub use std::sync::atomic::Ordering;

use loom::sync::Condvar as Marker;
use loom::thread::{self, ThreadId};

type Hook = Box<dyn FnMut()>;

// All the threads of one model share a real thread, and so these.
thread_local! {
    static FENCES: Cell<bool> = const { Cell::new(true) };
    static FINDS_DEADLOCKS: Cell<bool> = const { Cell::new(false) };
    static LENDS_TAILS: Cell<bool> = const { Cell::new(false) };
    static LOADS: RefCell<Vec<Loads>> = const { RefCell::new(Vec::new()) };
    static HOOK: RefCell<Option<(ThreadId, Hook)>> = const { RefCell::new(None) };
    static HOOK_OF_ALL: RefCell<Option<Hook>> = const { RefCell::new(None) };
}

/// Turns the full fences on or off. In loom each `SeqCst` fence acquires from all earlier ones, which
/// can hide a missing ordering from a model that does not need them.
pub fn set_fences(enabled: bool) {
    FENCES.set(enabled);
}

/// Turns the search for circles of waiting threads on or off.
pub fn set_finds_deadlocks(enabled: bool) {
    FINDS_DEADLOCKS.set(enabled);
}

pub(crate) fn finds_deadlocks() -> bool {
    FINDS_DEADLOCKS.get()
}

/// Has a ring lend its tail to any producer as soon as it can, or never.
pub fn set_lends_tails(enabled: bool) {
    LENDS_TAILS.set(enabled);
}

pub(crate) fn lends_tails() -> bool {
    LENDS_TAILS.get()
}

/// Runs `body`, and calls `hook` before each of its steps: an atomic operation or a system call.
pub fn before_each_step<T>(hook: impl FnMut() + 'static, body: impl FnOnce() -> T) -> T {
    HOOK.set(Some((thread::current().id(), Box::new(hook))));
    let result = body();
    HOOK.set(None);
    result
}

/// The same for the steps of all threads. This `hook` must not let another thread run.
pub fn before_each_step_of_all<T>(hook: impl FnMut() + 'static, body: impl FnOnce() -> T) -> T {
    HOOK_OF_ALL.set(Some(Box::new(hook)));
    let result = body();
    HOOK_OF_ALL.set(None);
    result
}

/// Announces a step of the calling thread, which it returns.
pub(crate) fn step() -> ThreadId {
    HOOK_OF_ALL.with_borrow_mut(|hook| hook.iter_mut().for_each(|hook| hook()));
    let me = thread::current().id();
    if let Some((_, mut hook)) = HOOK.with_borrow_mut(|hook| hook.take_if(|hook| hook.0 == me)) {
        hook();
        HOOK.set(Some((me, hook)));
    }
    me
}

pub fn fence(ordering: Ordering) {
    let is_one_way = matches!(ordering, Ordering::Acquire | Ordering::Release);
    if is_one_way || FENCES.get() && ordering != Ordering::Relaxed {
        loom::sync::atomic::fence(ordering);
    }
}

/// Forgets the atomics of the last execution.
pub fn begin_execution() {
    LOADS.with_borrow_mut(Vec::clear);
}

/// The loads of an atomic since its last write.
#[derive(Debug, Default)]
struct Loads {
    /// The marker of each thread's latest.
    markers: [Option<(ThreadId, Marker)>; loom::MAX_THREADS],
    /// Who made the last of them.
    last: Option<ThreadId>,
}

/// An atomic's place in `LOADS`. The loads lie there as a model's stack is small, and the ring never
/// drops its atomics.
#[derive(Debug)]
struct Races(usize);

impl Default for Races {
    fn default() -> Self {
        LOADS.with_borrow_mut(|all| {
            all.push(Loads::default());
            Self(all.len() - 1)
        })
    }
}

impl Races {
    /// `body` makes no operation of loom's, at which another thread may run.
    fn with_loads<T>(&self, body: impl FnOnce(&mut Loads) -> T) -> T {
        LOADS.with_borrow_mut(|all| body(&mut all[self.0]))
    }

    fn load<T>(&self, operation: impl FnOnce() -> T) -> T {
        let (me, marker) = (step(), Marker::new());
        marker.notify_one();
        let value = operation();
        self.with_loads(|Loads { markers, last }| {
            markers.iter_mut().for_each(|load| _ = load.take_if(|load| load.0 == me));
            let free = markers.iter_mut().find(|load| load.is_none());
            *free.expect("there is a place for each thread") = Some((me, marker));
            *last = Some(me);
        });
        value
    }

    fn write<T>(&self, operation: impl FnOnce() -> T) -> T {
        let me = step();
        while let Some(marker) = self.take_hidden(me) {
            marker.notify_one();
        }
        let value = operation();
        self.with_loads(|loads| *loads = Loads::default());
        value
    }

    fn take_hidden(&self, writer: ThreadId) -> Option<Marker> {
        self.with_loads(|Loads { markers, last }| {
            let hidden = |load: &mut (ThreadId, Marker)| load.0 != writer && Some(load.0) != *last;
            markers.iter_mut().find_map(|load| load.take_if(hidden)).map(|load| load.1)
        })
    }
}

macro_rules! atomic {
    ($name:ident, $value:ty, $($update:ident)*) => {
        #[derive(Debug, Default)]
        pub struct $name(loom::sync::atomic::$name, Races);

        impl $name {
            pub fn new(value: $value) -> Self {
                Self(loom::sync::atomic::$name::new(value), Races::default())
            }

            pub fn load(&self, ordering: Ordering) -> $value {
                self.1.load(|| self.0.load(ordering))
            }

            pub fn store(&self, value: $value, ordering: Ordering) {
                self.1.write(|| self.0.store(value, ordering));
            }

            $(pub fn $update(&self, value: $value, ordering: Ordering) -> $value {
                self.1.write(|| self.0.$update(value, ordering))
            })*

            /// May fail on a stale value, as the language allows and loom's own never does.
            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                match self.load(failure) {
                    seen if seen != old => Err(seen),
                    _ => self.compare_exchange_weak(old, new, success, failure),
                }
            }

            /// Compares the latest value. In a retry loop, any other failure only adds a turn.
            pub fn compare_exchange_weak(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.1.write(|| self.0.compare_exchange(old, new, success, failure))
            }

            pub fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut next: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(failure);
                while let Some(new) = next(old) {
                    match self.compare_exchange_weak(old, new, success, failure) {
                        Err(current) => old = current,
                        done => return done,
                    }
                }
                Err(old)
            }
        }
    };
    ($name:ident, $integer:ty) => {
        atomic!($name, $integer, swap fetch_and fetch_or fetch_add fetch_sub fetch_max fetch_min);
    };
}

atomic!(AtomicBool, bool, swap fetch_and fetch_or);
atomic!(AtomicU8, u8);
atomic!(AtomicU32, u32);
atomic!(AtomicU64, u64);
atomic!(AtomicUsize, usize);

/// A `OnceLock` that a thread finds empty until something orders it after the write. Only one
/// thread may write it.
#[derive(Debug)]
pub struct OnceLock<T> {
    value: std::sync::OnceLock<T>,
    is_set: AtomicBool,
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> OnceLock<T> {
    pub fn new() -> Self {
        Self { value: std::sync::OnceLock::new(), is_set: AtomicBool::new(false) }
    }

    pub fn get(&self) -> Option<&T> {
        // Ordering: pairs with `get_or_init`, as in the standard library.
        self.is_set.load(Ordering::Acquire).then(|| self.value.get()).flatten()
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let value = self.value.get_or_init(make);
        // Ordering: pairs with `get`.
        self.is_set.store(true, Ordering::Release);
        value
    }

    pub fn take(&mut self) -> Option<T> {
        self.value.take()
    }
}
