//! A post in two halves, of which the first makes no call. A C post then needs no frame of its own.

#![allow(unsafe_code)]

use std::time::Duration;

use super::sender::Sender;
use crate::mailbox::callbacks::erased;
use crate::mailbox::{Handler, State};
use crate::ring::Miss;
use crate::{ErrorKind, Result};

/// What the first half has left to do.
#[must_use]
pub enum Begun {
    /// Nothing.
    Posted,
    /// All of it, by `post_after`.
    Missed(Miss),
    /// To wake the owner for this ticket, by `end_post`.
    Published(u64),
}

/// Posts the mail, if nothing is unusual.
#[inline(always)]
pub fn begin_post<S: State + ?Sized, H: Handler<S> + Copy>(
    sender: &Sender<S>,
    handler: H,
    bytes: &[u8],
) -> Begun {
    match sender.claim_plainly::<H>(bytes.len()) {
        // SAFETY: the claim is from this ring, and the mail fits.
        Ok(claim) => unsafe {
            erased::write::<S, H>(claim.slot(), handler, bytes);
            sender.publish(claim, bytes.len()).map_or(Begun::Posted, Begun::Published)
        },
        Err(miss) => Begun::Missed(miss),
    }
}

/// The same for the first `len` bytes of `words`, which a call can pass in its floating-point registers.
///
/// # Safety
/// `len` is at most their size.
#[inline(always)]
pub unsafe fn begin_post_of_words<S: State + ?Sized, H: Handler<S> + Copy>(
    sender: &Sender<S>,
    handler: H,
    words: [f64; 4],
    len: usize,
) -> Begun {
    match sender.claim_plainly::<H>(size_of_val(&words)) {
        // SAFETY: the claim is from this ring, and the mail fits with all the words.
        Ok(claim) => unsafe {
            erased::write::<S, H>(claim.slot(), handler, &[]);
            erased::payload::<H>(claim.slot()).cast().write(words);
            sender.publish(claim, len).map_or(Begun::Posted, Begun::Published)
        },
        Err(miss) => Begun::Missed(miss),
    }
}

/// Posts it in any case.
///
/// # Safety
/// The miss is none, or this thread's last with this sender and mail.
pub unsafe fn post_after<S: State + ?Sized, H: Handler<S>>(
    sender: &Sender<S>,
    miss: Miss,
    handler: H,
    bytes: &[u8],
    timeout: Duration,
) -> Result<(), ErrorKind> {
    sender.post_otherwise(handler, bytes, timeout, miss).map_err(|refused| refused.kind)
}

/// Wakes the owner, or takes the mail back if it is too late.
///
/// # Safety
/// This thread has just begun to post an `H` with this sender, and got that ticket.
pub unsafe fn end_post<S: State + ?Sized, H: Copy>(
    sender: &Sender<S>,
    ticket: u64,
) -> Result<(), ErrorKind> {
    // SAFETY: the caller's promise. Nothing reads the payload of a mail that comes back.
    unsafe { sender.end_carefully::<H>(ticket, sender.tag(0)) }.map_err(|refused| refused.kind)
}
