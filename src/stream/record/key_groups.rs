//! From a key to its hash, its key group and the subtask that owns it, exactly as in Flink.
//!
//! A job has as many key groups as its *max parallelism*. A key never changes group, and each
//! subtask owns a run of groups, so state saved by group can move to another parallelism.
//!
//! ```
//! use corepost::stream::key_groups::{KeyGroups, KeyHash};
//!
//! let groups = KeyGroups::new(128, 4)?;
//! let hash = "hello".key_hash();
//! assert_eq!(hash, 99_162_322); // "hello".hashCode() in Java
//! assert!(groups.range(groups.subtask_of(hash)).contains(&groups.group_of(hash)));
//! # Ok::<(), corepost::Error>(())
//! ```

use std::ops::Range;

use crate::{Error, Result};

/// The most key groups that a job can have.
pub const MAX_KEY_GROUPS: u32 = 1 << 15;

/// A key that hashes as its Java counterpart does.
pub trait KeyHash {
    /// What `hashCode` returns in Java.
    fn key_hash(&self) -> i32;
}

/// Each row is a type's generics, the type, and the hash of a key.
macro_rules! hashes {
    ($($(#[$doc:meta])* [$($bounds:tt)*] $type:ty: |$key:pat_param| $hash:expr;)*) => {$(
        $(#[$doc])*
        impl<$($bounds)*> KeyHash for $type {
            #[inline]
            fn key_hash(&self) -> i32 {
                let $key = self;
                $hash
            }
        }
    )*};
}

hashes! {
    [] i32: |&number| number;
    [] i64: |&number| (number ^ (number >> 32)) as i32;
    [] bool: |&flag| if flag { 1231 } else { 1237 };
    [] str: |text| hash_utf8(text.as_bytes());
    [] String: |text| text.as_str().key_hash();
    /// As `Arrays.hashCode(byte[])`. For bytes that are text, see [`hash_utf8`].
    [] [u8]: |bytes| bytes.iter().fold(1, |hash, &byte| fold(hash, byte as i8));
    [] Vec<u8>: |bytes| bytes.as_slice().key_hash();
    [const N: usize] [u8; N]: |bytes| bytes.as_slice().key_hash();
    /// As `Objects.hashCode`, which gives a null 0.
    [K: KeyHash] Option<K>: |key| key.as_ref().map_or(0, K::key_hash);
    [K: KeyHash + ?Sized] &K: |&key| K::key_hash(key);
}

/// Each hashes as the Java integer of its size, or as an `int` if that is smaller.
macro_rules! integers {
    ($($integer:ty => $java:ty),*) => {
        hashes! { $([] $integer: |&number| (number as $java).key_hash();)* }
    };
}

integers!(i8 => i32, i16 => i32, u8 => i32, u16 => i32, u32 => i32, u64 => i64, usize => i64);

/// Each hashes as Flink's `Tuple` of that many fields.
macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: KeyHash),*> KeyHash for ($($part,)*) {
            #[inline]
            fn key_hash(&self) -> i32 {
                <[i32]>::iter(&[$(self.$index.key_hash()),*]).copied().fold(0, fold)
            }
        }
    )*};
}

tuples!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// The hash of the Java string that `text` encodes. Each invalid sequence counts as U+FFFD.
#[inline]
pub fn hash_utf8(text: &[u8]) -> i32 {
    // Zeros before the text change nothing, so the odd bytes come first, at the end of a word.
    let (odd, words) = text.as_rchunks();
    let first = match text.first_chunk() {
        Some(&word) => u64::from_le_bytes(word).unbounded_shl(64 - 8 * odd.len() as u32),
        None => odd.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56),
    };
    let (mut hash, mut bits) = (fold_word(0, first), first);
    for word in words.iter().map(|&word| u64::from_le_bytes(word)) {
        (hash, bits) = (fold_word(hash, word), bits | word);
    }
    if bits & 0x8080_8080_8080_8080 == 0 { hash } else { hash_as_utf16(text) }
}

