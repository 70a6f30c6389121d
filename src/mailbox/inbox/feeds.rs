//! The owner's side of all feeds: which to look at, and when to stop looking.
//!
//! The owner polls only the *watched* feeds. One that stays empty is dropped from the watch, and
//! its next push announces it again. One that stays busy is let off its fence.
//!
//! ```text
//!   Announce  -- a notice -->  Fence  -- steady traffic -->  Nothing
//!             <-- a fence ---         <-- a heavy barrier --
//! ```

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::Result;
use crate::error::dispose;
use crate::mailbox::observe::FeedMeter;
use crate::mailbox::shared::Notice;
use crate::mailbox::{Control, MAX_CLASSES, MAX_FEED_SLICE};
use crate::os::{Deadline, barrier};
use crate::ring::feed::{Duty, Extent, FeedReader, Slice};
use crate::sync::{Ordering, SPINS, fence};
use crate::wait::Line;

/// The values with no rest between them after which a writer may skip its fence. They must save
/// more than the barrier that follows will cost.
const STEADY_TRAFFIC: usize = if SPINS { 1024 } else { 1 };
/// The looks that a class's empty feeds share before the owner stops watching them.
const LOOKS_AT_EMPTY_FEEDS: u32 = if SPINS { 4096 } else { 2 };
/// The looks at empty feeds that cost as much as the barrier which ends them.
const LOOKS_FOR_A_BARRIER: u32 = 1 << 16;

/// The owner's half of a feed, which a new feed's notice brings.
pub(crate) struct OpenFeed<H> {
    pub(crate) reader: FeedReader,
    pub(crate) handler: H,
    pub(crate) size: usize,
    pub(crate) class: usize,
    pub(crate) floor: u16,
    pub(crate) number: usize,
    pub(crate) meter: Arc<FeedMeter>,
}

struct ServedFeed<H> {
    /// `None` while its handler runs, so that a yield does not enter it again.
    feed: Option<Box<OpenFeed<H>>>,
    class: usize,
    watched: bool,
    /// The epoch of the last poll.
    polled_in: u64,
    /// All that was pushed before this epoch began has been handled.
    done_in: u64,
    values_since_poll: usize,
    values_since_rest: usize,
    empty_looks: u32,
    notice: Arc<Notice>,
    /// The line of the notice's futures.
    line: Line,
    /// Whether it is in [`Readers::calling`].
    is_calling: bool,
}

/// A feed that has values, or has ended. It is good until the inbox is next used.
#[derive(Clone, Copy)]
pub(crate) struct FoundFeed {
    pub(crate) class: usize,
    pub(crate) done_in: u64,
    index: usize,
}

/// Which feeds a search accepts.
#[derive(Clone)]
pub(crate) struct FeedFilter {
    pub(crate) least_floor: u16,
    pub(crate) done_in: std::ops::Range<u64>,
}

pub(crate) struct Readers<H> {
    /// A bit for each class that has watched feeds.
    watched_classes: u32,
    /// The places of each class's watched feeds, which take turns.
    watched: [VecDeque<usize>; MAX_CLASSES],
    entries: Vec<Option<ServedFeed<H>>>,
    free_places: Vec<usize>,
    /// The places of the feeds whose lines are to be called again, and when.
    calling: VecDeque<(usize, Deadline)>,
    /// Rises with each snapshot, and so divides earlier values from later ones.
    epoch: u64,
    looks_since_barrier: u32,
    may_skip_fences: bool,
    control: Control,
}

