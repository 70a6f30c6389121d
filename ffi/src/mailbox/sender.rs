//! The handle that posts.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use corepost::internal::{
    Begun, Miss, SenderExt, begin_post, begin_post_of_words, end_post, post_after,
};
use corepost::mailbox::{MIN_SLOT_SIZE, Sender};
use corepost::stream::Operators;
use corepost::{Error, ErrorKind, Refused};

use crate::arguments::{self, bytes, duration, free_if, hand_out, required};
use crate::mailbox::{
    Mail, MailboxState, corepost_control, corepost_mail_fn, corepost_mail_release_fn,
};
use crate::status::{COREPOST_OK, corepost_status, create, guard, guard_counted};

/// Posts mail to one class of a mailbox, at one floor: Flink's `MailboxExecutor`. Threads may share
/// one, and it may outlive its mailbox.
pub struct corepost_sender(pub(crate) Addressee);

pub(crate) enum Addressee {
    Mailbox(Sender<MailboxState>),
    /// Its floor names a C operator.
    Operator(Sender<Operators>),
}

/// Evaluates `$body` with `$sender` bound to the Rust sender, whichever type it has.
macro_rules! with_sender {
    ($handle:expr, |$sender:ident| $body:expr) => {
        match &$handle.0 {
            $crate::mailbox::Addressee::Mailbox($sender) => $body,
            $crate::mailbox::Addressee::Operator($sender) => $body,
        }
    };
}
pub(crate) use with_sender;

impl corepost_sender {
    /// If `error` says that a payload of `size` bytes is too large, adds what the limit is.
    #[cold]
    pub(crate) fn name_limit(&self, error: Error, size: usize) -> Error {
        match error.kind() {
            kind @ ErrorKind::TooLarge => with_sender!(self, |it| it.refusal(kind, size)),
            _ => error,
        }
    }
}

impl From<Sender<MailboxState>> for corepost_sender {
    fn from(sender: Sender<MailboxState>) -> Self {
        Self(Addressee::Mailbox(sender))
    }
}

impl From<Sender<Operators>> for corepost_sender {
    fn from(sender: Sender<Operators>) -> Self {
        Self(Addressee::Operator(sender))
    }
}

/// Posts `run` with a copy of the payload, waiting up to the timeout for room. A payload that fits
/// the slot costs no allocation. Any thread.
///
/// Errors: FULL (with COREPOST_NO_WAIT, or on the owner thread, which never waits for itself);
/// TIMED_OUT; CLOSED; TOO_LARGE; OUT_OF_MEMORY; CANCELLED if it has to wait in a callback whose own
/// task is cancelled, or whose own mailbox is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_sender_post(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
    payload: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> corepost_status {
    // Nothing here makes a call that it must return from, or can panic.
    let (Some(to), Some(run), false) = (sender, run, payload.is_null() || size > MIN_SLOT_SIZE)
    else {
        // SAFETY: the caller lends the payload.
        return unsafe { post_checked(sender, run, release, payload, size, timeout_ns) };
    };
    // SAFETY: the caller lends the payload, and each second half follows its first.
    unsafe {
        let bytes = std::slice::from_raw_parts(payload.cast(), size);
        match with_sender!(to, |it| begin_post(it, Mail { run, release }, bytes)) {
            Begun::Posted => COREPOST_OK,
            Begun::Published(ticket) => post_published(to, ticket),
            Begun::Missed(miss) => {
                post_missed(sender, Some(run), release, payload, size, timeout_ns, miss)
            }
        }
    }
}

/// For the header's own corepost_sender_post() alone: the payload is the first `size` bytes of four
/// words, which travel in registers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_sender_post_words(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
    size: usize,
    timeout_ns: u64,
    w0: f64,
    w1: f64,
    w2: f64,
    w3: f64,
) -> corepost_status {
    // SAFETY: the header passes no null and at most 32 bytes, and each second half follows its first.
    unsafe {
        let (to, mail) = (sender.unwrap_unchecked(), Mail { run: run.unwrap_unchecked(), release });
        match with_sender!(to, |it| begin_post_of_words(it, mail, [w0, w1, w2, w3], size)) {
            Begun::Posted => COREPOST_OK,
            Begun::Published(ticket) => post_published(to, ticket),
            Begun::Missed(miss) => {
                words_missed(sender, run, release, size, timeout_ns, miss, w0, w1, w2, w3)
            }
        }
    }
}

#[inline(never)]
unsafe extern "C" fn words_missed(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
    size: usize,
    timeout_ns: u64,
    miss: Miss,
    w0: f64,
    w1: f64,
    w2: f64,
    w3: f64,
) -> corepost_status {
    // SAFETY: the words hold the payload.
    unsafe {
        post_missed(sender, run, release, [w0, w1, w2, w3].as_ptr().cast(), size, timeout_ns, miss)
    }
}

