//! The owner's end: choose a mail among the classes, run it in its slot, and close.

use std::marker::PhantomData;

use super::State;
use super::erased::{self, Tag};
use crate::mailbox::idle::Look;
use crate::mailbox::{Context, Control, MAX_CLASSES};
use crate::os::Interrupt;
use crate::ring::{Reader, Ready, Wanted};
use crate::sync::Ordering;
use crate::{Error, Result};

/// Each class's tail at one moment: it divides earlier mail from later.
#[derive(Clone, Copy, Default)]
pub(in crate::mailbox) struct TailSnapshot([u64; MAX_CLASSES]);

impl TailSnapshot {
    #[inline(always)]
    pub(in crate::mailbox) fn covers(&self, mail: &Found) -> bool {
        mail.ready.ticket < self.0[mail.class]
    }
}

/// A mail that is waiting. It is good until the inbox is next used.
#[derive(Clone, Copy)]
pub(in crate::mailbox) struct Found {
    pub(in crate::mailbox) class: usize,
    ready: Ready,
}

/// Takes mail for `S` from every class. Dropping it closes the mailbox.
pub(in crate::mailbox) struct Inbox<S: State + ?Sized> {
    readers: Box<[Reader]>,
    /// The class last found by `find_next`.
    busy_class: usize,
    /// Each reader's `room_returned` when blocked producers were last told of it.
    announced_room: [u64; MAX_CLASSES],
    control: Control,
    sealed: bool,
    state: PhantomData<fn(&S) -> &S>,
}

impl<S: State + ?Sized> Inbox<S> {
    pub(super) fn new(control: Control, readers: Vec<Reader>) -> Self {
        let (readers, announced_room) = (readers.into(), [0; MAX_CLASSES]);
        Self { readers, busy_class: 0, announced_room, control, sealed: false, state: PhantomData }
    }

    pub(in crate::mailbox) fn classes(&self) -> usize {
        self.readers.len()
    }

    pub(in crate::mailbox) fn snapshot(&self) -> TailSnapshot {
        let mut cut = TailSnapshot::default();
        for (end, lane) in cut.0.iter_mut().zip(&self.control.0.lanes) {
            *end = lane.ring.tail();
        }
        cut
    }

    /// The oldest mail of the highest waiting class.
    ///
    /// A class that is passed over always gets a thorough look, which is cheap as it is quiet. The
    /// busy class and those below get one only if `thorough`.
    #[inline(always)]
    pub(in crate::mailbox) fn find_next(&mut self, thorough: bool) -> Option<Found> {
        loop {
            let busy_class = self.busy_class;
            let found = self.find(|class| thorough || class < busy_class, |_| Wanted::ANY)?;
            self.busy_class = found.class;
            if found.class <= busy_class {
                return Some(found);
            }
        }
    }

    /// The mail straight after `previous` in its class, if it is plainly the next to run.
    #[inline(always)]
    pub(in crate::mailbox) fn find_after(&self, previous: Found) -> Option<Found> {
        let ready = self.readers[previous.class].peek_after(previous.ready)?;
        let higher = &self.readers[..previous.class];
        higher.iter().all(Reader::is_quiet).then_some(Found { ready, ..previous })
    }

    /// Whether it is plain that no other class has mail.
    pub(in crate::mailbox) fn is_quiet_but_for(&self, class: usize) -> bool {
        self.readers.iter().enumerate().all(|(other, reader)| other == class || reader.is_quiet())
    }

    /// Whether any class has mail.
    #[inline(always)]
    pub(in crate::mailbox) fn has_mail(&mut self, thorough: bool) -> bool {
        self.find(|_| thorough, |_| Wanted::ANY).is_some()
    }

    pub(in crate::mailbox) fn find_in(&mut self, class: usize) -> Option<Found> {
        self.readers[class].peek(true, Wanted::ANY).map(|ready| Found { class, ready })
    }

    pub(in crate::mailbox) fn find_before(&mut self, cut: &TailSnapshot) -> Option<Found> {
        self.find(|_| true, |class| Wanted { tickets: 0..cut.0[class], least_tag: 0 })
    }

    /// Whether every mail from before `cut` has run to its end.
    pub(in crate::mailbox) fn has_finished(&mut self, cut: &TailSnapshot) -> bool {
        self.find_before(cut).is_none()
            && !self.readers.iter().zip(cut.0).any(|(reader, end)| reader.is_running_before(end))
    }

    /// The first mail from `start` on whose floor is at least `floor`.
    pub(in crate::mailbox) fn find_above(
        &mut self,
        floor: u16,
        start: &TailSnapshot,
        thorough: bool,
    ) -> Option<Found> {
        self.find(
            |_| thorough,
            |class| Wanted { tickets: start.0[class]..u64::MAX, least_tag: Tag::least_at(floor) },
        )
    }

