//! What other threads can ask of a running chain, and read from it.

use std::mem::MaybeUninit;

use corepost::stream::TaskHandle;

use super::emit::on_operator;
use crate::arguments::{Versioned, nanoseconds, required};
use crate::context::corepost_context;
use crate::mailbox::corepost_control;
use crate::status::{corepost_status, create, free, guard};

/// Steers and watches a chain from any thread. Nothing here needs room, and it may outlive the chain.
pub struct corepost_stream(pub(crate) TaskHandle);

/// What a chain has done so far. It brings the counts up to date between runs of records.
#[derive(Default)]
#[repr(C)]
pub struct corepost_stream_counters {
    /// The size of this struct.
    pub size: usize,
    /// The records that its source emitted, or that it took from its inlet or channels.
    pub records_in: u64,
    /// The records that it gave to its outputs, each counted once.
    pub records_out: u64,
    /// How long a full output has held it up.
    pub back_pressured_ns: u64,
}

// SAFETY: 64-bit integers only.
unsafe impl Versioned for corepost_stream_counters {}

/// Makes a handle to the operator's own chain. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_stream(
    context: Option<&corepost_context>,
    stream: Option<&mut MaybeUninit<*mut corepost_stream>>,
) -> corepost_status {
    create(stream, || on_operator(context, |out| Ok(corepost_stream(out.task().clone()))))
}

/// Ends the source's pause. If this races with the source pausing, it counts. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_stream_resume(stream: Option<&corepost_stream>) -> corepost_status {
    guard(|| required(stream, "stream").map(|stream| stream.0.resume()))
}

/// Ends the input in good order: a source is not called again, and an inlet refuses pushes. A chain
/// that reads from other chains ignores this, and ends when they do. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_stream_stop(stream: Option<&corepost_stream>) -> corepost_status {
    guard(|| required(stream, "stream").map(|stream| stream.0.stop()))
}

/// The control of the chain's mailbox, valid as long as the handle is. Closing it cancels the chain.
/// Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_stream_control(
    stream: Option<&corepost_stream>,
) -> Option<&corepost_control> {
    stream.map(|stream| corepost_control::of(stream.0.control()))
}

/// Reads the counters. `size` is `sizeof *counters`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_stream_read_counters(
    stream: Option<&corepost_stream>,
    counters: *mut corepost_stream_counters,
    size: usize,
) -> corepost_status {
    guard(|| {
        let read = required(stream, "stream")?.0.counters();
        let (records_in, records_out) = (read.records_in, read.records_out);
        let back_pressured_ns = nanoseconds(read.back_pressured);
        let all = corepost_stream_counters { size, records_in, records_out, back_pressured_ns };
        // SAFETY: the caller lends that many bytes.
        unsafe { all.write(counters, size) }
    })
}

/// Makes another handle to the same chain. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_stream_clone(
    stream: Option<&corepost_stream>,
    clone: Option<&mut MaybeUninit<*mut corepost_stream>>,
) -> corepost_status {
    create(clone, || Ok(corepost_stream(required(stream, "stream")?.0.clone())))
}

/// Frees the handle. The chain carries on. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_stream_free(stream: Option<Box<corepost_stream>>) -> corepost_status {
    free(stream)
}
