//! A channel into a chain from the host's own threads.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use corepost::Result;
use corepost::internal::stream::InletExt;
use corepost::stream::{Inlet, InletOptions, Raw, Record};

use super::record::{
    COREPOST_MAX_RECORD_SIZE, corepost_meta, corepost_object, meta_or_none, record_of_bytes,
    record_of_object,
};
use crate::arguments::{Versioned, duration, free_if, items, nanoseconds, required};
use crate::mailbox::corepost_bytes;
use crate::status::{COREPOST_OK, corepost_status, create, guard, guard_counted};

/// In place of a position: none.
pub const COREPOST_NO_POSITION: u64 = u64::MAX;

/// Pushes records into a chain, with back-pressure. A push takes no lock, so a thread that stalls in
/// one holds up only the end of input. It may outlive its chain.
pub struct corepost_inlet(pub(crate) Inlet<Raw>);

/// The limits of an inlet. It is full when it reaches either.
#[repr(C)]
pub struct corepost_inlet_options {
    /// The size of this struct.
    pub size: usize,
    /// How many pushes it holds, of a record each: 1 to 65,536, by default 1,000.
    pub capacity: usize,
    /// How many bytes it holds: up to 1 GiB, by default 1 MiB. The last push may go past this.
    pub bytes: usize,
    /// If this is set, it holds only about as many pushes as the task gets through in this time. By
    /// default COREPOST_FOREVER.
    pub drain_time_ns: u64,
}

// SAFETY: 64-bit integers only.
unsafe impl Versioned for corepost_inlet_options {}

impl Default for corepost_inlet_options {
    fn default() -> Self {
        let InletOptions { capacity, bytes, drain_time, .. } = InletOptions::default();
        Self { size: size_of::<Self>(), capacity, bytes, drain_time_ns: nanoseconds(drain_time) }
    }
}

impl corepost_inlet_options {
    pub(crate) fn to_rust(&self) -> InletOptions {
        let mut options = InletOptions::default();
        (options.capacity, options.bytes) = (self.capacity, self.bytes);
        options.drain_time = duration(self.drain_time_ns);
        options
    }
}

/// Fills in the defaults. `size` is `sizeof *options`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_inlet_options_init(
    options: *mut corepost_inlet_options,
    size: usize,
) -> corepost_status {
    // SAFETY: the caller lends that many bytes.
    guard(|| unsafe { corepost_inlet_options::default().write(options, size) })
}

fn position_of(position: u64) -> Option<u64> {
    (position != COREPOST_NO_POSITION).then_some(position)
}

#[inline(always)]
fn push(
    inlet: Option<&corepost_inlet>,
    record: Record<'_>,
    meta: Option<&corepost_meta>,
    position: u64,
    timeout_ns: u64,
) -> Result<()> {
    Ok(required(inlet, "inlet")?.0.push_with(
        record,
        meta_or_none(meta),
        position_of(position),
        duration(timeout_ns),
    )?)
}

/// Pushes a copy of a record, waiting up to the timeout for room. `meta` may be NULL. A checkpoint
/// holds the `position` of the last record processed that had one, which tells the host where to
/// replay from. Any thread.
///
/// Errors: FULL with COREPOST_NO_WAIT; TIMED_OUT; CLOSED once the input or the chain has ended;
/// TOO_LARGE; WRONG_THREAD if the chain's own thread would have to wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_inlet_push(
    inlet: Option<&corepost_inlet>,
    data: *const c_void,
    size: usize,
    meta: Option<&corepost_meta>,
    position: u64,
    timeout_ns: u64,
) -> corepost_status {
    #[inline(never)]
    unsafe extern "C" fn otherwise(
        inlet: Option<&corepost_inlet>,
        data: *const c_void,
        size: usize,
        meta: Option<&corepost_meta>,
        position: u64,
        timeout_ns: u64,
    ) -> corepost_status {
        // SAFETY: the caller lends the data.
        guard(|| push(inlet, unsafe { record_of_bytes(data, size)? }, meta, position, timeout_ns))
    }
    // SAFETY: the caller lends the data.
    unsafe {
        if let Some(inlet) = inlet.filter(|_| !data.is_null() && size <= COREPOST_MAX_RECORD_SIZE)
            && let record = Record::Bytes(std::slice::from_raw_parts(data.cast(), size))
            && inlet.0.push_plainly(record, meta_or_none(meta), position_of(position))
        {
            return COREPOST_OK;
        }
        otherwise(inlet, data, size, meta, position, timeout_ns)
    }
}

