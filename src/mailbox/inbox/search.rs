//! The owner's end: choose work among the classes, run mail in its slot, and close.

#![allow(unsafe_code)]

use std::cmp::Ordering::{Equal, Greater, Less};
use std::marker::PhantomData;
use std::time::Duration;

use super::deferral::Deferral;
use super::feeds::{FeedFilter, FoundFeed, Readers};
use crate::mailbox::callbacks::{Tag, erased};
use crate::mailbox::run::Look;
use crate::mailbox::{Context, Control, MAX_CLASSES, State, Work};
use crate::os::Interrupt;
use crate::ring::{Reader, Ready, Slot, Wanted};
use crate::sync::{Ordering, SPINS};
use crate::wait::Line;
use crate::{Error, Result};

/// The most mails in a row while a feed of their class may be waiting.
const MAILS_BETWEEN_SLICES: u32 = 64;

/// The ends of the queues at one moment: it divides earlier work from later.
#[derive(Clone, Copy, Default)]
pub(crate) struct TailSnapshot {
    tickets: [u64; MAX_CLASSES],
    feed_epoch: u64,
}

impl TailSnapshot {
    const FIRST: Self = Self { tickets: [0; MAX_CLASSES], feed_epoch: 0 };
    const LAST: Self = Self { tickets: [u64::MAX; MAX_CLASSES], feed_epoch: u64::MAX };

    #[inline(always)]
    pub(crate) fn covers(&self, work: &Next) -> bool {
        match work {
            Next::Mail(mail) => mail.ready.ticket < self.tickets[mail.class],
            Next::Feed(feed) => feed.done_in < self.feed_epoch,
        }
    }
}

/// What a search accepts: work from between two snapshots, at or above a floor.
#[derive(Clone, Copy)]
struct Filter<'a> {
    from: &'a TailSnapshot,
    to: &'a TailSnapshot,
    floor: u16,
    /// It is the loop's, and leaves out what is deferred.
    defers: bool,
}

impl Filter<'_> {
    const ANY: Self =
        Self { from: &TailSnapshot::FIRST, to: &TailSnapshot::LAST, floor: 0, defers: false };
    const LOOP: Self = Self { defers: true, ..Self::ANY };

    #[inline(always)]
    fn for_mail(self, class: usize) -> Wanted {
        let tickets = self.from.tickets[class]..self.to.tickets[class];
        Wanted { tickets, least_tag: Tag::least_at(self.floor) }
    }

    fn for_feeds(self) -> FeedFilter {
        FeedFilter { least_floor: self.floor, done_in: self.from.feed_epoch..self.to.feed_epoch }
    }
}

/// The next thing to run in a class.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    Mail(Found),
    Feed(FoundFeed),
}

impl Next {
    #[inline(always)]
    pub(crate) fn class(&self) -> usize {
        match self {
            Self::Mail(mail) => mail.class,
            Self::Feed(feed) => feed.class,
        }
    }
}

/// A mail that is waiting. It is good until the inbox is next used.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) class: usize,
    ready: Ready,
}

/// Takes mail for `S` from every class. Dropping it closes the mailbox.
pub(crate) struct Inbox<S: State + ?Sized> {
    readers: Box<[Reader]>,
    pub(crate) feeds: Readers<S>,
    /// A bit for each class in which mail ran last.
    feeds_go_first: u32,
    /// The class last found by `find_next`.
    busy_class: usize,
    /// Each reader's `room_returned` when blocked producers were last told of it.
    announced_room: [u64; MAX_CLASSES],
    /// Each class's blocked producers.
    lines: [Line; MAX_CLASSES],
    deferral: Deferral,
    deferred_classes: u32,
    control: Control,
    sealed: bool,
    state: PhantomData<fn(&S) -> &S>,
}

impl<S: State + ?Sized> Inbox<S> {
    pub(crate) fn new(control: Control, readers: Vec<Reader>, may_skip_fences: bool) -> Self {
        Self {
            readers: readers.into(),
            feeds: Readers::new(control.clone(), may_skip_fences),
            busy_class: 0,
            feeds_go_first: 0,
            announced_room: [0; MAX_CLASSES],
            lines: [Line::EMPTY; MAX_CLASSES],
            deferral: Deferral::default(),
            deferred_classes: 0,
            control,
            sealed: false,
            state: PhantomData,
        }
    }

    pub(crate) fn classes(&self) -> usize {
        self.readers.len()
    }

    #[inline(always)]
    pub(crate) fn deferral(&self) -> Deferral {
        self.deferral
    }