impl<H: Send + 'static> Readers<H> {
    pub(crate) fn new(control: Control, may_skip_fences: bool) -> Self {
        Self {
            watched_classes: 0,
            watched: Default::default(),
            entries: Vec::new(),
            free_places: Vec::new(),
            calling: VecDeque::new(),
            epoch: 0,
            looks_since_barrier: 0,
            may_skip_fences,
            control,
        }
    }

    /// A bit for each class that has a feed to poll.
    #[inline(always)]
    pub(crate) fn watched_classes(&self) -> u32 {
        self.watched_classes
    }

    /// Whether the owner polls exactly one feed.
    pub(crate) fn watches_only_one(&self) -> bool {
        self.watched.iter().map(VecDeque::len).sum::<usize>() == 1
    }

    /// Watches the feeds that have announced themselves.
    #[inline]
    pub(crate) fn read_notices(&mut self) {
        if self.control.0.feeds.has_notices() {
            self.take_notices(false);
        }
    }

    #[cold]
    fn take_notices(&mut self, seal: bool) {
        for notice in self.control.0.feeds.take_notices(seal) {
            if let Some(index) = self.place_of(&notice) {
                self.watch(index);
            }
        }
    }

    /// A late notice may name a place that is empty, or another feed's by now. That costs a look.
    fn place_of(&mut self, notice: &Arc<Notice>) -> Option<usize> {
        let index = notice.index.load(Relaxed);
        if index != usize::MAX {
            return Some(index);
        }
        let feed = notice.take_newcomer()?.downcast::<OpenFeed<H>>().ok()?;
        let entry = ServedFeed {
            class: feed.class,
            feed: Some(feed),
            watched: false,
            polled_in: 0,
            done_in: 0,
            values_since_poll: 0,
            values_since_rest: 0,
            empty_looks: 0,
            notice: notice.clone(),
            line: Line::EMPTY,
            is_calling: false,
        };
        let index = self.free_places.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() - 1
        });
        // So that watching a feed never allocates.
        let watched = &mut self.watched[entry.class];
        watched.reserve(self.entries.len() - watched.len());
        self.entries[index] = Some(entry);
        notice.index.store(index, Relaxed);
        Some(index)
    }

    fn watch(&mut self, index: usize) {
        let Some(entry) = self.entries[index].as_mut().filter(|entry| !entry.watched) else {
            return;
        };
        (entry.watched, entry.done_in, entry.empty_looks) = (true, self.epoch, 0);
        if let Some(feed) = entry.feed.as_mut().filter(|feed| feed.reader.duty() == Duty::Announce)
        {
            feed.reader.set_duty(Duty::Fence);
        }
        self.watched[entry.class].push_back(index);
        self.watched_classes |= 1 << entry.class;
    }

    /// Begins a new epoch, and returns it. A feed has handled all that was pushed until now once
    /// its `done_in` reaches that.
    pub(crate) fn snapshot(&mut self) -> u64 {
        self.read_notices();
        self.epoch += 1;
        // What an empty feed brings from now on is later work.
        for &index in self.watched.iter().flatten() {
            self.entries[index].as_mut().map(|entry| entry.poll(self.epoch));
        }
        self.epoch
    }

    /// Whether a handler is running that may have values from before `epoch`.
    pub(crate) fn is_running_before(&self, epoch: u64) -> bool {
        let mut watched = self.watched.iter().flatten().flat_map(|&index| &self.entries[index]);
        watched.any(|entry| entry.feed.is_none() && entry.done_in < epoch)
    }

    /// The feed of `class` whose turn it is, among those with something to do.
    pub(crate) fn find(&mut self, class: usize, filter: FeedFilter) -> Option<FoundFeed> {
        let patience = LOOKS_AT_EMPTY_FEEDS.checked_div(self.watched[class].len() as u32)?.max(1);
        if self.looks_since_barrier >= LOOKS_FOR_A_BARRIER {
            self.restore_fences(|entry| entry.empty_looks >= patience);
        }
        for _ in 0..self.watched[class].len() {
            let index = self.watched[class][0];
            let entry = self.entries[index].as_mut().expect("a watched feed has an entry");
            if entry.poll(self.epoch) {
                let floor = entry.feed.as_ref().map_or(0, |feed| feed.floor);
                if floor >= filter.least_floor && filter.done_in.contains(&entry.done_in) {
                    return Some(FoundFeed { class, done_in: entry.done_in, index });
                }
            } else if entry.duty() == Some(Duty::Nothing) {
                self.looks_since_barrier += 1;
            } else if entry.empty_looks >= patience && entry.rest(self.epoch) {
                self.unwatch_first(class);
                continue;
            }
            self.watched[class].rotate_left(1);
        }
        None
    }

    fn unwatch_first(&mut self, class: usize) {
        self.watched[class].pop_front();
        if self.watched[class].is_empty() {
            self.watched_classes &= !(1 << class);
        }
    }

    /// Has the chosen writers fence again, with one barrier for them all.
    #[cold]
    fn restore_fences(&mut self, chosen: impl Fn(&ServedFeed<H>) -> bool) {
        self.looks_since_barrier = 0;
        let mut any = false;
        for &index in self.watched.iter().flatten() {
            if let Some(entry) = self.entries[index].as_mut().filter(|entry| chosen(entry)) {
                any |= entry.replace_duty(Duty::Fence, |duty| duty == Duty::Nothing);
            }
        }
        if any {
            // Pairs with the light one in `FeedWriter::publish`.
            barrier::heavy();
        }
    }

    /// Stops watching every empty feed, so that its next push wakes the owner.
    #[inline]
    pub(crate) fn prepare_to_sleep(&mut self) {
        if self.watched_classes != 0 {
            self.rest_all();
        }
    }

    fn rest_all(&mut self) {
        self.restore_fences(|_| true);
        for class in 0..MAX_CLASSES {
            for _ in 0..self.watched[class].len() {
                let entry = self.entries[self.watched[class][0]].as_mut();
                if entry.is_some_and(|entry| entry.rest(self.epoch)) {
                    self.unwatch_first(class);
                } else {
                    self.watched[class].rotate_left(1);
                }
            }
        }
    }

    /// Settles which values of the feeds below `floor` come before a pause, and ends that of the others.
    /// None may be running.
    pub(crate) fn pause_below(&mut self, floor: u16) {
        self.read_notices();
        self.restore_fences(|_| true);
        for feed in self.entries.iter_mut().flatten().flat_map(|entry| &mut entry.feed) {
            if feed.floor < floor { feed.reader.begin_pausing() } else { feed.reader.resume() }
        }
        // Ordering: pairs with the fence in `RawFeed::do_duty`.
        fence(Ordering::SeqCst);
        for index in 0..self.entries.len() {
            let feed = self.entries[index].as_mut().and_then(|entry| entry.feed.as_mut());
            if let Some(feed) = feed.filter(|feed| feed.floor < floor) {
                feed.reader.end_pausing();
                self.watch(index);
            }
        }
    }

    /// Refuses new feeds, and settles which values of the others will be handled.
    pub(crate) fn seal(&mut self) {
        self.take_notices(true);
        if !self.entries.is_empty() {
            self.seal_feeds();
        }
    }

    /// Leaves out a feed whose handler is running. That one is sealed when its handler returns.
    #[cold]
    fn seal_feeds(&mut self) {
        self.restore_fences(|_| true);
        for entry in self.entries.iter_mut().flatten() {
            entry.replace_duty(Duty::Sealed, |_| true);
        }
        // Ordering: pairs with the fence in `RawFeed::do_duty`.
        fence(Ordering::SeqCst);
        for index in 0..self.entries.len() {
            if let Some(feed) = self.entries[index].as_mut().and_then(|entry| entry.feed.as_mut()) {
                feed.reader.fix_end();
                self.watch(index);
            }
        }
    }

    /// Whether any value is waiting in the sealed feeds.
    pub(crate) fn has_values(&mut self) -> bool {
        let mut feeds = self.entries.iter_mut().flatten().filter_map(|it| it.feed.as_mut());
        feeds.any(|feed| {
            feed.reader.poll();
            feed.reader.has_values()
        })
    }

    /// Drops every handler, with whatever values were waiting, and reports the first panic.
    pub(crate) fn clear(&mut self) -> Result<()> {
        self.watched_classes = 0;
        self.watched.iter_mut().for_each(VecDeque::clear);
        self.calling.clear();
        std::mem::take(&mut self.entries).into_iter().map(dispose).fold(Ok(()), Result::and)
    }

    /// Forgets a feed that has ended. It is the first of those watched in its class.
    fn remove(&mut self, FoundFeed { class, index, .. }: FoundFeed) {
        self.unwatch_first(class);
        if let Some(mut entry) = self.entries[index].take() {
            entry.call_futures(u64::MAX, u64::MAX);
            if entry.is_calling {
                self.calling.retain(|other| other.0 != index);
            }
        }
        self.free_places.push(index);
    }

    /// How long until [`call_again`](Self::call_again) has something to do.
    #[inline]
    pub(crate) fn next_call(&self) -> Option<Duration> {
        self.calling.front().map(|first| first.1.remaining())
    }

    /// Offers room that the futures called have left unclaimed to the next in line.
    #[inline]
    pub(crate) fn call_again(&mut self) {
        for _ in 0..self.calling.len() {
            let Some(&(index, _)) = self.calling.front().filter(|it| it.1.passed()) else { break };
            self.calling.pop_front();
            let entry = self.entries[index].as_mut().expect("a calling feed has an entry");
            // One that has values calls its line after their slice.
            let empty = entry.feed.as_ref().filter(|feed| !feed.reader.has_values());
            let again = entry.call_futures(0, empty.map_or(0, |feed| feed.size as u64));
            entry.is_calling = again.is_some();
            self.calling.extend(again.map(|again| (index, again)));
        }
    }

    /// Whether [`call_again`](Self::call_again) may have something to do.
    #[inline(always)]
    pub(crate) fn is_calling(&self) -> bool {
        !self.calling.is_empty()
    }
}

