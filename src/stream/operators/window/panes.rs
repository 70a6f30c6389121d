//! The windows of one key.
//!
//! A record goes into one *pane*. A session is a pane. A sliding window is a run of panes, which it
//! shares with its neighbours and merges when it fires.

use super::Aggregate;
use super::overlap::Overlap;
use super::pane::{Folding, Pane, encode_panes, merge_afresh, pane_copier};
use super::shape::{Assigner, Span, Window};
use crate::Result;
use crate::stream::codec::{Codec, Coding, decode_many};
use crate::stream::memory::{HEADROOM, check_available};
use crate::stream::operators::timeline::{Place, Timeline};
use crate::stream::record::{Data, Item};
use crate::stream::state::{Cell, Flush, repeated_key};

/// A window of fewer panes is quicker to merge afresh.
const PANES_WORTH_SHARING: usize = 8;

pub struct Panes<A> {
    /// In order, by either end of their spans.
    panes: Timeline<Pane<A>>,
    /// The windows whose last millisecond is at most this have had their turn to fire.
    fired_through: i64,
    overlap: Option<Box<Overlap<A>>>,
}

/// The shared merges are made again when they are needed.
impl<A: Clone> Clone for Panes<A> {
    fn clone(&self) -> Self {
        Self { panes: self.panes.clone(), fired_through: self.fired_through, overlap: None }
    }
}

