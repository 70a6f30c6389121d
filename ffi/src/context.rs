//! What a callback can do to the loop that runs it.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use corepost::mailbox::{Context, Lifecycle, Timer, TimerId};
use corepost::{ErrorKind, Result};

use crate::arguments::{
    self, Versioned, duration, hand_out, nanoseconds, optional_output, required,
};
use crate::callback::UserData;
use crate::*;

/// A callback's view of the loop that runs it. It is borrowed, and is for the owner thread only.
///
/// A mailbox's context works in mail, signals, timers and the default action, and between steps.
/// Anywhere else, such as in a release function, calls on it answer WRONG_STATE or WRONG_THREAD.
pub struct corepost_context {
    role: Role,
}

pub(crate) enum Role {
    Mailbox(NonNull<corepost_mailbox>),
}

impl corepost_context {
    pub(crate) fn new(role: Role) -> Self {
        Self { role }
    }
}

/// Puts a value back in its cell when it is dropped, even by a panic.
pub(crate) struct Restore<'a, T: Copy>(pub &'a Cell<T>, pub T);

impl<T: Copy> Drop for Restore<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Runs `body` on the loop of a mailbox that has no chain.
fn on_mailbox<T>(
    context: Option<&corepost_context>,
    body: impl FnOnce(&mut Context<Bare>, &mut Bare) -> Result<T>,
) -> Result<T> {
    match required(context, "context")?.role {
        // SAFETY: the context is a part of that handle.
        Role::Mailbox(mailbox) => unsafe { mailbox.as_ref() }.with_context(body),
    }
}

fn steer(context: Option<&corepost_context>, change: fn(&mut Context<Bare>)) -> corepost_status {
    guard(|| {
        on_mailbox(context, |cx, _| {
            change(cx);
            Ok(())
        })
    })
}

/// Stops calling the default action until it is resumed, here or by corepost_control_resume().
/// Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_suspend(context: Option<&corepost_context>) -> corepost_status {
    steer(context, Context::suspend)
}

/// Undoes corepost_context_suspend(). Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_resume(context: Option<&corepost_context>) -> corepost_status {
    steer(context, Context::resume)
}

/// Has the loop end for good, with COREPOST_PROGRESS_FINISHED, before it runs anything else. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_finish(context: Option<&corepost_context>) -> corepost_status {
    steer(context, Context::finish)
}

/// Has a mailbox's loop return COREPOST_PROGRESS_PAUSED before it runs anything else. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_pause(context: Option<&corepost_context>) -> corepost_status {
    steer(context, Context::pause)
}

/// Whether a mailbox's default action is suspended. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_is_suspended(context: Option<&corepost_context>) -> bool {
    guard_value(|| on_mailbox(context, |cx, _| Ok(cx.is_suspended())))
}

/// Whether a mailbox has mail or a request waiting: a quick look, for a long default action to
/// decide when to return. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_has_mail(context: Option<&corepost_context>) -> bool {
    guard_value(|| on_mailbox(context, |cx, _| Ok(cx.has_mail())))
}

/// Whether a mailbox's yield or wait may block, which it may not under a step. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_can_wait(context: Option<&corepost_context>) -> bool {
    guard_value(|| on_mailbox(context, |cx, _| Ok(cx.can_wait())))
}

/// The time on the mailbox's clock. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_now(context: Option<&corepost_context>) -> u64 {
    guard_value(|| on_mailbox(context, |cx, _| Ok(nanoseconds(cx.now()))))
}

/// How long until a mailbox's next timer is due, or COREPOST_FOREVER. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_next_timer(context: Option<&corepost_context>) -> u64 {
    let next = |cx: &mut Context<Bare>| cx.next_timer().map_or(COREPOST_FOREVER, nanoseconds);
    guard_value(|| on_mailbox(context, |cx, _| Ok(next(cx))))
}

/// The mailbox's control, valid as long as the context is. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_control(
    context: Option<&corepost_context>,
) -> *const corepost_control {
    guard_value(|| on_mailbox(context, |cx, _| Ok(corepost_control::of(cx.control()) as *const _)))
}

/// Makes a sender to one class of this mailbox. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_sender(
    context: Option<&corepost_context>,
    class_index: u32,
    sender: Option<&mut MaybeUninit<*mut corepost_sender>>,
) -> corepost_status {
    let class = class_index as usize;
    guard(|| {
        hand_out(sender, || on_mailbox(context, |cx, _| Ok(cx.sender().with_class(class)?.into())))
    })
}

