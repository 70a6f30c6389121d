//! A thread's cores. `core_affinity` drops the kernel's error, and its mask ends at 1,024 cores.

use std::ffi::c_ulong;
use std::io;
use std::sync::OnceLock;

use crate::os::cores::MAX_CORES;

pub const CAN_PIN: bool = true;

const BITS: usize = c_ulong::BITS as usize;
const EMPTY_MASK: [c_ulong; MAX_CORES / BITS] = [0; MAX_CORES / BITS];

static AT_LOAD: OnceLock<Vec<usize>> = OnceLock::new();

/// Runs when the library is loaded, which is usually before the host pins its main thread.
// SAFETY: the section holds pointers to C functions, and this one only reads the thread's mask.
#[unsafe(link_section = ".init_array")]
#[used]
static REMEMBER: extern "C" fn() = {
    extern "C" fn remember() {
        at_load();
    }
    remember
};

fn at_load() -> &'static [usize] {
    AT_LOAD.get_or_init(get)
}

/// The cores for a thread that this one starts and does not pin.
pub fn unpinned() -> Vec<usize> {
    match (get(), at_load()) {
        (own, loaded) if own.len() == 1 && loaded.len() > 1 => loaded.to_vec(),
        (own, _) => own,
    }
}

/// The calling thread's cores, or none if the kernel will not say.
pub fn get() -> Vec<usize> {
    let mut mask = EMPTY_MASK;
    // SAFETY: it writes at most the stated number of bytes, which is the size of `mask`.
    unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    (0..MAX_CORES).filter(|core| mask[core / BITS] & 1 << (core % BITS) != 0).collect()
}

pub fn set(cores: &[usize]) -> io::Result<()> {
    let mut mask = EMPTY_MASK;
    for core in cores {
        mask[core / BITS] |= 1 << (core % BITS);
    }
    // SAFETY: the kernel reads the stated number of bytes, which is the size of `mask`.
    match unsafe { libc::sched_setaffinity(0, size_of_val(&mask), mask.as_ptr().cast()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
