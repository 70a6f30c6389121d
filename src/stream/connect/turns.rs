//! Which of a subtask's partitions is read next, and how far they let event time go.
//!
//! The one that is furthest behind goes first, so that windows do not fill with the others' records.
//! One that has nothing is set aside until the next retry. Only a retry looks at them all.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::time::Duration;

use crate::Result;
use crate::stream::memory::out_of_memory;

/// A partition whose time has stood still for so many reads lets the others have a turn.
const MOST_READS_AT_ONE_TIME: usize = 4096;
/// A partition goes idle over so many turns at least, so that one stall of the task cannot make it.
const FEWEST_QUIET_TURNS: u32 = 4;

/// One that has not ended.
pub struct Partition<R> {
    pub name: String,
    pub reader: R,
    pub offset: u64,
    /// The highest timestamp of its records.
    pub newest: i64,
    is_dry: bool,
    /// As in its last [`Turn`].
    quiet_at: Option<Duration>,
    /// How long event time has seen no record of it.
    quiet: Duration,
    is_idle: bool,
    reads_at_newest: usize,
    /// Among equals, the lowest goes first.
    last_turn: u64,
}

/// What came of a partition's turn.
pub struct Turn {
    pub reads: usize,
    pub has_emitted: bool,
    /// It has no more for now.
    pub is_dry: bool,
    pub newest: i64,
    /// The time, if no record has reached the event-time stage.
    pub quiet_at: Option<Duration>,
}

pub struct Turns<R> {
    ready: BinaryHeap<Box<Partition<R>>>,
    // A turn moves only a pointer, however large the reader is.
    #[allow(clippy::vec_box)]
    aside: Vec<Box<Partition<R>>>,
    /// The lowest time of those that are aside and not idle.
    lowest_aside: i64,
    /// One of those has more to read.
    has_more_aside: bool,
    /// The highest time of all, with those that have ended.
    pub highest: i64,
    /// How many are not idle.
    active: usize,
    count: u64,
    /// A partition that was dry or idle has had records.
    pub has_news: bool,
    /// That of the chain's event time, if it has any.
    pub idle_timeout: Option<Duration>,
}

impl<R> Turns<R> {
    pub fn new() -> Self {
        Self {
            ready: BinaryHeap::new(),
            aside: Vec::new(),
            lowest_aside: i64::MAX,
            has_more_aside: false,
            highest: i64::MIN,
            active: 0,
            count: 0,
            has_news: false,
            idle_timeout: None,
        }
    }

    pub fn add(&mut self, name: String, reader: R, offset: u64, newest: i64) -> Result<()> {
        self.ready.try_reserve(self.aside.len() + 1).map_err(out_of_memory)?;
        self.aside.try_reserve(self.ready.len() + 1).map_err(out_of_memory)?;
        (self.active, self.count) = (self.active + 1, self.count + 1);
        self.reach(newest);
        self.ready.push(Box::new(Partition {
            name,
            reader,
            offset,
            newest,
            is_dry: false,
            quiet_at: None,
            quiet: Duration::ZERO,
            is_idle: false,
            reads_at_newest: 0,
            last_turn: self.count,
        }));
        Ok(())
    }

    /// Some partition has come as far as `time`.
    pub fn reach(&mut self, time: i64) {
        self.highest = self.highest.max(time);
    }

    /// Takes out the one whose turn it is. Unless it ends, it must be [`put_back`](Self::put_back).
    pub fn next(&mut self) -> Option<Box<Partition<R>>> {
        if self.ready.is_empty() {
            self.retry();
        }
        let next = self.ready.pop()?;
        self.active -= usize::from(!next.is_idle);
        Some(next)
    }

    pub fn retry(&mut self) {
        self.ready.extend(self.aside.drain(..));
        (self.lowest_aside, self.has_more_aside) = (i64::MAX, false);
    }

    pub fn put_back(&mut self, mut it: Box<Partition<R>>, turn: &Turn) {
        self.has_news |= (it.is_dry || it.is_idle) && (turn.has_emitted || !turn.is_dry);
        let timeout = self.idle_timeout.unwrap_or(Duration::MAX);
        let longest = (timeout / FEWEST_QUIET_TURNS).max(Duration::from_nanos(1));
        it.quiet = it.quiet_at.zip(turn.quiet_at).map_or(Duration::ZERO, |(last, now)| {
            it.quiet.saturating_add(now.saturating_sub(last).min(longest))
        });
        (it.is_dry, it.quiet_at, it.is_idle) = (turn.is_dry, turn.quiet_at, it.quiet >= timeout);

        let stands_still = self.idle_timeout.is_some() && turn.newest == it.newest;
        it.reads_at_newest = if stands_still { it.reads_at_newest + turn.reads } else { 0 };
        (self.active, self.count) = (self.active + usize::from(!it.is_idle), self.count + 1);
        (it.newest, it.last_turn) = (turn.newest, self.count);
        if !it.is_dry && !it.is_idle && it.reads_at_newest < MOST_READS_AT_ONE_TIME {
            return self.ready.push(it);
        }
        self.has_more_aside |= !it.is_dry;
        if !it.is_idle {
            self.lowest_aside = self.lowest_aside.min(it.newest);
        }
        it.reads_at_newest = 0;
        self.aside.push(it);
    }

    /// The lowest time of those that hold event time back. An idle one does so from a retry to its
    /// turn, in case it has records again.
    pub fn lowest(&self) -> i64 {
        self.ready.peek().map_or(i64::MAX, |first| first.newest).min(self.lowest_aside)
    }

    /// The timestamp that the watermark follows between turns.
    pub fn time(&self) -> i64 {
        if self.is_idle() { self.highest } else { self.lowest() }
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.aside.is_empty()
    }

    /// Whether each is idle, if there are any.
    pub fn is_idle(&self) -> bool {
        self.active == 0
    }

    pub fn may_have_records(&self) -> bool {
        !self.ready.is_empty() || self.has_more_aside
    }

    pub fn has_any_aside(&self) -> bool {
        !self.aside.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition<R>> {
        self.ready.iter().chain(&self.aside).map(|it| &**it)
    }
}

/// The greatest has the next turn.
impl<R> Ord for Partition<R> {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.newest, other.last_turn).cmp(&(self.newest, self.last_turn))
    }
}

impl<R> PartialOrd for Partition<R> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<R> PartialEq for Partition<R> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<R> Eq for Partition<R> {}
