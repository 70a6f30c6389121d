//! The windows of one key.
//!
//! A record goes into one *pane*. A session is a pane. A sliding window is a run of panes, which it
//! shares with its neighbours and merges when it fires.

use std::ops::Range;

use super::Aggregate;
use super::few::Few;
use super::overlap::Overlap;
use super::shape::{Assigner, Span, Window};
use crate::Result;
use crate::stream::codec::{Codec, Coding, decode_many, encode_length};
use crate::stream::record::{Data, Item};
use crate::stream::state::Cell;

/// A window of fewer panes is quicker to merge afresh.
const PANES_WORTH_SHARING: usize = 8;

#[derive(Clone)]
pub struct Panes<A> {
    /// In order, by either end of their spans.
    panes: Few<(Span, A)>,
    /// The windows whose last millisecond is at most this have had their turn to fire.
    fired_through: i64,
    overlap: Option<Box<Overlap<A>>>,
}

impl<A: Clone> Panes<A> {
    pub fn new() -> Self {
        Self { panes: Few::default(), fired_through: i64::MIN, overlap: None }
    }

    /// The last millisecond that is over for this key. After a restore, the watermark or the clock may
    /// be behind one that it has seen.
    #[inline(always)]
    pub fn now(&self, now: i64) -> i64 {
        now.max(self.fired_through)
    }

    /// Every window that is left fires when the watermark next reaches it.
    pub fn forget_watermarks(&mut self) {
        self.fired_through = i64::MIN;
    }

    /// When a window is next to fire or a pane to be dropped, or `None` if no pane is left.
    #[inline(always)]
    pub fn next_time(&self, assigner: &Assigner) -> Option<i64> {
        let dropping = assigner.drop_time(self.panes.get(0)?.0.1 - 1);
        Some(self.next_to_fire(assigner).map_or(dropping, |window| dropping.min(window.end - 1)))
    }

    #[inline(always)]
    fn next_to_fire(&self, assigner: &Assigner) -> Option<Window> {
        let done = self.fired_through;
        let &((from, to), _) =
            self.panes.get(self.panes.partition_point(|pane| pane.0.1 - 1 <= done))?;
        let Some(slide) = assigner.slide else { return Some(Window { start: from, end: to }) };
        let end = if from - 1 > done { from } else { to - (to - 2 - done) / slide * slide };
        Some(Window { start: end - assigner.size, end })
    }

