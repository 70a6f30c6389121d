//! Linux.

pub(super) mod affinity;
#[cfg(not(any(corepost_loom, corepost_portable)))]
pub(super) mod poller;
#[cfg(not(miri))]
mod sanitizer;
#[cfg(not(any(corepost_loom, corepost_portable)))]
pub(super) mod waiting;

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;

pub(super) use libc::pthread_tryjoin_np as pthread_tryjoin;

pub use super::unix::*;

pub(super) const PTHREAD_CANCEL_DISABLE: Option<c_int> = Some(1);

/// Waits until the file is on the disk.
pub(crate) fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all()
}

pub(super) fn discard_pages(unused: &mut [u8]) {
    let start = unused.as_mut_ptr();
    // SAFETY: the pages lie within the slice, which is this thread's alone and may hold anything.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let skipped = start.addr().next_multiple_of(page) - start.addr();
        let length = unused.len().saturating_sub(skipped) / page * page;
        libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_DONTNEED);
    }
}

/// The addresses of this thread's stack, or none if they are not known.
pub(super) fn stack_bounds() -> Range<usize> {
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    let mut attributes = std::mem::MaybeUninit::uninit();
    // SAFETY: each pointer is to a local, and the attributes are used only once they are filled in.
    unsafe {
        // Of the main thread's stack, musl reports only the part that has been used so far.
        let unknown = cfg!(target_env = "musl") && libc::gettid() == libc::getpid();
        if !unknown && libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0
        {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    low.addr()..low.addr() + size
}

/// The size of the process's thread-local variables, which glibc takes out of each thread's stack.
pub(super) fn thread_local_bytes() -> usize {
    unsafe extern "C" fn add(module: *mut libc::dl_phdr_info, _: usize, sum: *mut c_void) -> c_int {
        // SAFETY: the loader lends a module's headers, and `sum` is the local below.
        unsafe {
            for index in 0..usize::from((*module).dlpi_phnum) {
                let header = &*(*module).dlpi_phdr.add(index);
                if header.p_type == libc::PT_TLS {
                    // The alignment can be lost at both ends of the block, and again for the stack.
                    *sum.cast::<usize>() += (header.p_memsz + 3 * header.p_align) as usize;
                }
            }
        }
        0
    }

    let mut sum = 0_usize;
    // SAFETY: `add` takes its last argument for a `usize`.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut sum).cast()) };
    sum
}
