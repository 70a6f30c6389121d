//! Mail whose poster waits for a reply.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use corepost::Result;
use corepost::internal::{BytesHandler, Parcel, ReplyExt, SenderExt};
use corepost::mailbox::{Context, Payload, Reply};

use crate::arguments::{bytes, duration, invalid, lend_bytes, required};
use crate::mailbox::{
    CallbackTarget, Mail, corepost_mail_fn, corepost_mail_release_fn, corepost_sender, with_sender,
};
use crate::status::{corepost_status, guard, outcome};

/// The reply to corepost_sender_ask(), or to a promise.
pub struct corepost_reply {
    pub(crate) reply: Reply<Parcel<Mail>>,
    /// Known beforehand, unless a promise gives it. No mail has more than 1 GiB.
    size: Option<u32>,
}

impl corepost_reply {
    /// A handle, which lies in its reply's memory.
    #[inline(always)]
    pub(crate) fn place(reply: Reply<Parcel<Mail>>, size: Option<usize>) -> *mut Self {
        const {
            assert!(
                size_of::<Self>() <= size_of::<[u64; 3]>()
                    && align_of::<Self>() <= align_of::<u64>()
            )
        };
        let handle = reply.spare().cast::<Self>();
        // SAFETY: it fits, and keeps that memory alive until it is read out again.
        unsafe { handle.write(Self { reply, size: size.map(|it| it as u32) }) };
        handle
    }

    #[inline(always)]
    fn wait(&mut self, timeout_ns: u64) -> Result<&mut Parcel<Mail>> {
        self.reply.peek(duration(timeout_ns))
    }
}

/// Works on the payload of corepost_sender_call_in_place(), on the calling thread.
pub type corepost_payload_fn =
    Option<extern "C" fn(user: *mut c_void, payload: *mut c_void) -> corepost_status>;

impl<S: CallbackTarget + ?Sized> BytesHandler<S> for Mail {
    fn answer(
        &self,
        target: &mut S::Target<'_>,
        cx: &mut Context<S>,
        payload: Payload<'_>,
    ) -> Result<()> {
        // The mail's own failure is only the asker's to hear. That of an operator that it emits
        // to must fail the task.
        let mut answer = Ok(());
        S::enter(target, cx, payload.floor, |context, state| {
            answer = self.call(context, state, payload.bytes);
            Ok(())
        })?;
        answer
    }

    fn function(&self) -> corepost::internal::Function {
        self.address()
    }
}

/// What fills a question with a copy of the caller's payload.
///
/// # Safety
/// `payload` is null, or valid for `size` bytes for as long as the result lives.
#[inline(always)]
unsafe fn copy_of(
    sender: &corepost_sender,
    payload: *const c_void,
    size: usize,
) -> Result<impl FnOnce(&mut [u8]) -> Result<()>> {
    // SAFETY: the caller's promise.
    let payload = unsafe { bytes(payload, size, "payload") };
    let payload = payload.map_err(|error| sender.name_limit(error, size))?;
    Ok(move |question: &mut [u8]| {
        question.copy_from_slice(payload);
        Ok(())
    })
}

/// # Safety
/// `payload` is valid for writing as many bytes as the reply has.
#[inline(always)]
unsafe fn copy_out(reply: &mut Parcel<Mail>, payload: *mut c_void) {
    let bytes = reply.keep();
    // SAFETY: the caller's promise.
    unsafe { payload.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
}

/// Posts `run` with a copy of the payload, waits for it to run, and copies the payload back, all
/// within the timeout. Once the call returns, nothing touches `payload`, though after TIMED_OUT or
/// CANCELLED the mail may still run. If the payload owns something, use corepost_sender_ask() or
/// corepost_sender_call_in_place(). Any thread but the owner.
///
/// With COREPOST_FOREVER, the payload may point to the caller's memory. So if it is as large as a
/// pointer, a call that is cancelled or finds a deadlock withdraws its mail or, if that is running already, waits for it.
///
/// A payload of up to 176 bytes costs no allocation, while fewer than 16 other replies of the mailbox
/// are outstanding.
///
/// Errors: those of corepost_sender_post(); CLOSED if it is released unrun; the mail's own, which
/// then does not fail the task. Its own TIMED_OUT or CANCELLED comes as FAILED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_sender_call(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    payload: *mut c_void,
    size: usize,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| {
        let (sender, mail) = (required(sender, "sender")?, Mail::new(run, None)?);
        // SAFETY: the caller lends the payload, for reading and then for writing.
        unsafe {
            let (fill, timeout) = (copy_of(sender, payload, size)?, duration(timeout_ns));
            let mut reply = with_sender!(sender, |it| it.call_bytes(mail, size, fill, timeout))?;
            copy_out(&mut reply, payload);
        }
        Ok(())
    })
}

