//! The posting end: claim, write, publish, wake, and take back what came too late.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::large::{Large, too_large};
use crate::mailbox::callbacks::{HANDLER_SIZE, Tag, erased};
use crate::mailbox::{Control, Handler, MAX_MAIL_SIZE, MIN_SLOT_SIZE, State};
use crate::os::{Deadline, LazyDeadline};
use crate::ring::{Claim, Claims, Need, Ring};
use crate::sync::spin_loop;
use crate::wait::{Awaited, give_way, spin_until};
use crate::{Error, ErrorKind, Refused};

/// The longest pause of a producer that has caught up with the owner: about a microsecond.
const SPINS_FOR_ROOM: u64 = 64;

/// Writes mail for `S` into one class, at one floor.
pub(crate) struct Outbox<S: ?Sized> {
    ring: Arc<Ring>,
    body_size: usize,
    control: Control,
    class: usize,
    floor: u16,
    /// Invariant in `S`, and `Send` whatever `S` is: only mail crosses threads.
    state: PhantomData<fn(&S) -> &S>,
}

impl<S: State + ?Sized> Outbox<S> {
    pub(crate) fn new(control: Control, class: usize, floor: u16) -> Self {
        let shared = &control.0.classes[class];
        let (ring, body_size) = (Arc::clone(&shared.ring), shared.body_size);
        Self { ring, body_size, control, class, floor, state: PhantomData }
    }

    /// Another outbox of the same mailbox. The class exists.
    pub(crate) fn reroute(&self, class: usize, floor: u16) -> Self {
        Self::new(self.control.clone(), class, floor)
    }

    pub(crate) fn control(&self) -> &Control {
        &self.control
    }

    pub(crate) fn route(&self) -> (usize, u16) {
        (self.class, self.floor)
    }

    #[inline(always)]
    pub(crate) fn fits<H>(&self, len: usize) -> bool {
        erased::fits::<H>(len, self.body_size)
    }

