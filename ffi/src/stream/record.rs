//! Records as C sees them: borrowed bytes, or a counted pointer.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use corepost::internal::observer::{self, Share};
use corepost::internal::stream::UNKNOWN_SIZE;
use corepost::stream::{ArrowBatch, Meta, Object, Record};
use corepost::{Error, ErrorKind, Result};

use crate::arguments::{bytes, free_if, hand_out, invalid, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::status::{corepost_status, guard, guard_value};

/// The timestamp of a record that has none.
pub const COREPOST_NO_TIMESTAMP: i64 = i64::MIN;
/// The output of a record that goes to every output of its chain.
pub const COREPOST_ALL_OUTPUTS: u32 = u32::MAX;
/// The most bytes in a record that is copied into a channel or inlet.
pub const COREPOST_MAX_RECORD_SIZE: usize = 1 << 30;

/// What travels beside a record. Start from a copy of a record's, or from COREPOST_META_NONE. The
/// timestamp and key hash cross channels; the other fields stay in their task.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct corepost_meta {
    /// The event time, or COREPOST_NO_TIMESTAMP.
    pub timestamp: i64,
    /// The hash of the key, which COREPOST_EDGE_BY_KEY goes by.
    pub key_hash: i32,
    /// Which of the chain's inputs it came from, in the order in which they were connected.
    pub input: u32,
    /// Which of the chain's outputs it goes to, in the same order, or COREPOST_ALL_OUTPUTS.
    pub output: u32,
    /// The subtask that COREPOST_EDGE_CHOSEN sends it to.
    pub subtask: u32,
    /// The C++ header notes here which record goes by reference. It is ignored in a meta that you pass.
    pub reserved: u64,
}

impl From<Meta> for corepost_meta {
    #[inline(always)]
    fn from(Meta { timestamp, key_hash, input, output, subtask, .. }: Meta) -> Self {
        Self { timestamp, key_hash, input, output, subtask, reserved: 0 }
    }
}

impl From<corepost_meta> for Meta {
    #[inline(always)]
    fn from(from: corepost_meta) -> Self {
        let mut meta = Meta::NONE.at(from.timestamp).keyed(from.key_hash);
        meta.input = from.input;
        meta.to_output(from.output).to_subtask(from.subtask)
    }
}

/// What a caller passes as optional meta.
pub(crate) fn meta_or_none(meta: Option<&corepost_meta>) -> Meta {
    meta.map_or(Meta::NONE, |&meta| meta.into())
}

/// A record, borrowed for one callback. Only the library makes these, and may append fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct corepost_record {
    /// The bytes, with no promise of alignment once they have crossed a channel; or an object's
    /// pointer.
    pub data: *const c_void,
    /// The number of bytes, or an object's stated size.
    pub size: usize,
    /// What travels beside it.
    pub meta: *const corepost_meta,
}

/// What all the records that stem from one input share. A record's `meta` points to its start.
/// cbindgen:ignore
#[repr(C)]
pub(crate) struct CurrentRecord {
    pub meta: Cell<corepost_meta>,
    /// The last object that was handed on, while its lender is further up the stack.
    pub object: Cell<Option<NonNull<Arc<dyn Object>>>>,
}

impl CurrentRecord {
    pub fn new(meta: Meta) -> Self {
        Self { meta: Cell::new(meta.into()), object: Cell::new(None) }
    }

    /// Sets all of the meta but `reserved`, which only the C++ header writes. That holds the address of
    /// the record that it is lending further up the stack, and so is true of no other record.
    #[inline(always)]
    pub fn set_meta(&self, meta: corepost_meta) {
        self.meta.set(corepost_meta { reserved: self.meta.get().reserved, ..meta });
    }

    /// The same for the meta of a timer or a window. Its fields have just been stored one by one, and
    /// a copy of the whole would wait for those stores.
    #[inline(always)]
    pub fn set_time_and_key(&self, Meta { timestamp, key_hash, .. }: Meta) {
        self.set_meta(Meta::NONE.at(timestamp).keyed(key_hash).into());
    }

