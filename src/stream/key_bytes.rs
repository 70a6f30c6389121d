//! A key as its bytes and the hash that routes it. A short one lies flat, with no allocation.

use std::cmp::Ordering;

use crate::Result;
use crate::stream::memory::try_copy;

/// The most bytes that lie flat.
const SHORT: usize = 16;

/// Bytes and a hash. Keys sort by the hash first.
#[derive(Clone)]
pub struct KeyBytes(Place);

/// In this order the hash is at one offset in both, and all of it takes three words.
#[derive(Clone)]
#[repr(u8)]
enum Place {
    Short { size: u8, hash: i32, bytes: Padded },
    Long { hash: i32, bytes: Box<[u8]> },
}

/// The bytes after a key's size are zero.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Padded([u8; SHORT]);

impl From<[u64; 2]> for Padded {
    #[inline(always)]
    fn from([low, high]: [u64; 2]) -> Self {
        Self((u128::from(high) << 64 | u128::from(low)).to_le_bytes())
    }
}

/// At most 16 bytes and then zeros, as little-endian words, read with no call and no loop over a long one.
#[inline(always)]
pub fn padded(bytes: &[u8]) -> [u64; 2] {
    let size = bytes.len();
    if let (Some(&low), Some(&high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let high = if size == 8 { 0 } else { u64::from_le_bytes(high) >> (8 * (SHORT - size)) };
        [u64::from_le_bytes(low), high]
    } else if let (Some(&low), Some(&high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [low, high] = [low, high].map(|half| u64::from(u32::from_le_bytes(half)));
        [low | high << (8 * (size - 4)), 0]
    } else {
        [bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), 0]
    }
}

impl KeyBytes {
    /// The error is `OutOfMemory`.
    #[inline(always)]
    pub fn new(bytes: &[u8], hash: i32) -> Result<Self> {
        Ok(Self(match bytes.len() {
            size @ ..=SHORT => Place::Short { size: size as u8, hash, bytes: padded(bytes).into() },
            _ => Place::Long { hash, bytes: try_copy(bytes)?.into() },
        }))
    }

    /// `clone`, which can refuse.
    #[inline(always)]
    pub fn try_clone(&self) -> Result<Self> {
        match self.0 {
            Place::Short { size, hash, bytes } => Ok(Self(Place::Short { size, hash, bytes })),
            Place::Long { hash, .. } => Self::new(self.bytes(), hash),
        }
    }

    /// Gives up any memory of its own, as it will not be read again.
    #[inline(always)]
    pub fn free(&mut self) {
        if let Place::Long { bytes, .. } = &mut self.0 {
            *bytes = Box::default();
        }
    }

    /// The hash that routes it.
    #[inline(always)]
    pub fn routing_hash(&self) -> i32 {
        let (Place::Short { hash, .. } | Place::Long { hash, .. }) = self.0;
        hash
    }

    /// Its bytes.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Place::Short { size, bytes, .. } => &bytes.0[..usize::from(*size)],
            Place::Long { bytes, .. } => bytes,
        }
    }

    /// A short one's padded bytes, and its size.
    #[inline(always)]
    fn short(&self) -> Option<([u8; SHORT], u8)> {
        let Place::Short { size, bytes, .. } = self.0 else { return None };
        Some((bytes.0, size))
    }

    /// Apart, so that the code for short keys calls nothing.
    #[cold]
    #[inline(never)]
    fn compare_bytes(&self, other: &Self) -> Ordering {
        self.bytes().cmp(other.bytes())
    }
}

impl Default for KeyBytes {
    #[inline(always)]
    fn default() -> Self {
        Self(Place::Short { size: 0, hash: 0, bytes: Padded([0; SHORT]) })
    }
}

impl PartialEq for KeyBytes {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.routing_hash() == other.routing_hash()
            && match self.short().zip(other.short()) {
                Some((own, others)) => own == others,
                None => self.compare_bytes(other).is_eq(),
            }
    }
}

impl Eq for KeyBytes {}

impl Ord for KeyBytes {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let number = |(bytes, size)| (u128::from_be_bytes(bytes), size);
        self.routing_hash().cmp(&other.routing_hash()).then_with(|| {
            match self.short().zip(other.short()) {
                Some((own, others)) => number(own).cmp(&number(others)),
                None => self.compare_bytes(other),
            }
        })
    }
}

impl PartialOrd for KeyBytes {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_every_length_keep_their_bytes_and_sort_as_those() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let one = Vec::from_iter((0..random.usize(..24)).map(|_| random.u8(..3) * 127));
            let mut other = one[..random.usize(..=one.len())].to_vec();
            other.extend((0..random.usize(..3)).map(|_| random.u8(..2)));
            let key = KeyBytes::new(&one, 5).unwrap().try_clone().unwrap();
            let second = KeyBytes::new(&other, 5).unwrap();
            assert_eq!((key.bytes(), second.clone().bytes()), (&one[..], &other[..]));
            assert_eq!((key.cmp(&second), key == second), (one.cmp(&other), one == other));
        }
    }
}
