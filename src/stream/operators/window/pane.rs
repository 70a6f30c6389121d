//! The records of one key in one slice of time, or in one session.

use super::Aggregate;
use super::shape::Span;
use crate::Result;
use crate::stream::codec::{Codec, Coding, encode_length};
use crate::stream::lendable::CopyOnWrite;
use crate::stream::memory::{HEADROOM, check_available, out_of_memory, try_collect, try_push};
use crate::stream::operators::timeline::Copier;
use crate::stream::record::{Data, Item};
use crate::stream::state::Flush;

/// One in a slice has that slice's span, and `()` for its own.
#[derive(Clone)]
pub struct Pane<A, S = Span> {
    pub span: S,
    /// The accumulators that are [full](Aggregate::is_full), oldest first. A checkpoint shares them.
    #[allow(clippy::box_collection)] // Few panes have any.
    full: Option<Box<Vec<CopyOnWrite<A>>>>,
    last: A,
}

impl<A: Clone, S> Pane<A, S> {
    #[inline(always)]
    pub fn new(span: S, all: A) -> Self {
        Self { span, full: None, last: all }
    }

    #[inline(always)]
    pub fn with_span<Other>(self, span: Other) -> Pane<A, Other> {
        Pane { span, full: self.full, last: self.last }
    }

    #[inline(always)]
    pub fn add<T: ?Sized + Data>(
        &mut self,
        record: Item<'_, T>,
        aggregate: &mut impl Aggregate<T, Accumulator = A>,
    ) -> Result<()> {
        if aggregate.is_full(&self.last) {
            self.continue_with(aggregate.create()?)?;
        }
        aggregate.add(&mut self.last, record)
    }

    /// The accumulator for the next record, unless that is full.
    #[inline(always)]
    pub fn accumulator<T: ?Sized + Data>(
        &mut self,
        aggregate: &impl Aggregate<T, Accumulator = A>,
    ) -> Option<&mut A> {
        (!aggregate.is_full(&self.last)).then_some(&mut self.last)
    }

    /// Puts the last accumulator among the full ones.
    #[cold]
    pub fn continue_with(&mut self, next: A) -> Result<()> {
        check_available(HEADROOM + size_of::<A>())?;
        let last = CopyOnWrite::holding(std::mem::replace(&mut self.last, next))?;
        try_push(self.full.get_or_insert_default(), last)
    }

    /// Takes in a later session.
    pub fn absorb<T: ?Sized + Data>(
        &mut self,
        later: Self,
        aggregate: &mut impl Aggregate<T, Accumulator = A>,
    ) -> Result<()> {
        if later.full.is_none() && !aggregate.is_full(&self.last) {
            return aggregate.merge(&mut self.last, &later.last);
        }
        self.continue_with(later.last)?;
        let (full, more) = (self.full.get_or_insert_default(), later.full.unwrap_or_default());
        full.try_reserve(more.len()).map_err(out_of_memory).map(|()| full.extend(*more))
    }

    pub fn pieces(&self) -> impl Iterator<Item = &A> + Clone {
        self.full.iter().flat_map(|full| full.iter().map(|it| &**it)).chain([&self.last])
    }

    /// Its accumulator, if it has just one.
    #[inline(always)]
    pub fn whole(&self) -> Option<&A> {
        self.full.is_none().then_some(&self.last)
    }

    #[inline(always)]
    pub fn merge_into(&self, all: &mut Option<A>, merge: &mut impl Merge<A>) -> Result<()> {
        #[cold]
        fn merge_each<A>(
            full: &[CopyOnWrite<A>],
            all: &mut Option<A>,
            merge: &mut impl Merge<A>,
        ) -> Result<()> {
            full.iter().try_for_each(|piece| merge(all, piece))
        }
        if let Some(full) = &self.full {
            merge_each(full, all, merge)?;
        }
        merge(all, &self.last)
    }
}

/// Writes some of a key's panes. One of several accumulators is stored as that many with one span.
#[inline(always)]
pub fn encode_panes<'a, A: Clone + 'a, S: 'a>(
    fired_through: i64,
    panes: impl Iterator<Item = (Span, &'a Pane<A, S>)> + Clone,
    (coding, bytes, flush): (&Coding<A>, &mut Vec<u8>, &mut Flush),
) -> Result<()> {
    let mut pieces = panes.flat_map(|(span, it)| it.pieces().map(move |all| (span, all)));
    fired_through.encode(bytes)?;
    encode_length(pieces.clone().count(), bytes)?;
    pieces.try_for_each(|(span, all)| {
        span.encode(bytes).and_then(|()| coding.encode(all, bytes)).and_then(|()| flush(bytes))
    })
}

/// Adds a later accumulator to what has been merged so far.
pub trait Merge<A>: FnMut(&mut Option<A>, &A) -> Result<()> {}

impl<A, F: FnMut(&mut Option<A>, &A) -> Result<()>> Merge<A> for F {}

/// What a window of these panes holds, which is put in `all` unless it is a single accumulator.
#[inline(always)]
pub fn merge_afresh<'a, A: Clone, S: 'a>(
    mut panes: impl Iterator<Item = &'a Pane<A, S>>,
    merge: &mut impl Merge<A>,
    all: &'a mut Option<A>,
) -> Result<&'a A> {
    let (first, mut next) = (panes.next().expect("a window has a pane"), panes.next());
    if let (Some(whole), None) = (first.whole(), next) {
        return Ok(whole);
    }
    first.merge_into(all, merge)?;
    while let Some(pane) = next {
        pane.merge_into(all, merge)?;
        next = panes.next();
    }
    Ok(all.as_ref().expect("a pane has an accumulator"))
}

/// An aggregate, and what copies its accumulators or refuses for want of memory.
pub struct Folding<G, A> {
    pub aggregate: G,
    pub copy: fn(&A) -> Result<A>,
}

impl<G, A> Folding<G, A> {
    #[inline(always)]
    pub fn merger<T: ?Sized + Data>(&mut self) -> impl Merge<A>
    where
        G: Aggregate<T, Accumulator = A>,
    {
        #[inline(always)]
        |all: &mut Option<A>, later: &A| match all {
            Some(all) => self.aggregate.merge(all, later),
            None => (self.copy)(later).map(|copy| *all = Some(copy)),
        }
    }
}

#[inline(always)]
pub fn pane_copier<A, S: Copy>(copy: fn(&A) -> Result<A>) -> impl Copier<Pane<A, S>> + Copy {
    move |pane: &Pane<A, S>| {
        let mut own = Pane { span: pane.span, full: None, last: copy(&pane.last)? };
        if let Some(full) = &pane.full {
            let shared = try_collect(full.iter().cloned().map(Ok))?;
            check_available(HEADROOM)?;
            own.full = Some(Box::new(shared));
        }
        Ok(own)
    }
}