    /// Fires the windows that are over at `now`, and drops the panes that none needs any more.
    pub fn advance<T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &mut self,
        now: i64,
        assigner: &Assigner,
        aggregate: &mut G,
        fire: &mut impl FnMut(Window, &A) -> Result<()>,
    ) -> Result<()> {
        while let Some(window) = self.next_to_fire(assigner).filter(|window| window.end - 1 <= now)
        {
            self.fired_through = window.end - 1;
            let range = self.panes_of(window, assigner);
            if range.len() >= PANES_WORTH_SHARING && aggregate.is_bounded() {
                let overlap = self.overlap.get_or_insert_with(|| Box::new(Overlap::new()));
                let merge = |all: &mut A, later: &A| aggregate.merge(all, later);
                fire(window, &overlap.merged(&self.panes, range, window.end, merge)?)?;
            } else {
                self.fire(window, range, aggregate, fire)?;
            }
        }
        self.fired_through = self.fired_through.max(now);
        while self.panes.get(0).is_some_and(|pane| assigner.is_dropped(pane.0.1 - 1, now)) {
            self.panes.remove(0);
        }
        Ok(())
    }

    #[inline(always)]
    fn panes_of(&self, window: Window, assigner: &Assigner) -> Range<usize> {
        let first = self.panes.partition_point(|pane| pane.0.1 < window.end);
        match assigner.slide {
            Some(_) => first..self.panes.partition_point(|pane| pane.0.0 <= window.end),
            None => first..first + 1,
        }
    }

    fn fire<T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &self,
        window: Window,
        range: Range<usize>,
        aggregate: &mut G,
        fire: &mut impl FnMut(Window, &A) -> Result<()>,
    ) -> Result<()> {
        let mut panes = self.panes.range(range).map(|pane| &pane.1);
        let Some(first) = panes.next() else { return Ok(()) };
        if panes.len() == 0 {
            return fire(window, first);
        }
        let mut all = first.clone();
        panes.try_for_each(|later| aggregate.merge(&mut all, later))?;
        fire(window, &all)
    }

    /// The newest pane, made to cover `span`, if a record belongs there and is on time, as most do.
    #[inline(always)]
    pub fn newest_for(&mut self, span: Span, now: i64, assigner: &Assigner) -> Option<&mut A> {
        let (newest, all) = self.panes.last_mut()?;
        if assigner.slide.is_some() {
            return (*newest == span && span.0 - 1 > now).then_some(all);
        }
        ((newest.0..=newest.1).contains(&span.0) && newest.1 - 1 > now).then(|| {
            newest.1 = newest.1.max(span.1);
            all
        })
    }

    /// Takes the record, unless it joins no window, and fires those of its windows that are over. Every
    /// window that was over before has had its turn. Returns whether the next time may now be sooner.
    pub fn add<T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &mut self,
        record: &mut Option<Item<'_, T>>,
        span: Span,
        now: i64,
        assigner: &Assigner,
        aggregate: &mut G,
        fire: &mut impl FnMut(Window, &A) -> Result<()>,
    ) -> Result<bool> {
        if let Some(all) = self.newest_for(span, now, assigner) {
            return record.take().map_or(Ok(()), |it| aggregate.add(all, it)).map(|()| false);
        }
        // The panes that the record's own becomes one with.
        let joined = match assigner.slide {
            Some(_) => {
                let at = self.panes.partition_point(|pane| pane.0 < span);
                at..at + usize::from(self.panes.get(at).is_some_and(|pane| pane.0 == span))
            }
            None => {
                self.panes.partition_point(|pane| pane.0.1 < span.0)
                    ..self.panes.partition_point(|pane| pane.0.0 <= span.1)
            }
        };
        let (from, to) = self
            .panes
            .range(joined.clone())
            .fold(span, |(from, to), (it, _)| (from.min(it.0), to.max(it.1)));
        let Some(record) = record.take_if(|_| from <= to && !assigner.is_closed(to - 1, now))
        else {
            return Ok(false);
        };
        if joined.is_empty() {
            self.panes.insert(joined.start, (span, aggregate.create()?))?;
        }
        for _ in joined.clone().skip(1) {
            let (_, later) = self.panes.remove(joined.start + 1).expect("it is in the range");
            aggregate.merge(&mut self.panes[joined.start].1, &later)?;
        }
        self.panes[joined.start].0 = (from, to);
        aggregate.add(&mut self.panes[joined.start].1, record)?;
        self.fired_through = now;

        match assigner.slide {
            None if to - 1 <= now => {
                fire(Window { start: from, end: to }, &self.panes[joined.start].1)?
            }
            Some(slide) if from - 1 <= now => {
                self.overlap = None;
                let latest = from + (now.min(to - 1) - (from - 1)) / slide * slide;
                let ends = (from..=latest).rev().step_by(slide as usize);
                for end in ends.take_while(|end| !assigner.is_closed(end - 1, now)) {
                    let window = Window { start: end - assigner.size, end };
                    self.fire(window, self.panes_of(window, assigner), aggregate, fire)?;
                }
            }
            _ => {}
        }
        Ok(true)
    }
}

impl<A: Clone + Send + Sync + 'static> Cell for Panes<A> {
    type Codings = Coding<A>;

    fn encode(&self, coding: &Coding<A>, bytes: &mut Vec<u8>) -> Result<()> {
        self.fired_through.encode(bytes)?;
        encode_length(self.panes.len(), bytes)?;
        self.panes
            .range(0..self.panes.len())
            .try_for_each(|(span, all)| span.encode(bytes).and_then(|()| coding.encode(all, bytes)))
    }

    fn decode(coding: &Coding<A>, stored: &[String], bytes: &mut &[u8]) -> Result<Self> {
        let fired_through = i64::decode(bytes)?;
        let panes = decode_many(bytes, |bytes| {
            Ok((Span::decode(bytes)?, coding.decode(&stored[0], bytes)?))
        })?;
        Ok(Self { panes: panes.into(), fired_through, overlap: None })
    }
}
