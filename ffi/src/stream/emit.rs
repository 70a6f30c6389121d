//! What only an operator can do with its context: emit, steer the input, and keep keyed timers.

use std::ffi::c_void;

use corepost::Result;
use corepost::stream::{MAX_TIMER_KEY, Output, Raw, TimeDomain};

use super::node::OperatorContext;
use super::record::{COREPOST_MAX_RECORD_SIZE, corepost_meta, corepost_object, record_of_object};
use crate::arguments::{bytes, invalid, required, wrong_state};
use crate::context::{Role, corepost_context};
use crate::status::{corepost_status, guard, guard_value, report};

/// The clock that a keyed timer follows.
pub type corepost_time_domain = u32;
/// The watermark.
pub const COREPOST_EVENT_TIME: corepost_time_domain = 0;
/// corepost_context_processing_time().
pub const COREPOST_PROCESSING_TIME: corepost_time_domain = 1;

pub(crate) fn domain_code(domain: TimeDomain) -> corepost_time_domain {
    if domain == TimeDomain::Event { COREPOST_EVENT_TIME } else { COREPOST_PROCESSING_TIME }
}

pub(crate) fn domain_of(code: corepost_time_domain) -> Result<TimeDomain> {
    match code {
        COREPOST_EVENT_TIME => Ok(TimeDomain::Event),
        COREPOST_PROCESSING_TIME => Ok(TimeDomain::Processing),
        _ => Err(invalid(format!("{code} is no time domain"))),
    }
}

/// An operator's context and node, for a callback of its chain.
#[inline(always)]
pub(crate) fn running(
    context: Option<&corepost_context>,
) -> Result<(&corepost_context, &OperatorContext)> {
    let context = required(context, "context")?;
    match &context.role {
        Role::Operator(node) => node.frame.check().map(|()| (context, node)),
        Role::Mailbox(_) => Err(wrong_state("only an operator's context can do that")),
    }
}

pub(crate) fn on_operator<T>(
    context: Option<&corepost_context>,
    body: impl FnOnce(&mut Output<Raw>) -> Result<T>,
) -> Result<T> {
    running(context)?.1.with_output(body)
}

/// As [`guard`], for a body that passes on the status of a call through the link.
#[inline(always)]
fn answer(body: impl FnOnce() -> Result<corepost_status>) -> corepost_status {
    corepost::Error::catch(body).unwrap_or_else(report)
}

/// Hands a record to the next operator, with `meta` or, for NULL, that of the current record. Given
/// the data and size of an object that it was lent, it passes the object on. corepost_emit() is the
/// faster form. If the chain's outputs are overdrawn, this waits for room. A callback that
/// emits without end should watch corepost_control_lifecycle() for a cancel. Owner.
///
/// Errors: a later operator's, which fails the task even if it is ignored; WOULD_BLOCK in place of a
/// wait under a step; CLOSED if a cancel ends a wait, after `finish`, and in `snapshot` and `close`; TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_emit(
    context: Option<&corepost_context>,
    data: *const c_void,
    size: usize,
    meta: *const corepost_meta,
) -> corepost_status {
    answer(|| {
        let (context, node) = running(context)?;
        let current = &node.frame.current;
        // SAFETY: the caller lends the data and the meta. That may be the current one, so it is copied.
        let (record, meta) = unsafe { (current.resolve(data, size)?, meta.as_ref().copied()) };
        Ok(context.emit(node, record, meta.unwrap_or(current.meta.get())))
    })
}

/// The current meta, which corepost_emit() gives a record: that of the record, timer, window or pair
/// being handled, or else COREPOST_META_NONE. It is borrowed for the callback. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_meta(
    context: Option<&corepost_context>,
) -> *const corepost_meta {
    guard_value(|| Ok(running(context)?.1.frame.current.meta.as_ptr().cast_const()))
}

/// Fails the task with a status that the next operator has returned. This is for corepost_emit() alone.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_emit_failed(
    context: Option<&corepost_context>,
    status: corepost_status,
) -> corepost_status {
    answer(|| Ok(running(context)?.0.emit_failed(status)))
}

/// Fails the task with a relay's own failure. This is for the C++ header alone.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_relay_failed(
    context: Option<&corepost_context>,
    status: corepost_status,
) -> corepost_status {
    guard(|| running(context)?.0.fail(status))
}

/// As corepost_context_emit(), for an object, which is borrowed. Owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_emit_object(
    context: Option<&corepost_context>,
    object: Option<&corepost_object>,
    meta: *const corepost_meta,
) -> corepost_status {
    answer(|| {
        let (context, node) = running(context)?;
        // SAFETY: the caller lends the meta.
        let meta = unsafe { meta.as_ref() }.copied().unwrap_or(node.frame.current.meta.get());
        Ok(context.emit(node, record_of_object(object)?, meta))
    })
}

/// Promises that no later record has a timestamp up to `time`. Owner.
///
/// Errors: as for corepost_context_emit().
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_emit_watermark(
    context: Option<&corepost_context>,
    time: i64,
) -> corepost_status {
    guard(|| on_operator(context, |out| out.emit_watermark(time)))
}