    #[inline(always)]
    fn find(
        &mut self,
        thorough: impl Fn(usize) -> bool,
        wanted: impl Fn(usize) -> Wanted,
    ) -> Option<Found> {
        for (class, reader) in self.readers.iter_mut().enumerate() {
            if let Some(ready) = reader.peek(thorough(class), wanted(class)) {
                return Some(Found { class, ready });
            }
        }
        None
    }

    /// Gets ready for `look`, and says whether it is a thorough one. A post that a last look
    /// misses will wake the owner.
    #[inline(always)]
    pub(in crate::mailbox) fn prepare_for(&mut self, look: Look) -> bool {
        if look == Look::Last {
            self.readers.iter_mut().for_each(Reader::require_fences);
        }
        look != Look::Quick
    }

    /// The room that has come back since blocked producers were last told.
    #[inline]
    fn unannounced_room(&self, class: usize) -> u64 {
        self.readers[class].room_returned() - self.announced_room[class]
    }

    #[inline]
    pub(in crate::mailbox) fn has_room_to_announce(&self) -> bool {
        (0..self.readers.len()).any(|class| self.unannounced_room(class) > 0)
    }

    /// Whether so much room has come back in `class` that waking its producers is worth the call.
    pub(in crate::mailbox) fn has_much_room_to_announce(&self, class: usize) -> bool {
        self.unannounced_room(class) * 4 >= self.control.0.lanes[class].ring.capacity()
    }

    /// Whether a producer is asleep for want of room. One that is about to be sends a request.
    #[inline]
    pub(in crate::mailbox) fn has_blocked_producers(&self) -> bool {
        self.control.0.lanes.iter().any(|lane| lane.room.has_sleepers())
    }

    /// Wakes the producers that wait for the room that has come back. A mail's room is free as
    /// soon as it has run; only the sleepers need telling.
    #[inline]
    pub(in crate::mailbox) fn announce_room(&mut self) {
        for class in 0..self.readers.len() {
            if self.unannounced_room(class) > 0 {
                self.announce_room_in(class);
            }
        }
    }

    fn announce_room_in(&mut self, class: usize) {
        self.announced_room[class] = self.readers[class].room_returned();
        self.readers[class].allow_skipping_fences();
        // All of them: waking one would strand the rest if that one stalled.
        self.control.0.lanes[class].room.notify_all();
    }

    /// Refuses posts, and fixes the set of mails whose posts succeeded.
    pub(in crate::mailbox) fn seal(&mut self) {
        if !std::mem::replace(&mut self.sealed, true) {
            self.control.0.refuse_posts();
            self.readers.iter_mut().for_each(Reader::seal);
        }
    }

    /// Releases every waiting mail, highest class first, and reports the first panic.
    pub(in crate::mailbox) fn close(&mut self) -> Result<()> {
        self.seal();
        let mut outcome = Ok(());
        for reader in &mut self.readers {
            while let Some(mail) = reader.discard() {
                outcome = outcome.and(Error::catch(|| {
                    // SAFETY: an outbox for `S` published it, and the reader gives it out once.
                    unsafe { erased::release::<S>(mail.slot, Tag(mail.tag)) };
                    Ok(())
                }));
            }
        }
        self.control.0.set_emptied();
        outcome
    }
}

impl<S: State + ?Sized> Drop for Inbox<S> {
    fn drop(&mut self) {
        if !self.control.0.is_emptied() {
            // Even if it had no owner: a mail's destructor must not wait for this thread.
            self.control.0.owner.take_over();
            self.seal();
            let has_mail = self.has_mail(true);
            // Ordering: see `Control::was_dropped_with_mail`.
            self.control.0.dropped_with_mail.store(has_mail, Ordering::Relaxed);
            // Nobody is left to tell of a panic in a mail's destructor.
            let _ = self.close();
        }
        self.control.0.set_closed();
    }
}

impl<S: State + ?Sized> Context<S> {
    /// Runs `body` so that closing this mailbox ends whatever `body` waits for elsewhere. What
    /// starts after the close is clean-up, and may wait.
    #[inline(always)]
    pub(in crate::mailbox) fn interruptibly<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let interrupt = std::ptr::from_ref(&*self.control().0.interrupt);
        // SAFETY: this context keeps it alive, and `body` cannot move the context out or swap it.
        let interrupt = (!self.is_closed()).then(|| unsafe { &*interrupt });
        Interrupt::cover(interrupt, || body(self))
    }

    /// Runs a mail that has just been found.
    #[inline(always)]
    pub(in crate::mailbox) fn run_mail(
        &mut self,
        state: &mut S::Target<'_>,
        mail: Found,
    ) -> Result<()> {
        let Found { class, ready } = mail;
        self.inbox.readers[class].take(ready);
        // SAFETY: an outbox for `S` published it, and the reader gives it out once and keeps the
        // slot until `finish`. The ring outlives the call: a `Context` is unsized, so the mail
        // cannot move it out or swap it.
        let outcome = self
            .perform(move |cx| unsafe { erased::run::<S>(ready.slot, Tag(ready.tag), state, cx) });
        self.inbox.readers[class].finish(ready);
        outcome
    }
}