/// Runs the raised signals, or else one due timer or one mail, among those whose floor is at least
/// `floor`. Skipped mail keeps its order and its room. `ran` may be NULL. Owner.
///
/// Errors: that of what ran; CLOSED; WRONG_STATE if yields nest too deep.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_try_yield(
    context: Option<&corepost_context>,
    floor: u32,
    ran: Option<&mut MaybeUninit<bool>>,
) -> corepost_status {
    guard(|| {
        let floor = arguments::floor(floor)?;
        optional_output(ran, on_mailbox(context, |cx, bare| cx.try_yield(bare, floor))?);
        Ok(())
    })
}

/// As corepost_context_try_yield(), but waits until something has run. Skipped mail can fill its
/// class, so what is awaited should come as a signal. Owner.
///
/// Errors: also WOULD_BLOCK under a step, if there is nothing to run.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_yield(
    context: Option<&corepost_context>,
    floor: u32,
) -> corepost_status {
    guard(|| {
        let floor = arguments::floor(floor)?;
        on_mailbox(context, |cx, bare| cx.yield_now(bare, floor))
    })
}

/// Has a mailbox's owner wait, running nothing, until `condition` holds. The thread that makes it
/// hold then calls corepost_control_wake(). Owner.
///
/// Errors: CLOSED; WOULD_BLOCK under a step.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_wait_until(
    context: Option<&corepost_context>,
    condition: Option<extern "C" fn(user: *mut c_void) -> bool>,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let condition = required(condition, "condition")?;
        on_mailbox(context, |cx, _| cx.wait_until(|| condition(user)))
    })
}

/// A signal's or timer's callback, with the pointer that it has taken over.
struct Registered {
    callback: extern "C" fn(&corepost_context, *mut c_void, *mut c_void) -> corepost_status,
    user: UserData,
}

/// The arguments of a [`Registered`], which are still the caller's.
struct Offered(corepost_callback_fn, *mut c_void, corepost_release_fn);

impl Offered {
    /// Takes them over, unless the mailbox would refuse them.
    fn accept(self, control: &corepost::mailbox::Control) -> Result<Registered> {
        let callback = required(self.0, "callback")?;
        if control.lifecycle() == Lifecycle::Closed {
            return Err(ErrorKind::Closed.into());
        }
        Ok(Registered { callback, user: UserData::owned(self.1, self.2) })
    }
}

impl Registered {
    fn call(&self, context: &corepost_context, state: *mut c_void) -> Result<()> {
        outcome((self.callback)(context, state, self.user.get()))
    }

    fn on_mailbox(self) -> impl FnMut(&mut Bare, &mut Context<Bare>) -> Result<()> + Send {
        move |bare, cx| Bare::enter(bare, cx, 0, |context, state| self.call(context, state))
    }
}

/// Registers a callback that any thread can raise, however full the mailbox is. It may run in a yield
/// at `floor` or below. `user` is released when the mailbox closes. Owner.
///
/// Errors: CLOSED.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_signal(
    context: Option<&corepost_context>,
    floor: u32,
    callback: corepost_callback_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    signal: Option<&mut MaybeUninit<*mut corepost_signal>>,
) -> corepost_status {
    guard(|| {
        let (floor, offered) = (arguments::floor(floor)?, Offered(callback, user, release));
        hand_out(signal, || {
            on_mailbox(context, |cx, _| {
                let registered = offered.accept(cx.control())?;
                Ok(cx.signal(floor, registered.on_mailbox()))
            })
            .map(corepost_signal)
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
    /// How often it fires after that, or 0 for never. One that falls behind skips what it missed.
    pub period_ns: u64,
    /// 1 if `time_ns` is a time on the clock.
    pub absolute: u32,
    /// It may fire in a yield at this floor or below.
    pub floor: u32,
}

// SAFETY: integers only, with the 32-bit fields in a pair.
unsafe impl Versioned for corepost_timer {}

impl corepost_timer {
    fn to_rust(&self) -> Result<Timer> {
        let first =
            if arguments::flag(self.absolute, "absolute")? { Timer::at } else { Timer::after };
        let timer = first(duration(self.time_ns)).floor(arguments::floor(self.floor)?);
        Ok(if self.period_ns == 0 { timer } else { timer.every(duration(self.period_ns)) })
    }
}

/// Calls `callback` when `timer` says, needing no room. `user` is released when the timer is over or
/// cancelled, or the mailbox closes. `id`, which may be NULL, is never 0 and never reused. Owner.
///
/// Errors: CLOSED.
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
        let timer = unsafe { corepost_timer::read_required(timer, "timer")? };
        let (timer, offered) = (timer.to_rust()?, Offered(callback, user, release));
        let scheduled = on_mailbox(context, |cx, _| {
            let registered = offered.accept(cx.control())?;
            cx.schedule(timer, registered.on_mailbox())
        })?;
        optional_output(id, scheduled.0);
        Ok(())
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
        let was_pending = on_mailbox(context, |cx, _| Ok(cx.cancel_timer(TimerId(id))))?;
        if was_pending { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    })
}
