//! Allocation for the user's data, which answers `OutOfMemory` where the standard library aborts.

use std::collections::TryReserveError;

pub use crate::os::check_available;
use crate::os::discard_bytes;
use crate::{Error, ErrorKind, Result};

/// More than one insertion into a `BTreeMap`, or a few small boxes, can take.
pub const HEADROOM: usize = 16 << 10;

/// About how much of a large state is on its way at a time, as it is saved or restored.
pub const PIECE: usize = if cfg!(corepost_loom) { 1 } else { 1 << 20 };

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

/// `extend_from_slice`, which can refuse. A number, the usual case, needs no call to copy it.
#[inline(always)]
pub fn try_extend(to: &mut Vec<u8>, more: &[u8]) -> Result<()> {
    match <[u8; 8]>::try_from(more) {
        Ok(word) => to.try_reserve(8).map(|()| to.extend_from_slice(&word)),
        Err(_) => to.try_reserve(more.len()).map(|()| to.extend_from_slice(more)),
    }
    .map_err(out_of_memory)
}

/// `to_vec`, which can refuse.
pub fn try_copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = try_with_capacity(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// `to_owned`, which can refuse.
pub fn try_copy_text(text: &str) -> Result<String> {
    let mut copy = String::new();
    copy.try_reserve_exact(text.len()).map_err(out_of_memory)?;
    copy.push_str(text);
    Ok(copy)
}

/// Has `read` take bytes off the front until none is left, and gives their memory back as it goes.
/// So what it builds from them grows as they shrink.
pub fn consume_bytes(
    mut bytes: Vec<u8>,
    mut read: impl FnMut(&mut &[u8]) -> Result<()>,
) -> Result<()> {
    let (mut done, mut discarded) = (0, 0);
    while done < bytes.len() {
        let mut rest = &bytes[done..];
        read(&mut rest)?;
        done = bytes.len() - rest.len();
        if done - discarded >= PIECE || done == bytes.len() {
            discard_bytes(&mut bytes[discarded..done]);
            discarded = done;
        }
    }
    Ok(())
}

/// The same, where any cut will do.
pub fn consume_pieces(bytes: Vec<u8>, mut read: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    consume_bytes(bytes, |rest| read(rest.split_off(..rest.len().min(PIECE)).unwrap_or_default()))
}

/// Frees bytes a piece at a time. While the system takes many back at once, no thread's heap can grow.
pub fn free_gently(mut bytes: Vec<u8>) {
    if bytes.len() > PIECE {
        bytes.chunks_mut(PIECE).for_each(discard_bytes);
    }
}

/// Makes room for `more` bytes, and never holds much of the old ones twice.
pub fn try_grow(bytes: &mut Vec<u8>, more: usize) -> Result<()> {
    let larger = try_with_capacity(bytes.len().saturating_add(more))?;
    let old = std::mem::replace(bytes, larger);
    move_bytes(old, bytes)
}

/// Moves `more` to the end of `bytes` in the same way.
pub fn try_append(bytes: &mut Vec<u8>, more: Vec<u8>) -> Result<()> {
    if bytes.is_empty() {
        *bytes = more;
        return Ok(());
    } else if bytes.capacity() - bytes.len() < more.len() {
        try_grow(bytes, more.len().max(bytes.len()))?;
    }
    move_bytes(more, bytes)
}

fn move_bytes(from: Vec<u8>, to: &mut Vec<u8>) -> Result<()> {
    consume_pieces(from, |piece| {
        to.extend_from_slice(piece);
        Ok(())
    })
}
