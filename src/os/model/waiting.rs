//! futex, eventfd and membarrier as loom sees them. None takes a lock, and no wait times out.

use std::cell::{Cell, RefCell};
use std::io::{self, Stdin};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::os::Futex;
use crate::sync::model::step;
use crate::sync::{AtomicU32, Ordering, thread};

/// The kernel's queue of the threads that sleep on a word.
pub(crate) type Sleepers = Mutex<Vec<thread::Thread>>;

impl Futex {
    /// Compares the latest value and sleeps, in one step: loom switches threads only before an
    /// atomic operation.
    fn sleep_if(&self, value: u32) {
        // Ordering: under loom this compares the latest value, and it orders nothing else.
        let relaxed = Ordering::Relaxed;
        if self.word.compare_exchange_weak(value, value, relaxed, relaxed).is_ok() {
            self.sleepers.lock().expect("it is never poisoned").push(thread::current());
            thread::park();
        }
    }

    fn unpark_all(&self) {
        self.sleepers.lock().expect("it is never poisoned").drain(..).for_each(|it| it.unpark());
    }

    pub(crate) fn wait(&self, seen: u32, _timeout: Duration) {
        self.sleep_if(seen);
    }

    pub(crate) fn wake_all(&self) {
        // Ordering: as on Linux.
        self.word.fetch_add(1, Ordering::Relaxed);
        step();
        self.unpark_all();
    }
}

/// A count that is readable unless it is 0. Its file descriptor is a placeholder.
pub(crate) struct Descriptor(Arc<Futex>, Stdin);

thread_local!(static NEWEST: RefCell<Option<Arc<Futex>>> = const { RefCell::new(None) });

impl Descriptor {
    pub(crate) fn new() -> io::Result<Self> {
        let count = Arc::new(Futex { word: AtomicU32::new(0), sleepers: Sleepers::default() });
        NEWEST.set(Some(Arc::clone(&count)));
        Ok(Self(count, io::stdin()))
    }

    pub(crate) fn waitable(&self) -> BorrowedFd<'_> {
        self.1.as_fd()
    }

    pub(crate) fn notify(&self) {
        // Ordering: this and `clear` stand for the kernel's lock around an eventfd's count.
        self.0.word.swap(1, Ordering::AcqRel);
        self.0.unpark_all();
    }

    pub(crate) fn clear(&self) {
        // Ordering: see `notify`.
        self.0.word.swap(0, Ordering::AcqRel);
    }
}

/// Waits until the descriptor that was opened last is readable.
pub fn poll_descriptor() {
    NEWEST.with_borrow(Option::clone).expect("a descriptor is open").sleep_if(0);
}

/// The point at which a heavy barrier interrupts each thread. A light barrier passes only its own
/// thread's, so it synchronises with heavy ones and with nothing else.
struct Interrupts {
    points: [loom::sync::atomic::AtomicU32; loom::MAX_THREADS],
    threads: Mutex<Vec<thread::ThreadId>>,
}

loom::lazy_static! {
    static ref INTERRUPTS: Interrupts =
        Interrupts { points: Default::default(), threads: Mutex::default() };
}

thread_local!(static HAS_BARRIER: Cell<bool> = const { Cell::new(false) });

/// Gives the mailboxes that are made from now on the heavy barrier, or takes it away.
pub fn set_barrier(available: bool) {
    HAS_BARRIER.set(available);
}

pub(crate) fn has_heavy_barrier() -> bool {
    HAS_BARRIER.get()
}

pub(crate) fn light_barrier() {
    if !has_heavy_barrier() {
        return;
    }
    let me = thread::current().id();
    let mut threads = INTERRUPTS.threads.lock().expect("it is never poisoned");
    let index = threads.iter().position(|&thread| thread == me).unwrap_or_else(|| {
        threads.push(me);
        threads.len() - 1
    });
    drop(threads);
    // Ordering: pairs with `heavy_barrier`.
    INTERRUPTS.points[index].swap(0, Ordering::AcqRel);
}

pub(crate) fn heavy_barrier() -> bool {
    // Ordering: pairs with `light_barrier`.
    INTERRUPTS.points.iter().for_each(|point| _ = point.swap(0, Ordering::AcqRel));
    true
}
