//! Key hashes, key groups and subtasks, exactly as in Flink.

use std::ffi::c_void;

use corepost::stream::key_groups::{self, KeyGroups, KeyHash};

use super::emit::on_operator;
use crate::arguments::{Versioned, bytes};
use crate::context::corepost_context;
use crate::status::{corepost_status, guard, guard_value};

/// The most key groups that a job can have.
pub const COREPOST_MAX_KEY_GROUPS: u32 = 1 << 15;
const _: () = assert!(COREPOST_MAX_KEY_GROUPS == key_groups::MAX_KEY_GROUPS);

/// Which of a chain's parallel copies a task is.
#[derive(Default)]
#[repr(C)]
pub struct corepost_subtask {
    /// The size of this struct.
    pub size: usize,
    /// Its number, from 0.
    pub index: usize,
    /// How many copies there are.
    pub parallelism: usize,
    /// The number of key groups in the job.
    pub max_parallelism: usize,
    /// The first key group that it owns.
    pub first_key_group: u32,
    /// One past the last.
    pub end_key_group: u32,
}

// SAFETY: integers only, with the 32-bit fields in a pair.
unsafe impl Versioned for corepost_subtask {}

/// Describes the operator's subtask. `size` is `sizeof *subtask`. Owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_subtask(
    context: Option<&corepost_context>,
    subtask: *mut corepost_subtask,
    size: usize,
) -> corepost_status {
    guard(|| {
        let own = on_operator(context, |out| Ok(out.subtask()))?;
        let described = corepost_subtask {
            size,
            index: own.index(),
            parallelism: own.key_groups().parallelism(),
            max_parallelism: own.key_groups().max_parallelism() as usize,
            first_key_group: own.owned().start,
            end_key_group: own.owned().end,
        };
        // SAFETY: the caller lends that many bytes.
        unsafe { described.write(subtask, size) }
    })
}

/// The key group, in the operator's job, of a key with this hash. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_key_group(
    context: Option<&corepost_context>,
    key_hash: i32,
) -> u32 {
    guard_value(|| on_operator(context, |out| Ok(out.subtask().key_groups().group_of(key_hash))))
}

/// Java's `hashCode` of the string that this UTF-8 encodes. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_hash_utf8(text: *const c_void, size: usize) -> i32 {
    // SAFETY: the caller lends the text.
    guard_value(|| unsafe { bytes(text, size, "text") }.map(key_groups::hash_utf8))
}

/// Java's `Arrays.hashCode` of these bytes. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_hash_bytes(data: *const c_void, size: usize) -> i32 {
    // SAFETY: the caller lends the bytes.
    guard_value(|| unsafe { bytes(data, size, "data") }.map(<[u8]>::key_hash))
}

/// Java's `Long.hashCode`. A 32-bit integer is its own hash. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_hash_int64(key: i64) -> i32 {
    key.key_hash()
}

/// The key group of a key with this hash, or 0 if `max_parallelism` is out of range. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_key_group(key_hash: i32, max_parallelism: u32) -> u32 {
    guard_value(|| Ok(KeyGroups::new(max_parallelism, 1)?.group_of(key_hash)))
}

/// The subtask that owns a key with this hash, or 0 if a parallelism is out of range. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_key_subtask(
    key_hash: i32,
    max_parallelism: u32,
    parallelism: usize,
) -> usize {
    guard_value(|| Ok(KeyGroups::new(max_parallelism, parallelism)?.subtask_of(key_hash)))
}

/// The number of key groups that Flink picks for `parallelism` when none is set. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_default_max_parallelism(parallelism: usize) -> u32 {
    guard_value(|| Ok(key_groups::default_max_parallelism(parallelism)))
}
