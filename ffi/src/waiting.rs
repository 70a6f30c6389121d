//! Callbacks in place of waits: for a reply, for room and for a flush.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};

use corepost::internal::{Parcel, try_box};
use corepost::{ErrorKind, Result};

use crate::arguments::required;
use crate::callback::{Given, corepost_release_fn};
use crate::context::{corepost_context, node, on_mailbox};
use crate::mailbox::{
    CallbackTarget, Mail, MailboxState, corepost_control, corepost_feed, corepost_reply,
    corepost_sender, corepost_signal, with_sender,
};
use crate::registered::{Registered, hand_out_signal};
use crate::status::{COREPOST_OK, corepost_status, guard, outcome, report, spend_message};
use crate::stream::{COperator, with_input_type};

/// Hears how a wait has ended, once, on the thread of the context that asked. If `status` is an error,
/// corepost_last_error() has its text. A reply's payload is aligned to 16 and lasts for this call, after
/// which it is released. Any other payload is NULL. What it returns counts as a mail's status does.
pub type corepost_done_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        state: *mut c_void,
        user: *mut c_void,
        status: corepost_status,
        payload: *mut c_void,
        size: usize,
    ) -> corepost_status,
>;

type Ending = Result<Option<Parcel<Mail>>>;

/// Boxed, so that one copy of [`listen`] serves every kind of wait.
/// cbindgen:ignore
type Wait = Box<dyn Future<Output = Ending> + Send>;

/// A wait that brings no payload.
fn bare(wait: impl Future<Output = Result<()>> + Send + 'static) -> Result<Wait> {
    Ok(try_box(async { wait.await.map(|()| None) })?)
}

/// Has the loop of `context` tell `done` how `wait` ends.
fn listen(
    context: Option<&corepost_context>,
    wait: Wait,
    done: corepost_done_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    signal: Option<&mut MaybeUninit<*mut corepost_signal>>,
) -> Result<()> {
    let wait = Box::into_pin(wait);
    let register = |it: Registered<Given<corepost_done_fn>>| {
        let tell = move |context: &corepost_context, state, ending: Ending| {
            let (status, mut reply) = match ending {
                Ok(reply) => (COREPOST_OK, reply),
                Err(error) => (report(error), None),
            };
            let bytes = reply.as_mut().map(Parcel::bytes);
            let size = bytes.as_ref().map_or(0, |bytes| bytes.len());
            let payload = bytes.map_or(std::ptr::null_mut(), |bytes| bytes.as_mut_ptr().cast());
            let told = outcome((it.callback)(context, state, it.user(), status, payload, size));
            spend_message();
            told
        };
        match node(context) {
            Some(node) => node.with_output(|out| {
                with_input_type!(node, I => {
                    out.when(wait, move |operator: &mut COperator<I>, out, end| {
                        operator.enter(out, |context, state| tell(context, state, end))
                    })
                })
            }),
            None => on_mailbox(context, |cx, _| {
                cx.when(wait, move |target, cx, end| {
                    MailboxState::enter(target, cx, 0, |context, state| tell(context, state, end))
                })
            }),
        }
    };
    // SAFETY: this thread's mailbox keeps what it awaits.
    hand_out_signal(signal, || unsafe { Registered::offer(done, user, release, register) })
}

/// Calls `done` when the reply has come, in place of corepost_reply_wait() and with its errors. Like a
/// signal, that needs no room in this context's mailbox. The reply is taken over. Owner.
///
/// `user` is released after the call, or without one if the mailbox closes first. `signal` may be NULL;
/// corepost_signal_unregister() on it gives the wait up.
///
/// Errors: CLOSED; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_on_reply(
    context: Option<&corepost_context>,
    reply: *mut corepost_reply,
    done: corepost_done_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    signal: Option<&mut MaybeUninit<*mut corepost_signal>>,
) -> corepost_status {
    guard(|| {
        let reply = required(std::ptr::NonNull::new(reply), "reply")?;
        // Filled once nothing can fail, and read when the loop first polls the wait.
        let slot = Arc::new(Mutex::new(None::<corepost_reply>));
        let later = Arc::clone(&slot);
        let wait = async move {
            let reply = later.lock().ok().and_then(|mut slot| slot.take());
            reply.ok_or(ErrorKind::Closed)?.reply.await.map(Some)
        };
        listen(context, try_box(wait)?, done, user, release, signal)?;
        // SAFETY: the caller gives the handle up.
        let _ = slot.lock().map(|mut slot| slot.replace(unsafe { reply.read() }));
        Ok(())
    })
}

/// Waits in line for room in the sender's class, and then calls `done`, as corepost_context_on_reply()
/// does. Its status is CLOSED if there will be none. Another post may take the room first, so post with
/// COREPOST_NO_WAIT, and wait again after FULL. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_on_room(
    context: Option<&corepost_context>,
    sender: Option<&corepost_sender>,
    done: corepost_done_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    signal: Option<&mut MaybeUninit<*mut corepost_signal>>,
) -> corepost_status {
    guard(|| {
        let room = with_sender!(required(sender, "sender")?, |it| bare(it.room()))?;
        listen(context, room, done, user, release, signal)
    })
}

/// The same for room in a feed: for `length` more values or, in a byte feed, one record of `length`
/// bytes. The status may also be TOO_LARGE. Owner, who is also the feed's one caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_on_feed_room(
    context: Option<&corepost_context>,
    feed: Option<&corepost_feed>,
    length: usize,
    done: corepost_done_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    signal: Option<&mut MaybeUninit<*mut corepost_signal>>,
) -> corepost_status {
    let room = || bare(required(feed, "feed")?.raw.room(length));
    guard(|| listen(context, room()?, done, user, release, signal))
}

/// Calls `done` when every mail posted to that mailbox before this call has run, as
/// corepost_context_on_reply() does. Its status is CLOSED if that mailbox closes first. It may be this
/// context's own. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_on_flush(
    context: Option<&corepost_context>,
    control: Option<&corepost_control>,
    done: corepost_done_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    signal: Option<&mut MaybeUninit<*mut corepost_signal>>,
) -> corepost_status {
    let flush = || bare(required(control, "control")?.0.flush_async());
    guard(|| listen(context, flush()?, done, user, release, signal))
}
