//! Timestamps and watermarks from the records themselves.

use std::ffi::c_void;
use std::time::Duration;

use corepost::internal::stream::{EventClock, Watermarker, WatermarksExt, limits_of};
use corepost::stream::{Raw, Watermarks};

use super::emit::on_operator;
use super::handle::{corepost_chain, with_chain};
use super::operator::{COperator, corepost_operator, corepost_process_fn};
use super::record::{CurrentRecord, corepost_record};
use crate::arguments::{Versioned, duration, nanoseconds, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::context::corepost_context;
use crate::status::{COREPOST_OK, corepost_status, guard, report};

/// Finds a record's event time, in milliseconds.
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
    /// A timestamp that is further than this beyond all before it fails the task, since it would make every
    /// later record late: by default 100 years. COREPOST_FOREVER allows any.
    pub max_leap_ns: u64,
    /// Takes each record in place of the function for timestamps. This is for the C++ header alone.
    pub process: corepost_process_fn,
}

// SAFETY: 64-bit integers and a nullable pointer only.
unsafe impl Versioned for corepost_watermark_options {}

impl Default for corepost_watermark_options {
    fn default() -> Self {
        let (records, period, max_leap) = limits_of(Watermarks::with_disorder(Duration::ZERO));
        Self {
            records,
            period_ns: nanoseconds(period),
            idle_timeout_ns: u64::MAX,
            max_leap_ns: nanoseconds(max_leap),
            ..Self::zeroed()
        }
    }
}

impl corepost_watermark_options {
    pub(super) fn to_rust(&self) -> corepost::Result<Watermarks> {
        let rule = Watermarks::with_disorder(duration(self.disorder_ns))
            .every(self.records, duration(self.period_ns))
            .idle_after(duration(self.idle_timeout_ns))
            .max_leap(duration(self.max_leap_ns));
        rule.check().map(|()| rule)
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
        let rule = options.to_rust()?;
        if options.process.is_none() {
            required(timestamp, "timestamp")?;
        }
        with_chain(chain, |inner| {
            // With room for it, an unnamed operator cannot be refused.
            inner.draft(1)?;
            let (marks, _user) = (Watermarker::new(rule), UserData::owned(state, release));
            let stage = EventTime { state, marks, timestamp, _user }.into_operator(options.process);
            inner.add(None, stage)?.node().is_event_time.set(true);
            Ok(())
        })
    })
}

/// Emits a record from an event-time stage with this timestamp, and any watermark that is then due. This is
/// for the C++ header alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_stamp(
    context: &corepost_context,
    record: &corepost_record,
    time: i64,
) -> corepost_status {
    EventTime::of(context.state()).stamp(context, record, time)
}

/// The clock of an operator, if it is this stage.
pub(super) fn clock_of(context: &mut std::sync::Arc<corepost_context>) -> Option<&mut EventClock> {
    context.node().is_event_time.get().then(|| &mut EventTime::of(context.state()).marks.clock)
}

/// The stage is a C operator, so that its neighbours call it directly and it calls them. `ffi/inline.h`
/// knows its start, as far as the clock, as `corepost_event_stage`.
/// cbindgen:ignore
#[repr(C)]
struct EventTime {
    state: *mut c_void,
    marks: Watermarker,
    timestamp: corepost_timestamp_fn,
    _user: UserData,
}

impl EventTime {
    fn into_operator(self, process: corepost_process_fn) -> corepost_operator {
        corepost_operator {
            process: process.or(Some(Self::process)),
            open: Some(Self::open),
            on_watermark: Some(Self::on_watermark),
            on_idle: Some(Self::on_idle),
            ..corepost_operator::owning(self)
        }
    }

    /// Only for the callbacks below, which get the state of `into_operator`.
    #[inline(always)]
    fn of<'a>(state: *mut c_void) -> &'a mut Self {
        // SAFETY: the box lives until it is released. The callbacks never nest, as an emit reaches only
        // later operators and their mail.
        unsafe { &mut *state.cast() }
    }

    extern "C" fn process(
        context: &corepost_context,
        state: *mut c_void,
        record: &corepost_record,
    ) -> corepost_status {
        let (it, mut time) = (Self::of(state), 0);
        match it.timestamp.map_or(COREPOST_OK, |find| find(it.state, record, &mut time)) {
            COREPOST_OK => it.stamp(context, record, time),
            failure => failure,
        }
    }

    #[inline(always)]
    fn stamp(
        &mut self,
        context: &corepost_context,
        record: &corepost_record,
        time: i64,
    ) -> corepost_status {
        let active = if self.marks.is_idle() { self.end_idleness(context) } else { COREPOST_OK };
        if active != COREPOST_OK {
            return active;
        }
        if let Err(error) = self.marks.observe(time) {
            return report(error);
        }
        // SAFETY: the meta of a record that the library lends is the start of the current record.
        let timestamp = unsafe { &*record.meta.cast::<CurrentRecord>() }.timestamp();
        let outer = timestamp.replace(time);
        let status = context.pass_on(record);
        timestamp.set(outer);
        if status == COREPOST_OK && self.marks.count() {
            self.emit_watermark(context)
        } else {
            status
        }
    }

    #[cold]
    #[inline(never)]
    fn end_idleness(&mut self, context: &corepost_context) -> corepost_status {
        guard(|| on_operator(Some(context), |out| self.marks.on_idle(false, out)))
    }

    #[cold]
    #[inline(never)]
    fn emit_watermark(&mut self, context: &corepost_context) -> corepost_status {
        guard(|| on_operator(Some(context), |out| self.marks.emit_watermark(out)))
    }

    extern "C" fn open(context: &corepost_context, state: *mut c_void) -> corepost_status {
        fn find(operator: &mut COperator<Raw>) -> &mut Watermarker {
            &mut EventTime::of(operator.state()).marks
        }
        guard(|| on_operator(Some(context), |out| Self::of(state).marks.open(out, find)))
    }

    extern "C" fn on_watermark(
        context: &corepost_context,
        state: *mut c_void,
        time: i64,
    ) -> corepost_status {
        guard(|| on_operator(Some(context), |out| Self::of(state).marks.on_watermark(time, out)))
    }

    extern "C" fn on_idle(
        context: &corepost_context,
        state: *mut c_void,
        idle: bool,
    ) -> corepost_status {
        guard(|| on_operator(Some(context), |out| Self::of(state).marks.on_idle(idle, out)))
    }
}
