//! Allocation that answers `OutOfMemory` where the standard library would abort, and giving
//! pages back.

use crate::{ErrorKind, Refused, Result};

/// `Box::new`, except that the value comes back if the allocator refuses.
pub fn try_box<T>(value: T) -> Result<Box<T>, Refused<T>> {
    let mut block = Vec::new();
    if block.try_reserve_exact(1).is_err() {
        return Err(Refused { kind: ErrorKind::OutOfMemory, value });
    }
    block.push(value);
    // SAFETY: a slice of one `T` has the layout of a `T`.
    Ok(unsafe { Box::from_raw(Box::into_raw(block.into_boxed_slice()).cast()) })
}

/// What is asked for besides: more than `malloc` takes from the system to serve a small block.
const MARGIN: usize = 2 << 20;
/// Fewer bytes than this are not worth a system call.
const WORTH_DISCARDING: usize = 16 << 10;

/// Gives `OutOfMemory` unless the process could get `bytes` more now, with a margin.
///
/// It goes before a run of small allocations whose number follows the host's input. Nothing is held,
/// so another thread may still take the memory first.
pub fn check_spare_memory(bytes: usize) -> Result<()> {
    let length = bytes.saturating_add(MARGIN);
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: it maps fresh pages where the kernel chooses, and unmaps those same pages.
    unsafe {
        match libc::mmap(std::ptr::null_mut(), length, access, kind, -1, 0) {
            libc::MAP_FAILED => return Err(ErrorKind::OutOfMemory.into()),
            pages => libc::munmap(pages, length),
        };
    }
    Ok(())
}

/// Gives the whole pages within `unused` back to the system, which `free` often does not. Each byte
/// stays as it is, or becomes zero.
pub fn discard_bytes(unused: &mut [u8]) {
    if cfg!(any(miri, not(target_os = "linux"))) || unused.len() < WORTH_DISCARDING {
        return;
    }
    let start = unused.as_mut_ptr();
    // SAFETY: the pages lie within the slice, which is this thread's alone and may hold anything.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let skipped = start.addr().next_multiple_of(page) - start.addr();
        let length = unused.len().saturating_sub(skipped) / page * page;
        libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_DONTNEED);
    }
}