    /// That one field of the meta.
    #[inline(always)]
    pub fn timestamp(&self) -> &Cell<i64> {
        // SAFETY: a cell of a struct is laid out as cells of its fields, and none lends its contents.
        unsafe { &*(&raw mut (*self.meta.as_ptr()).timestamp).cast() }
    }

    /// The same for this one.
    #[inline(always)]
    pub fn key_hash(&self) -> &Cell<i32> {
        // SAFETY: as in `timestamp`.
        unsafe { &*(&raw mut (*self.meta.as_ptr()).key_hash).cast() }
    }

    /// Shows a record to C. It must not be used once `record` is gone.
    #[inline(always)]
    pub fn lend(&self, record: Record<'_>) -> corepost_record {
        let (data, size) = match record {
            Record::Bytes(bytes) => (bytes.as_ptr().cast(), bytes.len()),
            Record::Object(object) => {
                self.object.set(Some(object.into()));
                parts(object)
            }
            _ => unreachable!("C makes no other kind of record"),
        };
        corepost_record { data, size, meta: ptr::from_ref(self).cast() }
    }

    /// The current object, if `data` and `size` are its own.
    #[inline(always)]
    fn object_at<'a>(&self, data: *const c_void, size: usize) -> Option<&'a Arc<dyn Object>> {
        // SAFETY: the object outlives the callback that has led to this call.
        let object = unsafe { self.object.get()?.as_ref() };
        (parts(object) == (data, size)).then_some(object)
    }

    /// The bytes of a record that is plainly no object and is valid. For any other, `resolve` decides.
    ///
    /// # Safety
    /// As for [`resolve`](Self::resolve).
    #[inline(always)]
    pub unsafe fn plain_bytes<'a>(&self, record: &corepost_record) -> Option<&'a [u8]> {
        let corepost_record { data, size, .. } = *record;
        let is_plain =
            self.object.get().is_none() && !data.is_null() && size <= COREPOST_MAX_RECORD_SIZE;
        // SAFETY: the caller's promise.
        is_plain.then(|| unsafe { std::slice::from_raw_parts(data.cast(), size) })
    }

    /// The record that C means by `data` and `size`: an object that it passes on, or bytes.
    ///
    /// # Safety
    /// They are the current object's, or valid for reading for `'a`.
    #[inline(always)]
    pub unsafe fn resolve<'a>(&self, data: *const c_void, size: usize) -> Result<Record<'a>> {
        match self.object_at(data, size) {
            Some(object) => Ok(Record::Object(object)),
            // SAFETY: the caller's promise.
            None => unsafe { record_of_bytes(data, size) },
        }
    }
}

/// # Safety
/// A pointer that is not null is valid for `size` bytes, for `'a`.
#[inline(always)]
pub(crate) unsafe fn record_of_bytes<'a>(data: *const c_void, size: usize) -> Result<Record<'a>> {
    if size > COREPOST_MAX_RECORD_SIZE {
        return Err(Error::new(ErrorKind::TooLarge, "a record of bytes is larger than 1 GiB"));
    }
    // SAFETY: the caller's promise.
    Ok(Record::Bytes(unsafe { bytes(data, size, "data")? }))
}

/// A counted reference to a record that moves by pointer, such as a columnar batch. Several threads
/// may read it at once.
pub struct corepost_object(pub(super) Share<dyn Object>);

impl From<ArrowBatch> for corepost_object {
    fn from(batch: ArrowBatch) -> Self {
        Self(Share(Arc::new(batch)))
    }
}

struct HostObject {
    pointer: UserData,
    size: usize,
    /// Ordering: it is set before the object goes on, so a channel publishes it to the next reader.
    is_shared: AtomicBool,
}

impl Drop for HostObject {
    fn drop(&mut self) {
        observer::acquire(self);
    }
}

impl Object for HostObject {
    fn size(&self) -> usize {
        if self.size == 0 { UNKNOWN_SIZE } else { self.size }
    }

