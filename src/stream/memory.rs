//! Allocation for the user's data, which answers `OutOfMemory` where the standard library aborts.

use std::collections::TryReserveError;

use crate::{Error, ErrorKind, Result};

/// More than one insertion into a `BTreeMap`, or a few small boxes, can take.
pub const HEADROOM: usize = 16 << 10;

/// The error for a refusal. Making it takes no memory.
#[cold]
pub fn out_of_memory(_: TryReserveError) -> Error {
    ErrorKind::OutOfMemory.into()
}

pub fn try_with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity).map_err(out_of_memory)?;
    Ok(items)
}

pub fn try_push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    items.try_reserve(1).map_err(out_of_memory)?;
    items.push(item);
    Ok(())
}

pub fn try_collect<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = try_with_capacity(items.len())?;
    for item in items {
        all.push(item?);
    }
    Ok(all)
}

pub fn try_copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = try_with_capacity(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

pub fn try_copy_text(text: &str) -> Result<String> {
    let mut copy = String::new();
    copy.try_reserve_exact(text.len()).map_err(out_of_memory)?;
    copy.push_str(text);
    Ok(copy)
}

/// Checks that `bytes` can be had, just before small allocations that have no way to refuse, such
/// as those of a `BTreeMap`. Only another thread can take the memory in between.
pub fn check_available(bytes: usize) -> Result<()> {
    // The compiler would leave out an allocation that nothing uses.
    try_with_capacity::<u8>(bytes).map(|block| drop(std::hint::black_box(block)))
}
