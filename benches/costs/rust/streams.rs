//! Chains, state and windows, as in streams.cpp, over the sales of sales.hpp.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use corepost::Result;
use corepost::stream::*;

use crate::counted;

#[derive(Clone, Copy)]
pub struct Sale {
    pub shop: i64,
    pub time: i64,
    pub amount: i64,
}

pub fn shops() -> u64 {
    std::env::var("SHOPS").map_or(10_000, |text| text.parse().unwrap())
}

#[inline]
pub fn sale(number: u64, shops: u64) -> Sale {
    let shop = (u64::from(black_box(number).wrapping_mul(2_654_435_761) as u32) * shops) >> 32;
    Sale { shop: shop as i64, time: number as i64 / 100, amount: 1 }
}

pub fn sales(count: u64) -> Chain<impl Prefix<Out = Sale>> {
    let shops = shops();
    Chain::iter((0..count).map(move |next| sale(next, shops)))
}

pub fn timed_sales(count: u64) -> Chain<impl Prefix<Out = WithKey<i64, Sale>>> {
    sales(count)
        .event_time(Watermarks::with_disorder(Duration::ZERO), |it| it.time)
        .keyed(|it| it.shop)
}

pub fn summed(chain: Chain<impl Prefix<Out = i64>>, expected: u64) -> Result<Duration> {
    let sum = Arc::new(AtomicI64::new(0));
    let shared = sum.clone();
    let mut task = Some(
        chain.sink(move |number| shared.store(shared.load(Relaxed) + number, Relaxed)).build()?,
    );
    let time = counted(&mut || task.take().unwrap().run().unwrap());
    assert_eq!(sum.load(Relaxed), expected as i64);
    Ok(time)
}

pub fn windowed(count: u64, windows: Windows, each: u64) -> Result<Duration> {
    let add = fold(0, |sum: &mut i64, it: Sale| *sum += it.amount, |sum, more| *sum += more);
    summed(
        timed_sales(count).window("sums", windows, add, |_, _, &sum, out| out.emit(sum)),
        each * count,
    )
}

struct Totals(ValueState<i64, i64>);

impl KeyedOperator for Totals {
    type Key = i64;
    type In = Sale;
    type Out = i64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<i64>> {
        vec![&mut self.0]
    }

    fn process(&mut self, it: Sale, key: &CurrentKey<i64>, out: &mut Output<i64>) -> Result<()> {
        *self.0.get_or_insert_with(key, || 0)? += it.amount;
        out.emit(it.amount)
    }
}

struct Reminders;

impl KeyedOperator for Reminders {
    type Key = i64;
    type In = Sale;
    type Out = i64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<i64>> {
        Vec::new()
    }

    fn process(&mut self, it: Sale, key: &CurrentKey<i64>, out: &mut Output<i64>) -> Result<()> {
        key.register_timer(TimeDomain::Event, it.time + 500, out).map(drop)
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        _: i64,
        _: &CurrentKey<i64>,
        out: &mut Output<i64>,
    ) -> Result<()> {
        out.emit(1)
    }
}

pub fn five_stages(count: u64) -> Result<Duration> {
    let mapped = sales(count).map(|it| Sale { amount: it.amount + 1, ..it });
    summed(mapped.filter(|it| it.shop >= 0).flat_map(|it| [it.amount - 1]), count)
}

pub fn totals(count: u64) -> Result<Duration> {
    let totals = Totals(ValueState::new("total"));
    summed(sales(count).keyed(|it| it.shop).keyed_operator("totals", totals), count)
}

pub fn reminders(count: u64) -> Result<Duration> {
    summed(timed_sales(count).keyed_operator("reminders", Reminders), count)
}