#[inline(never)]
unsafe extern "C" fn post_published(sender: &corepost_sender, ticket: u64) -> corepost_status {
    // SAFETY: as for `end_post`.
    guard(|| Ok(with_sender!(sender, |it| unsafe { end_post::<_, Mail>(it, ticket) })?))
}

/// It has the arguments of `corepost_sender_post`, which so jumps here. With one more, that would be a call.
#[inline(never)]
unsafe extern "C" fn post_checked(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
    payload: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> corepost_status {
    // SAFETY: the caller lends the payload.
    unsafe { post_missed(sender, run, release, payload, size, timeout_ns, Miss::NONE) }
}

#[inline(never)]
unsafe extern "C" fn post_missed(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
    payload: *const c_void,
    size: usize,
    timeout_ns: u64,
    miss: Miss,
) -> corepost_status {
    guard(|| {
        let (sender, mail) = (required(sender, "sender")?, Mail::new(run, release)?);
        // SAFETY: the caller lends the payload, and the rest is as for `post_after`.
        let posted = unsafe {
            bytes(payload, size, "payload").and_then(|payload| {
                Ok(with_sender!(sender, |it| post_after(
                    it,
                    miss,
                    mail,
                    payload,
                    duration(timeout_ns)
                ))?)
            })
        };
        posted.map_err(|error| sender.name_limit(error, size))
    })
}

/// Posts `count` mails in order, many to a claim. Each gets the next `size` bytes of `payloads`.
/// Waits up to the timeout in all. `accepted`, which may be NULL, is how many were posted, and is
/// written on failure too: those are the first, and will be run or released. Any thread.
///
/// Errors: as for corepost_sender_post().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_sender_post_batch(
    sender: Option<&corepost_sender>,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
    payloads: *const c_void,
    size: usize,
    count: usize,
    timeout_ns: u64,
    accepted: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard_counted(accepted, |posted| {
        let (sender, mail) = (required(sender, "sender")?, Mail::new(run, release)?);
        let total = size.checked_mul(count).filter(|&total| isize::try_from(total).is_ok());
        let total = total.ok_or_else(|| {
            let text = format!("{count} payloads of {size} bytes are more than memory can hold");
            Error::new(ErrorKind::TooLarge, text)
        })?;
        // SAFETY: the caller lends the payloads.
        let (payloads, timeout) =
            (unsafe { bytes(payloads, total, "payloads")? }, duration(timeout_ns));
        let result =
            with_sender!(sender, |it| it.post_bytes_batch(&mail, payloads, count, timeout));
        *posted = result.as_ref().map_or_else(|Refused { value, .. }| *value, |()| count);
        result.map_err(|refused| sender.name_limit(refused.into(), size))
    })
}

/// Makes another sender with the same class and floor. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_clone(
    sender: Option<&corepost_sender>,
    clone: Option<&mut MaybeUninit<*mut corepost_sender>>,
) -> corepost_status {
    create(clone, || Ok(with_sender!(required(sender, "sender")?, |it| it.clone().into())))
}

/// Makes a sender to another class of the same mailbox, where 0 is the highest. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_with_class(
    sender: Option<&corepost_sender>,
    class_index: u32,
    other: Option<&mut MaybeUninit<*mut corepost_sender>>,
) -> corepost_status {
    guard(|| {
        let (sender, class) = (required(sender, "sender")?, class_index as usize);
        hand_out(other, || Ok(with_sender!(sender, |it| it.with_class(class)?.into())))
    })
}

/// Makes a sender whose mail may run in a yield at `floor` or below; floors go up to 65,535. The
/// floor of a sender to an operator is fixed. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_with_floor(
    sender: Option<&corepost_sender>,
    floor: u32,
    other: Option<&mut MaybeUninit<*mut corepost_sender>>,
) -> corepost_status {
    guard(|| match &required(sender, "sender")?.0 {
        Addressee::Operator(_) => Err(arguments::wrong_state("an operator's floor is fixed")),
        Addressee::Mailbox(it) => {
            hand_out(other, || Ok(it.with_floor(arguments::floor(floor)?).into()))
        }
    })
}

/// The class that the sender posts to. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_class(sender: Option<&corepost_sender>) -> u32 {
    sender.map_or(0, |sender| with_sender!(sender, |it| it.class() as u32))
}

/// The floor of the sender's mail. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_floor(sender: Option<&corepost_sender>) -> u32 {
    sender.map_or(0, |sender| with_sender!(sender, |it| it.floor().into()))
}

/// The mailbox's control, valid as long as the sender is. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_control(
    sender: Option<&corepost_sender>,
) -> Option<&corepost_control> {
    sender.map(|sender| corepost_control::of(with_sender!(sender, |it| it.control())))
}

/// Frees the sender. Its mail and its mailbox are unaffected. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_sender_free(sender: *mut corepost_sender) -> corepost_status {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { free_if(sender, |_| Ok(())) })
}
