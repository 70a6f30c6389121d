//! An operator's pending timers in one kind of time, which a checkpoint can borrow.
//!
//! They lie in order in a list of *runs*, each of about two thousand at most. Lending them visits only the runs,
//! and a change to a lent run copies only that run. Those of the latest millisecond lie apart at first.

use std::collections::VecDeque;

use super::latest::LatestTimers;
use super::run::{Timer, TimerRun, piece_for};
use super::saved::{SavedTimer, SavedTimers};
use super::timer_queue::KeyedTimer;
use crate::Result;
use crate::stream::key_bytes::KeyBytes;
use crate::stream::lendable::{Copies, Lendable};
use crate::stream::memory::{out_of_memory, try_collect};

fn as_saved(timer: &Timer) -> SavedTimer<'_> {
    SavedTimer { time: timer.time, key_hash: timer.key.routing_hash(), key: timer.key.bytes() }
}

/// A key has at most one timer at each time. A change that fails for want of memory has no effect.
#[derive(Default)]
pub struct PendingTimers {
    /// Only a sole run is ever empty.
    runs: VecDeque<Lendable<TimerRun>>,
    /// They come after all of those.
    latest: LatestTimers,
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
        self.runs.front().and_then(|run| run.first()).map(|first| first.time).or(self.latest.time())
    }

    /// The hash and the key of each.
    pub fn keys(&self) -> impl Iterator<Item = (i32, &[u8])> {
        let earlier = self.runs.iter().flat_map(|run| run.iter().map(|timer| &timer.key));
        earlier.chain(self.latest.keys()).map(|key| (key.routing_hash(), key.bytes()))
    }

    /// Returns false if it was pending already.
    #[inline(always)]
    pub fn try_register(&mut self, key: &[u8], hash: i32, time: i64) -> Result<bool> {
        let is_new =
            self.latest.add(key, hash, time).map_or_else(|| self.add(key, hash, time), Ok)?;
        self.len += usize::from(is_new);
        Ok(is_new)
    }

    #[inline(never)]
    fn add(&mut self, key: &[u8], hash: i32, time: i64) -> Result<bool> {
        let timer = Timer { time, key: KeyBytes::new(key, hash)? };
        self.settle_through(timer.time)?;
        let is_last = |run: &Lendable<TimerRun>| run.last().is_none_or(|it| it.time < timer.time);
        if self.latest.time().is_none() && self.runs.back().is_none_or(is_last) {
            return self.latest.begin(timer).map(|()| true);
        }
        let mut index = self.run_for(&timer);
        if self.runs.get(index).is_none_or(|run| run.is_full()) {
            self.add_run(index)?;
            index = self.run_for(&timer);
        }
        self.runs[index].get_mut(TimerRun::try_clone)?.add(timer)
    }

    /// Has all the timers up to `time` lie in the runs.
    #[inline(always)]
    fn settle_through(&mut self, time: i64) -> Result<()> {
        if self.latest.time().is_some_and(|latest| latest <= time) { self.settle() } else { Ok(()) }
    }

    #[inline(never)]
    fn settle(&mut self) -> Result<()> {
        while self.latest.time().is_some() {
            match self.runs.back_mut().filter(|last| !last.is_full()) {
                Some(last) => {
                    self.latest.move_to(last.get_mut(TimerRun::try_clone)?.room_at_end()?)
                }
                None => self.add_run(self.runs.len().saturating_sub(1))?,
            }
        }
        Ok(())
    }

    pub fn restore(&mut self, saved: SavedTimers) -> Result<()> {
        saved.consume(|it| self.try_register(it.key, it.key_hash, it.time).map(drop))
    }

    /// Returns false if it was not pending.
    pub fn try_delete(&mut self, key: &[u8], hash: i32, time: i64) -> Result<bool> {
        let timer = Timer { time, key: KeyBytes::new(key, hash)? };
        self.settle_through(time)?;
        let index = self.run_for(&timer);
        let Some(run) = self.runs.get_mut(index) else { return Ok(false) };
        let (position, true) = run.search(&timer) else { return Ok(false) };
        let run = run.get_mut(TimerRun::try_clone)?;
        run.remove(position);
        self.len -= 1;
        if run.is_sparse() {
            self.tidy(index);
        }
        Ok(true)
    }

    /// Moves the earliest timer to `due`, whose memory it uses again, if its time is at most `now`.
    #[inline(always)]
    pub fn try_pop_due(&mut self, now: i64, due: &mut KeyedTimer) -> Result<bool> {
        self.settle_through(now)?;
        let Some(run) = self.runs.front_mut() else { return Ok(false) };
        if matches!(run, Lendable::Lent(_)) && run.first().is_none_or(|first| first.time > now) {
            return Ok(false);
        }
        let Some(is_emptied) = run.get_mut(TimerRun::try_clone)?.pop_due(now, due)? else {
            return Ok(false);
        };
        self.len -= 1;
        if is_emptied {
            self.tidy(0);
        }
        Ok(true)
    }

    /// Lends the timers, as they are now, to an iterator that copies a run at a time on any thread.
    pub fn lend(&mut self) -> Result<impl Iterator<Item = Result<SavedTimers>> + Send + use<>> {
        self.settle()?;
        let runs = try_collect(self.runs.iter_mut().map(|it| Ok(it.lend(&self.copies, 1))))?;
        Ok(runs.into_iter().map(|run| {
            let mut saved = SavedTimers::default();
            run.0.iter().try_for_each(|timer| saved.push(as_saved(timer))).map(|()| saved)
        }))
    }

    /// The run that holds a timer, or would.
    #[inline(always)]
    fn run_for(&self, timer: &Timer) -> usize {
        piece_for(self.runs.len(), |at| self.runs[at].first().is_some_and(|it| it.is_after(timer)))
    }

    /// Splits the run at `index`, or makes the first.
    #[cold]
    fn add_run(&mut self, index: usize) -> Result<()> {
        self.runs.try_reserve(1).map_err(out_of_memory)?;
        let (at, run) = match self.runs.get_mut(index) {
            Some(full) => (index + 1, full.get_mut(TimerRun::try_clone)?.split_off_half()?),
            None => (0, TimerRun::default()),
        };
        self.runs.insert(at, Lendable::Own(run));
        Ok(())
    }

    /// Drops an empty run, or joins a sparse one to a neighbour that is too, so that memory and the
    /// time to lend follow the number of timers.
    fn tidy(&mut self, index: usize) {
        if self.runs.len() == 1 {
            return;
        } else if self.runs[index].first().is_none() {
            self.runs.remove(index);
            return;
        }
        // Without memory they stay apart, which does no harm.
        _ = self.join_if_sparse(index).and_then(|()| self.join_if_sparse(index.max(1) - 1));
    }

    fn join_if_sparse(&mut self, index: usize) -> Result<()> {
        let mut runs = self.runs.range_mut(index..).take_while(|run| run.is_sparse());
        if let (Some(run), Some(next)) = (runs.next(), runs.next()) {
            run.get_mut(TimerRun::try_clone)?.append(next.get_mut(TimerRun::try_clone)?)?;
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
        for (round, insertions_in_ten) in (0..).zip([9, 2, 10, 7, 0]) {
            let (loan, lent) = (timers.lend(), expected.clone());
            for step in round * 4000..(round + 1) * 4000 {
                let key = vec![7; 15 + random.usize(..3)];
                let (hash, time) = match random.u8(..4) {
                    0 => (random.i32(0..2), random.i64(0..700)),
                    _ => (random.i32(-20..20), 700 + step / 40 - random.i64(0..12) / 11),
                };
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
                let first = expected.first().map(|it| it.time);
                assert_eq!((timers.len(), timers.next_time()), (expected.len(), first));
            }
            assert!(timers.keys().eq(expected.iter().map(|it| (it.key_hash, &it.key[..]))));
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
