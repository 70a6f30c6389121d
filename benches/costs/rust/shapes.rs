//! Other shapes of state, keys and stages, as in shapes.cpp.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use corepost::Result;
use corepost::stream::*;

use crate::streams::{Sale, sale, sales, shops, summed, timed_sales};

const SECOND: Duration = Duration::from_secs(1);

/// The sum of what `model` returns, given `N` plain numbers for each shop.
fn modelled<const N: usize>(count: u64, model: impl Fn(Sale, &mut [i64; N]) -> i64) -> u64 {
    let shops = shops();
    let mut held = vec![[0; N]; shops as usize];
    (0..count).map(|n| sale(n, shops)).map(|it| model(it, &mut held[it.shop as usize]) as u64).sum()
}

fn add(total: &mut i64, it: Sale) -> i64 {
    *total += it.amount;
    *total
}

/// Every sale joins its shop's list, and one in eight reads and clears it.
struct Lists(ListState<i64, i64>);

impl KeyedOperator for Lists {
    type Key = i64;
    type In = Sale;
    type Out = i64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<i64>> {
        vec![&mut self.0]
    }

    fn process(&mut self, it: Sale, key: &CurrentKey<i64>, out: &mut Output<i64>) -> Result<()> {
        self.0.push(key, it.amount)?;
        if it.time % 8 == 0 { out.emit(self.0.take(key)?.sum()) } else { Ok(()) }
    }
}

pub fn lists(count: u64) -> Result<Duration> {
    let expected = modelled(count, |it, [sum]| {
        add(sum, it);
        if it.time % 8 == 0 { std::mem::take(sum) } else { 0 }
    });
    let lists = Lists(ListState::new("amounts"));
    summed(sales(count).keyed(|it| it.shop).keyed_operator("lists", lists), expected)
}

/// Eight totals for each shop.
struct Maps(MapState<i64, i64, i64>);

impl KeyedOperator for Maps {
    type Key = i64;
    type In = Sale;
    type Out = i64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<i64>> {
        vec![&mut self.0]
    }

    fn process(&mut self, it: Sale, key: &CurrentKey<i64>, out: &mut Output<i64>) -> Result<()> {
        out.emit(add(self.0.get_or_insert_with(key, it.time % 8, || 0)?, it))
    }
}

pub fn maps(count: u64) -> Result<Duration> {
    let expected = modelled::<8>(count, |it, totals| add(&mut totals[it.time as usize % 8], it));
    let maps = Maps(MapState::new("totals"));
    summed(sales(count).keyed(|it| it.shop).keyed_operator("maps", maps), expected)
}

struct Totals<K: Key>(ValueState<K, i64>);

impl<K: Key> KeyedOperator for Totals<K> {
    type Key = K;
    type In = Sale;
    type Out = i64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<K>> {
        vec![&mut self.0]
    }

    fn process(&mut self, it: Sale, key: &CurrentKey<K>, out: &mut Output<i64>) -> Result<()> {
        out.emit(add(self.0.get_or_insert_with(key, || 0)?, it))
    }
}

fn totals<K: Key>(
    count: u64,
    state: ValueState<K, i64>,
    key_of: impl FnMut(&Sale) -> K + Send + 'static,
) -> Result<Duration> {
    let expected = modelled(count, |it, [total]| add(total, it));
    summed(sales(count).keyed(key_of).keyed_operator("totals", Totals(state)), expected)
}

/// The life outlasts the case.
pub fn time_to_live(count: u64) -> Result<Duration> {
    totals(count, ValueState::new("total").time_to_live(3600 * SECOND), |it| it.shop)
}

pub fn totals_by_pair(count: u64) -> Result<Duration> {
    totals(count, ValueState::new("total"), |it| (it.shop >> 7, it.shop & 127))
}

pub fn totals_by_name(count: u64) -> Result<Duration> {
    let names: Vec<_> = (0..shops()).map(|shop| format!("shop-{}", shop + 10_000_000)).collect();
    totals(count, ValueState::new("total"), move |it| names[it.shop as usize].clone())
}

/// Each sale comes on both inputs, and meets only itself: no shop has two within 10 ms.
pub fn joined(count: u64) -> Result<Duration> {
    type Fields = (i64, i64, i64);
    let shops = shops();
    let both = (0..count).map(move |next| {
        let Sale { shop, time, amount } = sale(next / 2, shops);
        let it = (shop, time, amount);
        if next % 2 == 0 { Either::First(it) } else { Either::Second(it) }
    });
    let fields = |(Either::First(it) | Either::Second(it)): &Either<Fields, Fields>| *it;
    let pairs = Chain::iter(both)
        .event_time(Watermarks::with_disorder(Duration::ZERO), move |it| fields(it).1)
        .keyed(move |it| fields(it).0)
        .interval_join("pairs", 0..=10, |a, b, out: &mut Output<i64>| out.emit(a.2 + b.2));
    summed(pairs, count)
}

pub fn answered_at_once(count: u64) -> Result<Duration> {
    let answer = |it: Sale, completer: Completer<i64>| completer.complete(it.amount);
    let stage = AsyncOperator::<Sale, i64>::new(&AsyncOptions::default(), answer)?;
    summed(sales(count).then(stage), count)
}

pub fn side_output(count: u64) -> Result<Duration> {
    struct Aside(SideOutput<i64>);
    impl Operator for Aside {
        type In = Sale;
        type Out = i64;

        fn process(&mut self, it: Sale, out: &mut Output<i64>) -> Result<()> {
            self.0.emit(it.amount, out)
        }
    }
    static SUM: AtomicI64 = AtomicI64::new(0);
    let side = || SideOutput::<i64>::new("amounts");
    let take = |amount: i64, _| SUM.store(SUM.load(Relaxed) + amount, Relaxed);
    let time = summed(sales(count).then(Aside(side())).side_sink(&side(), take), 0);
    assert_eq!(SUM.load(Relaxed), count as i64);
    time
}

/// An accumulator of 128 bytes.
#[derive(Clone, Default)]
struct Bins([i64; 16]);

impl Codec for Bins {
    fn format() -> String {
        "bins/1".into()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.iter().try_for_each(|amount| amount.encode(bytes))
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let mut bins = Self::default();
        for amount in &mut bins.0 {
            *amount = i64::decode(bytes)?;
        }
        Ok(bins)
    }
}

pub fn wide(count: u64) -> Result<Duration> {
    let add = fold(
        Bins::default(),
        |bins: &mut Bins, it: Sale| bins.0[it.time as usize & 15] += it.amount,
        |bins, more| bins.0.iter_mut().zip(more.0).for_each(|(amount, more)| *amount += more),
    );
    let sums =
        timed_sales(count).window("bins", Windows::tumbling(SECOND), add, |_, _, bins, out| {
            Output::<i64>::emit(out, bins.0.iter().sum())
        });
    summed(sums, count)
}

/// Each time is up to 2,047 ms ahead, so neighbouring sales seldom share a window.
pub fn out_of_order(count: u64) -> Result<Duration> {
    let mut lead = 0;
    let timed = sales(count).event_time(
        Watermarks::with_disorder(Duration::from_millis(2048)),
        move |it| {
            lead = (lead + 1265) & 2047;
            it.time + lead
        },
    );
    let add = fold(0, |sum: &mut i64, it: Sale| *sum += it.amount, |sum, more| *sum += more);
    let keyed = timed.keyed(|it| it.shop);
    summed(
        keyed.window("sums", Windows::tumbling(SECOND), add, |_, _, &sum, out| out.emit(sum)),
        count,
    )
}