/// [`fold`] for eight bytes, lowest first: for the four pairs side by side, and then the two halves.
#[inline(always)]
fn fold_word(hash: i32, word: u64) -> i32 {
    const BYTES: u64 = 0x00FF_00FF_00FF_00FF;
    const PAIRS: u64 = 0x0000_FFFF_0000_FFFF;
    const FOUR_STEPS: i32 = 31_i32.pow(4);
    let pairs = (word & BYTES) * 31 + (word >> 8 & BYTES);
    let halves = (pairs & PAIRS) * (31 * 31) + (pairs >> 16 & PAIRS);
    let first = hash.wrapping_mul(FOUR_STEPS).wrapping_add(halves as i32);
    first.wrapping_mul(FOUR_STEPS).wrapping_add((halves >> 32) as i32)
}

#[inline(never)]
fn hash_as_utf16(text: &[u8]) -> i32 {
    text.utf8_chunks().fold(0, |hash, chunk| {
        let replacement = (!chunk.invalid().is_empty()).then_some(0xFFFD);
        chunk.valid().encode_utf16().chain(replacement).fold(hash, fold)
    })
}

#[inline]
fn fold(hash: i32, unit: impl Into<i32>) -> i32 {
    hash.wrapping_mul(31).wrapping_add(unit.into())
}

/// MurmurHash3 (x86, 32 bits, seed 0) of one word, made non-negative as Flink makes it.
#[inline]
fn scramble(hash: i32) -> u32 {
    // The mask sends `i32::MIN`, which has no positive twin, to 0.
    murmur(hash).unsigned_abs() & 0x7FFF_FFFF
}

#[inline]
fn murmur(hash: i32) -> i32 {
    let word = (hash as u32).wrapping_mul(0xCC9E_2D51).rotate_left(15).wrapping_mul(0x1B87_3593);
    let mut mixed = word.rotate_left(13).wrapping_mul(5).wrapping_add(0xE654_6B64) ^ 4;
    mixed = (mixed ^ (mixed >> 16)).wrapping_mul(0x85EB_CA6B);
    mixed = (mixed ^ (mixed >> 13)).wrapping_mul(0xC2B2_AE35);
    (mixed ^ (mixed >> 16)) as i32
}

/// The max parallelism that Flink picks for `parallelism` when none is set.
pub fn default_max_parallelism(parallelism: usize) -> u32 {
    let parallelism = parallelism.min(MAX_KEY_GROUPS as usize) as u32;
    (parallelism + parallelism / 2).next_power_of_two().clamp(128, MAX_KEY_GROUPS)
}

/// How a job's key groups are shared among the subtasks of one chain.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct KeyGroups {
    groups: u32,
    subtasks: u32,
    /// 2^64 / `groups`, rounded up, so that a record's route takes no division (Lemire, Kaser and
    /// Kurz, "Faster remainder by direct computation"). One group wraps it to 0, which suits.
    reciprocal: u64,
}

impl KeyGroups {
    /// Fails unless 1 <= `parallelism` <= `max_parallelism` <= [`MAX_KEY_GROUPS`].
    pub fn new(max_parallelism: u32, parallelism: usize) -> Result<Self> {
        if !(1..=MAX_KEY_GROUPS).contains(&max_parallelism) {
            return Err(Error::invalid(format!(
                "max parallelism {max_parallelism} is not between 1 and {MAX_KEY_GROUPS}"
            )));
        }
        if !(1..=max_parallelism as usize).contains(&parallelism) {
            return Err(Error::invalid(format!(
                "parallelism {parallelism} is not between 1 and the max parallelism, {max_parallelism}"
            )));
        }
        let reciprocal = (u64::MAX / u64::from(max_parallelism)).wrapping_add(1);
        Ok(Self { groups: max_parallelism, subtasks: parallelism as u32, reciprocal })
    }

    /// The number of key groups.
    pub fn max_parallelism(&self) -> u32 {
        self.groups
    }

    /// The number of subtasks.
    pub fn parallelism(&self) -> usize {
        self.subtasks as usize
    }

    /// The key group of a key with this hash.
    #[inline]
    pub fn group_of(&self, hash: i32) -> u32 {
        let fraction = self.reciprocal.wrapping_mul(scramble(hash).into());
        high_word(fraction, self.groups.into()) as u32
    }

