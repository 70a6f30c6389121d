//! What corepost needs of the operating system: sleeping, waking, time, threads and files.
//!
//! Each system has a folder, and all offer the same names. `unix` has what several of them share,
//! `portable` serves any other Unix, and `model` stands in for the kernel under loom.

#![allow(unsafe_code)]

pub(crate) mod barrier;
pub(crate) mod copy;
pub(crate) mod cores;
mod deadline;
mod directory;
pub(crate) mod interrupt;
mod memory;
pub(crate) mod processor;
pub(crate) mod stack;
mod stopwatch;
#[cfg_attr(corepost_loom, path = "model/thread.rs")]
mod thread;
mod waker;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos", windows)), path = "portable/mod.rs")]
#[cfg_attr(corepost_loom, allow(dead_code, unused_imports, reason = "a model starts no thread"))]
mod system;
#[cfg(unix)]
#[cfg_attr(corepost_loom, allow(dead_code, unused_imports, reason = "a model starts no thread"))]
mod unix;

// The models and the tests of the fallback put their own sleeping and waking in the system's place.
#[cfg(any(corepost_loom, corepost_portable))]
#[path = "portable/poller.rs"]
mod poller;
#[cfg(any(corepost_loom, corepost_portable))]
#[cfg_attr(corepost_loom, path = "model/waiting.rs")]
#[cfg_attr(not(corepost_loom), path = "portable/waiting.rs")]
pub mod waiting;
#[cfg(not(any(corepost_loom, corepost_portable)))]
use system::{poller, waiting};

pub(crate) use deadline::{Deadline, LazyDeadline};
pub(crate) use interrupt::{Interrupt, uninterrupted};
pub(crate) use memory::discard_bytes;
pub use memory::{MEMORY_MARGIN, check_available, try_box};
pub(crate) use poller::Poller;
pub(crate) use stopwatch::Stopwatch;
pub use system::handles;
pub(crate) use system::{Directory, Lock, SignalMask, sync_file, uncancellable};
pub(crate) use thread::Thread;
pub(crate) use waiting::Descriptor;
pub(crate) use waker::WakerSlot;

use crate::sync::Ordering;
use crate::sync::unreported::AtomicU32;

/// Where a futex word starts: just short of wrapping, so that every run crosses the wrap.
const FIRST_FUTEX_VALUE: u32 = u32::MAX - 1;

/// A counter that threads sleep on until it moves. Each system gives it `wait` and `wake_all`, and
/// says what it must keep of its sleepers.
pub(crate) struct Futex {
    word: AtomicU32,
    sleepers: waiting::Sleepers,
}

impl Default for Futex {
    fn default() -> Self {
        Self { word: AtomicU32::new(FIRST_FUTEX_VALUE), sleepers: Default::default() }
    }
}

impl Futex {
    pub(crate) fn value(&self) -> u32 {
        // Ordering: `wait` has it compared again, and callers order their own data.
        self.word.load(Ordering::Relaxed)
    }
}
