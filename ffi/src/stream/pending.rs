//! A checkpoint on its way from the tasks to the host.

use std::cell::{RefCell, RefMut};
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use corepost::Result;
use corepost::stream::checkpoint::PendingCheckpoint;

use super::checkpoint::corepost_checkpoint;
use super::inlet::COREPOST_NO_POSITION;
use super::transfer::{HostIo, corepost_write_fn};
use crate::arguments::{duration, free_if, refuse_borrowed, required, required_name, wrong_state};
use crate::status::{corepost_status, create, guard, guard_value};

/// A checkpoint that is still being taken. It is handed out once, by a wait or by a write.
pub struct corepost_pending_checkpoint<'a> {
    id: u64,
    held: RefCell<Held<'a>>,
}

pub(super) enum Held<'a> {
    Owned(PendingCheckpoint),
    ToStore(&'a mut PendingCheckpoint),
    Stored(&'a PendingCheckpoint),
}

impl Held<'_> {
    fn get(&self) -> &PendingCheckpoint {
        match self {
            Self::Owned(pending) => pending,
            Self::ToStore(pending) => pending,
            Self::Stored(pending) => pending,
        }
    }

    /// The checkpoint, for a wait or a write to hand out.
    fn unclaimed(&mut self) -> Result<&mut PendingCheckpoint> {
        match self {
            Self::Owned(pending) => Ok(pending),
            Self::ToStore(pending) => Ok(pending),
            Self::Stored(_) => Err(wrong_state("the checkpoint was handed out")),
        }
    }
}

impl<'a> From<Held<'a>> for corepost_pending_checkpoint<'a> {
    fn from(held: Held<'a>) -> Self {
        Self { id: held.get().id(), held: held.into() }
    }
}

fn held<'h, 'a>(
    pending: Option<&'h corepost_pending_checkpoint<'a>>,
) -> Result<RefMut<'h, Held<'a>>> {
    let busy = |_| wrong_state("the checkpoint is being written");
    required(pending, "pending")?.held.try_borrow_mut().map_err(busy)
}

/// The checkpoint's id. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_pending_checkpoint_id(
    pending: Option<&corepost_pending_checkpoint>,
) -> u64 {
    pending.map_or(0, |it| it.id)
}

/// Once it has been handed out: the position that one subtask of an inlet had reached, or
/// COREPOST_NO_POSITION. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_pending_checkpoint_position(
    pending: Option<&corepost_pending_checkpoint>,
    inlet: *const c_char,
    subtask: usize,
) -> u64 {
    let position = guard_value(|| {
        // SAFETY: the caller lends the string.
        let inlet = unsafe { required_name(inlet, "inlet")? };
        Ok(held(pending)?.get().position(inlet, subtask))
    });
    position.unwrap_or(COREPOST_NO_POSITION)
}

/// Waits until every snapshot is finished, and hands the checkpoint out, once. One caller.
///
/// Errors: TIMED_OUT, after which it may be called again unless the checkpoint is a job's; DECLINED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_pending_checkpoint_wait(
    pending: *mut corepost_pending_checkpoint,
    timeout_ns: u64,
    checkpoint: Option<&mut MaybeUninit<*mut corepost_checkpoint>>,
) -> corepost_status {
    // SAFETY: the caller lends the handle.
    let pending = unsafe { pending.as_ref() };
    create(checkpoint, || Ok(held(pending)?.unclaimed()?.wait(duration(timeout_ns))?.into()))
}

/// The same, but gives the checkpoint to `write` piece by piece, on this thread, and never holds it
/// whole. corepost_checkpoint_read() reads it back. After an error, discard what was written. One caller.
///
/// Errors: as for a wait; the first of `write`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_pending_checkpoint_write(
    pending: *mut corepost_pending_checkpoint,
    write: corepost_write_fn,
    user: *mut c_void,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the handle.
        let (pending, writer) =
            (unsafe { pending.as_ref() }, HostIo(required(write, "write")?, user));
        held(pending)?.unclaimed()?.write_to(writer, duration(timeout_ns))
    })
}

/// Frees the handle. Any thread.
///
/// Errors: WRONG_STATE for a borrowed one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_pending_checkpoint_free(
    pending: *mut corepost_pending_checkpoint,
) -> corepost_status {
    let check = |it: &_| refuse_borrowed(!matches!(*held(Some(it))?, Held::Owned(_)));
    // SAFETY: the caller gives the handle up, and only a borrowed one is not from a box.
    guard(|| unsafe { free_if(pending, check) })
}
