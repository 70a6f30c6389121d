//! Callbacks for the loop's own moments, and for the host's descriptors.

use std::ffi::{c_int, c_void};

use corepost::internal::handles::{Watchable, watchable};
use corepost::mailbox::Readiness;
use corepost::{ErrorKind, Result};

use crate::arguments::invalid;
use crate::callback::{corepost_callback_fn, corepost_release_fn};
use crate::context::{corepost_context, node, on_mailbox};
use crate::registered::Registered;
use crate::status::{corepost_status, guard};
use crate::stream::with_input_type;

/// Has a mailbox call `callback` after each batch of mail, feeds, signals and timers. It also follows
/// the last mail of a graceful stop or a drain, so work that mail leaves for it, such as a commit, is
/// never lost. It does not run in a yield. `user` is released when a later hook replaces this one, or
/// the mailbox closes. Owner.
///
/// Errors: CLOSED; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_on_batch_end(
    context: Option<&corepost_context>,
    callback: corepost_callback_fn,
    user: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    let set = |it: Registered| on_mailbox(context, |cx, _| cx.on_batch_end(it.on_mailbox()));
    // SAFETY: this thread's mailbox keeps its hook.
    guard(|| unsafe { Registered::offer(callback, user, release, set) })
}

/// As corepost_context_on_batch_end(), for when the loop has run out of work: before it waits, or a
/// step reports that it is idle. It runs again only after further work. Owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_on_idle(
    context: Option<&corepost_context>,
    callback: corepost_callback_fn,
    user: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    let set = |it: Registered| on_mailbox(context, |cx, _| cx.on_idle(it.on_mailbox()));
    // SAFETY: this thread's mailbox keeps its hook.
    guard(|| unsafe { Registered::offer(callback, user, release, set) })
}

/// What a descriptor is watched for.
pub type corepost_readiness = u32;
/// A read or an accept would not block.
pub const COREPOST_READABLE: corepost_readiness = 1;
/// A write would not block.
pub const COREPOST_WRITABLE: corepost_readiness = 2;

fn watched(fd: c_int, readiness: corepost_readiness) -> Result<(impl Watchable + Copy, Readiness)> {
    let readiness = match readiness {
        COREPOST_READABLE => Readiness::Readable,
        COREPOST_WRITABLE => Readiness::Writable,
        _ => {
            return Err(invalid(format!("readiness {readiness} is neither READABLE nor WRITABLE")));
        }
    };
    Ok((watchable(fd).ok_or_else(|| invalid(format!("descriptor {fd} is negative")))?, readiness))
}

/// Calls `callback` between mails for as long as `fd` is ready, has failed or has hung up. It replaces
/// any watch of `fd` for the same readiness. Make `fd` non-blocking, as a call may come when it is no
/// longer ready, and end its watches before you close it. `user` is released soon after the watch
/// ends, or when the mailbox closes. Owner.
///
/// An idle loop sleeps on its descriptors and its mailbox together, and a busy one looks at them every
/// 100 microseconds. A yield, or a host that steps, looks every millisecond.
///
/// Errors: SYSTEM, as for a regular file; UNSUPPORTED on Windows; CLOSED; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_context_watch(
    context: Option<&corepost_context>,
    fd: c_int,
    readiness: corepost_readiness,
    callback: corepost_callback_fn,
    user: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        let (fd, readiness) = watched(fd, readiness)?;
        let watch = |it: Registered| match node(context) {
            Some(node) => node.with_output(
                |out| with_input_type!(node, I => out.watch(fd, readiness, it.on_operator::<I>())),
            ),
            None => on_mailbox(context, |cx, _| cx.watch(fd, readiness, it.on_mailbox())),
        };
        // SAFETY: this thread's mailbox keeps what it watches.
        unsafe { Registered::offer(callback, user, release, watch) }
    })
}

/// Ends a watch at once, from its own callback too. Owner.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_context_unwatch(
    context: Option<&corepost_context>,
    fd: c_int,
    readiness: corepost_readiness,
) -> corepost_status {
    guard(|| {
        let (fd, readiness) = watched(fd, readiness)?;
        let was_watched = match node(context) {
            Some(node) => node.with_output(|out| Ok(out.unwatch(fd, readiness)))?,
            None => on_mailbox(context, |cx, _| Ok(cx.unwatch(fd, readiness)))?,
        };
        if was_watched { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    })
}
