//! A source that reads the partitions of a topic, or the files of a directory.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Duration;

use super::check_only_list;
use super::dealing::owner;
use super::newcomers::Newcomers;
use super::turns::{Turn, Turns};
use crate::mailbox::Timer;
use crate::stream::chain::{Operator, Output, Pull};
use crate::stream::checkpoint::{Sharing, Snapshot, SnapshotWriter};
use crate::stream::memory::{HEADROOM, check_available};
use crate::stream::operators::{Chain, Prefix};
use crate::stream::record::Data;
use crate::{Error, Result};

const LIST: &str = "partitions";
/// The wait before dry partitions are read again. It doubles while they stay dry.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_millis(32);
/// The time that another subtask gets, after its next list, to send a new partition's first watermark.
const TIME_TO_JOIN: Duration = Duration::from_millis(500);
/// A partition that has ended is forgotten once so many lists in a row have lacked it.
const LISTS_TO_FORGET: u8 = 16;

/// How to list the partitions of an outside system, and read one from an offset.
///
/// Each subtask has one of these, and calls it on its own thread. An error fails the task.
///
/// ```
/// use std::time::Duration;
/// use corepost::Result;
/// use corepost::stream::{Chain, Output, Partitions};
///
/// struct Words;
///
/// impl Partitions for Words {
///     type Out = char;
///     type Reader = Vec<char>;
///
///     fn list(&mut self) -> Result<Vec<String>> {
///         Ok(vec!["one".into(), "three".into()])
///     }
///
///     fn open(&mut self, word: &str, _: &mut u64) -> Result<Vec<char>> {
///         Ok(word.chars().collect())
///     }
///
///     fn read(&mut self, word: &mut Vec<char>, at: &mut u64, out: &mut Output<char>) -> Result<()> {
///         let Some(&letter) = word.get(*at as usize) else { return out.end_input() };
///         *at += 1;
///         out.emit(letter)
///     }
/// }
///
/// let (letters, received) = std::sync::mpsc::channel();
/// let chain = Chain::partitions("words", Words, Duration::MAX);
/// chain.sink(move |letter| letters.send(letter).unwrap()).build()?.run()?;
/// assert_eq!(received.iter().count(), 8);
/// # Ok::<(), corepost::Error>(())
/// ```
pub trait Partitions: Send + 'static {
    /// The type of record that it emits.
    type Out: ?Sized + Data;
    /// What it needs to read one partition. It is dropped when that ends, or the task does.
    type Reader: Send + 'static;

    /// The names of all partitions, in any order, also those of other subtasks.
    fn list(&mut self) -> Result<Vec<String>>;

    /// Gets ready to read from `offset`. That is 0 for a new partition, and may be moved to where
    /// such a one starts.
    fn open(&mut self, partition: &str, offset: &mut u64) -> Result<Self::Reader>;

    /// Emits the next record, or a few, and moves `offset` past them. It must not block:
    /// [`pause_input`](Output::pause_input) says that this partition has nothing for now, and
    /// [`end_input`](Output::end_input) that it never will.
    fn read(
        &mut self,
        reader: &mut Self::Reader,
        offset: &mut u64,
        out: &mut Output<Self::Out>,
    ) -> Result<()>;

    /// Reads 1 to `most` times, stopping when [`Output::is_interrupted`], and says how often.
    #[doc(hidden)]
    #[inline(always)]
    fn read_many(
        &mut self,
        (reader, offset): (&mut Self::Reader, &mut u64),
        most: usize,
        out: &mut Output<Self::Out>,
    ) -> Result<usize> {
        for reads in 1..=most {
            self.read(reader, offset, out)?;
            if out.is_interrupted() {
                return Ok(reads);
            }
        }
        Ok(most)
    }
}

impl Chain<()> {
    /// Starts with this subtask's share of some partitions, whose offsets checkpoints keep under `name`
    /// for any parallelism. The chain's first [`event_time`](Chain::event_time) keeps a watermark and
    /// idleness for each.
    ///
    /// It looks for new ones once in `list_every`. With `Duration::MAX` it lists them only at the
    /// start, and the input ends when they all have.
    pub fn partitions<S: Partitions>(
        name: &str,
        partitions: S,
        list_every: Duration,
    ) -> Chain<impl Prefix<Out = S::Out> + use<S>> {
        let source = Source {
            turns: Turns::new(),
            partitions,
            list_every,
            known: BTreeMap::new(),
            newcomers: Newcomers::default(),
            is_list_due: false,
            retry: Retry::Unplanned,
            wait: SHORTEST_WAIT,
        };
        Self::source(name, source)
    }
}

