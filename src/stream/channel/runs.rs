//! A run of records of bytes, for an operator that is written in C.

use std::any::Any;
use std::ops::ControlFlow;

use super::buffer::Buffer;
use super::inlet_reader::Records;
use crate::stream::record::{Raw, Run};

/// Lends `each` the records that are next in `run`, with their timestamps and key hashes, until it
/// breaks. That takes no call for each. It may stop early, and leaves objects to [`Run::next`].
#[inline(always)]
pub fn lend_bytes<B>(
    run: &mut dyn Run<Raw>,
    each: impl FnMut(&[u8], i64, i32) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let run = run as &mut dyn Any;
    if let Some(buffer) = run.downcast_mut::<Buffer<Raw>>() {
        return buffer.lend_bytes(each);
    }
    run.downcast_mut::<Records<Raw>>().map_or(ControlFlow::Continue(()), |it| it.lend_bytes(each))
}
