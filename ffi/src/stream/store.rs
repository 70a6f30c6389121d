//! Where checkpoints are kept: a directory, or the host's own storage.

use std::cell::RefCell;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use corepost::internal::handles::path_of;
use corepost::stream::checkpoint::{Checkpoint, CheckpointStore};
use corepost::{Error, ErrorKind, Result};

use super::checkpoint::{corepost_checkpoint, lend_snapshot};
use super::job_builder::{corepost_job_builder, edit};
use super::pending::{Held, corepost_pending_checkpoint};
use super::snapshot::corepost_snapshot;
use crate::arguments::{hand_out, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::status::{
    COREPOST_OK, corepost_status, create, free, guard, guard_value, outcome, report,
};

/// A locked directory of checkpoints, for a host that takes them itself. A job needs only
/// corepost_job_builder_store_in(). Its calls wait for the disk, so keep them off the tasks' threads.
pub struct corepost_store(RefCell<CheckpointStore>);

/// Writes a checkpoint out with corepost_pending_checkpoint_write(), and returns COREPOST_OK once that is
/// safe. The checkpoint is then confirmed, and otherwise aborted. `pending` is borrowed.
pub type corepost_store_fn = Option<
    extern "C" fn(user: *mut c_void, pending: *mut corepost_pending_checkpoint) -> corepost_status,
>;

/// Hears that the borrowed checkpoint has been stored and confirmed. If `status` is not COREPOST_OK, none
/// was: `stored` is NULL, corepost_last_error() says why, and the job carries on. Returning anything
/// but COREPOST_OK fails the job.
pub type corepost_stored_fn = Option<
    extern "C" fn(
        user: *mut c_void,
        status: corepost_status,
        stored: Option<&corepost_pending_checkpoint>,
    ) -> corepost_status,
>;

/// # Safety
/// The pointer is null, or a C string that lives for `'a`.
unsafe fn path<'a>(directory: *const c_char) -> Result<&'a OsStr> {
    let directory = required(NonNull::new(directory.cast_mut()), "directory")?;
    // SAFETY: the caller's promise.
    path_of(unsafe { CStr::from_ptr(directory.as_ptr()) }.to_bytes())
}

/// Has the job keep its last `keep` checkpoints in `directory`, and start from the newest there if there
/// is any. The directory is made if need be, and is locked until the job has ended. Checkpoints are then
/// stored as by corepost_job_builder_store_with(). One caller.
///
/// Errors: those of corepost_store_open() and corepost_store_load(), but for NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_store_in(
    builder: Option<&corepost_job_builder>,
    directory: *const c_char,
    keep: usize,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the string.
        let directory = unsafe { path(directory)? };
        edit(builder)?.builder.store_in(directory, keep)
    })
}

/// Has `store` keep the periodic, triggered and final checkpoints, on a thread of its own. The job ends
/// only once a final checkpoint is stored, and fails if ten attempts at that do. A job cannot have both a
/// store and a listener. `user` is released before a join returns, unless `store` is then more than a
/// second past its checkpoint's timeout: it is released once that call returns. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_builder_store_with(
    builder: Option<&corepost_job_builder>,
    store: corepost_store_fn,
    user: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        let (store, mut blueprint) = (required(store, "store")?, edit(builder)?);
        let user = UserData::owned(user, release);
        blueprint.builder.store_with(move |pending| {
            outcome(store(user.get(), &mut Held::ToStore(pending).into()))
        });
        Ok(())
    })
}

/// Tells `listener`, on the store's thread, what has become of each checkpoint. `user` is released with
/// the store's. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_builder_on_stored(
    builder: Option<&corepost_job_builder>,
    listener: corepost_stored_fn,
    user: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        let (listener, mut blueprint) = (required(listener, "listener")?, edit(builder)?);
        let user = UserData::owned(user, release);
        blueprint.builder.on_stored(move |stored| {
            let stored = stored.map(|it| Held::Stored(it).into()).map_err(report);
            let status = *stored.as_ref().err().unwrap_or(&COREPOST_OK);
            outcome(listener(user.get(), status, stored.as_ref().ok()))
        });
        Ok(())
    })
}

/// The id of the checkpoint that the job will start from, or 0 if it starts afresh. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_builder_restored_id(builder: Option<&corepost_job_builder>) -> u64 {
    guard_value(|| Ok(edit(builder)?.builder.restored().map_or(0, Checkpoint::id)))
}

/// As corepost_checkpoint_reset_watermarks(), for that checkpoint if there is one by now. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_builder_reset_watermarks(
    builder: Option<&corepost_job_builder>,
) -> corepost_status {
    guard(|| edit(builder)?.builder.reset_watermarks())
}

/// Lends what one subtask of an operator or inlet saved in that checkpoint, until the builder's next
/// change. An inlet's position tells its host where to read on. One caller.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_restored(
    builder: Option<&corepost_job_builder>,
    name: *const c_char,
    subtask: usize,
    snapshot: Option<&mut MaybeUninit<*const corepost_snapshot>>,
) -> corepost_status {
    guard(|| {
        let blueprint = edit(builder)?;
        let afresh = || Error::new(ErrorKind::NotFound, "the job starts afresh");
        let restored = blueprint.builder.restored().ok_or_else(afresh)?;
        // SAFETY: the caller lends the string.
        unsafe { lend_snapshot(restored, name, subtask, snapshot) }
    })
}

/// Makes the directory if need be, and locks it until the store is freed. It will hold the last `keep`
/// checkpoints, which is at least 1. Any thread.
///
/// Errors: WOULD_BLOCK if another store has the lock; SYSTEM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_store_open(
    directory: *const c_char,
    keep: usize,
    store: Option<&mut MaybeUninit<*mut corepost_store>>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the string.
        let directory = unsafe { path(directory)? };
        hand_out(store, || Ok(corepost_store(CheckpointStore::open(directory, keep)?.into())))
    })
}

/// Reads the newest checkpoint. If that fails, the message names its file and the older ones. To go back
/// to one of those, move the newer files away. One caller.
///
/// Errors: NOT_FOUND if there is none; BAD_CHECKPOINT; SYSTEM; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_store_load(
    store: Option<&corepost_store>,
    checkpoint: Option<&mut MaybeUninit<*mut corepost_checkpoint>>,
) -> corepost_status {
    create(checkpoint, || {
        let (store, none) = (required(store, "store")?, "the store has no checkpoint");
        let newest = store.0.borrow().load()?;
        newest.map(Into::into).ok_or_else(|| Error::new(ErrorKind::NotFound, none))
    })
}

/// Stores a checkpoint for good, and then removes those that are too old. Confirm it after this. One
/// caller.
///
/// Errors: DECLINED if its id is not above the newest; SYSTEM. The earlier ones are then as they were.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_store_save(
    store: Option<&corepost_store>,
    checkpoint: Option<&corepost_checkpoint>,
) -> corepost_status {
    guard(|| {
        let checkpoint = &required(checkpoint, "checkpoint")?.checkpoint;
        required(store, "store")?.0.borrow_mut().save(checkpoint)
    })
}

/// Unlocks the directory, and frees the handle. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_store_free(store: Option<Box<corepost_store>>) -> corepost_status {
    free(store)
}
