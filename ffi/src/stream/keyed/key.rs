//! A C host's keys: bytes, and the hash that places them.

use std::ffi::{c_char, c_void};
use std::hash::{Hash, Hasher};
use std::ptr;

use corepost::internal::stream::{
    KeyBytes, decode_length, encode_length, format_name, take_bytes, try_extend,
};
use corepost::stream::Codec;
use corepost::stream::key_groups::KeyHash;
use corepost::{Error, ErrorKind, Result};

use crate::arguments::{self, bytes};
use crate::status::{corepost_status, outcome};
use crate::stream::corepost_record;

/// The most bytes in a key, or in a field of a map.
pub const COREPOST_MAX_KEY_SIZE: usize = 1 << 16;

/// A key. Two keys are the same if their bytes are, so leave no padding in them.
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

#[derive(Clone, Default, Eq, PartialEq)]
pub(crate) struct HostKey(KeyBytes);

impl HostKey {
    #[inline(always)]
    pub fn new(key: &[u8], hash: i32) -> Result<Self> {
        KeyBytes::new(checked(key)?, hash).map(Self)
    }

    /// # Safety
    /// The key's pointer is null or valid for its size.
    #[inline(always)]
    pub unsafe fn copy_of(key: &corepost_key) -> Result<Self> {
        // SAFETY: the caller's promise.
        Self::new(unsafe { bytes(key.data, key.size, "the key") }?, key.hash)
    }

    #[inline(always)]
    pub fn of(record: &corepost_record, key_of: KeyOf, state: *mut c_void) -> Result<Self> {
        let mut key = Self::default();
        key.find(record, key_of, state).map(|()| key)
    }

    /// Becomes a record's key. Long keys in turn use the same memory.
    #[inline(always)]
    pub fn find(
        &mut self,
        record: &corepost_record,
        key_of: KeyOf,
        state: *mut c_void,
    ) -> Result<()> {
        let mut key = corepost_key { data: ptr::null(), size: 0, hash: 0 };
        outcome(key_of(state, record, &mut key))?;
        // SAFETY: a key function lends the bytes until its next call.
        self.0.set(checked(unsafe { bytes(key.data, key.size, "the key") }?)?, key.hash)
    }

    #[inline(always)]
    pub fn lend(&self) -> corepost_key {
        let bytes = self.0.bytes();
        corepost_key { data: bytes.as_ptr().cast(), size: bytes.len(), hash: self.key_hash() }
    }
}

/// A field of a map. Fields sort by their bytes.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Field(KeyBytes);

impl Field {
    #[inline(always)]
    pub fn new(field: &[u8]) -> Result<Self> {
        KeyBytes::new(checked(field)?, 0).map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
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
        self.0.routing_hash()
    }
}

impl Hash for HostKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl Codec for HostKey {
    fn format() -> String {
        "bytes<>".into()
    }

    #[inline(always)]
    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        // The hash and then the size, as two numbers of four bytes.
        let head = u64::from(self.key_hash() as u32) | (self.0.bytes().len() as u64) << 32;
        try_extend(bytes, &head.to_le_bytes())?;
        try_extend(bytes, self.0.bytes())
    }

    #[inline(always)]
    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let head = u64::decode(bytes)?;
        Self::new(take_bytes(bytes, (head >> 32) as usize)?, head as i32)
    }

    #[inline(always)]
    fn clone_or_refuse(&self) -> Result<Self> {
        self.0.try_clone().map(Self)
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
        self.0.try_clone().map(Self)
    }
}
