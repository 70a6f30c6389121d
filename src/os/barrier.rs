//! A pair of barriers whose whole cost falls on one side.
//!
//! Between them, [`light`] and [`heavy`] order memory as two `SeqCst` fences would. The light one
//! costs nothing. The heavy one is Linux's `membarrier` or Windows's `FlushProcessWriteBuffers`,
//! which interrupts the process's other running threads and takes some microseconds.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use super::waiting::light_barrier as light;
use super::{Deadline, Futex, waiting};

/// Millions of times longer than a store takes to leave its core.
const STORES_HAVE_LANDED: Duration = Duration::from_millis(10);

/// The system has refused a barrier that it once offered. It orders nothing.
static WITHDRAWN: AtomicBool = AtomicBool::new(false);

/// Whether [`heavy`] works. The first call registers the process, which can take milliseconds.
pub(crate) fn is_available() -> bool {
    waiting::has_heavy_barrier() && !WITHDRAWN.load(Relaxed)
}

/// Only for those to whom [`is_available`] has said yes. If the system has since withdrawn the
/// barrier, as a new seccomp filter can, this waits instead, and nobody relies on it again.
#[cold]
pub(crate) fn heavy() {
    if !waiting::heavy_barrier() {
        WITHDRAWN.store(true, Relaxed);
        let (futex, deadline) = (Futex::default(), Deadline::after(STORES_HAVE_LANDED));
        while !deadline.passed() {
            futex.wait(futex.value(), deadline.remaining());
        }
    }
}