/// As corepost_sender_call(), for a payload that cannot be copied as bytes. Once there is room, `fill`
/// makes it in place, from `size` zeroed bytes that are aligned to 16. If the mail succeeds in time,
/// `collect` reads the reply. Both get `user`, and a failure of either is the call's.
///
/// If `fill` has succeeded, `release`, which may be NULL, gets the payload last of all: on this thread
/// or on the owner's. That can be after the call has returned, unless the timeout is COREPOST_FOREVER
/// and the payload is as large as a pointer. Any thread but the owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_call_in_place(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
    size: usize,
    fill: corepost_payload_fn,
    collect: corepost_payload_fn,
    user: *mut c_void,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| {
        let (sender, mail) = (required(sender, "sender")?, Mail::new(run, release)?);
        let (fill, collect) = (required(fill, "fill")?, required(collect, "collect")?);
        let fill = |bytes: &mut [u8]| outcome(fill(user, bytes.as_mut_ptr().cast()));
        let mut reply =
            with_sender!(sender, |it| it.call_bytes(mail, size, fill, duration(timeout_ns)))?;
        outcome(collect(user, reply.bytes().as_mut_ptr().cast()))
    })
}

/// Posts `run` with a copy of the payload, which it may rewrite as its reply. Waits up to the timeout
/// for room. `release` gets the payload only if corepost_reply_wait() does not hand it back, on the
/// owner thread or in a call on the reply. Any thread.
///
/// Errors: as for corepost_sender_post().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_sender_ask(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
    payload: *const c_void,
    size: usize,
    timeout_ns: u64,
    reply: Option<&mut MaybeUninit<*mut corepost_reply>>,
) -> corepost_status {
    guard(|| {
        let (sender, mail) = (required(sender, "sender")?, Mail::new(run, release)?);
        let output = required(reply, "the output")?;
        // SAFETY: the caller lends the payload.
        let fill = unsafe { copy_of(sender, payload, size)? };
        let reply =
            with_sender!(sender, |it| it.ask_bytes(mail, size, fill, duration(timeout_ns)))?;
        output.write(corepost_reply::place(reply, Some(size)));
        Ok(())
    })
}

/// Whether corepost_reply_wait() would return at once. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_reply_is_ready(reply: Option<&corepost_reply>) -> bool {
    reply.is_some_and(|reply| reply.reply.is_ready())
}

/// Waits for the mail to run, and copies its payload out. `size` is the one that was posted, or
/// that a promise has answered with. One caller, and not the owner if it would have to wait.
///
/// Errors: TIMED_OUT, after which it may be called again; CLOSED if the mail was released unrun or
/// the reply has been taken; CANCELLED as for corepost_sender_post(); the mail's own, which then does
/// not fail the task. Its own TIMED_OUT or CANCELLED comes as FAILED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_reply_wait(
    reply: Option<&mut corepost_reply>,
    timeout_ns: u64,
    payload: *mut c_void,
    size: usize,
) -> corepost_status {
    guard(|| {
        let reply = required(reply, "reply")?;
        let needed = match reply.size {
            Some(posted) => posted as usize,
            None => reply.wait(timeout_ns)?.bytes().len(),
        };
        if size != needed || payload.is_null() && size != 0 {
            return Err(invalid(format!("the reply needs a payload of {needed} bytes")));
        }
        // SAFETY: the caller lends that many bytes.
        unsafe { copy_out(reply.wait(timeout_ns)?, payload) };
        reply.reply.discard();
        Ok(())
    })
}

/// As corepost_reply_wait(), for a reply of any size: it says where the bytes are. They are aligned to
/// 16, and last until corepost_reply_wait() takes them, or until the reply is freed, which releases
/// them. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_reply_bytes(
    reply: Option<&mut corepost_reply>,
    timeout_ns: u64,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard(|| lend_bytes(required(reply, "reply")?.wait(timeout_ns)?.bytes(), data, size))
}

/// Frees the reply. A mail that is still queued runs all the same. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_reply_free(reply: *mut corepost_reply) -> corepost_status {
    guard(|| {
        // SAFETY: the caller gives the handle up.
        if let Some(mut own) = NonNull::new(reply).map(|handle| unsafe { handle.read() }) {
            // Or the answerer might let go last, and release the bytes after this has returned.
            own.reply.discard();
        }
        Ok(())
    })
}
