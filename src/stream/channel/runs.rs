//! A run of records of bytes, for an operator that is written in C.

use std::any::Any;

use super::buffer::Buffer;
use super::inlet_reader::Records;
use crate::stream::record::{Raw, Run};

/// Lends `each` the records that are next in `run`, with their timestamps and key hashes, while it
/// returns true. That takes no call for each. It may stop early, and leaves objects to [`Run::next`].
#[inline(always)]
pub fn lend_bytes(run: &mut dyn Run<Raw>, each: impl FnMut(&[u8], i64, i32) -> bool) {
    let run = run as &mut dyn Any;
    if let Some(buffer) = run.downcast_mut::<Buffer<Raw>>() {
        buffer.lend_bytes(each);
    } else if let Some(pushed) = run.downcast_mut::<Records<Raw>>() {
        pushed.lend_bytes(each);
    }
}