    fn share(&self) {
        self.is_shared.store(true, Ordering::Relaxed);
    }
}

fn parts(object: &Arc<dyn Object>) -> (*const c_void, usize) {
    match host_object(object) {
        Some(host) => (host.pointer.get().cast_const(), host.size),
        None => (Arc::as_ptr(object).cast(), object.size()),
    }
}

fn host_object(object: &Arc<dyn Object>) -> Option<&HostObject> {
    (&**object as &dyn Any).downcast_ref()
}

pub(crate) fn record_of_object(object: Option<&corepost_object>) -> Result<Record<'_>> {
    Ok(Record::Object(&required(object, "object")?.0))
}

/// Wraps a pointer as a record. `size` is what it counts for in back-pressure, and 0 for a size that is
/// unknown counts as 4 KiB. `release` runs on whichever thread lets go of it last, after every reader.
/// Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_object_new(
    pointer: *mut c_void,
    size: usize,
    release: corepost_release_fn,
    object: Option<&mut MaybeUninit<*mut corepost_object>>,
) -> corepost_status {
    guard(|| {
        required(NonNull::new(pointer), "pointer")?;
        let is_shared = AtomicBool::new(false);
        let make = || HostObject { pointer: UserData::owned(pointer, release), size, is_shared };
        hand_out(object, || Ok(corepost_object(Share(Arc::new(make())))))
    })
}

/// The pointer that the object wraps. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_object_pointer(object: Option<&corepost_object>) -> *mut c_void {
    guard_value(|| Ok(parts(&required(object, "object")?.0).0.cast_mut()))
}

/// Lets go of this reference. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_object_free(object: *mut corepost_object) -> corepost_status {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { free_if(object, |_| Ok(())) })
}

/// # Safety
/// The record is one that the library has lent to the running callback.
pub(super) unsafe fn object_of(record: &corepost_record) -> Option<&Arc<dyn Object>> {
    // SAFETY: the caller's promise, and `CurrentRecord::lend`.
    unsafe { record.meta.cast::<CurrentRecord>().as_ref() }?.object_at(record.data, record.size)
}

/// Whether the record is an object, not bytes. Only in the callback that was lent it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_record_is_object(record: Option<&corepost_record>) -> bool {
    // SAFETY: the caller passes on what it was lent.
    guard_value(|| Ok(unsafe { object_of(required(record, "record")?) }.is_some()))
}

/// Makes a reference that keeps a record's object beyond the callback. Only in the callback that was
/// lent the record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_record_retain(
    record: Option<&corepost_record>,
    object: Option<&mut MaybeUninit<*mut corepost_object>>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller passes on what it was lent.
        let lent = unsafe { object_of(required(record, "record")?) };
        let lent = lent.ok_or_else(|| invalid("the record is bytes, not an object"))?;
        hand_out(object, || Ok(corepost_object(Share(Arc::clone(lent))))).map(|()| lent.share())
    })
}

/// Whether this stage is the only reader of an object from corepost_object_new(), and so may change
/// it or move its contents out. The release function still runs. Only in the callback that was lent
/// the record.
///
/// It is false once the object has been broadcast, sent to several outputs, retained or shared. The
/// library cannot see whether its maker still uses it, or hands it on twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_record_is_exclusive(record: Option<&corepost_record>) -> bool {
    guard_value(|| {
        // SAFETY: the caller passes on what it was lent.
        let object = unsafe { object_of(required(record, "record")?) }.and_then(host_object);
        Ok(object.is_some_and(|it| !it.is_shared.load(Ordering::Relaxed)))
    })
}

/// Keeps later stages from taking an object as theirs alone. A stage calls this before it passes one
/// on that it will read or emit again. Only in the callback that was lent the record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_record_share(
    record: Option<&corepost_record>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller passes on what it was lent.
        unsafe { object_of(required(record, "record")?) }.inspect(|object| object.share());
        Ok(())
    })
}
