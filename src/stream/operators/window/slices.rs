//! The panes of tumbling and sliding windows that are still open, in one table for each slice of time.
//!
//! A record that is on time costs one look-up, and no key needs a timer. When a slice's first window is
//! over, its table is swept in memory order and then used again. A pane whose key has been refused
//! here, or is late, lives in that key's [`Panes`](super::panes::Panes), and never in both.

use std::ops::Range;

use super::pane::{Pane, encode_panes, pane_copier};
use super::panes::Panes;
use super::shape::{Assigner, Span};
use crate::Result;
use crate::stream::checkpoint::SnapshotWriter;
use crate::stream::memory::out_of_memory;
use crate::stream::state::{Key, KeyTable, Place, Scheduled, Slot};

/// More would take more memory than the same panes by key, if each has only a few.
const MOST_SLICES: usize = 1024;

pub struct Slice<K, A> {
    pub times: Range<i64>,
    pub span: Span,
    pub panes: KeyTable<K, Pane<A, ()>>,
}

impl<K: Key, A> Slice<K, A> {
    /// Where the pane for a record is likely to be, if that is in this slice.
    #[inline(always)]
    pub fn place_for(&self, time: i64, key: &K) -> Option<Place> {
        let Range { start, end } = self.times;
        // One comparison, as an earlier time wraps round to a large number.
        if time.wrapping_sub(start) as u64 >= end.wrapping_sub(start) as u64 {
            return None;
        }
        self.panes.likely_place(key)
    }
}

pub struct Slices<K, A> {
    /// In order of time.
    open: Vec<Slice<K, A>>,
    /// Which of those took the last record.
    current: usize,
    /// An empty table, with the memory of the last that was swept.
    spare: KeyTable<K, Pane<A, ()>>,
    /// No slice is made whose first window's last millisecond is at most this.
    refused_through: i64,
}

impl<K: Key, A: Clone + Send + Sync + 'static> Slices<K, A> {
    pub fn new(copy: fn(&A) -> Result<A>) -> Self {
        let spare = KeyTable::new(pane_copier(copy));
        Self { open: Vec::new(), current: 0, spare, refused_through: i64::MIN }
    }

    /// How many panes they have.
    pub fn keys(&self) -> std::sync::Arc<crate::metrics::Level> {
        self.spare.keys.clone()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The slice that took the last record, if a record of this time belongs there too.
    #[inline(always)]
    pub fn current(&mut self, time: i64) -> Option<&mut Slice<K, A>> {
        self.open.get_mut(self.current).filter(|slice| slice.times.contains(&time))
    }

    /// The slice for a record of this time, if there is one.
    #[inline(always)]
    pub fn find(&mut self, time: i64) -> Option<&mut Slice<K, A>> {
        if self.current(time).is_none() {
            self.current = self.open.partition_point(|slice| slice.times.end <= time);
            return self.current(time);
        }
        self.open.get_mut(self.current)
    }

    /// The slice of a span, which is made if all its windows end after `now`. With `None`, the panes of
    /// that span go by key for good.
    pub fn find_or_make(
        &mut self,
        span: Span,
        now: i64,
        assigner: &Assigner,
    ) -> Result<Option<&mut Slice<K, A>>> {
        let Some(times) = assigner.times_of(span) else { return Ok(None) };
        self.current = self.open.partition_point(|slice| slice.span < span);
        if self.open.get(self.current).is_none_or(|slice| slice.span != span) {
            if span.0 - 1 <= now.max(self.refused_through) || self.open.len() == MOST_SLICES {
                self.refuse_through(span.0 - 1);
                return Ok(None);
            }
            self.open.try_reserve(1).map_err(out_of_memory)?;
            let next_spare = self.spare.sibling();
            let panes = std::mem::replace(&mut self.spare, next_spare);
            self.open.insert(self.current, Slice { times, span, panes });
        }
        Ok(self.open.get_mut(self.current))
    }

    pub fn refuse_through(&mut self, time: i64) {
        self.refused_through = self.refused_through.max(time);
    }

    /// When the first slice is to be swept.
    pub fn next_time(&self) -> Option<i64> {
        self.open.first().map(|slice| slice.span.0 - 1)
    }

    /// The keys that the sweep of the first slice has yet to come to.
    pub fn next_to_sweep(&self) -> impl Iterator<Item = &K> {
        self.open[0].panes.next_to_drain()
    }

    /// Drains the first slice: see [`KeyTable::drain`].
    #[inline(always)]
    pub fn sweep(
        &mut self,
        mut take: impl FnMut(Span, &mut Slot<K, Pane<A, ()>>) -> Result<bool>,
    ) -> Result<()> {
        let Slice { span, ref mut panes, .. } = self.open[0];
        if panes.drain(
            #[inline(always)]
            |slot| take(span, slot),
        )? {
            self.spare = self.open.remove(0).panes;
        }
        Ok(())
    }

    /// Lends the panes to a checkpoint, as more entries of `by_key`, whose windows have `fired_through` a time.
    pub fn save(
        &mut self,
        by_key: &Scheduled<K, Panes<A>>,
        fired_through: i64,
        writer: &mut SnapshotWriter,
    ) {
        let (mut chunks, mut spans) = (Vec::new(), Vec::new());
        let lend = |slice: &mut Slice<K, A>| {
            let weight = slice.panes.lend(&mut chunks)?;
            spans.try_reserve(chunks.len() - spans.len()).map_err(out_of_memory)?;
            spans.resize(chunks.len(), slice.span);
            Ok(weight)
        };
        let weight: Result<usize> = self.open.iter_mut().map(lend).sum();
        let lent = weight.map(|weight| writer.limit_copies(self.spare.copies(), weight));
        by_key.store.save_chunks(
            writer,
            lent.map(|()| chunks),
            move |(chunk, pane), coding, bytes, flush| {
                encode_panes(
                    fired_through,
                    std::iter::once((spans[chunk], pane)),
                    (coding, bytes, flush),
                )
            },
        );
    }
}