/// A name, an offset and the newest timestamp. For one that has ended, also how many lists have lacked it.
type Saved = (String, u64, i64, Option<u8>);

struct Source<S: Partitions> {
    /// Dropped first, as its readers may use `partitions`.
    turns: Turns<S::Reader>,
    partitions: S,
    list_every: Duration,
    /// All of this subtask's, and what is left of those that have ended.
    known: BTreeMap<String, Option<Ended>>,
    newcomers: Newcomers,
    is_list_due: bool,
    retry: Retry,
    wait: Duration,
}

struct Ended {
    offset: u64,
    newest: i64,
    absences: u8,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Retry {
    Unplanned,
    Planned,
    Due,
}

fn is_own<T: ?Sized + Data>(name: &str, out: &Output<T>) -> bool {
    owner(name, out.subtask().key_groups().parallelism()) == out.subtask().index()
}

impl<S: Partitions> Source<S> {
    fn take_in(&mut self, name: String, mut offset: u64, newest: i64) -> Result<()> {
        check_available(HEADROOM)?;
        let reader = self.partitions.open(&name, &mut offset)?;
        self.known.insert(name.clone(), None);
        self.turns.add(name, reader, offset, newest)
    }

    #[inline(never)]
    fn list(&mut self, out: &mut Output<S::Out>) -> Result<()> {
        let listed = self.partitions.list()?.into_iter();
        let (own, others): (Vec<_>, Vec<_>) = listed.partition(|name| is_own(name, out));
        let may_hold = self.list_every != Duration::MAX && self.turns.idle_timeout.is_some();
        if may_hold && self.newcomers.notice(others.into_iter().collect(), self.turns.time()) {
            let hold = Timer::after(self.list_every.saturating_add(TIME_TO_JOIN));
            out.schedule(hold, |it: &mut Self, out| {
                it.newcomers.release();
                out.resume_input();
            })?;
        }
        self.known.values_mut().flatten().for_each(|it| it.absences += 1);
        for name in own {
            match self.known.get_mut(&name) {
                Some(known) => known.iter_mut().for_each(|ended| ended.absences = 0),
                None => self.take_in(name, 0, i64::MIN)?,
            }
        }
        self.known.retain(|_, it| it.as_ref().is_none_or(|it| it.absences < LISTS_TO_FORGET));
        if self.list_every != Duration::MAX {
            out.schedule(Timer::after(self.list_every), |it: &mut Self, out| {
                it.is_list_due = true;
                out.resume_input();
            })?;
        }
        self.tell_time(out)
    }

    /// Gives one partition up to `most` reads, and says how many it took.
    #[inline(always)]
    fn take_turn(&mut self, most: usize, out: &mut Output<S::Out>) -> Result<usize> {
        out.forgo_counted_emit();
        if take(&mut self.is_list_due) {
            out.apart(|out| self.list(out))?;
        }
        if self.retry == Retry::Due {
            self.retry = Retry::Unplanned;
            self.turns.retry();
        }
        let Some(mut it) = self.turns.next() else {
            return out
                .apart(|out| self.tell_time(out).and_then(|()| self.plan(false, out)))
                .map(|()| 1);
        };
        let ceiling = self.turns.lowest().min(self.newcomers.ceiling());
        let tally = out.apart(|out| out.lead_clock(it.newest, self.turns.highest, ceiling))?;
        let before = out.records_in();
        let reads = self.partitions.read_many((&mut it.reader, &mut it.offset), most, out)?;
        out.apart(|out| {
            let (has_emitted, (is_dry, has_ended)) =
                (out.records_in() != before, out.take_pause_and_end());
            let clock = out.first_clock()?.copied();
            let newest = clock.map_or(i64::MIN, |it| it.newest);
            self.turns.reach(newest);
            if has_ended {
                let ended = Ended { offset: it.offset, newest, absences: 0 };
                self.known.insert(take(&mut it.name), Some(ended));
            } else {
                let quiet_at = clock.filter(|it| Some(it.tally()) == tally).map(|_| out.now());
                self.turns.put_back(it, &Turn { reads, has_emitted, is_dry, newest, quiet_at });
            }
            self.tell_time(out).and_then(|()| self.plan(is_dry, out)).map(|()| reads)
        })
    }

