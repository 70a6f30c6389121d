//! The merges that neighbouring sliding windows of one key have in common.

use std::ops::Range;

use hashbrown::HashMap;

use super::pane::{Merge, Pane};
use super::shape::Span;
use crate::stream::memory::{try_push, try_with_capacity};
use crate::stream::operators::timeline::Timeline;
use crate::{ErrorKind, Result};

pub enum Overlap<A> {
    /// While no pane changes once it has been merged.
    InOrder(Stacks<A>),
    /// From the first one that does.
    Disordered(Blocks<A>),
}

impl<A: Clone> Overlap<A> {
    pub fn in_order() -> Self {
        Self::InOrder(Stacks { older: Vec::new(), newer: None, through: (0, 0) })
    }

    pub fn disordered(size: i64, slide: i64) -> Self {
        Self::Disordered(Blocks { slide, slides: size / slide, merged: HashMap::new(), levels: 0 })
    }

    /// The merge of the window that ends at `end`. While in order, that is later than at the last call.
    pub fn merged(
        &mut self,
        panes: &Timeline<Pane<A>>,
        end: i64,
        merge: &mut impl Merge<A>,
    ) -> Result<Option<A>> {
        match self {
            Self::InOrder(stacks) => stacks.merged(panes, end, merge),
            Self::Disordered(blocks) => blocks.merged(panes, end, merge),
        }
    }
}

/// A window's panes are split in two. Each older pane is kept merged with all the older ones after it,
/// and the newer ones are kept merged as one. A window is then one merge of two values, and each pane
/// is merged twice in its life, however many windows it is in.
pub struct Stacks<A> {
    /// Newest first, each with the end of its last window.
    older: Vec<(i64, A)>,
    newer: Option<A>,
    /// The last pane that those two cover.
    through: Span,
}

impl<A: Clone> Stacks<A> {
    fn merged(
        &mut self,
        panes: &Timeline<Pane<A>>,
        end: i64,
        merge: &mut impl Merge<A>,
    ) -> Result<Option<A>> {
        while self.older.pop_if(|it| it.0 < end).is_some() {}
        let is_spent = self.older.is_empty();
        let first = panes.find(|it| it.span.1 < end || !is_spent && it.span <= self.through);
        let unseen = panes.iter_from(first).take_while(|pane| pane.span.0 <= end);
        if is_spent {
            let mut all = try_with_capacity(unseen.clone().count())?;
            all.extend(unseen);
            (self.newer, self.through) = (None, all.last().map_or(self.through, |it| it.span));
            for pane in all.into_iter().rev() {
                let mut rest = None;
                pane.merge_into(&mut rest, merge)?;
                self.older.last().map_or(Ok(()), |later| merge(&mut rest, &later.1))?;
                try_push(&mut self.older, (pane.span.1, rest.expect("it has a pane")))?;
            }
        } else {
            for pane in unseen {
                pane.merge_into(&mut self.newer, merge)?;
                self.through = pane.span;
            }
        }
        let (mut all, older) = (None, self.older.last().map(|it| &it.1));
        older.into_iter().chain(&self.newer).try_for_each(|it| merge(&mut all, it)).map(|()| all)
    }
}

/// The merges of aligned blocks of 4, 16, 64 or more slides, each made when a window first needs it.
/// A window is a few blocks of each level, and a pane that changes spoils one of each.
pub struct Blocks<A> {
    slide: i64,
    /// How many whole ones a window has.
    slides: i64,
    /// By level, and by the number of any of its slides less the bits that differ within it.
    merged: HashMap<(u32, i64), A>,
    /// The highest that has been used.
    levels: u32,
}

impl<A: Clone> Blocks<A> {
    /// Panes are numbered by the last window that they are in.
    fn number(&self, end: i64) -> i64 {
        end.div_euclid(self.slide)
    }

    /// The pane has changed, or is about to be dropped.
    pub fn forget(&mut self, span: Span) {
        let number = self.number(span.1);
        (1..=self.levels).for_each(|level| _ = self.merged.remove(&(level, number >> (2 * level))));
    }

    fn merged(
        &mut self,
        panes: &Timeline<Pane<A>>,
        end: i64,
        merge: &mut impl Merge<A>,
    ) -> Result<Option<A>> {
        let stop = self.number(end).saturating_add(self.slides);
        let mut all = self.merge_numbers(panes, self.number(end)..stop, u32::MAX, merge)?;
        let rest = panes.find(|pane| pane.span.1 < end || self.number(pane.span.1) < stop);
        let mut rest = panes.iter_from(rest).take_while(|pane| pane.span.0 <= end);
        rest.try_for_each(|pane| pane.merge_into(&mut all, merge)).map(|()| all)
    }

    /// Merges the panes with these numbers, from the largest blocks below the level `above`.
    fn merge_numbers(
        &mut self,
        panes: &Timeline<Pane<A>>,
        numbers: Range<i64>,
        above: u32,
        merge: &mut impl Merge<A>,
    ) -> Result<Option<A>> {
        let (mut all, mut next, slide) = (None, numbers.start, self.slide);
        let number_of = |pane: &Pane<A>| pane.span.1.div_euclid(slide);
        loop {
            let rest = panes.iter_from(panes.find(|pane| number_of(pane) < next));
            let number = rest.clone().next().map(number_of);
            let Some(number) = number.filter(|it| numbers.contains(it)) else { return Ok(all) };
            let block = |level: u32| {
                let within = (1 << (2 * level)) - 1;
                (number & !within, number | within)
            };
            let fits = |&level: &u32| block(level).0 >= next && block(level).1 < numbers.end;
            let level = (1..above.min(32)).take_while(fits).last().unwrap_or(0);
            let (name, (first, last)) = ((level, number >> (2 * level)), block(level));
            next = last + 1;
            if level == 0 {
                let mut own = rest.take_while(|pane| number_of(pane) == number);
                own.try_for_each(|pane| pane.merge_into(&mut all, merge))?;
            } else if let Some(known) = self.merged.get(&name) {
                merge(&mut all, known)?;
            } else if let Some(made) = self.merge_numbers(panes, first..next, level, merge)? {
                merge(&mut all, &made)?;
                self.merged.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory)?;
                self.merged.insert(name, made);
                self.levels = self.levels.max(level);
            }
        }
    }
}
