//! A C host's keys: bytes, and the hash that places them.

use std::ffi::{c_char, c_void};
use std::hash::{Hash, Hasher};
use std::ptr;

use corepost::internal::stream::{format_name, take_bytes, try_copy};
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

/// cbindgen:ignore
const SHORT: usize = 16;

#[derive(Clone, Eq, PartialEq)]
pub(crate) enum HostKey {
    /// The bytes after `size` are zero. As words, they can stay in registers.
    Short {
        hash: i32,
        size: u8,
        words: [u64; 2],
    },
    Long {
        hash: i32,
        bytes: Box<[u8]>,
    },
}

impl HostKey {
    #[inline(always)]
    pub fn new(key: &[u8], hash: i32) -> Result<Self> {
        // An integer is the usual key, and needs no call to copy it.
        let words = match <[u8; 8]>::try_from(key) {
            Ok(word) => [u64::from_ne_bytes(word), 0],
            Err(_) if key.len() > SHORT => {
                return Ok(Self::Long { hash, bytes: copy_key(key)?.into() });
            }
            Err(_) => {
                let mut padded = [0; SHORT];
                padded[..key.len()].copy_from_slice(key);
                let (halves, _) = padded.as_chunks();
                [halves[0], halves[1]].map(u64::from_ne_bytes)
            }
        };
        Ok(Self::Short { hash, size: key.len() as u8, words })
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
        let mut key = corepost_key { data: ptr::null(), size: 0, hash: 0 };
        outcome(key_of(state, record, &mut key))?;
        // SAFETY: a key function lends the bytes until its next call.
        unsafe { Self::copy_of(&key) }
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        match self {
            // SAFETY: the words have `SHORT` bytes, and `new` has seen that the size is no more.
            Self::Short { size, words, .. } => unsafe {
                std::slice::from_raw_parts(words.as_ptr().cast(), usize::from(*size))
            },
            Self::Long { bytes, .. } => bytes,
        }
    }

    pub fn lend(&self) -> corepost_key {
        let bytes = self.bytes();
        corepost_key { data: bytes.as_ptr().cast(), size: bytes.len(), hash: self.key_hash() }
    }
}

/// Copies a key, or a field of a map.
pub(super) fn copy_key(key: &[u8]) -> Result<Vec<u8>> {
    if key.len() > COREPOST_MAX_KEY_SIZE {
        let cause = format!("a key has {} bytes, but the most is 65536", key.len());
        return Err(Error::new(ErrorKind::TooLarge, cause));
    }
    try_copy(key)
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
        let (Self::Short { hash, .. } | Self::Long { hash, .. }) = self;
        *hash
    }
}

impl Hash for HostKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Self::Short { words: [low, high], .. } => {
                hasher.write_u128(u128::from(*high) << 64 | u128::from(*low))
            }
            Self::Long { bytes, .. } => hasher.write(bytes),
        }
    }
}

impl Codec for HostKey {
    fn format() -> String {
        "bytes<>".into()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        (self.key_hash(), self.bytes().len() as u32).encode(bytes)?;
        arguments::append(bytes, self.bytes())
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let (hash, size) = <(i32, u32)>::decode(bytes)?;
        Self::new(take_bytes(bytes, size as usize)?, hash)
    }
}
