//! Choosing what to run next among the classes, their mail and their feeds.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::feeds::{FeedFilter, FoundFeed};
use super::queues::Inbox;
use crate::mailbox::MAX_CLASSES;
use crate::mailbox::shared::Tag;
use crate::ring::{Reader, Ready, Wanted};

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

/// How hard the owner looks for work.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Look {
    /// Only at the next slots.
    Quick,
    /// Behind unfinished posts too.
    Thorough,
    /// As thoroughly, and a sleep follows if nothing is found.
    Last,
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
    pub(crate) ready: Ready,
}

impl<H: Send + 'static> Inbox<H> {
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

    /// Whether it is plain that nothing is waiting.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        self.feeds.watched_classes() == 0 && self.readers.iter().all(Reader::is_quiet)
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

    /// The first work from before `end` whose floor is at least `floor`.
    pub(crate) fn find_before(&mut self, floor: u16, end: &TailSnapshot) -> Option<Next> {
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
        self.find_before(0, end).is_none()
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
}
