//! Windows that take their keys, times and values from the columns of batches.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::mem::take;
use std::num::NonZeroU64;

use super::{Aggregate, Window, WindowOperator, Windows};
use crate::stream::arrow::{ArrowBatch, Cell, Cells};
use crate::stream::chain::{Operator, Output, TimeDomain};
use crate::stream::checkpoint::{Snapshot, SnapshotWriter};
use crate::stream::codec::Codec;
use crate::stream::memory::{try_collect, try_push};
use crate::stream::operators::columns::Batched;
use crate::stream::record::{Data, Item, Meta};
use crate::stream::state::{Key, Place};
use crate::stream::time::timer_queue::KeyedTimer;
use crate::{Outcome, Result};

/// How many rows are looked up together. Each has a bit in a word.
const BLOCK: usize = u64::BITS as usize;

/// Adds a batch to the windows, and returns the rows that are late.
type AddBatch<W, U> =
    Box<dyn FnMut(&mut W, &ArrowBatch, &mut Output<U>) -> Result<Vec<u32>> + Send>;
type OnLate<U> = Box<dyn FnMut(ArrowBatch, &mut Output<U>) -> Result<()> + Send>;

/// The windows of [`Chain::window`](crate::stream::Chain::window), for which each row of an
/// [`ArrowBatch`] is a record. Either restores the other's checkpoints.
///
/// ```
/// use std::time::Duration;
/// use corepost::stream::*;
///
/// let second = Duration::from_secs(1);
/// let sum = fold(0, |sum: &mut i64, amount: i64| *sum += amount, |sum, more| *sum += more);
/// let emit = |_shop: &String, _, &sum: &i64, out: &mut Output<i64>| out.emit(sum);
/// let sums = ColumnWindow::new("shop", "time", &["amount"], Windows::tumbling(second), sum, emit);
/// Chain::input::<ArrowBatch>()
///     .event_time_of_column(Watermarks::with_disorder(second), "time")
///     .operator("sums", sums)
///     .build()?;
/// # Ok::<(), corepost::Error>(())
/// ```
pub struct ColumnWindow<W: Operator, B: ?Sized = ArrowBatch> {
    windows: W,
    add: AddBatch<W, W::Out>,
    on_late: Option<OnLate<W::Out>>,
    records: PhantomData<fn(&B)>,
}

impl<K, V, A, U, F, R> ColumnWindow<WindowOperator<K, V, A, U, F>>
where
    K: Key + Cell,
    V: Cells,
    A: Aggregate<V, Accumulator: Codec>,
    U: ?Sized + Data,
    F: FnMut(&K, Window, &A::Accumulator, &mut Output<U>) -> R + Send + 'static,
    R: Outcome,
{
    /// The aggregate gets what a row has in the columns `values`. The column `time` is read as by
    /// [`event_time_of_column`](crate::stream::Chain::event_time_of_column), and not at all in
    /// processing time. Add the operator with [`Chain::operator`](crate::stream::Chain::operator).
    pub fn new(
        key: &str,
        time: &str,
        values: &[&str],
        windows: Windows,
        aggregate: A,
        emit: F,
    ) -> Self {
        let (key, time) = (key.to_owned(), time.to_owned());
        let values = Vec::from_iter(values.iter().map(|&name| name.to_owned()));
        Self::around(WindowOperator::new(windows, aggregate, emit), move |windows, batch, out| {
            let (keys, mut values) = (batch.column::<K>(&key)?, V::read(batch, &values)?);
            let values = &mut values[..keys.len()];
            windows.add_rows(batch, &time, (&keys, |key| key), |row| take(&mut values[row]), out)
        })
    }
}

impl<W: Operator, B: ?Sized> ColumnWindow<W, B> {
    pub(crate) fn around(
        windows: W,
        add: impl FnMut(&mut W, &ArrowBatch, &mut Output<W::Out>) -> Result<Vec<u32>> + Send + 'static,
    ) -> Self {
        Self { windows, add: Box::new(add), on_late: None, records: PhantomData }
    }

    /// Has `on_late` take the rows of a batch that are too late for all their windows, as one part of
    /// it. Otherwise they are dropped.
    #[must_use]
    pub fn on_late<S: Outcome>(
        self,
        mut on_late: impl FnMut(ArrowBatch, &mut Output<W::Out>) -> S + Send + 'static,
    ) -> Self {
        Self { on_late: Some(Box::new(move |rows, out| on_late(rows, out).into_result())), ..self }
    }
}

