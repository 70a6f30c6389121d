//! An operator's pending timers in one kind of time, which a checkpoint can borrow.
//!
//! They lie in order in a list of *runs*, each a short sorted set. Lending them visits only the runs,
//! and a change to a lent run copies only that run.

use std::cmp::Ordering;
use std::collections::VecDeque;

use super::saved::{SavedTimer, SavedTimers};
use super::sorted_set::SortedSet;
use super::timer_queue::KeyedTimer;
use crate::Result;
use crate::stream::lendable::{Copies, Lendable};
use crate::stream::memory::{out_of_memory, try_collect, try_copy};

/// The most timers in a run.
const RUN: usize = if cfg!(test) { 300 } else { 2048 };
/// The longest key that needs no allocation. It makes a timer 32 bytes.
const SHORT_KEY: usize = 18;

type Run = SortedSet<Timer>;

struct Timer {
    time: i64,
    key: HashedKey,
}

#[derive(Clone)]
enum HashedKey {
    Short { hash: i32, length: u8, bytes: [u8; SHORT_KEY] },
    Long { hash: i32, bytes: Box<[u8]> },
}

impl Timer {
    #[inline(always)]
    fn new(key: &[u8], hash: i32, time: i64) -> Result<Self> {
        let mut bytes = [0; SHORT_KEY];
        let key = match bytes.get_mut(..key.len()) {
            Some(front) => {
                front.copy_from_slice(key);
                HashedKey::Short { hash, length: key.len() as u8, bytes }
            }
            None => HashedKey::Long { hash, bytes: try_copy(key)?.into() },
        };
        Ok(Self { time, key })
    }

    fn hash_and_key(&self) -> (i32, &[u8]) {
        match &self.key {
            HashedKey::Short { hash, length, bytes } => (*hash, &bytes[..usize::from(*length)]),
            HashedKey::Long { hash, bytes } => (*hash, bytes),
        }
    }

    /// The order of [`KeyedTimer`]s.
    #[inline]
    fn compare(&self, key: &[u8], hash: i32, time: i64) -> Ordering {
        self.time.cmp(&time).then_with(|| self.hash_and_key().cmp(&(hash, key)))
    }

    fn try_clone(&self) -> Result<Self> {
        match &self.key {
            HashedKey::Long { hash, bytes } => Self::new(bytes, *hash, self.time),
            short => Ok(Self { time: self.time, key: short.clone() }),
        }
    }

    fn as_saved(&self) -> SavedTimer<'_> {
        let (key_hash, key) = self.hash_and_key();
        SavedTimer { time: self.time, key_hash, key }
    }
}

/// A key has at most one timer at each time. A change that fails for want of memory has no effect.
#[derive(Default)]
pub struct PendingTimers {
    /// Only a sole run is ever empty.
    runs: VecDeque<Lendable<Run>>,
    len: usize,
    pub copies: Copies,
}

impl PendingTimers {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn next_time(&self) -> Option<i64> {
        Some(self.runs.front()?.first()?.time)
    }

    /// The hash and the key of each.
    pub fn keys(&self) -> impl Iterator<Item = (i32, &[u8])> {
        self.runs.iter().flat_map(|run| run.iter().map(Timer::hash_and_key))
    }

    /// Returns false if it was pending already.
    pub fn try_register(&mut self, key: &[u8], hash: i32, time: i64) -> Result<bool> {
        self.runs.try_reserve(1).map_err(out_of_memory)?;
        if self.runs.is_empty() {
            self.runs.push_back(Lendable::Own(Run::default()));
        }
        let compare = |timer: &Timer| timer.compare(key, hash, time);
        let index = self.run_for(compare);
        let Err(position) = self.runs[index].search(compare) else { return Ok(false) };
        let run = self.run_mut(index)?;
        run.insert(position, Timer::new(key, hash, time)?)?;
        if run.len() > RUN
            && let Ok(second) = run.split_off_half()
        {
            self.runs.insert(index + 1, Lendable::Own(second));
        }
        self.len += 1;
        Ok(true)
    }

    pub fn restore(&mut self, saved: SavedTimers) -> Result<()> {
        saved.consume(|it| self.try_register(it.key, it.key_hash, it.time).map(drop))
    }

    /// Returns false if it was not pending.
    pub fn try_delete(&mut self, key: &[u8], hash: i32, time: i64) -> Result<bool> {
        let compare = |timer: &Timer| timer.compare(key, hash, time);
        let index = self.run_for(compare);
        let Some(Ok(position)) = self.runs.get(index).map(|run| run.search(compare)) else {
            return Ok(false);
        };
        self.run_mut(index)?.remove(position);
        self.after_removal(index);
        Ok(true)
    }