    pub(crate) fn defer(&mut self, deferral: Deferral) {
        (self.deferral, self.deferred_classes) = (deferral, deferral.classes());
    }

    pub(crate) fn snapshot(&mut self) -> TailSnapshot {
        let mut snapshot =
            TailSnapshot { feed_epoch: self.feeds.snapshot(), ..TailSnapshot::FIRST };
        for (end, class) in snapshot.tickets.iter_mut().zip(&self.control.0.classes) {
            *end = class.ring.tail();
        }
        snapshot
    }

    /// The oldest work of the highest waiting class.
    ///
    /// A class that is passed over always gets a thorough look, which is cheap as it is quiet. The
    /// busy class and those below get one only if `thorough`.
    #[inline(always)]
    pub(crate) fn find_next(&mut self, thorough: bool) -> Option<Next> {
        loop {
            let busy_class = self.busy_class;
            let thorough_below = if thorough { MAX_CLASSES } else { busy_class };
            let found = self.find(thorough_below, Filter::LOOP)?;
            self.busy_class = found.class();
            if self.busy_class <= busy_class {
                return Some(found);
            }
        }
    }

    /// How many mails may follow `first` with no look at the feeds, and none of them sampled.
    #[inline(always)]
    pub(crate) fn longest_streak(&self, first: Found) -> u32 {
        let most = match (self.feeds.watched_classes().trailing_zeros() as usize).cmp(&first.class)
        {
            _ if self.deferred_classes != 0 => 0,
            Less => 0,
            Equal => MAILS_BETWEEN_SLICES - 1,
            Greater => u32::MAX,
        };
        self.readers[first.class].unsampled_after(first.ready).min(most.into()) as u32
    }

    /// The mail straight after `previous` in its class, if it is plainly the next mail to run.
    #[inline(always)]
    pub(crate) fn find_after(&self, previous: Found) -> Option<Found> {
        let ready = self.readers[previous.class].peek_after(previous.ready)?;
        let higher = &self.readers[..previous.class];
        higher.iter().all(Reader::is_quiet).then_some(Found { ready, ..previous })
    }

    /// Whether it is plain that nothing is waiting, except where `work` came from.
    pub(crate) fn is_quiet_but_for(&self, work: Next) -> bool {
        let (busy, feeds_quiet) = match work {
            Next::Mail(mail) => (Some(mail.class), self.feeds.watched_classes() == 0),
            Next::Feed(_) => (None, self.feeds.watches_only_one()),
        };
        let mut readers = self.readers.iter().enumerate();
        feeds_quiet && readers.all(|(class, reader)| Some(class) == busy || reader.is_quiet())
    }

    /// Whether any class has work.
    #[inline(always)]
    pub(crate) fn has_mail(&mut self, thorough: bool) -> bool {
        self.find(if thorough { MAX_CLASSES } else { 0 }, Filter::LOOP).is_some()
    }

    pub(crate) fn find_in(&mut self, class: usize) -> Option<Next> {
        self.find_in_class(class, true, Filter::LOOP)
    }

    pub(crate) fn find_before(&mut self, end: &TailSnapshot) -> Option<Next> {
        self.find_above_before(0, end)
    }

    pub(crate) fn find_above_before(&mut self, floor: u16, end: &TailSnapshot) -> Option<Next> {
        self.find(MAX_CLASSES, Filter { to: end, floor, ..Filter::ANY })
    }

    /// After a search that found nothing: whether a post from before `end` is still under way.
    pub(crate) fn has_hole_before(&self, end: &TailSnapshot) -> bool {
        self.readers.iter().zip(end.tickets).any(|(reader, end)| reader.has_hole_before(end))
    }

    pub(crate) fn find_before_in(&mut self, class: usize, end: &TailSnapshot) -> Option<Next> {
        self.find_in_class(class, true, Filter { to: end, ..Filter::LOOP })
    }

    /// Whether all the work from before `end` has run to its end.
    pub(crate) fn has_finished(&mut self, end: &TailSnapshot) -> bool {
        self.find_before(end).is_none()
            && !self.feeds.is_running_before(end.feed_epoch)
            && !self.readers.iter().zip(end.tickets).any(|(it, end)| it.is_running_before(end))
    }

    /// The first work from `start` on whose floor is at least `floor`.
    pub(crate) fn find_above(
        &mut self,
        floor: u16,
        start: &TailSnapshot,
        thorough: bool,
    ) -> Option<Next> {
        let filter = Filter { from: start, floor, ..Filter::ANY };
        self.find(if thorough { MAX_CLASSES } else { 0 }, filter)
    }

