//! What a Unix does that lacks Linux's extensions.

/// There is no join that does not wait. A task has ended before it is joined, so this one waits only
/// for thread-local destructors.
pub(crate) use libc::pthread_join as pthread_tryjoin;

/// These systems take affinity as a hint at best, so no pin is claimed.
pub(crate) mod affinity {
    use std::io;

    pub const CAN_PIN: bool = false;

    pub fn get() -> Vec<usize> {
        (0..std::thread::available_parallelism().map_or(1, usize::from)).collect()
    }

    pub use get as unpinned;

    pub fn set(_cores: &[usize]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// How much of a thread's stack goes to its thread-local variables.
pub(crate) fn thread_local_bytes() -> usize {
    0
}

pub(crate) fn discard_pages(_unused: &mut [u8]) {}