impl<K, T, A, U, F, R> WindowOperator<K, T, A, U, F>
where
    K: Key,
    T: ?Sized + Data,
    A: Aggregate<T>,
    U: ?Sized + Data,
    F: FnMut(&K, Window, &A::Accumulator, &mut Output<U>) -> R + Send + 'static,
    R: Outcome,
{
    /// Adds a record for each row, at the time in that column, and returns the rows that are late. `keys`
    /// has an item for each row, and `record` is asked once for each.
    ///
    /// A few rows at a time, those whose keys have a pane in the first one's slice go first. The rows of
    /// any one pane keep their order.
    #[inline(always)]
    pub(crate) fn add_rows<'k, 'a, W, Q: Borrow<K>>(
        &mut self,
        batch: &ArrowBatch,
        column: &str,
        (keys, key_of): (&'k [W], impl Fn(&'k W) -> Q + Copy),
        mut record: impl FnMut(usize) -> Item<'a, T>,
        out: &mut Output<U>,
    ) -> Result<Vec<u32>> {
        let times = match self.assigner.as_ref().map_err(Clone::clone)?.domain {
            TimeDomain::Event => batch.times(column)?,
            TimeDomain::Processing => {
                try_collect((0..batch.len()).map(|_| Ok(Meta::NO_TIMESTAMP.to_ne_bytes())))?.into()
            }
        };
        let mut late = Vec::new();
        for (block, (keys, times)) in keys.chunks(BLOCK).zip(times.chunks(BLOCK)).enumerate() {
            let first = block * BLOCK;
            for row in rows_in(self.add_to_slice((keys, key_of), times, |row| record(first + row))?)
            {
                let (key, time) = (key_of(&keys[row]), i64::from_ne_bytes(times[row]));
                if let Some((all, aggregate)) = self.accumulator_elsewhere(key.borrow(), time) {
                    aggregate.add(all, record(first + row))?;
                } else if self.add_row(key.borrow(), Some(record(first + row)), time, out)? {
                    try_push(&mut late, (first + row) as u32)?;
                }
            }
        }
        Ok(late)
    }

    /// Adds the rows that need nothing but a pane of the first one's slice, and returns a bit for each other.
    #[inline(never)]
    fn add_to_slice<'k, 'a, W, Q: Borrow<K>>(
        &mut self,
        (keys, key_of): (&'k [W], impl Fn(&'k W) -> Q),
        times: &[[u8; 8]],
        mut record: impl FnMut(usize) -> Item<'a, T>,
    ) -> Result<u64> {
        let Some(slice) = self.slices.find(i64::from_ne_bytes(times[0])) else {
            return Ok(u64::MAX >> (BLOCK - times.len()));
        };
        // All the places are looked up first, so that their cache misses overlap.
        let (mut places, mut left) = ([Place::default(); BLOCK], 0);
        for (row, ((place, key), &time)) in places.iter_mut().zip(keys).zip(times).enumerate() {
            match slice.place_for(i64::from_ne_bytes(time), key_of(key).borrow()) {
                Some(likely) => *place = likely,
                None => left |= 1 << row,
            }
        }
        let aggregate = &mut self.folding.aggregate;
        for row in rows_in(!left & u64::MAX >> (BLOCK - times.len())) {
            let pane = slice.panes.value_if_at(places[row], key_of(&keys[row]).borrow());
            match pane.and_then(|pane| pane.accumulator(aggregate)) {
                Some(all) => aggregate.add(all, record(row))?,
                None => left |= 1 << row,
            }
        }
        Ok(left)
    }

    /// Takes any row the long way, and says whether it is late.
    #[inline(never)]
    fn add_row(
        &mut self,
        key: &K,
        record: Option<Item<'_, T>>,
        time: i64,
        out: &mut Output<U>,
    ) -> Result<bool> {
        let (key, before) = (key.clone_or_refuse()?, out.late_count());
        out.with_meta(out.meta().at(time), |out| self.add(key, record, out))?;
        Ok(out.late_count() != before)
    }
}

/// The rows of a block whose bits are set, in order.
#[inline(always)]
fn rows_in(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let row = NonZeroU64::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(row as usize)
    })
}

impl<W: Operator, B: ?Sized + Batched> Operator for ColumnWindow<W, B> {
    type In = B;
    type Out = W::Out;

    fn process(&mut self, record: Item<'_, B>, out: &mut Output<W::Out>) -> Result<()> {
        let batch = B::batch(&record)?;
        let late = (self.add)(&mut self.windows, batch, out)?;
        match &mut self.on_late {
            Some(on_late) if !late.is_empty() => on_late(batch.part(late), out),
            _ => Ok(()),
        }
    }

    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<W::Out>) -> Result<()> {
        self.windows.initialize(saved, out)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<W::Out>) -> Result<()> {
        self.windows.on_watermark(time, out)
    }

    fn on_timer(
        &mut self,
        domain: TimeDomain,
        timer: &KeyedTimer,
        out: &mut Output<W::Out>,
    ) -> Result<()> {
        self.windows.on_timer(domain, timer, out)
    }

    fn snapshot(&mut self, writer: SnapshotWriter, out: &mut Output<W::Out>) -> Result<()> {
        self.windows.snapshot(writer, out)
    }

    fn end_input(&mut self, out: &mut Output<W::Out>) -> Result<()> {
        self.windows.end_input(out)
    }
}