impl<A: Clone> Panes<A> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { panes: Timeline::new(), fired_through: i64::MIN, overlap: None }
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

    /// Takes in a pane whose windows have yet to fire for this key.
    #[inline(always)]
    pub fn insert(&mut self, pane: Pane<A>, copy: fn(&A) -> Result<A>) -> Result<()> {
        let span = pane.span;
        self.panes.insert(|it| it.span < span, pane, pane_copier(copy))
    }

    /// At a restore: offers `take` each pane whose windows are all to come, and keeps those that it gives
    /// back. Returns whether it has any left.
    pub fn give_away(
        &mut self,
        copy: fn(&A) -> Result<A>,
        mut take: impl FnMut(Pane<A>) -> Result<Option<Pane<A>>>,
    ) -> Result<bool> {
        let mut stored = std::mem::replace(&mut self.panes, Timeline::new());
        stored.take_each(pane_copier(copy), |pane| {
            let is_to_come = pane.span.0.saturating_sub(1) > self.fired_through;
            let kept = if is_to_come { take(pane)? } else { Some(pane) };
            kept.map_or(Ok(()), |pane| self.panes.push(pane))
        })?;
        Ok(self.panes.first().is_some())
    }

    /// At a restore: takes in more panes of the same key.
    pub fn unite(&mut self, mut other: Self, copy: fn(&A) -> Result<A>) -> Result<()> {
        self.fired_through = self.now(other.fired_through);
        other.panes.take_each(pane_copier(copy), |pane| {
            match self.panes.get(self.panes.find(|it| it.span < pane.span)) {
                Some(own) if own.span == pane.span => Err(repeated_key()),
                _ => self.insert(pane, copy),
            }
        })
    }

    /// When a window is next to fire or a pane to be dropped, or `None` if no pane is left.
    #[inline(always)]
    pub fn next_time(&self, assigner: &Assigner) -> Option<i64> {
        let dropping = assigner.drop_time(self.panes.first()?.span.1 - 1);
        Some(self.next_to_fire(assigner).map_or(dropping, |it| dropping.min(it.0.end - 1)))
    }

    /// That window, and its first pane.
    #[inline(always)]
    fn next_to_fire(&self, assigner: &Assigner) -> Option<(Window, Place)> {
        let done = self.fired_through;
        let at = self.panes.find(|pane| pane.span.1 - 1 <= done);
        let (from, to) = self.panes.get(at)?.span;
        let Some(slide) = assigner.slide else {
            return Some((Window { start: from, end: to }, at));
        };
        let end = if from - 1 > done { from } else { to - (to - 2 - done) / slide * slide };
        Some((Window { start: end - assigner.size, end }, at))
    }

    /// Fires the windows that are over at `now`, and drops the panes that none needs any more. Returns
    /// the next time, or `None` if the caller is to drop what is left.
    #[inline(always)]
    pub fn attend<T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &mut self,
        now: i64,
        assigner: &Assigner,
        folding: &mut Folding<G, A>,
        fire: &mut impl FnMut(Window, &A) -> Result<()>,
    ) -> Result<Option<i64>> {
        let (done, panes) = (self.fired_through, self.panes.as_slice().unwrap_or_default());
        match (assigner.slide, panes) {
            // Most keys have one session, which has grown, or which fires and is done with.
            (None, [only]) if only.span.1 - 1 > now.max(done) => {
                self.fired_through = self.now(now);
                Ok(Some(only.span.1 - 1))
            }
            (None, [Pane { span: (start, end), .. }])
                if end - 1 > done && end - 1 <= assigner.dropped_by(now) =>
            {
                let (window, mut all) = (Window { start: *start, end: *end }, None);
                let all = merge_afresh(panes.iter(), &mut folding.merger::<T>(), &mut all)?;
                fire(window, all).map(|()| None)
            }
            // Or else a few panes, and the next of their windows is the one that ends now.
            (Some(slide), [Pane { span: (from, to), .. }, ..])
                if assigner.fires_once()
                    && panes.len() < PANES_WORTH_SHARING
                    && self.overlap.is_none()
                    && (from - 1..*to).contains(&now)
                    && done < now
                    && (from - 1 == now || now.abs_diff(done) <= slide as u64) =>
            {
                let (window, mut all) =
                    (Window { start: now + 1 - assigner.size, end: now + 1 }, None);
                let own = panes.iter().take_while(|pane| pane.span.0 <= window.end);
                fire(window, merge_afresh(own, &mut folding.merger::<T>(), &mut all)?)?;
                self.fired_through = now;
                self.panes.remove_front(|it| it.span.1 <= window.end, pane_copier(folding.copy))?;
                Ok(self.panes.first().map(|first| (first.span.0 - 1).max(now + slide)))
            }
            _ => self.advance(now, assigner, folding, fire),
        }
    }

    /// The same for any panes. It leaves none behind that should be dropped.
    #[inline(never)]
    pub fn advance<T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &mut self,
        now: i64,
        assigner: &Assigner,
        folding: &mut Folding<G, A>,
        fire: &mut impl FnMut(Window, &A) -> Result<()>,
    ) -> Result<Option<i64>> {
        while let Some((window, at)) = self.next_to_fire(assigner).filter(|it| it.0.end - 1 <= now)
        {
            self.fired_through = window.end - 1;
            self.fire(window, at, assigner, folding, fire)?;
            if self.fired_through == now {
                break;
            }
        }
        self.fired_through = self.now(now);
        let dropped = assigner.dropped_by(now);
        let is_spent = |pane: &Pane<A>| pane.span.1 - 1 <= dropped;
        if let Some(Overlap::Disordered(blocks)) = self.overlap.as_deref_mut() {
            self.panes.iter().take_while(|it| is_spent(it)).for_each(|it| blocks.forget(it.span));
        }
        self.panes
            .remove_front(is_spent, pane_copier(folding.copy))
            .map(|()| self.next_time(assigner))
    }

    /// Fires the window whose first pane is `at`.
    #[inline(always)]
    fn fire<T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &mut self,
        window: Window,
        at: Place,
        assigner: &Assigner,
        folding: &mut Folding<G, A>,
        fire: &mut impl FnMut(Window, &A) -> Result<()>,
    ) -> Result<()> {
        let mut all = None;
        let whole = match self.panes.get(at).and_then(Pane::whole) {
            Some(whole) if assigner.keeps_apart() => whole,
            _ => self.merge::<T, G>(window, at, assigner, folding, &mut all)?,
        };
        fire(window, whole)
    }

    /// What that window holds, which is put in `all` unless it is a single accumulator.
    #[inline(never)]
    fn merge<'a, T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &'a mut self,
        Window { end, .. }: Window,
        at: Place,
        assigner: &Assigner,
        folding: &mut Folding<G, A>,
        all: &'a mut Option<A>,
    ) -> Result<&'a A> {
        // A later session starts after this one's end.
        let panes = self.panes.iter_from(at).take_while(|pane| pane.span.0 <= end);
        if assigner.may_have(PANES_WORTH_SHARING)
            && folding.aggregate.is_bounded()
            && panes.clone().nth(PANES_WORTH_SHARING - 1).is_some()
        {
            if self.overlap.is_none() {
                check_available(HEADROOM + size_of::<A>())?;
            }
            let overlap = self.overlap.get_or_insert_with(|| Box::new(Overlap::in_order()));
            *all = overlap.merged(&self.panes, end, &mut folding.merger::<T>())?;
            return Ok(all.as_ref().expect("a window has a pane"));
        }
        merge_afresh(panes, &mut folding.merger::<T>(), all)
    }

    /// The newest session, made to cover `span`, if a record belongs there and is on time, as most do.
    #[inline(always)]
    pub fn newest_session(&mut self, span: Span, now: i64) -> Option<&mut Pane<A>> {
        let pane = self.panes.last_mut()?;
        let (from, to) = pane.span;
        ((from..=to).contains(&span.0) && to - 1 > now).then(|| {
            pane.span.1 = to.max(span.1);
            pane
        })
    }

    /// Takes the record, unless it joins no window, and fires those of its windows that are over. Every
    /// window that was over before has had its turn. Returns a next time, if that may now be sooner.
    #[inline(always)]
    pub fn add<T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &mut self,
        record: &mut Option<Item<'_, T>>,
        span: Span,
        now: i64,
        assigner: &Assigner,
        folding: &mut Folding<G, A>,
        fire: &mut impl FnMut(Window, &A) -> Result<()>,
    ) -> Result<Option<i64>> {
        let (first_end, is_newest) = match assigner.slide {
            Some(_) => (span.0, self.panes.last().is_none_or(|last| last.span < span)),
            None => (span.1, self.panes.last().is_none_or(|last| last.span.1 < span.0)),
        };
        let is_on_time = span.0 <= span.1 && first_end - 1 > now.max(assigner.dropped_through);
        let Some(record) = record.take_if(|_| is_newest && is_on_time) else {
            return self.add_among(record, span, now, assigner, folding, fire);
        };
        let mut all = folding.aggregate.create()?;
        folding.aggregate.add(&mut all, record)?;
        self.fired_through = now;
        self.panes.push(Pane::new(span, all)).map(|()| Some(first_end - 1))
    }

    /// The same for a record that does not just open the next pane.
    #[inline(never)]
    fn add_among<T: ?Sized + Data, G: Aggregate<T, Accumulator = A>>(
        &mut self,
        record: &mut Option<Item<'_, T>>,
        span: Span,
        now: i64,
        assigner: &Assigner,
        folding: &mut Folding<G, A>,
        fire: &mut impl FnMut(Window, &A) -> Result<()>,
    ) -> Result<Option<i64>> {
        let newest = match assigner.slide {
            Some(_) => self.panes.last_mut().filter(|it| it.span == span && span.0 - 1 > now),
            None => self.newest_session(span, now),
        };
        if let Some(pane) = newest {
            return record
                .take()
                .map_or(Ok(()), |it| pane.add(it, &mut folding.aggregate))
                .map(|()| None);
        }
        let (is_session, copy) = (assigner.slide.is_none(), pane_copier(folding.copy));
        let before = |it: &Pane<A>| if is_session { it.span.1 < span.0 } else { it.span < span };
        let joins = |it: &&Pane<A>| if is_session { it.span.0 <= span.1 } else { it.span == span };
        // The panes that the record's own becomes one with.
        let mut at = self.panes.find(before);
        let (joined, from, to) = (self.panes.iter_from(at).take_while(joins))
            .fold((0, span.0, span.1), |(count, from, to), it| {
                (count + 1, it.span.0.min(from), it.span.1.max(to))
            });
        let Some(record) = record.take_if(|_| from <= to && !assigner.is_closed(to - 1, now))
        else {
            return Ok(None);
        };
        if joined == 0 {
            self.panes.insert(before, Pane::new(span, folding.aggregate.create()?), copy)?;
            at = self.panes.find(before);
        }
        for _ in 1..joined {
            let own = self.panes.get(at).map(|pane| pane.span);
            let later = self.panes.remove(self.panes.find(|pane| Some(pane.span) <= own), copy)?;
            at = self.panes.find(before);
            self.panes.get_mut(at, copy)?.absorb(later, &mut folding.aggregate)?;
        }
        let pane = self.panes.get_mut(at, copy)?;
        pane.span = (from, to);
        pane.add(record, &mut folding.aggregate)?;
        self.fired_through = now;

        match assigner.slide {
            None if to - 1 > now => return Ok(Some(to - 1)),
            Some(_) if from - 1 > now => return Ok(Some(from - 1)),
            None => self.fire(Window { start: from, end: to }, at, assigner, folding, fire)?,
            Some(slide) => {
                self.note_straggler(span, slide, assigner)?;
                let latest = from + (now.min(to - 1) - (from - 1)) / slide * slide;
                let ends = (from..=latest).rev().step_by(slide as usize);
                for end in ends.take_while(|end| !assigner.is_closed(end - 1, now)) {
                    let at = self.panes.find(|pane| pane.span.1 < end);
                    let window = Window { start: end - assigner.size, end };
                    self.fire(window, at, assigner, folding, fire)?;
                }
            }
        }
        Ok(self.next_time(assigner))
    }

    /// A pane has changed that may be part of the shared merges.
    fn note_straggler(&mut self, span: Span, slide: i64, assigner: &Assigner) -> Result<()> {
        if let Some(Overlap::Disordered(blocks)) = self.overlap.as_deref_mut() {
            blocks.forget(span);
        } else if assigner.may_have(PANES_WORTH_SHARING)
            && self.panes.iter().nth(PANES_WORTH_SHARING - 1).is_some()
        {
            check_available(HEADROOM + size_of::<A>())?;
            self.overlap = Some(Box::new(Overlap::disordered(assigner.size, slide)));
        } else {
            self.overlap = None;
        }
        Ok(())
    }
}