/// Pushes copies of `count` records in turn, and wakes the chain only at the end or before a wait.
/// `metas` and `positions` have one for each, or are NULL. The timeout is for them all. Each takes a
/// place of the capacity, and other threads' records may come between them. `accepted`, if it is not
/// NULL, is how many were pushed, also after a failure: those are the first. Any thread.
///
/// Errors: as for corepost_inlet_push().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_inlet_push_many(
    inlet: Option<&corepost_inlet>,
    records: *const corepost_bytes,
    metas: *const corepost_meta,
    positions: *const u64,
    count: usize,
    timeout_ns: u64,
    accepted: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    // SAFETY: the caller lends the records, their bytes, their metas and their positions.
    guard_counted(accepted, |done| unsafe {
        let (inlet, records) = (required(inlet, "inlet")?, items(records, count, "records")?);
        let metas = items(metas, if metas.is_null() { 0 } else { count }, "metas")?;
        let positions = items(positions, if positions.is_null() { 0 } else { count }, "positions")?;
        records.iter().try_for_each(|it| record_of_bytes(it.data, it.size).map(drop))?;
        let mut rest = records.iter().enumerate().map(|(index, it)| {
            let record = record_of_bytes(it.data, it.size).expect("it has been checked");
            let position = positions.get(index).copied().and_then(position_of);
            (record, meta_or_none(metas.get(index)), position)
        });
        let pushed = inlet.0.push_many(&mut rest, duration(timeout_ns));
        *done = count - rest.len() - usize::from(pushed.is_err());
        Ok(pushed?)
    })
}

/// As corepost_inlet_push(), for an object, which is borrowed. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_inlet_push_object(
    inlet: Option<&corepost_inlet>,
    object: Option<&corepost_object>,
    meta: Option<&corepost_meta>,
    position: u64,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| push(inlet, record_of_object(object)?, meta, position, timeout_ns))
}

/// The same for a watermark, in line with the records. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_inlet_push_watermark(
    inlet: Option<&corepost_inlet>,
    time: i64,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| required(inlet, "inlet")?.0.push_watermark(time, duration(timeout_ns)))
}

/// The same for the news that the inlet is idle and should hold back no watermark, or is active again.
/// A record or a watermark makes it active too. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_inlet_push_idle(
    inlet: Option<&corepost_inlet>,
    idle: bool,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| required(inlet, "inlet")?.0.push_idle(idle, duration(timeout_ns)))
}

/// Ends the input, for every handle. What was accepted is still processed. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_inlet_end(inlet: Option<&corepost_inlet>) -> corepost_status {
    guard(|| required(inlet, "inlet").map(|inlet| inlet.0.end()))
}

/// Makes another handle to the same inlet. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_inlet_clone(
    inlet: Option<&corepost_inlet>,
    clone: Option<&mut MaybeUninit<*mut corepost_inlet>>,
) -> corepost_status {
    create(clone, || Ok(corepost_inlet(required(inlet, "inlet")?.0.clone())))
}

/// Frees the handle. Freeing the last one ends the input. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_inlet_free(inlet: *mut corepost_inlet) -> corepost_status {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { free_if(inlet, |_| Ok(())) })
}

/// Frees the handle after a failure. If it is the last, and the input has not ended, the chain is
/// cancelled, so that it does not finish and commit as if the input were complete. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_inlet_abandon(inlet: *mut corepost_inlet) -> corepost_status {
    guard(|| {
        if !inlet.is_null() {
            // SAFETY: the caller gives the handle up.
            unsafe { Box::from_raw(inlet) }.0.abandon();
        }
        Ok(())
    })
}