    /// The subtask that owns `group`, which is below the max parallelism.
    #[inline]
    pub fn owner(&self, group: u32) -> usize {
        high_word(self.reciprocal, u64::from(group) * u64::from(self.subtasks)) as usize
    }

    /// The subtask that owns a key with this hash.
    #[inline]
    pub fn subtask_of(&self, hash: i32) -> usize {
        self.owner(self.group_of(hash))
    }

    /// A quicker way to that, if the max parallelism is a power of two.
    pub(crate) fn low_bits(&self) -> Option<LowBits> {
        let (shift, subtasks) = ((self.reciprocal >> 32) as u32, self.subtasks.into());
        self.groups.is_power_of_two().then_some(LowBits { shift, subtasks })
    }

    /// The key groups that `subtask` owns: none if there is no such subtask.
    pub fn range(&self, subtask: usize) -> Range<u32> {
        let first = |subtask: usize| {
            (subtask.min(self.parallelism()) as u32 * self.groups).div_ceil(self.subtasks)
        };
        first(subtask)..first(subtask.saturating_add(1))
    }
}

/// Among a power of two of key groups, a key's is the low bits of its scrambled hash.
#[derive(Clone, Copy)]
pub(crate) struct LowBits {
    /// The factor that moves those to the top, where they are a fraction of all groups.
    shift: u32,
    subtasks: u64,
}

impl LowBits {
    /// As [`KeyGroups::subtask_of`].
    #[inline(always)]
    pub(crate) fn subtask_of(&self, hash: i32) -> usize {
        let fraction = murmur(hash).unsigned_abs().wrapping_mul(self.shift);
        ((u64::from(fraction) * self.subtasks) >> 32) as usize
    }
}

#[inline]
fn high_word(a: u64, b: u64) -> u64 {
    ((u128::from(a) * u128::from(b)) >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reciprocal_agrees_with_division_for_every_max_parallelism() {
        let mut random = fastrand::Rng::with_seed(1);
        for max in 1..=MAX_KEY_GROUPS {
            let parallelism = random.u32(1..=max);
            let groups = KeyGroups::new(max, parallelism as usize).unwrap();
            let hash = random.i32(..);
            assert_eq!(groups.group_of(hash), scramble(hash) % max);
            if let Some(low_bits) = groups.low_bits() {
                for hash in (0..1000).map(|_| random.i32(..)) {
                    assert_eq!(low_bits.subtask_of(hash), groups.subtask_of(hash));
                }
            }
            for group in [0, random.u32(..max), max - 1] {
                let owner = groups.owner(group);
                assert_eq!(owner as u32, group * parallelism / max);
                assert!(groups.range(owner).contains(&group));
            }
            assert!(groups.range(parallelism as usize).is_empty());
        }
    }

    #[test]
    fn bytes_hash_as_java_arrays_and_broken_text_as_its_replacement() {
        assert_eq!([0u8; 0].key_hash(), 1);
        assert_eq!([1u8, 0xFF].key_hash(), (31 + 1) * 31 - 1);
        assert_eq!(hash_utf8(b"a\xFFb\xE2\x82"), "a\u{FFFD}b\u{FFFD}".key_hash());
    }

    #[test]
    fn text_of_every_length_hashes_as_its_letters_do_one_by_one() {
        let mut random = fastrand::Rng::with_seed(2);
        for length in (0..40).cycle().take(4000) {
            let text = Vec::from_iter((0..length).map(|_| random.u8(..131)));
            assert_eq!(hash_utf8(&text), hash_as_utf16(&text));
        }
    }

    #[test]
    fn sizes_out_of_range_are_refused() {
        for (max, parallelism) in [(0, 1), (MAX_KEY_GROUPS + 1, 1), (4, 0), (4, 5)] {
            let error = KeyGroups::new(max, parallelism).unwrap_err();
            assert_eq!(error.kind(), crate::ErrorKind::InvalidArgument);
        }
        assert_eq!(default_max_parallelism(usize::MAX), MAX_KEY_GROUPS);
    }
}
