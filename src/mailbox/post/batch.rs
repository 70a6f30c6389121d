//! Posting many mails to a claim.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use super::outbox::Outbox;
use crate::mailbox::callbacks::erased;
use crate::mailbox::{Handler, State};
use crate::os::LazyDeadline;
use crate::ring::{Claims, Need};
use crate::{ErrorKind, Refused};

impl<S: State + ?Sized> Outbox<S> {
    /// Posts every mail of `mails`, with `len` payload bytes each, in as few claims as there is
    /// room for. A refusal holds the mails that were drawn from `mails` and not accepted.
    #[inline]
    pub(crate) fn post_batch<'b, H: Handler<S>>(
        &self,
        mut mails: impl ExactSizeIterator<Item = (H, &'b [u8])>,
        len: usize,
        timeout: Duration,
    ) -> Result<(), Refused<Vec<H>>> {
        let deadline = LazyDeadline::new(timeout);
        if !self.fits::<H>(len) {
            return mails
                .try_for_each(|(handler, bytes)| {
                    self.post_large(handler, bytes, deadline.remaining())
                })
                .map_err(|refused| refused.map(|handler| vec![handler]));
        }
        let tag = self.tag(len);
        let mut more = true;
        while more && mails.len() > 0 {
            let claim = |need| self.ring.claim_many(mails.len(), need);
            let claims: Claims<'_> = claim(Need::AmpleRoom)
                .or_else(|kind| self.wait_for_room(kind, deadline.remaining(), claim))
                .map_err(|kind| Refused { kind, value: Vec::new() })?;
            self.stamp(claims.tickets());
            let first = claims.tickets().start;
            let mut end = first;
            let mut going = Ok(true);
            for claim in claims {
                // If the iterator panics, what it gave before must still be settled.
                match catch_unwind(AssertUnwindSafe(|| mails.next())) {
                    Ok(Some((handler, bytes))) => {
                        // SAFETY: the claim is from this ring, and `len` bytes fit.
                        unsafe { erased::write::<S, H>(claim.slot(), handler, &bytes[..len]) };
                        end = claim.publish(tag.0) + 1;
                    }
                    stopped => {
                        going = stopped.map(|_| false);
                        break;
                    }
                }
            }
            let careful = self.ring.is_careful(first);
            if careful {
                // That fence is also the one that `is_sealed` asks for.
                self.control.0.owner_wakeup.notify_all();
            }
            let mut late = Vec::new();
            if careful && self.ring.is_sealed() {
                // Void tickets are never orphans, so they drop out here.
                let slots = (first..end).rev().filter_map(|ticket| self.ring.reclaim(ticket));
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
