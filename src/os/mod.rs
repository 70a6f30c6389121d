//! What corepost needs of the operating system: sleeping, waking, time and threads.

#![allow(unsafe_code)]

pub(crate) mod barrier;
mod cancellation;
pub(crate) mod cores;
mod deadline;
mod directory;
pub(crate) mod interrupt;
mod memory;
#[cfg(not(corepost_loom))]
#[cfg_attr(any(not(target_os = "linux"), corepost_portable), path = "portable.rs")]
#[cfg_attr(all(target_os = "linux", not(corepost_portable)), path = "linux.rs")]
mod platform;
#[cfg(corepost_loom)]
#[path = "model.rs"]
pub mod platform;
#[cfg_attr(any(not(target_os = "linux"), corepost_portable, corepost_loom), path = "poll.rs")]
#[cfg_attr(all(target_os = "linux", not(any(corepost_portable, corepost_loom))), path = "epoll.rs")]
mod poller;
pub(crate) mod processor;
#[cfg(all(target_os = "linux", not(miri)))]
mod sanitizer;
mod signals;
pub(crate) mod stack;
mod stopwatch;
#[cfg_attr(corepost_loom, path = "model_thread.rs")]
mod thread;
mod waker;

#[cfg_attr(corepost_loom, allow(unused_imports))]
pub(crate) use cancellation::uncancellable;
pub(crate) use deadline::{Deadline, LazyDeadline};
pub(crate) use directory::{Directory, Lock};
pub(crate) use interrupt::{Interrupt, uninterrupted};
pub(crate) use memory::discard_bytes;
pub use memory::{check_spare_memory, try_box};
pub(crate) use platform::{Descriptor, Futex};
pub(crate) use poller::Poller;
pub(crate) use signals::SignalMask;
pub(crate) use stopwatch::Stopwatch;
pub(crate) use thread::Thread;
pub(crate) use waker::WakerSlot;

impl Default for Futex {
    fn default() -> Self {
        Self::new()
    }
}

/// Where a futex word starts: just short of wrapping, so that every run crosses the wrap.
const FIRST_FUTEX_VALUE: u32 = u32::MAX - 1;