    /// Moves the earliest timer to `due`, whose memory it uses again, if its time is at most `now`.
    pub fn try_pop_due(&mut self, now: i64, due: &mut KeyedTimer) -> Result<bool> {
        let first = self.runs.front().and_then(|run| run.first());
        let Some(first) = first.filter(|it| it.time <= now) else { return Ok(false) };
        let (hash, key) = first.hash_and_key();
        (due.time, due.key_hash) = (first.time, hash);
        due.key.clear();
        due.key.try_reserve(key.len()).map_err(out_of_memory)?;
        due.key.extend_from_slice(key);
        self.run_mut(0)?.pop_first();
        self.after_removal(0);
        Ok(true)
    }

    /// Lends the timers, as they are now, to an iterator that copies a run at a time on any thread.
    pub fn lend(&mut self) -> Result<impl Iterator<Item = Result<SavedTimers>> + Send + use<>> {
        let runs = try_collect(self.runs.iter_mut().map(|it| Ok(it.lend(&self.copies))))?;
        Ok(runs.into_iter().map(|run| {
            let mut saved = SavedTimers::default();
            run.0.iter().try_for_each(|timer| saved.push(timer.as_saved())).map(|()| saved)
        }))
    }

    /// The run that holds a timer, or would. `compare` orders another timer against it.
    fn run_for(&self, compare: impl Fn(&Timer) -> Ordering) -> usize {
        let is_before = |run: &Lendable<Run>| run.last().is_none_or(|last| compare(last).is_lt());
        match self.runs.back() {
            Some(last) if !is_before(last) => self.runs.partition_point(is_before),
            _ => self.runs.len().saturating_sub(1),
        }
    }

    fn run_mut(&mut self, index: usize) -> Result<&mut Run> {
        self.runs[index].get_mut(|run| run.try_map(Timer::try_clone))
    }

    fn after_removal(&mut self, index: usize) {
        self.len -= 1;
        if self.runs[index].len() == 0 && self.runs.len() > 1 {
            self.runs.remove(index);
        } else if self.runs[index].len() <= RUN / 8 {
            // Without memory they stay apart, which does no harm.
            _ = self.join_if_sparse(index).and_then(|()| self.join_if_sparse(index.max(1) - 1));
        }
    }

    /// Makes one run of this one and the next if both are nearly empty, so that memory and the time
    /// to lend follow the number of timers.
    fn join_if_sparse(&mut self, index: usize) -> Result<()> {
        let own = self.runs[index].len();
        if self.runs.get(index + 1).is_some_and(|next| own + next.len() <= RUN / 8) {
            let mut joined = Run::default();
            for timer in self.runs.range(index..index + 2).flat_map(|run| run.iter()) {
                joined.push_last(timer.try_clone()?)?;
            }
            self.runs[index] = Lendable::Own(joined);
            self.runs.remove(index + 1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn copies(
        loan: Result<impl Iterator<Item = Result<SavedTimers>>>,
    ) -> impl Iterator<Item = KeyedTimer> {
        let own = |it: SavedTimer| KeyedTimer::new(it.key, it.key_hash, it.time);
        loan.unwrap().flat_map(move |run| Vec::from_iter(run.unwrap().iter().map(own)))
    }

    #[test]
    fn it_agrees_with_the_standard_set_and_a_loan_never_changes() {
        let mut random = fastrand::Rng::with_seed(5);
        let (mut timers, mut expected) = (PendingTimers::default(), BTreeSet::new());
        for insertions_in_ten in [9, 2, 7, 0] {
            let (loan, lent) = (timers.lend(), expected.clone());
            for step in 0..4000 {
                let key = vec![7; SHORT_KEY + random.usize(..2)];
                let (hash, time) = (random.i32(0..2), random.i64(0..700));
                let timer = KeyedTimer::new(&key[..], hash, time);
                if random.u8(..10) < insertions_in_ten {
                    let is_new = timers.try_register(&key, hash, time).unwrap();
                    assert_eq!(is_new, expected.insert(timer));
                } else if step % 4 == 0 {
                    let mut due = timer;
                    let was_due = timers.try_pop_due(i64::MAX, &mut due).unwrap();
                    assert_eq!(was_due.then_some(due), expected.pop_first());
                } else {
                    let was_pending = timers.try_delete(&key, hash, time).unwrap();
                    assert_eq!(was_pending, expected.remove(&timer));
                }
            }
            assert!(copies(timers.lend()).eq(expected.clone()));
            assert!(copies(loan).eq(lent));
        }
    }

    #[test]
    fn the_few_timers_that_are_never_deleted_come_to_share_runs() {
        let mut timers = PendingTimers::default();
        for time in 0..20_000 {
            timers.try_register(b"", 0, time).unwrap();
            if time % 200 != 0 {
                timers.try_delete(b"", 0, time - 1000).unwrap();
            }
        }
        let left = (0..19_000).step_by(200).chain(19_000..20_000);
        assert!(copies(timers.lend()).map(|timer| timer.time).eq(left));
        assert!(timers.runs.len() < 20, "{} runs", timers.runs.len());
    }
}