impl<A: Clone + Send + Sync + 'static> Cell for Panes<A> {
    type Codings = Coding<A>;

    fn try_clone(&self, coding: &Coding<A>) -> Result<Self> {
        let panes = self.panes.try_clone(pane_copier(coding.copy))?;
        Ok(Self { panes, fired_through: self.fired_through, overlap: None })
    }

    fn encode(&self, coding: &Coding<A>, bytes: &mut Vec<u8>) -> Result<()> {
        self.encode_in_pieces(coding, bytes, &mut |_| Ok(()))
    }

    fn encode_in_pieces(
        &self,
        coding: &Coding<A>,
        bytes: &mut Vec<u8>,
        flush: &mut Flush,
    ) -> Result<()> {
        encode_panes(
            self.fired_through,
            self.panes.iter().map(|it| (it.span, it)),
            (coding, bytes, flush),
        )
    }

    fn decode(coding: &Coding<A>, stored: &[&str], bytes: &mut &[u8]) -> Result<Self> {
        let mut own = Self { fired_through: i64::decode(bytes)?, ..Self::new() };
        decode_many(bytes, |bytes| {
            let (span, all) = (Span::decode(bytes)?, coding.decode(stored[0], bytes)?);
            match own.panes.last_mut().filter(|pane| pane.span == span) {
                Some(pane) => pane.continue_with(all),
                None => own.panes.push(Pane::new(span, all)),
            }
        })?;
        Ok(own)
    }
}
