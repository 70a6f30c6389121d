//! Timestamps and watermarks from the records themselves.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use corepost::stream::Watermarks;

use super::handle::{corepost_chain, with_chain};
use super::record::{CurrentRecord, corepost_record};
use crate::arguments::{Versioned, duration, nanoseconds, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::status::{corepost_status, guard, outcome};

/// Finds a record's event time, in milliseconds. The record's meta is empty.
pub type corepost_timestamp_fn = Option<
    extern "C" fn(state: *mut c_void, record: &corepost_record, time: &mut i64) -> corepost_status,
>;

/// How watermarks follow the timestamps: Flink's `forBoundedOutOfOrderness`.
#[repr(C)]
pub struct corepost_watermark_options {
    /// The size of this struct.
    pub size: usize,
    /// How far a record may be behind the newest before it: by default 0. The watermark is the highest
    /// timestamp so far, less this, less 1 ms.
    pub disorder_ns: u64,
    /// A watermark is emitted after so many records: by default 1,000.
    pub records: u64,
    /// And once in this period: by default 200 ms. With COREPOST_FOREVER, only by the count.
    pub period_ns: u64,
    /// The stream is marked idle when no record has come for this long: by default COREPOST_FOREVER.
    pub idle_timeout_ns: u64,
}

// SAFETY: 64-bit integers only.
unsafe impl Versioned for corepost_watermark_options {}

impl Default for corepost_watermark_options {
    fn default() -> Self {
        let Watermarks { records, period, .. } = Watermarks::with_disorder(Duration::ZERO);
        let period_ns = nanoseconds(period);
        Self {
            size: size_of::<Self>(),
            disorder_ns: 0,
            records,
            period_ns,
            idle_timeout_ns: u64::MAX,
        }
    }
}

/// Fills in the defaults. `size` is `sizeof *options`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_watermark_options_init(
    options: *mut corepost_watermark_options,
    size: usize,
) -> corepost_status {
    // SAFETY: the caller lends that many bytes.
    guard(|| unsafe { corepost_watermark_options::default().write(options, size) })
}

/// Appends a stage that gives each record its timestamp, and emits watermarks in place of those from
/// before. `options` may be NULL. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_event_time(
    chain: Option<&corepost_chain>,
    options: *const corepost_watermark_options,
    timestamp: corepost_timestamp_fn,
    state: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the struct.
        let options = unsafe { corepost_watermark_options::read(options) }?;
        let rule = Watermarks::with_disorder(duration(options.disorder_ns))
            .every(options.records, duration(options.period_ns))
            .idle_after(duration(options.idle_timeout_ns));
        let timestamp = rule.check().and(required(timestamp, "timestamp"))?;
        let state = Arc::new(UserData::borrowed(state));
        let user = Arc::clone(&state);
        with_chain(chain, |inner| {
            inner.draft(1)?.grow(1, |chain| {
                chain.try_event_time(rule, move |&record| {
                    let (current, mut time) = (CurrentRecord::new(corepost::stream::Meta::NONE), 0);
                    outcome(timestamp(user.get(), &current.lend(record), &mut time)).map(|()| time)
                })
            });
            state.accept(release);
            inner.states.push(state);
            Ok(())
        })
    })
}
