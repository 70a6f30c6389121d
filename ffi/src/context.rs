//! What a callback can do to the loop that runs it.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use corepost::Result;
use corepost::mailbox::Context;
use corepost::stream::Raw;

use crate::arguments::{self, nanoseconds, optional_output, required};
use crate::mailbox::{
    COREPOST_FOREVER, MailboxState, corepost_control, corepost_mailbox, corepost_sender,
};
use crate::status::{corepost_status, create, guard, guard_value};
use crate::stream::{COperator, DirectLink, OperatorContext, with_input_type};

/// A callback's view of the loop that runs it. It is borrowed, and is for the owner thread only.
///
/// A mailbox's context works in mail, signals, timers and the default action, and between steps. An
/// operator's works in its callbacks and mail; where a function takes a floor, an operator passes 0,
/// which stands for its own. Anywhere else, such as in a release function, calls on a context answer
/// WRONG_STATE or WRONG_THREAD, as do those that are meant for the other kind.
#[cfg_attr(all(), repr(C))] // cbindgen keeps it opaque only if it cannot see this.
pub struct corepost_context {
    pub(crate) link: DirectLink,
    pub(crate) role: Role,
}

pub(crate) enum Role {
    Mailbox(NonNull<corepost_mailbox>),
    Operator(OperatorContext),
}

impl corepost_context {
    pub(crate) fn new(role: Role) -> Self {
        Self { link: DirectLink::closed(), role }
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
pub(crate) fn on_mailbox<T>(
    context: Option<&corepost_context>,
    body: impl FnOnce(&mut Context<MailboxState>, &mut MailboxState) -> Result<T>,
) -> Result<T> {
    match required(context, "context")?.role {
        // SAFETY: the context is a part of that handle.
        Role::Mailbox(mailbox) => unsafe { mailbox.as_ref() }.with_context(body),
        Role::Operator(_) => Err(arguments::wrong_state("only a mailbox's context can do that")),
    }
}

/// The node, if the context is an operator's.
pub(crate) fn node(context: Option<&corepost_context>) -> Option<&OperatorContext> {
    match &context?.role {
        Role::Operator(node) => Some(node),
        Role::Mailbox(_) => None,
    }
}

fn steer(
    context: Option<&corepost_context>,
    change: fn(&mut Context<MailboxState>),
) -> corepost_status {
    guard(|| {
        on_mailbox(context, |cx, _| {
            change(cx);
            Ok(())
        })
    })
}

/// Stops calling a mailbox's default action until it is resumed, here or by corepost_control_resume().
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

/// Has a mailbox's loop end for good, with COREPOST_PROGRESS_FINISHED, before it runs anything else. Owner.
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
    guard_value(|| match node(context) {
        Some(node) => node.with_output(|out| Ok(nanoseconds(out.now()))),
        None => on_mailbox(context, |cx, _| Ok(nanoseconds(cx.now()))),
    })
}

/// How long until a mailbox's next timer is due, or COREPOST_FOREVER. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_next_timer(context: Option<&corepost_context>) -> u64 {
    guard_value(|| {
        on_mailbox(context, |cx, _| Ok(cx.next_timer().map_or(COREPOST_FOREVER, nanoseconds)))
    })
}

/// The mailbox's control, valid as long as the context is. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_control(
    context: Option<&corepost_context>,
) -> *const corepost_control {
    let lend = |control: &_| Ok(std::ptr::from_ref(corepost_control::of(control)));
    guard_value(|| match node(context) {
        Some(node) => node.with_output(|out| lend(out.task().control())),
        // The handle's own copy, as the loop's is gone by the time that the state is released.
        None => on_mailbox(context, |_, target| lend(target.control())),
    })
}

/// Makes a sender to one class of this mailbox or, for an operator, to itself. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_sender(
    context: Option<&corepost_context>,
    class_index: u32,
    sender: Option<&mut MaybeUninit<*mut corepost_sender>>,
) -> corepost_status {
    let class = class_index as usize;
    create(sender, || match node(context) {
        Some(node) => node.with_output(|out| {
            Ok(out.sender::<COperator<Raw>>().mailbox().with_class(class)?.into())
        }),
        None => on_mailbox(context, |cx, _| Ok(cx.sender().with_class(class)?.into())),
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
        let has_run = match node(context) {
            Some(node) => node.at_floor(
                floor,
                |out| with_input_type!(node, I => out.try_yield(&mut node.operator::<I>())),
            ),
            None => on_mailbox(context, |cx, target| cx.try_yield(target, floor)),
        };
        has_run.map(|has_run| optional_output(ran, has_run))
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
        match node(context) {
            Some(node) => node.at_floor(
                floor,
                |out| with_input_type!(node, I => out.yield_now(&mut node.operator::<I>())),
            ),
            None => on_mailbox(context, |cx, target| cx.yield_now(target, floor)),
        }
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
