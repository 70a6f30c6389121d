//! A completed checkpoint, and its bytes.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use corepost::internal::stream::CheckpointExt;
use corepost::stream::checkpoint::Checkpoint;
use corepost::{Error, ErrorKind, Result};

use super::snapshot::corepost_snapshot;
use crate::arguments::{
    bytes, c_string, free_if, hand_out, invalid, lend_bytes, refuse_borrowed, required,
    required_name,
};
use crate::status::{corepost_status, create, guard, outcome};

/// In place of a key group: what belongs to none.
pub const COREPOST_NO_KEY_GROUP: i32 = -1;

/// The snapshots of a job's operators at one barrier, by name and then by subtask.
pub struct corepost_checkpoint {
    pub(crate) checkpoint: Checkpoint,
    bytes: OnceLock<Vec<u8>>,
    is_borrowed: bool,
}

impl From<Checkpoint> for corepost_checkpoint {
    fn from(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, bytes: OnceLock::new(), is_borrowed: false }
    }
}

impl corepost_checkpoint {
    pub(crate) fn borrowed(checkpoint: Checkpoint) -> Self {
        Self { is_borrowed: true, ..checkpoint.into() }
    }

    /// # Safety
    /// The handle is null or live, and unless it is borrowed it is not used again.
    pub(crate) unsafe fn take_over(handle: *mut Self) -> Result<Checkpoint> {
        // SAFETY: the caller's promise, and only a borrowed one is not from a box.
        unsafe {
            refuse_borrowed(required(handle.as_ref(), "checkpoint")?.is_borrowed)?;
            Ok(Box::from_raw(handle).checkpoint)
        }
    }
}

fn unknown(what: String) -> Error {
    Error::new(ErrorKind::NotFound, format!("the checkpoint has no {what}"))
}

/// Reads a stored checkpoint. Any thread.
///
/// Errors: BAD_CHECKPOINT, with a message that says whether it is truncated, corrupt or newer;
/// OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_checkpoint_from_bytes(
    data: *const c_void,
    size: usize,
    checkpoint: Option<&mut MaybeUninit<*mut corepost_checkpoint>>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the data.
        let stored = unsafe { bytes(data, size, "data")? };
        hand_out(checkpoint, || Ok(Checkpoint::from_bytes(stored)?.into()))
    })
}

/// Lends the versioned, checksummed bytes for the host to store, which every later release can read.
/// They are valid until the checkpoint is changed or freed. Any thread.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_bytes(
    checkpoint: Option<&corepost_checkpoint>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard(|| {
        let it = required(checkpoint, "checkpoint")?;
        let stored = match it.bytes.get() {
            Some(stored) => stored,
            None => it.checkpoint.try_to_bytes().map(|made| it.bytes.get_or_init(|| made))?,
        };
        lend_bytes(stored, data, size)
    })
}

/// The checkpoint's id. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_id(checkpoint: Option<&corepost_checkpoint>) -> u64 {
    checkpoint.map_or(0, |it| it.checkpoint.id())
}

/// The number of key groups in the job that took it. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_max_parallelism(
    checkpoint: Option<&corepost_checkpoint>,
) -> u32 {
    checkpoint.map_or(0, |it| it.checkpoint.max_parallelism())
}

/// Calls `visit` with each operator's name, which is borrowed, and its number of subtasks. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_each_operator(
    checkpoint: Option<&corepost_checkpoint>,
    visit: Option<extern "C" fn(user: *mut c_void, name: *const c_char, parallelism: usize)>,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let operators = required(checkpoint, "checkpoint")?.checkpoint.parallelisms();
        let visit = required(visit, "visit")?;
        operators.for_each(|(name, subtasks)| visit(user, c_string(name).as_ptr(), subtasks));
        Ok(())
    })
}

/// Lends what one subtask of an operator or inlet saved, until the checkpoint is changed or freed. Any
/// thread.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_checkpoint_snapshot(
    checkpoint: Option<&corepost_checkpoint>,
    name: *const c_char,
    subtask: usize,
    snapshot: Option<&mut MaybeUninit<*const corepost_snapshot>>,
) -> corepost_status {
    guard(|| {
        let checkpoint = &required(checkpoint, "checkpoint")?.checkpoint;
        // SAFETY: the caller lends the string.
        unsafe { lend_snapshot(checkpoint, name, subtask, snapshot) }
    })
}

