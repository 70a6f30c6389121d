//! Posting many mails to a claim.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use super::sender::Sender;
use crate::mailbox::callbacks::erased;
use crate::mailbox::shared::Tag;
use crate::mailbox::{Handler, State};
use crate::os::LazyDeadline;
use crate::ring::{Claims, Need};
use crate::{ErrorKind, Refused};

impl<S: State + ?Sized> Sender<S> {
    /// Posts `left` mails, which it counts down, each with the next `len` of `bytes`, in as few claims as there is
    /// room for. A refusal holds the mails that were drawn from `mails` and not accepted.
    #[inline]
    pub(crate) fn post_many<H: Handler<S>>(
        &self,
        mut mails: impl Iterator<Item = H>,
        left: &mut usize,
        mut bytes: &[u8],
        len: usize,
        timeout: Duration,
    ) -> Result<(), Refused<Vec<H>>> {
        assert!(left.checked_mul(len) == Some(bytes.len()));
        let deadline = LazyDeadline::new(timeout);
        if !self.fits::<H>(len) {
            let posted = mails.take(*left).try_for_each(|handler| {
                *left -= 1;
                let payload = bytes.split_off(..len).unwrap_or_default();
                self.post_large(handler, payload, deadline.remaining())
            });
            return posted.map_err(|refused| refused.map(|handler| vec![handler]));
        }
        let tag = self.tag(len);
        let mut more = true;
        while more && *left > 0 {
            let claim = |need| self.ring.claim_many(*left, need);
            let mut claims = claim(Need::AmpleRoom)
                .or_else(|kind| self.wait_for_room(kind, deadline.remaining(), claim))
                .map_err(|kind| Refused { kind, value: Vec::new() })?;
            self.stamp(claims.tickets());
            let tickets = claims.tickets();
            // If the iterator panics, what it gave before must still be settled.
            // SAFETY: the claims are from this ring, no more than are left, and the mails fit.
            let going = catch_unwind(AssertUnwindSafe(|| unsafe {
                let unposted = &bytes[bytes.len() - *left * len..];
                fill::<S, H>(&mut claims, &mut mails, left, unposted, len, tag)
            }));
            drop(claims);
            let first = tickets.start;
            let careful = self.ring.is_careful(first);
            if careful {
                // That fence is also the one that `is_sealed` asks for.
                self.control.0.owner_wakeup.notify_all();
            }
            let mut late = Vec::new();
            if careful && self.ring.is_sealed() {
                // Void tickets are never orphans, so they drop out here.
                let slots = tickets.rev().filter_map(|ticket| self.ring.reclaim(ticket));
                // SAFETY: each slot was written above and is this thread's again.
                late.extend(slots.map(|slot| unsafe { erased::read::<H>(slot, tag) }.0));
                late.reverse();
            }
            more = going.unwrap_or_else(|panic| {
                late.clear();
                resume_unwind(panic)
            });
            if !late.is_empty() {
                return Err(Refused { kind: self.refuse(ErrorKind::Closed), value: late });
            }
        }
        Ok(())
    }
}

/// Says whether the mails lasted.
///
/// # Safety
/// The claims are for `S`, and `bytes` has `len` for each, which fit its slot.
#[inline(never)]
unsafe fn fill<S: State + ?Sized, H: Handler<S>>(
    claims: &mut Claims<'_>,
    mails: &mut impl Iterator<Item = H>,
    left: &mut usize,
    bytes: &[u8],
    len: usize,
    tag: Tag,
) -> bool {
    let (mut from, mut filled) = (bytes.as_ptr(), 0);
    let lasted = claims.fill(
        tag.0,
        #[inline(always)]
        |slot| {
            let Some(handler) = mails.next() else { return false };
            // SAFETY: the caller's promise.
            unsafe {
                erased::write::<S, H>(slot, handler, std::slice::from_raw_parts(from, len));
                (from, filled) = (from.add(len), filled + 1);
            }
            true
        },
    );
    *left -= filled;
    lasted
}
