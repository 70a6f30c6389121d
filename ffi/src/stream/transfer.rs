//! Moving a large checkpoint without a copy: to and from the host's own functions, and into a restore.

use std::ffi::{c_char, c_void};
use std::io;
use std::mem::MaybeUninit;

use corepost::stream::checkpoint::{Checkpoint, Sharing};

use super::checkpoint::{corepost_checkpoint, corepost_part_fn, visit_parts};
use super::handle::{corepost_chain, with_chain};
use super::job_builder::{corepost_job_builder, edit};
use super::snapshot::{
    COREPOST_SHARING_BROADCAST, COREPOST_SHARING_SPLIT, COREPOST_SHARING_UNION, corepost_sharing,
};
use crate::arguments::{c_string, invalid, required};
use crate::callback::Given;
use crate::status::{corepost_status, create, guard, outcome};

/// Stores all of the next bytes, which are borrowed.
pub type corepost_write_fn =
    Option<extern "C" fn(user: *mut c_void, data: *const c_void, size: usize) -> corepost_status>;

/// Puts up to `capacity` of the next bytes at `data`, and sets `*size` to how many: 0 only at the end.
pub type corepost_read_fn = Option<
    extern "C" fn(
        user: *mut c_void,
        data: *mut c_void,
        capacity: usize,
        size: &mut usize,
    ) -> corepost_status,
>;

/// A host's function that writes or reads, with its pointer.
pub(crate) struct HostIo<F>(pub F, pub *mut c_void);

impl io::Write for HostIo<Given<corepost_write_fn>> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let status = self.0(self.1, bytes.as_ptr().cast(), bytes.len());
        outcome(status).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl io::Read for HostIo<Given<corepost_read_fn>> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let (capacity, mut size) = (into.len(), 0);
        let status = self.0(self.1, into.as_mut_ptr().cast(), capacity, &mut size);
        outcome(status).map_err(io::Error::other)?;
        let too_many = || invalid(format!("a reader gave {size} bytes for a room of {capacity}"));
        if size <= capacity { Ok(size) } else { Err(io::Error::other(too_many())) }
    }
}

/// Gives `write` the bytes of corepost_checkpoint_bytes(), a few at a time. Any thread.
///
/// Errors: the first of `write`.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_write(
    checkpoint: Option<&corepost_checkpoint>,
    write: corepost_write_fn,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let checkpoint = &required(checkpoint, "checkpoint")?.checkpoint;
        checkpoint.write_to(HostIo(required(write, "write")?, user))
    })
}

/// Reads a stored checkpoint from `read`, up to its end. Any thread.
///
/// Errors: as for corepost_checkpoint_from_bytes(); the first of `read`.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_checkpoint_read(
    read: corepost_read_fn,
    user: *mut c_void,
    checkpoint: Option<&mut MaybeUninit<*mut corepost_checkpoint>>,
) -> corepost_status {
    create(checkpoint, || Ok(Checkpoint::read_from(HostIo(required(read, "read")?, user))?.into()))
}

/// As corepost_job_builder_restore(), but makes no copy. Unless the checkpoint is borrowed, it is
/// freed whatever the answer. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_restore_and_free(
    builder: Option<&corepost_job_builder>,
    checkpoint: *mut corepost_checkpoint,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller gives the handle up.
        let checkpoint = unsafe { corepost_checkpoint::take_over(checkpoint)? };
        edit(builder).map(|mut blueprint| blueprint.builder.restore(checkpoint))
    })
}

/// As corepost_chain_restore(), but makes no copy. Unless the checkpoint is borrowed, it is freed
/// whatever the answer. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_restore_and_free(
    chain: Option<&corepost_chain>,
    checkpoint: *mut corepost_checkpoint,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller gives the handle up.
        let checkpoint = unsafe { corepost_checkpoint::take_over(checkpoint)? };
        with_chain(chain, |inner| inner.task()?.restore(checkpoint))
    })
}

/// As corepost_checkpoint_split(), but makes no copy. Unless the checkpoint is borrowed, it is freed
/// whatever the answer. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_checkpoint_split_and_free(
    checkpoint: *mut corepost_checkpoint,
    visit: corepost_part_fn,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller gives the handle up.
        let whole = unsafe { corepost_checkpoint::take_over(checkpoint)? };
        visit_parts(whole, required(visit, "visit")?, user, |_| Ok(()))
    })
}

/// The same for a host that shares lists out too. Their items leave the part for COREPOST_NO_KEY_GROUP,
/// which may then hold only watermarks, and `visit_item` first gets a borrowed part for each. Ahead of an
/// operator's items it gets a NULL `list`, and a part with only the operator's name. Give that one to every
/// subtask, so that one with no item counts as restored. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_checkpoint_split_lists_and_free(
    checkpoint: *mut corepost_checkpoint,
    visit: corepost_part_fn,
    visit_item: Option<
        extern "C" fn(
            user: *mut c_void,
            operator_name: *const c_char,
            list: *const c_char,
            sharing: corepost_sharing,
            part: &corepost_checkpoint,
        ) -> corepost_status,
    >,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller gives the handle up.
        let whole = unsafe { corepost_checkpoint::take_over(checkpoint)? };
        let (visit, visit_item) = (required(visit, "visit")?, required(visit_item, "visit_item")?);
        visit_parts(whole, visit, user, |rest| {
            rest.split_off_items(|operator, list, part| {
                let sharing = match list {
                    Some((_, Sharing::Split)) => COREPOST_SHARING_SPLIT,
                    Some((_, Sharing::Broadcast)) => COREPOST_SHARING_BROADCAST,
                    _ => COREPOST_SHARING_UNION,
                };
                let (operator, list) = (c_string(operator), list.map(|(name, _)| c_string(name)));
                let list = list.as_ref().map_or(std::ptr::null(), |name| name.as_ptr());
                let part = corepost_checkpoint::borrowed(part);
                outcome(visit_item(user, operator.as_ptr(), list, sharing, &part))
            })
        })
    })
}
