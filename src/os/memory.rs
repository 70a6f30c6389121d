//! Allocation that answers `OutOfMemory` where the standard library would abort.

use crate::{ErrorKind, Refused};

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
