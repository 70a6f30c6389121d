//! Windows that take their keys, times and values from the columns of batches.

use std::marker::PhantomData;

use super::{Aggregate, Window, WindowOperator, Windows};
use crate::stream::arrow::{ArrowBatch, Cell, Cells};
use crate::stream::chain::{Operator, Output, TimeDomain};
use crate::stream::checkpoint::{Snapshot, SnapshotWriter};
use crate::stream::codec::Codec;
use crate::stream::memory::{try_collect, try_push};
use crate::stream::operators::columns::Batched;
use crate::stream::record::{Data, Item, Meta};
use crate::stream::state::Key;
use crate::stream::time::timer_queue::KeyedTimer;
use crate::{Outcome, Result};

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
            let rows = batch.column::<K>(&key)?.into_iter().zip(V::read(batch, &values)?);
            windows.add_rows(batch, &time, rows, out)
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
    /// Adds a record for each row, at the time in that column, and returns the rows that are late.
    #[inline(always)]
    pub(crate) fn add_rows<'a>(
        &mut self,
        batch: &ArrowBatch,
        column: &str,
        rows: impl Iterator<Item = (K, Item<'a, T>)>,
        out: &mut Output<U>,
    ) -> Result<Vec<u32>> {
        let times = match self.assigner.as_ref().map_err(Clone::clone)?.domain {
            TimeDomain::Event => batch.times(column)?,
            TimeDomain::Processing => {
                try_collect((0..batch.len()).map(|_| Ok(Meta::NO_TIMESTAMP)))?
            }
        };
        let mut late = Vec::new();
        for (row, ((key, record), &time)) in rows.zip(&times).enumerate() {
            if let Some((all, aggregate)) = self.accumulator_at_once(&key, time) {
                aggregate.add(all, record)?;
            } else if self.add_row(key, Some(record), time, out)? {
                try_push(&mut late, row as u32)?;
            }
        }
        Ok(late)
    }

    /// Takes any row the long way, and says whether it is late.
    #[inline(never)]
    fn add_row(
        &mut self,
        key: K,
        record: Option<Item<'_, T>>,
        time: i64,
        out: &mut Output<U>,
    ) -> Result<bool> {
        let before = out.late_count();
        out.with_meta(out.meta().at(time), |out| self.add(key, record, out))?;
        Ok(out.late_count() != before)
    }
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