impl<H: Send + 'static> ServedFeed<H> {
    fn duty(&self) -> Option<Duty> {
        self.feed.as_ref().map(|feed| feed.reader.duty())
    }

    /// As [`Line::call`]. Returns when that must come again.
    #[inline]
    fn call_futures(&mut self, returned: u64, free: u64) -> Option<Deadline> {
        self.line.call(self.notice.futures.get()?, returned, || free);
        self.line.next_call().map(Deadline::after)
    }

    /// Sets `duty` if the present one is `replaced`, and says whether it did.
    fn replace_duty(&mut self, duty: Duty, replaced: impl Fn(Duty) -> bool) -> bool {
        let feed = self.feed.as_mut().filter(|feed| replaced(feed.reader.duty()));
        feed.map(|feed| feed.reader.set_duty(duty)).is_some()
    }

    /// Whether the feed has values to handle, or has ended, and is not running.
    #[inline]
    fn poll(&mut self, epoch: u64) -> bool {
        let Some(feed) = &mut self.feed else { return false };
        if !feed.reader.has_values() {
            feed.reader.poll();
            (self.polled_in, self.values_since_poll) = (epoch, 0);
        }
        let has_work = feed.reader.has_values() || feed.reader.is_finished();
        if !has_work {
            (self.done_in, self.empty_looks) = (epoch, self.empty_looks.saturating_add(1));
        }
        has_work
    }

    /// Leaves it to the writer to announce its next push, unless one has come. Says which.
    fn rest(&mut self, epoch: u64) -> bool {
        self.values_since_rest = 0;
        if !self.replace_duty(Duty::Announce, |duty| duty == Duty::Fence) {
            return false;
        }
        // Ordering: pairs with the fence in `RawFeed::do_duty`.
        fence(Ordering::SeqCst);
        self.watched = self.poll(epoch);
        if self.watched {
            self.replace_duty(Duty::Fence, |_| true);
        }
        !self.watched
    }
}

