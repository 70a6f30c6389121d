//! Watermarks from a column of times.

use std::marker::PhantomData;

use super::Batched;
use crate::Result;
use crate::stream::arrow::ArrowBatch;
use crate::stream::chain::{Operator, Output};
use crate::stream::operators::{Chain, Prefix, Watermarker, Watermarks};
use crate::stream::record::Item;
use crate::stream::time::progress::EventClock;

/// The operator of [`Chain::event_time_of_column`].
pub struct ColumnTime<T: ?Sized> {
    column: String,
    marks: Watermarker,
    records: PhantomData<fn(&T)>,
}

impl<T: ?Sized> ColumnTime<T> {
    /// As for that method.
    pub fn new(rule: Watermarks, column: &str) -> Self {
        Self { column: column.into(), marks: Watermarker::new(rule), records: PhantomData }
    }
}

impl<T: ?Sized + Batched> Operator for ColumnTime<T> {
    type In = T;
    type Out = T;

    fn process(&mut self, record: Item<'_, T>, out: &mut Output<T>) -> Result<()> {
        let times = T::batch(&record)?.times(&self.column)?;
        self.marks.on_idle(false, out)?;
        let newest = self.marks.observe_all(&times)?;
        let rows = times.len();
        out.emit_with(record, out.meta().at(newest))?;
        // An empty batch too shows that the stream is not idle.
        let is_due = self.marks.count_many(rows.max(1) as u64);
        if is_due { self.marks.emit_watermark(out) } else { Ok(()) }
    }

    fn event_clock(&mut self) -> Option<&mut EventClock> {
        Some(&mut self.marks.clock)
    }

    fn open(&mut self, out: &mut Output<T>) -> Result<()> {
        self.marks.open::<Self>(out, |it| &mut it.marks)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<T>) -> Result<()> {
        self.marks.on_watermark(time, out)
    }

    fn on_idle(&mut self, idle: bool, out: &mut Output<T>) -> Result<()> {
        self.marks.on_idle(idle, out)
    }
}

impl<P: Prefix<Out = ArrowBatch>> Chain<P> {
    /// As [`event_time`](Self::event_time), for the times in `column`. Each row counts as a record,
    /// but a watermark comes only between batches. A batch gets the timestamp of its newest row.
    ///
    /// An Arrow timestamp or date is rounded down to milliseconds, and an integer is taken to be in
    /// them. A null fails the task.
    pub fn event_time_of_column(
        self,
        rule: Watermarks,
        column: &str,
    ) -> Chain<impl Prefix<Out = ArrowBatch> + use<P>> {
        self.then(ColumnTime::<ArrowBatch>::new(rule, column))
    }
}
