//! Mail whose poster waits for a reply.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use corepost::mailbox::{Context, MAX_MAIL_SIZE, Reply, Sender};
use corepost::{Error, ErrorKind, Result};

use crate::arguments::{bytes, duration, free_if, hand_out, invalid, required};
use crate::mailbox::{
    CallbackTarget, Mail, corepost_mail_fn, corepost_mail_release_fn, corepost_sender, with_sender,
};
use crate::status::{corepost_status, guard};

/// The reply to corepost_sender_ask().
pub struct corepost_reply {
    reply: Reply<Result<Question>>,
    size: usize,
}

/// A mail with its own copy of the payload, so that it never touches the asker's memory.
struct Question {
    mail: Mail,
    /// `u128` is aligned to 16.
    blocks: Vec<u128>,
    size: usize,
    /// Set if the payload is the asker's after all: refused, or collected.
    returned: Arc<AtomicBool>,
}

impl Question {
    fn new(mail: Mail, payload: &[u8]) -> Result<Self> {
        const { assert!(align_of::<u128>() == 16) };
        if payload.len() > MAX_MAIL_SIZE {
            return Err(ErrorKind::TooLarge.into());
        }
        let (mut blocks, count) = (Vec::new(), payload.len().div_ceil(size_of::<u128>()));
        blocks.try_reserve_exact(count).map_err(|_| ErrorKind::OutOfMemory)?;
        blocks.resize(count, 0);
        let mut question = Self { mail, blocks, size: payload.len(), returned: Arc::default() };
        question.bytes().copy_from_slice(payload);
        Ok(question)
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the blocks are plain bytes, of which there are at least `size`.
        unsafe { std::slice::from_raw_parts_mut(self.blocks.as_mut_ptr().cast(), self.size) }
    }

    fn ask<S: CallbackTarget + ?Sized>(
        mut self,
        sender: &Sender<S>,
        timeout: Duration,
    ) -> Result<corepost_reply> {
        let (size, floor, returned) = (self.size, sender.floor(), Arc::clone(&self.returned));
        let question = move |target: &mut S::Target<'_>, cx: &mut Context<S>| {
            // The mail's own failure is only the asker's to hear. That of an operator that it emits
            // to must fail the task, so emits go through the library, which records it.
            let mut answer = Ok(());
            S::enter(target, cx, floor, |context, state| {
                answer = context.sealed(|| self.mail.call(context, state, self.bytes()));
                Ok(())
            })?;
            answer.map(|()| self)
        };
        // Ordering: a refused question is dropped by this thread.
        let asked =
            sender.ask(question, timeout).inspect_err(|_| returned.store(true, Ordering::Relaxed));
        Ok(corepost_reply { reply: asked?, size })
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        // Ordering: only the thread that goes on to drop the question sets this.
        if !self.returned.load(Ordering::Relaxed) {
            self.mail.dispose(self.bytes());
        }
    }
}

impl corepost_reply {
    /// # Safety
    /// `payload` is valid for writing `self.size` bytes.
    unsafe fn collect(&mut self, timeout: Duration, payload: *mut c_void) -> Result<()> {
        let mut answered = self.reply.wait(timeout)??;
        // Ordering: see `Question::drop`.
        answered.returned.store(true, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { payload.cast::<u8>().copy_from(answered.bytes().as_ptr(), self.size) };
        Ok(())
    }
}

/// Posts `run` with a copy of the payload, waits for it to run, and copies the payload back, all
/// within the timeout. Once the call returns, nothing touches `payload`, though after TIMED_OUT the
/// mail may still run. If the payload owns something, use corepost_sender_ask(). Any thread but the
/// owner.
///
/// Errors: those of corepost_sender_post(); CLOSED if it is released unrun; the mail's own, which
/// then does not fail the task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_sender_call(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    payload: *mut c_void,
    size: usize,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| {
        let (sender, timeout, start) =
            (required(sender, "sender")?, duration(timeout_ns), Instant::now());
        if with_sender!(sender, |it| it.control().is_owner()) {
            let text = "the owner thread would wait for mail that only it can run";
            return Err(Error::new(ErrorKind::WrongThread, text));
        }
        // SAFETY: the caller lends the payload, for reading and then for writing.
        unsafe {
            let question = Question::new(Mail::new(run, None)?, bytes(payload, size, "payload")?)?;
            let mut reply = with_sender!(sender, |it| question.ask(it, timeout))?;
            reply.collect(timeout.saturating_sub(start.elapsed()), payload)
        }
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
        hand_out(reply, || {
            // SAFETY: the caller lends the payload.
            let question = Question::new(mail, unsafe { bytes(payload, size, "payload")? })?;
            with_sender!(sender, |it| question.ask(it, duration(timeout_ns)))
        })
    })
}

/// Whether corepost_reply_wait() would return at once. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_reply_is_ready(reply: Option<&corepost_reply>) -> bool {
    reply.is_some_and(|reply| reply.reply.is_ready())
}

/// Waits for the mail to run, and copies its payload out. `size` is the one that was posted. One
/// caller, and not the owner if it would have to wait.
///
/// Errors: TIMED_OUT, after which it may be called again; CLOSED if the mail was released unrun or
/// the reply has been taken; the mail's own, which then does not fail the task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_reply_wait(
    reply: Option<&mut corepost_reply>,
    timeout_ns: u64,
    payload: *mut c_void,
    size: usize,
) -> corepost_status {
    guard(|| {
        let reply = required(reply, "reply")?;
        if size != reply.size || payload.is_null() && size != 0 {
            return Err(invalid(format!("the reply needs a payload of {} bytes", reply.size)));
        }
        // SAFETY: the caller lends that many bytes.
        unsafe { reply.collect(duration(timeout_ns), payload) }
    })
}

/// Frees the reply. A mail that is still queued runs all the same. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_reply_free(reply: *mut corepost_reply) -> corepost_status {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { free_if(reply, |_| Ok(())) })
}