/// What one turn of a feed did.
#[derive(Default)]
pub(crate) struct Handled {
    pub(crate) values: u32,
    /// The last poll found only a few values, and they have all been handled.
    pub(crate) caught_up: bool,
}

impl<H: Send + 'static> Readers<H> {
    /// Takes a feed that has just been found out for its turn. One that has ended is dropped instead.
    #[inline(always)]
    pub(crate) fn begin_slice(&mut self, found: FoundFeed) -> Result<Option<Box<OpenFeed<H>>>> {
        let entry = self.entries[found.index].as_mut();
        let feed = entry.and_then(|entry| entry.feed.take()).expect("it has just been found");
        if feed.reader.is_finished() {
            self.remove(found);
            return dispose(feed).map(|()| None);
        }
        self.watched[found.class].rotate_left(1);
        Ok(Some(feed))
    }

    /// Gives the slice's room back, and puts the feed back.
    #[inline(always)]
    pub(crate) fn end_slice(
        &mut self,
        found: FoundFeed,
        mut feed: Box<OpenFeed<H>>,
        slice: Slice,
        is_sealed: bool,
    ) -> (Handled, Result<()>) {
        let Extent { count, bytes } = slice.extent();
        feed.reader.consume(slice);
        self.control.0.feeds.room(feed.number).notify_all();
        let exhausted = !feed.reader.has_values();
        let mut handled = Handled { values: count as u32, caught_up: false };
        let Some(Some(entry)) = self.entries.get_mut(found.index) else {
            // The handler has closed the mailbox.
            return (handled, dispose(feed));
        };
        let free = feed.size as u64 - (feed.reader.waiting().end - feed.reader.waiting().start);
        if let Some(again) = entry.call_futures(bytes as u64, free)
            && !std::mem::replace(&mut entry.is_calling, true)
        {
            self.calling.push_back((found.index, again));
        }
        entry.values_since_poll += count;
        if exhausted {
            entry.done_in = entry.polled_in;
            handled.caught_up = entry.values_since_poll < MAX_FEED_SLICE;
        }
        entry.empty_looks = 0;
        entry.values_since_rest = entry.values_since_rest.saturating_add(count);
        if feed.reader.duty() == Duty::Fence
            && !feed.reader.is_paused()
            && entry.values_since_rest >= STEADY_TRAFFIC
            && self.may_skip_fences
            && barrier::is_available()
        {
            feed.reader.set_duty(Duty::Nothing);
        }
        let missed_the_seal = is_sealed && feed.reader.duty() != Duty::Sealed;
        entry.feed = Some(feed);
        if missed_the_seal {
            self.seal_feeds();
        }
        (handled, Ok(()))
    }
}