/// # Safety
/// `name` is null or a C string.
pub(crate) unsafe fn lend_snapshot(
    checkpoint: &Checkpoint,
    name: *const c_char,
    subtask: usize,
    snapshot: Option<&mut MaybeUninit<*const corepost_snapshot>>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let name = unsafe { required_name(name, "name")? };
    let saved = checkpoint.snapshot(name, subtask);
    let saved = saved.ok_or_else(|| unknown(format!("subtask {subtask} of operator {name:?}")))?;
    required(snapshot, "the output")?.write(corepost_snapshot::of(saved));
    Ok(())
}

/// Drops an operator's state on purpose, so that a job without it can restore the rest. One caller.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_checkpoint_remove(
    checkpoint: Option<&mut corepost_checkpoint>,
    name: *const c_char,
) -> corepost_status {
    guard(|| {
        let it = required(checkpoint, "checkpoint")?;
        // SAFETY: the caller lends the string.
        let name = unsafe { required_name(name, "name")? };
        it.checkpoint.remove(name).ok_or_else(|| unknown(format!("operator {name:?}")))?;
        it.bytes.take();
        Ok(())
    })
}

/// Forgets how far event time had come, and keeps all state and timers. That undoes a timestamp from the
/// far future, which has made every later record late. A window that has fired may fire again. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_reset_watermarks(
    checkpoint: Option<&mut corepost_checkpoint>,
) -> corepost_status {
    guard(|| {
        let it = required(checkpoint, "checkpoint")?;
        it.bytes.take();
        it.checkpoint.reset_watermarks()
    })
}

/// Takes a borrowed part of a checkpoint.
pub type corepost_part_fn = Option<
    extern "C" fn(user: *mut c_void, key_group: i32, part: &corepost_checkpoint) -> corepost_status,
>;

/// For a host that moves key groups by itself: calls `visit` with a borrowed part for each key group
/// in use, and then, if any operator has plain state, lists or a position, with a part for
/// COREPOST_NO_KEY_GROUP. The checkpoint is unchanged. Any thread.
///
/// Errors: OUT_OF_MEMORY; the first of `visit`, which ends the walk.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_split(
    checkpoint: Option<&corepost_checkpoint>,
    visit: corepost_part_fn,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let (whole, visit) = (required(checkpoint, "checkpoint")?, required(visit, "visit")?);
        visit_parts(whole.checkpoint.try_clone()?, visit, user, |_| Ok(()))
    })
}

/// `trim` may take more out of what belongs to no key group.
pub(crate) fn visit_parts(
    whole: Checkpoint,
    visit: extern "C" fn(*mut c_void, i32, &corepost_checkpoint) -> corepost_status,
    user: *mut c_void,
    trim: impl FnOnce(&mut Checkpoint) -> Result<()>,
) -> Result<()> {
    let (keyed, mut rest) = whole.try_split()?;
    trim(&mut rest)?;
    let keyed = keyed.into_iter().map(|(group, part)| (group as i32, part));
    let has_rest = rest.parallelisms().len() > 0;
    let mut parts = keyed.chain(has_rest.then_some((COREPOST_NO_KEY_GROUP, rest)));
    parts.try_for_each(|(group, part)| {
        outcome(visit(user, group, &corepost_checkpoint::borrowed(part)))
    })
}

/// Adds a copy of another part of the same checkpoint. Its items go to the ends of their lists. One caller.
///
/// Errors: BAD_CHECKPOINT if the ids, the parallelisms or a list's format or sharing differ, or the parts
/// overlap; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_checkpoint_merge(
    checkpoint: *mut corepost_checkpoint,
    part: *const corepost_checkpoint,
) -> corepost_status {
    guard(|| {
        if !part.is_null() && std::ptr::eq(checkpoint, part) {
            return Err(invalid("a checkpoint cannot be merged with itself"));
        }
        // SAFETY: the caller lends both, and they differ.
        let (into, part) = unsafe {
            (required(checkpoint.as_mut(), "checkpoint")?, required(part.as_ref(), "part")?)
        };
        into.checkpoint.merge(part.checkpoint.try_clone()?)?;
        into.bytes.take();
        Ok(())
    })
}

/// Makes a copy, for instance of a borrowed checkpoint. Any thread.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_clone(
    checkpoint: Option<&corepost_checkpoint>,
    clone: Option<&mut MaybeUninit<*mut corepost_checkpoint>>,
) -> corepost_status {
    create(clone, || Ok(required(checkpoint, "checkpoint")?.checkpoint.try_clone()?.into()))
}

/// Frees the checkpoint. Any thread.
///
/// Errors: WRONG_STATE for a borrowed one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_checkpoint_free(
    checkpoint: *mut corepost_checkpoint,
) -> corepost_status {
    // SAFETY: the caller gives the handle up, and only a borrowed one is not from a box.
    guard(|| unsafe { free_if(checkpoint, |it| refuse_borrowed(it.is_borrowed)) })
}
