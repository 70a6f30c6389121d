//! One operator's share of a checkpoint: writing it, and reading it back.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use corepost::internal::stream::{SnapshotExt, SnapshotWriterExt, format_name, try_copy};
use corepost::stream::checkpoint::{Sharing, Snapshot, SnapshotWriter};
use corepost::{ErrorKind, Result};

use super::inlet::COREPOST_NO_POSITION;
use crate::arguments::{
    bytes, c_string, free_if, invalid, lend_bytes, lossy_text, name, refuse_borrowed, required,
    required_name, wrong_state,
};
use crate::status::{corepost_status, create, guard, outcome};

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

pub(super) fn open(writer: Option<&mut corepost_snapshot_writer>) -> Result<&mut SnapshotWriter> {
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
    guard(|| open(writer)?.append(unsafe { state_bytes(data, size)? }))
}

/// A store takes state in pieces, so no failed allocation would refuse a size that cannot be real.
///
/// # Safety
/// As for [`bytes`].
unsafe fn state_bytes<'a>(data: *const c_void, size: usize) -> Result<&'a [u8]> {
    /// No process on x86-64 or aarch64 can address more.
    const ADDRESS_SPACE: u64 = 1 << 56;
    // SAFETY: the caller's promise.
    let state = unsafe { bytes(data, size, "data")? };
    if size as u64 >= ADDRESS_SPACE { Err(ErrorKind::OutOfMemory.into()) } else { Ok(state) }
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
        let more = unsafe { state_bytes(data, size)? };
        open(writer)?.append_keyed(key_group, more)
    })
}

/// Moves the snapshot to a handle of the caller's, to be finished later on any thread. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_snapshot_writer_defer(
    writer: Option<&mut corepost_snapshot_writer>,
    deferred: Option<&mut MaybeUninit<*mut corepost_snapshot_writer>>,
) -> corepost_status {
    create(deferred, || {
        Ok(corepost_snapshot_writer { writer: Some(take(writer)?), is_borrowed: false })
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
    guard(|| unsafe { free_if(writer, |writer| refuse_borrowed(writer.is_borrowed)) })
}

/// What one subtask of one operator saved. It is borrowed, as are the bytes that it lends.
#[cfg_attr(all(), repr(transparent))] // cbindgen keeps it opaque only if it cannot see this.
pub struct corepost_snapshot(pub(super) Snapshot);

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

/// Who gets the items of an operator's list at a restore.
pub type corepost_sharing = u32;
/// Each goes to one subtask: the same at the same parallelism, and otherwise they are dealt out in turn.
pub const COREPOST_SHARING_SPLIT: corepost_sharing = 0;
/// Every subtask gets the items of all.
pub const COREPOST_SHARING_UNION: corepost_sharing = 1;
/// For broadcast state. Each subtask saves a copy of one list, and gets one copy: its own, or if it is a
/// new subtask, that of each old one in turn.
pub const COREPOST_SHARING_BROADCAST: corepost_sharing = 2;

/// Adds a copy of an item to the operator's list of this name, which can be restored at any
/// parallelism. `format` is the name and version of its bytes. All items of a list have the same
/// sharing and format. One caller.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_snapshot_writer_add_item(
    writer: Option<&mut corepost_snapshot_writer>,
    list: *const c_char,
    sharing: corepost_sharing,
    format: *const c_char,
    data: *const c_void,
    size: usize,
) -> corepost_status {
    guard(|| {
        let sharing = match sharing {
            COREPOST_SHARING_SPLIT => Sharing::Split,
            COREPOST_SHARING_UNION => Sharing::Union,
            COREPOST_SHARING_BROADCAST => Sharing::Broadcast,
            other => return Err(invalid(format_args!("{other} is no kind of sharing"))),
        };
        // SAFETY: the caller lends both strings and the data.
        let (list, format, item) =
            unsafe { (name(list)?, name(format)?, bytes(data, size, "data")?) };
        let writer = open(writer)?;
        let (list, format) = (required(list, "list")?, required(format, "format")?);
        writer.list_item(list, sharing, format, try_copy(item)?)
    })
}

/// Compares the lines of `format` that say what its structs hold, as in corepost_type, with those that
/// a list was stored with. Any thread.
///
/// Errors: BAD_CHECKPOINT if a struct held something else.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_snapshot_check_list(
    snapshot: Option<&corepost_snapshot>,
    list: *const c_char,
    format: *const c_char,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the strings.
        let (list, format) = unsafe { (name(list)?, name(format)?) };
        let (list, format) = (required(list, "list")?, required(format, "format")?);
        required(snapshot, "snapshot")?.0.check_list(list, format)
    })
}

/// Calls `visit` with each item that this subtask gets of a list, and the first line of the format that
/// it was stored in. Any thread.
///
/// Errors: the first of `visit`, which ends the walk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_snapshot_each_item(
    snapshot: Option<&corepost_snapshot>,
    list: *const c_char,
    visit: Option<
        extern "C" fn(
            user: *mut c_void,
            format: *const c_char,
            data: *const c_void,
            size: usize,
        ) -> corepost_status,
    >,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the string.
        let (list, visit) = (unsafe { required_name(list, "list")? }, required(visit, "visit")?);
        let (format, items) = required(snapshot, "snapshot")?.0.list_items(list);
        let format = c_string(format_name(format));
        items.iter().try_for_each(|item| {
            outcome(visit(user, format.as_ptr(), item.as_ptr().cast(), item.len()))
        })
    })
}
