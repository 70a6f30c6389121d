//! Replies that are given later, and have any size.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use corepost::Result;
use corepost::internal::{Parcel, PromiseExt, try_box};
use corepost::mailbox::Promise;

use crate::arguments::{bytes, required};
use crate::mailbox::{
    Mail, corepost_mail_release_fn, corepost_reply, corepost_sender, with_sender,
};
use crate::status::{corepost_status, failure_with, free, guard};

/// The duty to answer a reply. A mail can keep it and answer later, as after a commit.
///
/// Any thread may answer, but the promise counts as its mailbox's: a group stop waits for it, and so
/// does the search for deadlock. If you hand it to another thread, give the wait for its reply a timeout,
/// or use corepost_context_on_reply().
pub struct corepost_promise(Promise<Parcel<Mail>>);

/// Makes a promise, to send along in a mail's payload, and its reply. Give that mail a release function
/// which frees the promise if the mail has not taken it. Any thread.
///
/// Errors: OUT_OF_MEMORY; CLOSED if a group stop refuses this thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_promise(
    sender: Option<&corepost_sender>,
    promise: Option<&mut MaybeUninit<*mut corepost_promise>>,
    reply: Option<&mut MaybeUninit<*mut corepost_reply>>,
) -> corepost_status {
    guard(|| {
        let outputs = (required(promise, "promise")?, required(reply, "reply")?);
        let (promise, reply) = with_sender!(required(sender, "sender")?, |it| it.promise())?;
        outputs.0.write(Box::into_raw(try_box(corepost_promise(promise))?));
        outputs.1.write(corepost_reply::place(reply, None));
        Ok(())
    })
}

/// # Safety
/// The promise is null or live, and is not used again if `answer` succeeds.
unsafe fn settle(
    promise: *mut corepost_promise,
    answer: impl FnOnce(&corepost_promise) -> Result<Result<Parcel<Mail>>>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let answer = answer(required(promise.as_ref(), "promise")?)?;
        Box::from_raw(promise).0.answer(answer);
    }
    Ok(())
}

/// Answers with a copy of the payload, and takes the promise over. `release` gets the copy unless
/// corepost_reply_wait() hands it out, on this thread or the asker's. Any thread.
///
/// Errors: TOO_LARGE above COREPOST_MAX_MAIL_SIZE; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_promise_answer(
    promise: *mut corepost_promise,
    payload: *const c_void,
    size: usize,
    release: corepost_mail_release_fn,
) -> corepost_status {
    let copy = |promise: &corepost_promise| {
        let fill = |to: &mut [u8]| {
            // SAFETY: the caller lends the payload.
            unsafe { bytes(payload, size, "payload") }.map(|it| to.copy_from_slice(it))
        };
        Parcel::new(promise.0.control(), Mail::released_by(release), size, fill).map(Ok)
    };
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { settle(promise, copy) })
}

/// Answers FAILED with a copy of `message`, which may be NULL, and takes the promise over. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_promise_fail(
    promise: *mut corepost_promise,
    message: *const c_char,
) -> corepost_status {
    // SAFETY: the caller gives the handle up, and lends a string or null.
    guard(|| unsafe { settle(promise, |_| Ok(Err(failure_with(message)))) })
}

/// Frees a promise that has not been answered, which answers CLOSED. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_promise_free(promise: Option<Box<corepost_promise>>) -> corepost_status {
    free(promise)
}