    #[inline(always)]
    pub(crate) fn post<H: Handler<S>>(
        &self,
        handler: H,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Refused<H>> {
        if !self.fits::<H>(bytes.len()) {
            return self.post_large(handler, bytes, timeout);
        }
        // SAFETY: it fits.
        unsafe { self.post_in_slot(handler, bytes, timeout) }
    }

    /// # Safety
    /// The mail fits a slot.
    #[inline(always)]
    unsafe fn post_in_slot<H: Handler<S>>(
        &self,
        handler: H,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Refused<H>> {
        match self.claim(timeout) {
            // SAFETY: the claim is from this ring, and the mail fits.
            Ok(claim) => unsafe {
                erased::write::<S, H>(claim.slot(), handler, bytes);
                let tag = self.tag(bytes.len());
                let ticket = claim.publish(tag.0);
                if !self.ring.is_careful(ticket) {
                    return Ok(());
                }
                self.end_carefully::<H>(ticket, tag).map_err(|refused| refused.map(|mail| mail.0))
            },
            Err(kind) => Err(Refused { kind, value: handler }),
        }
    }

    #[cold]
    fn post_large<H: Handler<S>>(
        &self,
        handler: H,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Refused<H>> {
        const { assert!(size_of::<Large<H>>() <= HANDLER_SIZE + MIN_SLOT_SIZE) };
        // The room comes first, so that nothing is copied for a post that is refused.
        let room = if self.control.0.refuse_large || bytes.len() > MAX_MAIL_SIZE {
            Err(self.refuse(ErrorKind::TooLarge))
        } else {
            self.reserve::<Large<H>>(0, timeout)
        };
        let room = match room {
            Ok(room) => room,
            Err(kind) => return Err(Refused { kind, value: handler }),
        };
        let large =
            Large::new(handler, bytes).inspect_err(|refused| _ = self.refuse(refused.kind))?;
        room.commit(large).map_err(|refused| refused.map(|(large, _)| large.into_handler()))
    }

    #[inline(always)]
    pub(crate) fn tag(&self, len: usize) -> Tag {
        Tag::new(self.floor, len)
    }

    /// The error for a refusal of `len` bytes. If they were too many, it names the limit.
    #[cold]
    pub(crate) fn explain(&self, kind: ErrorKind, len: usize, reserved: bool) -> Error {
        let in_slot = reserved || self.control.0.refuse_large;
        match kind {
            ErrorKind::TooLarge => too_large(len, in_slot.then(|| self.body_size - HANDLER_SIZE)),
            _ => kind.into(),
        }
    }

    /// Wakes the owner for a published mail. If it is too late, the mail comes back.
    ///
    /// # Safety
    /// This thread has just published an `H` in this ring, with that ticket and tag, and the ring
    /// outlives `'ring`.
    #[cold]
    pub(crate) unsafe fn end_carefully<'ring, H>(
        &self,
        ticket: u64,
        tag: Tag,
    ) -> Result<(), Refused<(H, &'ring mut [u8])>> {
        if self.ring.is_sampled(ticket) {
            self.stamp(ticket..ticket + 1);
        }
        // That fence is also the one that `is_sealed` asks for.
        self.control.0.owner_wakeup.notify_all();
        if self.ring.is_sealed()
            && let Some(slot) = self.ring.reclaim(ticket)
        {
            // SAFETY: the slot is this thread's again, for good: a closed ring reuses none.
            let value = unsafe { erased::read::<H>(slot, tag) };
            return Err(Refused { kind: self.refuse(ErrorKind::Closed), value });
        }
        Ok(())
    }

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

    /// Notes the time for those of these tickets that are sampled.
    #[inline]
    fn stamp(&self, tickets: std::ops::Range<u64>) {
        self.control.sampler(self.class).inspect(|sampler| sampler.stamp(tickets));
    }

    /// The class is full, and a producer waits until the result is dropped.
    fn count_wait(&self) -> impl Drop + Send {
        self.note_full();
        self.control.meters().classes[self.class].blocked.start()
    }

    fn note_full(&self) {
        self.control.meters().classes[self.class].high_water.raise_to(self.ring.capacity());
    }

    #[inline(always)]
    pub(crate) fn claim(&self, timeout: Duration) -> Result<Claim<'_>, ErrorKind> {
        let claim = |need| self.ring.claim(need);
        self.ring.claim(Need::AmpleRoom).or_else(|kind| self.wait_for_room(kind, timeout, claim))
    }

    /// Retries a claim for ample room that failed with `kind`. A waiting producer holds no ticket.
    #[cold]
    #[inline(never)]
    fn wait_for_room<T>(
        &self,
        kind: ErrorKind,
        timeout: Duration,
        claim: impl Fn(Need) -> Result<T, ErrorKind>,
    ) -> Result<T, ErrorKind> {
        let shared = &*self.control.0;
        let claim = |need| self.past_the_gate(need, &claim);
        let kind = match kind {
            ErrorKind::Closed => match claim(Need::AnyRoom) {
                Ok(claimed) => return Ok(claimed),
                Err(kind) => kind,
            },
            kind => kind,
        };
        let settled = |need| Some(claim(need)).filter(|it| !matches!(it, Err(ErrorKind::Full)));
        let may_wait = kind == ErrorKind::Full && !timeout.is_zero() && !shared.is_owner();
        let (little, room) = (self.ring.little_room(), &shared.classes[self.class].room);
        let wait = || {
            let (deadline, _blocked) = (Deadline::after(timeout), self.count_wait());
            // A spin behind those who are in line must not take the few places that they wait for.
            let spun = match room.is_empty() {
                true => spin_until(deadline, || settled(Need::AnyRoom)),
                false if little > 0 => spin_until(deadline, || settled(Need::AmpleRoom)),
                false => None,
            };
            let owner = Some(Awaited { class: Some(self.class), ..(&self.control).into() });
            let claim = || settled(Need::AnyRoom);
            let in_line = || room.wait(owner, deadline, claim, || shared.report_waiting());
            spun.map_or_else(in_line, Ok)?
        };
        if may_wait {
            (0..little.min(SPINS_FOR_ROOM)).for_each(|_| spin_loop());
        }
        match (little > 0).then(|| settled(Need::AnyRoom)).flatten() {
            Some(outcome) => outcome,
            None if may_wait => wait(),
            None => Err(kind),
        }
        .map_err(|kind| self.refuse(kind))
    }

    /// Makes an attempt, and another if only the gate stood in this thread's way.
    #[inline]
    fn past_the_gate<T>(
        &self,
        need: Need,
        attempt: impl Fn(Need) -> Result<T, ErrorKind>,
    ) -> Result<T, ErrorKind> {
        let shared = &*self.control.0;
        let admission = || shared.admission(self.floor, || shared.interrupt.is_innermost());
        attempt(need).or_else(|kind| match kind {
            // The owner may shut this floor out just before the claim, which is then given up.
            ErrorKind::Closed => {
                admission().and_then(|()| attempt(Need::RoomPastTheGate)).and_then(|claim| {
                    if let Err(kind) = admission() {
                        drop(claim);
                        shared.owner_wakeup.notify_all();
                        return Err(kind);
                    }
                    Ok(claim)
                })
            }
            _ => Err(kind),
        })
    }

    /// Waits in line, as a future, until `attempt` gives something. That is called whenever there is
    /// room, and with `Closed` if there never will be.
    pub(crate) async fn until_room<T>(
        &self,
        mut attempt: impl FnMut(Result<(), ErrorKind>) -> Option<T>,
    ) -> Result<T, ErrorKind> {
        give_way().await;
        let mut look = || match self.past_the_gate(Need::AnyRoom, |need| self.ring.check_room(need))
        {
            Err(ErrorKind::Full) => None,
            found => attempt(found),
        };
        match look() {
            Some(done) => Ok(done),
            None => {
                let (shared, _blocked) = (&*self.control.0, self.count_wait());
                shared.classes[self.class].room.until(1, look, || shared.report_waiting()).await
            }
        }
    }

    /// Counts a refusal.
    #[cold]
    pub(crate) fn refuse(&self, kind: ErrorKind) -> ErrorKind {
        if kind == ErrorKind::Full {
            self.note_full();
        }
        // Ordering: a statistic.
        self.control.0.classes[self.class].refused.fetch_add(1, Ordering::Relaxed);
        kind
    }
}
