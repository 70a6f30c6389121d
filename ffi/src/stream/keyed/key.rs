//! A C host's keys: bytes, and the hash that places them.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ffi::{c_char, c_void};
use std::hash::{Hash, Hasher};
use std::mem::ManuallyDrop;
use std::num::NonZeroU64;
use std::ptr;

use corepost::internal::stream::{
    decode_length, encode_length, format_name, padded, take_bytes, try_copy, try_extend,
};
use corepost::stream::Codec;
use corepost::stream::key_groups::KeyHash;
use corepost::{Error, ErrorKind, Result};

use crate::arguments::{self, bytes};
use crate::context::corepost_context;
use crate::status::{corepost_status, outcome};
use crate::stream::corepost_record;

/// The most bytes in a key, or in a field of a map.
pub const COREPOST_MAX_KEY_SIZE: usize = 1 << 16;

/// A key. Two keys are the same if their bytes are, so leave no padding in them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct corepost_key {
    /// Its bytes.
    pub data: *const c_void,
    /// How many there are.
    pub size: usize,
    /// The hash that an edge by key has routed its records with, such as corepost_hash_utf8() gives.
    pub hash: i32,
}

/// Finds a record's key. The bytes may be a part of the record, or must last until the next call.
pub type corepost_key_of_fn = Option<
    extern "C" fn(
        state: *mut c_void,
        record: &corepost_record,
        key: &mut corepost_key,
    ) -> corepost_status,
>;

/// cbindgen:ignore
pub(crate) type KeyOf =
    extern "C" fn(*mut c_void, &corepost_record, &mut corepost_key) -> corepost_status;

impl corepost_key {
    /// A record's key, which has been checked.
    #[inline(always)]
    pub(crate) fn of(record: &corepost_record, key_of: KeyOf, state: *mut c_void) -> Result<Self> {
        let mut key = Self { data: ptr::null(), size: 0, hash: 0 };
        outcome(key_of(state, record, &mut key))?;
        // SAFETY: a key function lends the bytes until its next call.
        unsafe { key.bytes() }.map(|_| key)
    }

    /// # Safety
    /// Its pointer is null or valid for its size, for `'a`.
    #[inline(always)]
    unsafe fn bytes<'a>(&self) -> Result<&'a [u8]> {
        // SAFETY: the caller's promise.
        checked(unsafe { bytes(self.data, self.size, "the key") }?)
    }
}

/// The key of the callback that is running, which `ffi/inline.h` knows as `corepost_current_key`.
/// cbindgen:ignore
#[repr(C)]
pub(crate) struct RunningKey {
    pub key: corepost_key,
    /// The processing time, once a state has needed it, so that nothing expires within a callback.
    now: Cell<i64>,
}

impl RunningKey {
    const NO_TIME: i64 = i64::MIN;

    #[inline(always)]
    pub fn new(key: corepost_key) -> Self {
        Self { key, now: Self::NO_TIME.into() }
    }

    /// One whose processing time has been read already.
    pub fn at(key: corepost_key, now: i64) -> Self {
        Self { key, now: now.into() }
    }

    /// `context` is the one that this is the running key of.
    #[inline(never)]
    pub fn now(&self, context: &corepost_context) -> i64 {
        if self.now.get() == Self::NO_TIME {
            // SAFETY: C has control, as there is a running key.
            self.now.set(unsafe { context.node().frame.output() }.processing_time());
        }
        self.now.get()
    }
}

/// The most bytes that lie flat.
const SHORT: usize = 16;

/// A key of three words, which compare with no call.
pub(crate) struct HostKey {
    /// Its bytes and then zeros or, if it is long, their address.
    words: [u64; 2],
    /// The hash, and above it one more than the size.
    head: NonZeroU64,
}

/// A key that borrows its bytes if they are long, and so must not outlive them.
/// cbindgen:ignore
pub(crate) type KeyView = ManuallyDrop<HostKey>;

impl HostKey {
    /// `key` has been [`checked`].
    #[inline(always)]
    fn borrowing(key: &[u8], hash: i32) -> KeyView {
        let words = match key.len() {
            ..=SHORT => padded(key).map(u64::to_le),
            _ => [key.as_ptr().expose_provenance() as u64, 0],
        };
        let head = (key.len() as u64 + 1) << 32 | u64::from(hash as u32);
        ManuallyDrop::new(Self { words, head: NonZeroU64::new(head).unwrap_or(NonZeroU64::MAX) })
    }

    /// # Safety
    /// The key's pointer is null, or valid for its size for as long as the view is used.
    #[inline(always)]
    pub unsafe fn view(key: &corepost_key) -> Result<KeyView> {
        // SAFETY: the caller's promise.
        unsafe {
            match (!key.data.is_null()).then(|| Self::view_of_word(key)).flatten() {
                Some(word) => Ok(word),
                None => Ok(Self::borrowing(key.bytes()?, key.hash)),
            }
        }
    }

    /// The same for a number of 8 bytes, the usual key, which then needs no more than a load.
    ///
    /// # Safety
    /// The key's pointer is valid for its size.
    #[inline(always)]
    pub unsafe fn view_of_word(key: &corepost_key) -> Option<KeyView> {
        // SAFETY: the caller's promise.
        (key.size == 8).then(|| Self::borrowing(unsafe { &*key.data.cast::<[u8; 8]>() }, key.hash))
    }