    /// Tells the rest of the chain where the partitions stand as a whole.
    #[inline(never)]
    fn tell_time(&mut self, out: &mut Output<S::Out>) -> Result<()> {
        let (time, ceiling) = (self.turns.time(), self.newcomers.ceiling());
        out.lead_clock(time, self.turns.highest, time.min(ceiling))?;
        // An idle stream sends no watermark, so one that is held back stays active.
        let is_held = time > ceiling || self.turns.is_empty() && self.newcomers.may_have_missed();
        let is_idle = self.turns.is_idle() && !is_held && !self.is_over();
        if is_idle == out.is_source_idle() { Ok(()) } else { out.emit_idle(is_idle) }
    }

    fn is_over(&self) -> bool {
        self.list_every == Duration::MAX && self.turns.is_empty()
    }

    /// Sees to it that the next turn comes. The wait for a retry starts only once the last has reached
    /// a partition with records, or dry ones could keep those waiting for ever.
    #[inline(never)]
    fn plan(&mut self, was_dry: bool, out: &mut Output<S::Out>) -> Result<()> {
        if self.is_over() {
            return out.end_input();
        } else if !self.turns.may_have_records() {
            out.pause_input();
        } else if was_dry {
            return Ok(());
        }
        if self.retry == Retry::Unplanned && self.turns.has_any_aside() {
            let longer = LONGEST_WAIT.min(2 * self.wait);
            self.wait = if take(&mut self.turns.has_news) { SHORTEST_WAIT } else { longer };
            self.retry = Retry::Planned;
            out.schedule(Timer::after(self.wait), |it: &mut Self, out| {
                it.retry = Retry::Due;
                out.resume_input();
            })?;
        }
        Ok(())
    }
}

impl<S: Partitions> Operator for Source<S> {
    type In = Pull;
    type Out = S::Out;

    fn process(&mut self, _: Pull, out: &mut Output<S::Out>) -> Result<()> {
        self.take_turn(1, out).map(drop)
    }

    #[inline(always)]
    fn pull_many(&mut self, pulls: usize, out: &mut Output<S::Out>) -> Option<Result<usize>> {
        Some(self.take_turn(pulls, out))
    }

    /// One that has not ended is read on even if it is no longer listed, so that nothing is lost unseen.
    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<S::Out>) -> Result<()> {
        if self.list_every.is_zero() {
            return Err(Error::invalid("the time between two lists of partitions cannot be zero"));
        }
        self.turns.idle_timeout = out.idle_timeout();
        let Some(saved) = saved else { return Ok(()) };
        check_only_list(&saved, LIST)?;
        let own = saved.list::<Saved>(LIST)?.into_iter().filter(|it| is_own(&it.0, out));
        for (name, offset, newest, absences) in own {
            let newest = if saved.progress.is_reset { i64::MIN } else { newest };
            match absences.map(|it| it.min(LISTS_TO_FORGET)) {
                Some(absences) => {
                    self.turns.reach(newest);
                    self.known.insert(name, Some(Ended { offset, newest, absences }));
                }
                None => self.take_in(name, offset, newest)?,
            }
        }
        Ok(())
    }

    fn open(&mut self, out: &mut Output<S::Out>) -> Result<()> {
        self.list(out)
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<S::Out>) -> Result<()> {
        let progress = &mut writer.saved().progress;
        // Records may gather while the job is down, so each partition starts active.
        progress.is_idle = false;
        if self.turns.idle_timeout.is_some() {
            // Only a snapshot that shows a time hears that its watermarks were reset.
            progress.emitted.get_or_insert(i64::MIN);
        }
        let open = self.turns.iter().map(|it| (it.name.clone(), it.offset, it.newest, None));
        let ended = self.known.iter().filter_map(|(name, ended)| {
            ended.as_ref().map(|it| (name.clone(), it.offset, it.newest, Some(it.absences)))
        });
        open.chain(ended).try_for_each(|it: Saved| writer.list(LIST, Sharing::Union, [&it]))?;
        writer.finish();
        Ok(())
    }

    fn close(&mut self, _: &mut Output<S::Out>) -> Result<()> {
        self.turns = Turns::new();
        Ok(())
    }
}