    #[inline(always)]
    fn find(&mut self, thorough_below: usize, filter: Filter<'_>) -> Option<Next> {
        if self.feeds.watched_classes() | self.deferred_classes != 0 {
            return self.find_among_feeds(thorough_below, filter);
        }
        for (class, reader) in (0..MAX_CLASSES).zip(&mut self.readers) {
            if let Some(ready) = reader.peek(class < thorough_below, filter.for_mail(class)) {
                return Some(Next::Mail(Found { class, ready }));
            }
        }
        None
    }

    #[inline(never)]
    fn find_among_feeds(&mut self, thorough_below: usize, filter: Filter<'_>) -> Option<Next> {
        // A class's feeds could keep it from ever seeming empty, so it always gets a thorough look.
        let watched = self.feeds.watched_classes();
        (0..self.readers.len()).find_map(|class| {
            self.find_in_class(class, class < thorough_below || watched & 1 << class != 0, filter)
        })
    }

    /// A class's mail and its feeds take turns.
    #[inline(always)]
    fn find_in_class(
        &mut self,
        class: usize,
        thorough: bool,
        mut filter: Filter<'_>,
    ) -> Option<Next> {
        if filter.defers && self.deferred_classes & 1 << class != 0 {
            filter.floor = self.deferral.floor;
        }
        let has_feeds = self.feeds.watched_classes() & 1 << class != 0;
        let feeds_go_first = has_feeds && self.feeds_go_first & 1 << class != 0;
        if feeds_go_first && let Some(feed) = self.feeds.find(class, filter.for_feeds()) {
            return Some(Next::Feed(feed));
        }
        match self.readers[class].peek(thorough, filter.for_mail(class)) {
            Some(ready) => Some(Next::Mail(Found { class, ready })),
            None if has_feeds && !feeds_go_first => {
                self.feeds.find(class, filter.for_feeds()).map(Next::Feed)
            }
            None => None,
        }
    }

    /// Notes that `work` is about to run, so that the other kind in its class goes next.
    #[inline(always)]
    pub(crate) fn begin_turn(&mut self, work: Next) {
        match work {
            Next::Mail(mail) => self.feeds_go_first |= 1 << mail.class,
            Next::Feed(feed) => self.feeds_go_first &= !(1 << feed.class),
        }
    }

    /// Gets ready for `look`, and says whether it is a thorough one. A post that a last look
    /// misses will wake the owner.
    #[inline(always)]
    pub(crate) fn prepare_for(&mut self, look: Look) -> bool {
        if look == Look::Last {
            self.readers.iter_mut().for_each(Reader::require_fences);
            self.feeds.prepare_to_sleep();
        }
        look != Look::Quick
    }

    /// The room that has come back since blocked producers were last told.
    #[inline]
    fn unannounced_room(&self, class: usize) -> u64 {
        self.readers[class].room_returned() - self.announced_room[class]
    }

    #[inline]
    pub(crate) fn has_room_to_announce(&self) -> bool {
        (0..self.readers.len()).any(|class| self.unannounced_room(class) > 0)
    }

    /// Whether so much room has come back in `class` that waking its producers is worth the call.
    pub(crate) fn has_much_room_to_announce(&self, class: usize) -> bool {
        self.unannounced_room(class) * 4 >= self.control.0.classes[class].ring.capacity()
    }

    /// Whether a producer is asleep for want of room. One that is about to be sends a request.
    #[inline]
    pub(crate) fn has_blocked_producers(&self) -> bool {
        self.control.0.classes.iter().any(|class| !class.room.is_empty())
    }

    /// Wakes the producers that wait for the room that has come back. A mail's room is free as
    /// soon as it has run; only the sleepers need telling.
    #[inline]
    pub(crate) fn announce_room(&mut self) {
        for (index, reader) in (0..MAX_CLASSES).zip(&mut self.readers) {
            let announced = &mut self.announced_room[index];
            let returned = reader.room_returned() - *announced;
            if returned > 0 {
                *announced += returned;
                reader.allow_skipping_fences();
            }
            let room = &self.control.0.classes[index].room;
            self.lines[index].call(room, returned, || reader.free_room());
        }
        self.feeds.call_again();
    }

    /// How long the owner may sleep: it must see to room that a woken producer leaves unclaimed.
    #[inline]
    pub(crate) fn longest_sleep(&self) -> Duration {
        let lines = &self.lines[..self.readers.len()];
        lines
            .iter()
            .filter_map(Line::next_call)
            .chain(self.feeds.next_call())
            .min()
            .unwrap_or(Duration::MAX)
    }

