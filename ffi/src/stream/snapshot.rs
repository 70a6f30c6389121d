//! One operator's share of a checkpoint: writing it, and reading it back.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use corepost::Result;
use corepost::stream::checkpoint::{Snapshot, SnapshotWriter};

use super::inlet::COREPOST_NO_POSITION;
use crate::arguments::{bytes, free_if, hand_out, lend_bytes, lossy_text, required, wrong_state};
use crate::status::{corepost_status, guard, outcome};

/// Where an operator saves its state for one checkpoint. It has one caller at a time.
pub struct corepost_snapshot_writer {
    /// Gone once it is deferred, finished or declined.
    writer: Option<SnapshotWriter>,
    is_borrowed: bool,
}

impl corepost_snapshot_writer {
    pub(crate) fn borrowed(writer: SnapshotWriter) -> Self {
        Self { writer: Some(writer), is_borrowed: true }
    }

    pub(crate) fn finish_if_open(self) {
        if let Some(writer) = self.writer {
            writer.finish();
        }
    }
}

fn spent() -> corepost::Error {
    wrong_state("the snapshot has been deferred, finished or declined")
}

fn open(writer: Option<&mut corepost_snapshot_writer>) -> Result<&mut SnapshotWriter> {
    required(writer, "writer")?.writer.as_mut().ok_or_else(spent)
}

fn take(writer: Option<&mut corepost_snapshot_writer>) -> Result<SnapshotWriter> {
    required(writer, "writer")?.writer.take().ok_or_else(spent)
}

/// The id of the checkpoint being taken, or 0 once the writer is spent. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_snapshot_writer_checkpoint(
    writer: Option<&corepost_snapshot_writer>,
) -> u64 {
    writer.and_then(|it| it.writer.as_ref()).map_or(0, SnapshotWriter::checkpoint)
}

/// Appends to the plain state, which can be restored only at the same parallelism. In a job that has a
/// store, about every 1 MiB goes on to the store at once, and this waits while the store is behind. One caller.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_snapshot_writer_append(
    writer: Option<&mut corepost_snapshot_writer>,
    data: *const c_void,
    size: usize,
) -> corepost_status {
    // SAFETY: the caller lends the data.
    guard(|| open(writer)?.append(unsafe { bytes(data, size, "data")? }))
}

/// The same for the state of a key group that this subtask owns, which can be restored at any
/// parallelism. One caller.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_snapshot_writer_append_keyed(
    writer: Option<&mut corepost_snapshot_writer>,
    key_group: u32,
    data: *const c_void,
    size: usize,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the data.
        let more = unsafe { bytes(data, size, "data")? };
        open(writer)?.append_keyed(key_group, more)
    })
}

/// Moves the snapshot to a handle of the caller's, to be finished later on any thread. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_snapshot_writer_defer(
    writer: Option<&mut corepost_snapshot_writer>,
    deferred: Option<&mut MaybeUninit<*mut corepost_snapshot_writer>>,
) -> corepost_status {
    guard(|| {
        hand_out(deferred, || {
            Ok(corepost_snapshot_writer { writer: Some(take(writer)?), is_borrowed: false })
        })
    })
}

/// Hands the snapshot in. A deferred writer must still be freed. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_snapshot_writer_finish(
    writer: Option<&mut corepost_snapshot_writer>,
) -> corepost_status {
    guard(|| take(writer).map(SnapshotWriter::finish))
}

/// Gives the checkpoint up, and tells its requester `reason`, which may be NULL. The job carries on.
/// One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_snapshot_writer_decline(
    writer: Option<&mut corepost_snapshot_writer>,
    reason: *const c_char,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends a string, or null.
        let reason = unsafe { lossy_text(reason) };
        take(writer).map(|writer| writer.decline(reason.as_deref().unwrap_or("by an operator")))
    })
}

/// Frees a deferred writer. If it is unfinished, the checkpoint is declined. Any thread.
///
/// Errors: WRONG_STATE for a borrowed writer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_snapshot_writer_free(
    writer: *mut corepost_snapshot_writer,
) -> corepost_status {
    // SAFETY: the caller gives the handle up, and only a borrowed one is not from a box.
    guard(|| unsafe {
        free_if(writer, |writer| crate::arguments::refuse_borrowed(writer.is_borrowed))
    })
}

/// What one subtask of one operator saved. It is borrowed, as are the bytes that it lends.
#[cfg_attr(all(), repr(transparent))] // cbindgen keeps it opaque only if it cannot see this.
pub struct corepost_snapshot(Snapshot);

impl corepost_snapshot {
    pub(crate) fn of(snapshot: &Snapshot) -> &Self {
        // SAFETY: the type is a transparent wrapper.
        unsafe { &*std::ptr::from_ref(snapshot).cast() }
    }
}

/// Lends the plain state, which is empty if none was saved. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_snapshot_state(
    snapshot: Option<&corepost_snapshot>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard(|| lend_bytes(&required(snapshot, "snapshot")?.0.state, data, size))
}

/// Calls `visit` with the state of each key group that has any, in rising order. Any thread.
///
/// Errors: the first of `visit`, which ends the walk.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_snapshot_each_key_group(
    snapshot: Option<&corepost_snapshot>,
    visit: Option<
        extern "C" fn(
            user: *mut c_void,
            key_group: u32,
            data: *const c_void,
            size: usize,
        ) -> corepost_status,
    >,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let (mut groups, visit) =
            (required(snapshot, "snapshot")?.0.key_groups.iter(), required(visit, "visit")?);
        groups.try_for_each(|(&group, state)| {
            outcome(visit(user, group, state.as_ptr().cast(), state.len()))
        })
    })
}

/// For an inlet, the position of the last record processed. COREPOST_NO_POSITION if there is none, as
/// for a null handle. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_snapshot_position(snapshot: Option<&corepost_snapshot>) -> u64 {
    snapshot.and_then(|snapshot| snapshot.0.position).unwrap_or(COREPOST_NO_POSITION)
}
