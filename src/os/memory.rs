//! Allocation that answers `OutOfMemory` where the standard library would abort, and giving
//! pages back.

use super::system;
use crate::{ErrorKind, Refused, Result};

/// `Box::new`, except that the value comes back if the allocator refuses.
#[inline]
pub fn try_box<T>(value: T) -> Result<Box<T>, Refused<T>> {
    if size_of::<T>() == 0 {
        return Ok(Box::new(value));
    }
    // SAFETY: the size is not 0. The block has the layout of a `T`, and holds one before it is a box.
    unsafe {
        let block = std::alloc::alloc(std::alloc::Layout::new::<T>()).cast::<T>();
        if block.is_null() {
            return Err(Refused { kind: ErrorKind::OutOfMemory, value });
        }
        block.write(value);
        Ok(Box::from_raw(block))
    }
}

/// More than `malloc` takes from the system to serve a small block.
pub const MEMORY_MARGIN: usize = 2 << 20;
/// Fewer bytes than this are not worth a system call.
const WORTH_DISCARDING: usize = 16 << 10;

/// Checks that `bytes` can be had, just before allocations that have no way to refuse, such as those of
/// a `BTreeMap`. Nothing is held, so another thread may still take the memory first.
///
/// From [`MEMORY_MARGIN`] up it asks the system, which `malloc` and a new thread would have to.
#[inline]
pub fn check_available(bytes: usize) -> Result<()> {
    let mut block = Vec::<u8>::new();
    let fits = match bytes {
        ..MEMORY_MARGIN => block.try_reserve_exact(bytes).is_ok(),
        _ => system::can_map(bytes),
    };
    // The compiler would leave out an allocation that nothing uses.
    std::hint::black_box(block);
    if fits { Ok(()) } else { Err(ErrorKind::OutOfMemory.into()) }
}

/// Gives the whole pages within `unused` back to the system, which `free` often does not. Each byte
/// stays as it is, or becomes zero.
pub fn discard_bytes(unused: &mut [u8]) {
    if !cfg!(miri) && unused.len() >= WORTH_DISCARDING {
        system::discard_pages(unused);
    }
}