/// Says that this stream has nothing for now and should hold back no watermark, or undoes that. A
/// source's next record or watermark undoes it too. Owner.
///
/// Errors: as for corepost_context_emit().
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_emit_idle(
    context: Option<&corepost_context>,
    idle: bool,
) -> corepost_status {
    guard(|| on_operator(context, |out| out.emit_idle(idle)))
}

fn steer(
    context: Option<&corepost_context>,
    change: impl FnOnce(&mut Output<Raw>),
) -> corepost_status {
    guard(|| {
        on_operator(context, |out| {
            change(out);
            Ok(())
        })
    })
}

/// Gives the chain no more records until this operator resumes the input, while mail and timers go
/// on. A source's pause also ends with corepost_stream_resume(). Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_pause_input(
    context: Option<&corepost_context>,
) -> corepost_status {
    steer(context, |out| out.pause_input())
}

/// Ends this operator's pause, if it has one. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_resume_input(
    context: Option<&corepost_context>,
) -> corepost_status {
    steer(context, |out| out.resume_input())
}

/// Ends the input of a chain that starts with a source, which is not called for records again. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_end_input(
    context: Option<&corepost_context>,
) -> corepost_status {
    guard(|| on_operator(context, |out| out.end_input()))
}

/// Asks for the operator's `on_timer` at `time`, for a key that is copied. A key has at most one timer
/// at each time, so asking again does nothing. Checkpoints keep the timer in the key group of
/// `key_hash`, which is usually that of the current record. Owner.
///
/// Errors: TOO_LARGE for a key of more than 64 KiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_register_timer(
    context: Option<&corepost_context>,
    domain: corepost_time_domain,
    time: i64,
    key: *const c_void,
    size: usize,
    key_hash: i32,
) -> corepost_status {
    // SAFETY: the caller lends the key.
    unsafe { change_timer::<true>(context, domain, time, key, size, key_hash) }
}

/// Takes such a timer back, if it is pending. Owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_delete_timer(
    context: Option<&corepost_context>,
    domain: corepost_time_domain,
    time: i64,
    key: *const c_void,
    size: usize,
    key_hash: i32,
) -> corepost_status {
    // SAFETY: the caller lends the key.
    unsafe { change_timer::<false>(context, domain, time, key, size, key_hash) }
}

/// # Safety
/// The key is null or valid for its size.
#[inline(always)]
unsafe fn change_timer<const SETS: bool>(
    context: Option<&corepost_context>,
    domain: corepost_time_domain,
    time: i64,
    key: *const c_void,
    size: usize,
    key_hash: i32,
) -> corepost_status {
    #[inline(always)]
    fn change<const SETS: bool>(
        (domain, key, hash, time): (TimeDomain, &[u8], i32, i64),
        out: &mut Output<Raw>,
    ) -> Result<()> {
        let change = if SETS { Output::register_timer_for } else { Output::delete_timer_for };
        change(out, domain, key, hash, time).map(drop)
    }
    #[inline(never)]
    unsafe extern "C" fn in_full<const SETS: bool>(
        context: Option<&corepost_context>,
        domain: corepost_time_domain,
        time: i64,
        key: *const c_void,
        size: usize,
        key_hash: i32,
    ) -> corepost_status {
        guard(|| {
            let domain = domain_of(domain)?;
            if size > COREPOST_MAX_RECORD_SIZE {
                return Err(corepost::ErrorKind::TooLarge.into());
            }
            // SAFETY: the caller's promise.
            let key = unsafe { bytes(key, size, "key") }?;
            on_operator(context, |out| change::<SETS>((domain, key, key_hash, time), out))
        })
    }
    let is_usual = domain == COREPOST_EVENT_TIME && !key.is_null() && size <= MAX_TIMER_KEY;
    // SAFETY: the caller's promise. C has control and keeps it, as such a timer calls no clock and leaves
    // the link as it is.
    unsafe {
        match context.filter(|it| is_usual && it.link.is_own()) {
            Some(context) => guard(|| {
                let key = std::slice::from_raw_parts(key.cast(), size);
                context.lend_output(
                    #[inline(always)]
                    |out| change::<SETS>((TimeDomain::Event, key, key_hash, time), out),
                )
            }),
            None => in_full::<SETS>(context, domain, time, key, size, key_hash),
        }
    }
}

/// The highest watermark that has reached this operator, at first INT64_MIN. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_watermark(context: Option<&corepost_context>) -> i64 {
    guard_value(|| on_operator(context, |out| Ok(out.watermark())))
}

/// Milliseconds since 1970. It follows the calendar, but never goes back. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_processing_time(context: Option<&corepost_context>) -> i64 {
    guard_value(|| on_operator(context, |out| Ok(out.processing_time())))
}

/// The operator's position in its chain, counted from 1: the floor of its mail and yields. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_floor(context: Option<&corepost_context>) -> u32 {
    guard_value(|| Ok(running(context)?.1.floor.into()))
}