    /// Refuses posts, and fixes the set of mails whose posts succeeded.
    pub(crate) fn seal(&mut self) {
        if !std::mem::replace(&mut self.sealed, true) {
            self.defer(Deferral::default());
            self.control.0.refuse_posts();
            self.readers.iter_mut().for_each(Reader::seal);
            self.feeds.seal();
        }
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Releases every waiting mail, highest class first, and reports the first panic.
    pub(crate) fn close(&mut self) -> Result<()> {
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
        outcome = outcome.and(self.feeds.clear());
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
            let has_mail = self.feeds.has_values()
                || self.readers.iter_mut().any(|it| it.peek(true, Wanted::ANY).is_some());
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
    pub(crate) fn interruptibly<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let interrupt = std::ptr::from_ref(&*self.control().0.interrupt);
        // SAFETY: this context keeps it alive, and `body` cannot move the context out or swap it.
        let interrupt = (!self.is_closed()).then(|| unsafe { &*interrupt });
        Interrupt::cover(interrupt, || body(self))
    }

    /// Runs one mail, or one slice of a feed, that has just been found.
    pub(crate) fn run_work(&mut self, state: &mut S::Target<'_>, work: Next) -> Result<()> {
        self.inbox.begin_turn(work);
        self.note_work();
        match work {
            Next::Mail(mail) => self.run_measured_mail(state, mail),
            Next::Feed(feed) => self.run_feed(state, feed).1,
        }
    }

    /// Runs a mail that has just been found, times it if it is sampled, and looks at its class's depth.
    #[inline(always)]
    pub(crate) fn run_measured_mail(
        &mut self,
        state: &mut S::Target<'_>,
        mail: Found,
    ) -> Result<()> {
        let Found { class, ready } = mail;
        let outcome = match self.inbox.readers[class].is_sampled(ready) {
            true => self.run_sampled_mail(state, mail),
            false => self.run_mail(state, mail),
        };
        let high_water = &self.control().meters().classes[class].high_water;
        if SPINS
            && let Some(depth) = self.inbox.readers[class].depth_beyond(high_water.get(), ready)
        {
            high_water.raise_to(depth);
        }
        outcome
    }

    #[cold]
    #[inline(never)]
    fn run_sampled_mail(&mut self, state: &mut S::Target<'_>, mail: Found) -> Result<()> {
        let ticket = mail.ready.ticket;
        let start = self.control().sampler(mail.class).and_then(|it| it.start(ticket..ticket + 1));
        let outcome = self.run_mail(state, mail);
        if let Some((sampler, start)) = self.control().sampler(mail.class).zip(start) {
            sampler.finish(start);
        }
        outcome
    }

    /// Runs a mail that has just been found.
    #[inline(always)]
    pub(crate) fn run_mail(&mut self, state: &mut S::Target<'_>, mail: Found) -> Result<()> {
        let Found { class, ready } = mail;
        self.inbox.readers[class].take(ready);
        // SAFETY: an outbox for `S` published it, and the reader gives it out once and keeps the
        // slot until `finish`. The ring outlives the call: a `Context` is unsized, so the mail
        // cannot move it out or swap it.
        let outcome = unsafe {
            let (slot, tag) = (ready.slot, Tag(ready.tag));
            match self.wraps_work {
                true => self.run_wrapped_mail(state, class, slot, tag),
                false => Error::catch(|| erased::run::<S>(slot, tag, state, self)),
            }
        };
        // With nothing to drop if `finish` should unwind, the outcome stays in registers.
        let outcome = std::mem::ManuallyDrop::new(outcome);
        // SAFETY: `class` was in bounds above, and an inbox keeps its readers for life.
        unsafe { self.inbox.readers.get_unchecked_mut(class) }.finish(ready);
        std::mem::ManuallyDrop::into_inner(outcome)
    }

    /// Apart from `run_mail`, which would otherwise store these closures for every mail.
    ///
    /// # Safety
    /// As for [`erased::run`].
    #[cold]
    #[inline(never)]
    unsafe fn run_wrapped_mail(
        &mut self,
        state: &mut S::Target<'_>,
        class: usize,
        slot: Slot,
        tag: Tag,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.perform_as(
                move || (Work::Mail, class, Some(erased::function::<S>(slot))),
                move |cx| erased::run::<S>(slot, tag, state, cx),
            )
        }
    }
}
