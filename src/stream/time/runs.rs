//! An ordered set of timers that a checkpoint can borrow.
//!
//! It is a list of *runs*, each a short sorted set. Lending it visits only the runs, and a change to
//! a lent run copies only that run.

use std::collections::VecDeque;

use super::sorted_set::SortedSet;
use super::timer_queue::KeyedTimer;
use crate::Result;
use crate::stream::lendable::{Lendable, Loan};
use crate::stream::memory::{out_of_memory, try_collect};
use crate::sync::observer::Share;

/// The most timers in a run.
const RUN: usize = if cfg!(test) { 300 } else { 2048 };

pub type Run = SortedSet<KeyedTimer>;
/// A timer's fields, in the order by which timers sort.
pub type Rank<'a> = (i64, i32, &'a [u8]);

fn rank(timer: &KeyedTimer) -> Rank<'_> {
    (timer.time, timer.key_hash, &timer.key)
}

#[derive(Clone, Debug, Default)]
pub struct Runs {
    /// Only a sole run is ever empty.
    runs: VecDeque<Lendable<Run>>,
    len: usize,
}

impl Runs {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn first(&self) -> Option<&KeyedTimer> {
        self.runs.front()?.first()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &KeyedTimer> {
        let mut timers = self.runs.iter().flat_map(|run| run.iter());
        (0..self.len).map(move |_| timers.next().expect("`len` counts them"))
    }

    pub fn lend(&mut self) -> Result<Vec<Share<Loan<Run>>>> {
        try_collect(self.runs.iter_mut().map(|run| Ok(run.lend())))
    }

    /// The run that holds a timer, or would.
    fn run_for(&self, wanted: Rank<'_>) -> usize {
        let is_before = |run: &Lendable<Run>| run.last().is_none_or(|last| rank(last) < wanted);
        match self.runs.back() {
            Some(last) if !is_before(last) => self.runs.partition_point(is_before),
            _ => self.runs.len().saturating_sub(1),
        }
    }

    fn run_mut(&mut self, index: usize) -> Result<&mut Run> {
        self.runs[index].get_mut(|run| run.try_map(KeyedTimer::try_clone))
    }

    /// Adds the timer that `make` makes, unless it is there already.
    pub fn insert(
        &mut self,
        wanted: Rank<'_>,
        make: impl FnOnce() -> Result<KeyedTimer>,
    ) -> Result<bool> {
        self.runs.try_reserve(1).map_err(out_of_memory)?;
        if self.runs.is_empty() {
            self.runs.push_back(Lendable::Own(Run::default()));
        }
        let index = self.run_for(wanted);
        let Err(position) = self.runs[index].search(|it| rank(it).cmp(&wanted)) else {
            return Ok(false);
        };
        let run = self.run_mut(index)?;
        run.insert(position, make()?)?;
        if run.len() > RUN
            && let Ok(second) = run.split_off_half()
        {
            self.runs.insert(index + 1, Lendable::Own(second));
        }
        self.len += 1;
        Ok(true)
    }

    pub fn remove(&mut self, wanted: Rank<'_>) -> Result<Option<KeyedTimer>> {
        let index = self.run_for(wanted);
        match self.runs.get(index).map(|run| run.search(|it| rank(it).cmp(&wanted))) {
            Some(Ok(position)) => self.remove_from(index, |run| run.remove(position)),
            _ => Ok(None),
        }
    }

    /// There is one.
    pub fn pop_first(&mut self) -> Result<Option<KeyedTimer>> {
        self.remove_from(0, Run::pop_first)
    }

    fn remove_from(
        &mut self,
        index: usize,
        remove: impl FnOnce(&mut Run) -> Option<KeyedTimer>,
    ) -> Result<Option<KeyedTimer>> {
        let timer = remove(self.run_mut(index)?);
        self.len -= usize::from(timer.is_some());
        if self.runs[index].len() == 0 && self.runs.len() > 1 {
            self.runs.remove(index);
        }
        Ok(timer)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_set_and_a_loan_never_changes() {
        let mut random = fastrand::Rng::with_seed(5);
        let (mut runs, mut expected) = (Runs::default(), BTreeSet::new());
        for insertions_in_ten in [9, 2, 7, 0] {
            let (loan, lent) = (runs.lend().unwrap(), expected.clone());
            for step in 0..4000 {
                let timer = KeyedTimer::new([], 0, random.i64(0..3000));
                if random.u8(..10) < insertions_in_ten {
                    let is_new = runs.insert(rank(&timer), || Ok(timer.clone())).unwrap();
                    assert_eq!(is_new, expected.insert(timer));
                } else if step % 4 == 0 && !expected.is_empty() {
                    assert_eq!(runs.pop_first().unwrap(), expected.pop_first());
                } else {
                    assert_eq!(runs.remove(rank(&timer)).unwrap(), expected.take(&timer));
                }
            }
            assert!(runs.iter().eq(&expected));
            assert!(loan.iter().flat_map(|run| run.0.0.iter()).eq(&lent));
        }
    }
}
