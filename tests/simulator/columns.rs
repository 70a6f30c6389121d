//! Windows whose rows come as Arrow batches.

use corepost::Result;
use corepost::stream::*;

use crate::plan::Row;
use crate::producer::Array;
use crate::stages::{Rows, emit_late};

pub type Batches = Chain<Boxed<ArrowBatch>>;

/// Gathers up to `size` rows into each batch, with the keys that `key_of` gives them.
pub fn batches(chain: Rows, size: usize, key_of: fn(&Row) -> u32) -> Batches {
    chain.map(move |row| (key_of(&row), row.1, row.2)).then(Gather(Vec::new(), size)).boxed()
}

pub fn windows(chain: Batches, name: &str, windows: Windows) -> Rows {
    let sum = fold(0, |sum: &mut u64, value: u64| *sum += value, |sum, more| *sum += more);
    let emit = |&key: &i32, window: Window, &sum: &u64, out: &mut Output<Row>| {
        out.emit((key as u32, window.end - 1, sum))
    };
    let on_late = |late: ArrowBatch, out: &mut Output<Row>| {
        let (keys, times) = (late.column::<i32>("key")?, late.column("time")?);
        let mut rows = keys.into_iter().zip(times).zip(late.column("value")?);
        rows.try_for_each(|((key, time), value)| emit_late((key as u32, time, value), out))
    };
    let windows = ColumnWindow::new("key", "time", &["value"], windows, sum, emit);
    chain.operator(name, windows.on_late(on_late)).boxed()
}

struct Gather(Vec<Row>, usize);

impl Gather {
    fn flush(&mut self, out: &mut Output<ArrowBatch>) -> Result<()> {
        let rows = std::mem::take(&mut self.0);
        if rows.is_empty() {
            return Ok(());
        }
        let column =
            |name, of: fn(&Row) -> i64| Array::integers(name, rows.iter().map(of).collect());
        let (keys, times) = (column(c"key", |it| it.0.into()), column(c"time", |it| it.1));
        out.emit(Array::table(vec![keys, times, column(c"value", |it| it.2 as i64)]).import()?)
    }
}

impl Operator for Gather {
    type In = Row;
    type Out = ArrowBatch;

    fn process(&mut self, row: Row, out: &mut Output<ArrowBatch>) -> Result<()> {
        self.0.push(row);
        if self.0.len() == self.1 { self.flush(out) } else { Ok(()) }
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<ArrowBatch>) -> Result<()> {
        self.flush(out).and_then(|()| out.emit_watermark(time))
    }

    fn on_idle(&mut self, idle: bool, out: &mut Output<ArrowBatch>) -> Result<()> {
        self.flush(out).and_then(|()| out.emit_idle(idle))
    }

    fn prepare_snapshot(&mut self, _: u64, out: &mut Output<ArrowBatch>) -> Result<()> {
        self.flush(out)
    }
}
