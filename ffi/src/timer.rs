//! Callbacks that need no room in the mailbox: signals and timers.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use corepost::ErrorKind;
use corepost::mailbox::{Timer, TimerId};

use crate::arguments::{self, Versioned, duration, flag, optional_output, required};
use crate::callback::{corepost_callback_fn, corepost_release_fn};
use crate::context::{corepost_context, node, on_mailbox};
use crate::mailbox::corepost_signal;
use crate::registered::{Registered, hand_out_signal};
use crate::status::{corepost_status, guard};
use crate::stream::with_input_type;

/// Registers a callback that any thread can raise, however full the mailbox is. It may run in a yield
/// at `floor` or below. `user` is released when it is unregistered, or the mailbox closes. Owner.
///
/// Errors: CLOSED; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_signal(
    context: Option<&corepost_context>,
    floor: u32,
    callback: corepost_callback_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    signal: Option<&mut MaybeUninit<*mut corepost_signal>>,
) -> corepost_status {
    guard(|| {
        let (floor, output) = (arguments::floor(floor)?, required(signal, "the output")?);
        let register = |it: Registered| match node(context) {
            Some(node) => node.at_floor(
                floor,
                |out| with_input_type!(node, I => out.try_signal(it.on_operator::<I>())),
            ),
            None => on_mailbox(context, |cx, _| cx.try_signal(floor, it.on_mailbox())),
        };
        // SAFETY: this thread's mailbox keeps what it has registered.
        hand_out_signal(Some(output), || unsafe {
            Registered::offer(callback, user, release, register)
        })
    })
}

/// When a timer fires. Zero it, and set `size` and what else you need.
#[derive(Default)]
#[repr(C)]
pub struct corepost_timer {
    /// The size of this struct.
    pub size: usize,
    /// How long from now it first fires or, if `absolute`, when on the mailbox's clock.
    pub time_ns: u64,
    /// How often it fires after that, or 0 for never. One that falls behind skips what it missed,
    /// and keeps its beat.
    pub period_ns: u64,
    /// 1 if `time_ns` is a time on the clock.
    pub absolute: u32,
    /// It may fire in a yield at this floor or below.
    pub floor: u32,
}

// SAFETY: integers only, with the 32-bit fields in a pair.
unsafe impl Versioned for corepost_timer {}

/// Calls `callback` when `timer` says, needing no room. `user` is released when the timer is over or
/// cancelled, or the mailbox closes. `id`, which may be NULL, is never 0 and never reused. Owner.
///
/// Errors: CLOSED; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_schedule(
    context: Option<&corepost_context>,
    timer: *const corepost_timer,
    callback: corepost_callback_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    id: Option<&mut MaybeUninit<u64>>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the struct.
        let given = unsafe { corepost_timer::read_required(timer, "timer")? };
        let first = if flag(given.absolute, "absolute")? { Timer::at } else { Timer::after };
        let floor = arguments::floor(given.floor)?;
        let once = first(duration(given.time_ns)).floor(floor);
        let timer = if given.period_ns == 0 { once } else { once.every(duration(given.period_ns)) };
        let schedule = |it: Registered| match node(context) {
            Some(node) => node.at_floor(
                floor,
                |out| with_input_type!(node, I => out.schedule(timer, it.on_operator::<I>())),
            ),
            None => on_mailbox(context, |cx, _| cx.schedule(timer, it.on_mailbox())),
        };
        // SAFETY: this thread's mailbox keeps what it has scheduled.
        let scheduled = unsafe { Registered::offer(callback, user, release, schedule) };
        scheduled.map(|scheduled| optional_output(id, scheduled.0))
    })
}

/// Cancels a timer from corepost_context_schedule(), from its own callback too. Owner.
///
/// Errors: NOT_FOUND if it would not have fired again.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_cancel_timer(
    context: Option<&corepost_context>,
    id: u64,
) -> corepost_status {
    guard(|| {
        let was_pending = match node(context) {
            Some(node) => node.with_output(|out| Ok(out.cancel_timer(TimerId(id))))?,
            None => on_mailbox(context, |cx, _| Ok(cx.cancel_timer(TimerId(id))))?,
        };
        if was_pending { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    })
}