    /// That of a 64-bit integer.
    #[inline(always)]
    pub fn of_word(word: i64) -> Self {
        ManuallyDrop::into_inner(Self::borrowing(&word.to_le_bytes(), word.key_hash()))
    }

    #[inline(always)]
    pub fn new(key: &[u8], hash: i32) -> Result<Self> {
        Self::borrowing(checked(key)?, hash).clone_or_refuse()
    }

    /// # Safety
    /// The key's pointer is null or valid for its size.
    #[inline(always)]
    pub unsafe fn copy_of(key: &corepost_key) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::view(key) }?.clone_or_refuse()
    }

    #[inline(always)]
    fn size(&self) -> usize {
        (self.head.get() >> 32) as usize - 1
    }

    #[inline(always)]
    fn is_long(&self) -> bool {
        self.head.get() >> 32 > SHORT as u64 + 1
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        let start = match self.is_long() {
            true => ptr::with_exposed_provenance(self.words[0] as usize),
            false => self.words.as_ptr().cast(),
        };
        // SAFETY: there are that many in either place, which a long key owns or a view has been lent.
        unsafe { std::slice::from_raw_parts(start, self.size()) }
    }

    /// Apart, so that the code for short keys calls nothing.
    #[cold]
    #[inline(never)]
    fn compare_bytes(&self, other: &Self) -> Ordering {
        self.bytes().cmp(other.bytes())
    }

    #[inline(always)]
    pub fn lend(&self) -> corepost_key {
        let bytes = self.bytes();
        corepost_key { data: bytes.as_ptr().cast(), size: bytes.len(), hash: self.key_hash() }
    }
}

impl Drop for HostKey {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_long() {
            let start = ptr::with_exposed_provenance_mut::<u8>(self.words[0] as usize);
            // SAFETY: it is the box of `clone_or_refuse`, as a view is never dropped.
            drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(start, self.size())) });
        }
    }
}

impl Clone for HostKey {
    /// A copy that fails unwinds to the export or task that needed it, with no message printed.
    fn clone(&self) -> Self {
        self.clone_or_refuse().unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
    }
}

impl PartialEq for HostKey {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head
            && (self.words[0] == other.words[0] && self.words[1] == other.words[1]
                || other.is_long() && self.compare_bytes(other).is_eq())
    }
}

impl Eq for HostKey {}

/// A field of a map. Fields sort by their bytes.
#[derive(Clone, Eq, PartialEq)]
pub(super) struct Field(HostKey);

impl Field {
    #[inline(always)]
    pub fn new(field: &[u8]) -> Result<Self> {
        HostKey::new(field, 0).map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Ord for Field {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let rank =
            |key: &HostKey| (u64::from_be(key.words[0]), u64::from_be(key.words[1]), key.head);
        match self.0.is_long() || other.0.is_long() {
            true => self.0.compare_bytes(&other.0),
            false => rank(&self.0).cmp(&rank(&other.0)),
        }
    }
}

impl PartialOrd for Field {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[inline(always)]
fn checked(key: &[u8]) -> Result<&[u8]> {
    if key.len() > COREPOST_MAX_KEY_SIZE { Err(too_large(key.len())) } else { Ok(key) }
}

#[cold]
fn too_large(size: usize) -> Error {
    Error::new(ErrorKind::TooLarge, format!("a key has {size} bytes, but the most is 65536"))
}

/// What a checkpoint calls keys, or fields, that the host has named so.
///
/// # Safety
/// The pointer is null or a C string.
pub(super) unsafe fn key_format(name: *const c_char) -> Result<String> {
    // SAFETY: the caller's promise.
    let format = unsafe { arguments::name(name) }?.unwrap_or_default();
    let (name, fields) = format.split_at(format_name(format).len());
    Ok(format!("bytes<{name}>{fields}"))
}

impl KeyHash for HostKey {
    #[inline(always)]
    fn key_hash(&self) -> i32 {
        self.head.get() as i32
    }
}

impl Hash for HostKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self.is_long() {
            true => hasher.write(self.bytes()),
            false => hasher.write_u128(u128::from(self.words[1]) << 64 | u128::from(self.words[0])),
        }
    }
}

impl Codec for HostKey {
    fn format() -> String {
        "bytes<>".into()
    }

    #[inline(always)]
    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        // The hash and then the size, as two numbers of four bytes.
        try_extend(bytes, &(self.head.get() - (1 << 32)).to_le_bytes())?;
        try_extend(bytes, self.bytes())
    }

    #[inline(always)]
    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let head = u64::decode(bytes)?;
        match (head >> 32) as usize {
            8 => Self::new(take_bytes(bytes, 8)?, head as i32), // The usual key is then one load.
            size => Self::new(take_bytes(bytes, size)?, head as i32),
        }
    }

    #[inline(always)]
    fn clone_or_refuse(&self) -> Result<Self> {
        let mut words = self.words;
        if self.is_long() {
            let own = Box::into_raw(try_copy(self.bytes())?.into_boxed_slice());
            words[0] = own.expose_provenance() as u64;
        }
        Ok(Self { words, head: self.head })
    }
}

/// It is stored as a `Vec<u8>` is.
impl Codec for Field {
    fn format() -> String {
        Vec::<u8>::format()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        encode_length(self.bytes().len(), bytes)?;
        try_extend(bytes, self.bytes())
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let size = decode_length(bytes)?;
        Self::new(take_bytes(bytes, size)?)
    }

    fn clone_or_refuse(&self) -> Result<Self> {
        self.0.clone_or_refuse().map(Self)
    }
}
