//! A window over Arrow batches, as in columns.cpp.

use std::time::Duration;

use corepost::Result;
use corepost::stream::*;

use crate::producer::Array;
use crate::streams::{sale, shops, summed};

const ROWS: usize = 4096;

#[inline(never)]
fn batch(first: u64, rows: usize, shops: u64) -> ArrowBatch {
    let sales = (0..rows).map(|row| sale(first + row as u64, shops));
    let (keys, times, amounts): (Vec<_>, Vec<_>, Vec<_>) =
        sales.map(|it| (it.shop, it.time, it.amount)).collect();
    let columns = [(c"shop", keys), (c"time", times), (c"amount", amounts)];
    Array::table(columns.map(|(name, items)| Array::integers(name, items)).into()).import().unwrap()
}

pub fn sums(count: u64) -> Result<Duration> {
    let (shops, windows) = (shops(), Windows::tumbling(Duration::from_secs(1)));
    let make = move |first| batch(first, ROWS.min((count - first) as usize), shops);
    let add = fold(0, |sum: &mut i64, amount: i64| *sum += amount, |sum, more| *sum += more);
    let emit = |_: &i64, _, &sum: &i64, out: &mut Output<i64>| out.emit(sum);
    let chain = Chain::iter((0..count).step_by(ROWS).map(make))
        .event_time_of_column(Watermarks::with_disorder(Duration::ZERO), "time")
        .operator("sums", ColumnWindow::new("shop", "time", &["amount"], windows, add, emit));
    summed(chain, count)
}
