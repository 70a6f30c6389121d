//! The queries on corepost, step for step as ../../flink/nexmark/Queries.java has them. Each filters
//! and projects before records move by key, and aggregates only afterwards.

use std::time::Duration;

use corepost::Result;
use corepost::stream::{
    Aggregate, Count, CurrentKey, Either, Flow, KeyedOperator, KeyedState, ListState, Output,
    Prefix, TimeDomain, TwoInputOperator, ValueState, Windows, fold,
};

use crate::events::Event;

const TEN_S: Duration = Duration::from_secs(10);
const TWO_S: Duration = Duration::from_secs(2);

type Pair = (i64, i64);
type Triple = (i64, i64, i64);

pub fn q2(events: Flow<impl Prefix<Out = Event>>) -> Flow<impl Prefix<Out = Pair>> {
    events.then(|chain| {
        chain.flat_map(|event| match event {
            Event::Bid { auction, price, .. } if auction % 123 == 0 => Some((auction, price)),
            _ => None,
        })
    })
}

/// A name, a city and a state.
type Seller = (String, String, String);
type Offer = (String, String, String, i64);

pub fn q3(
    events: Flow<impl Prefix<Out = Event>>,
    parallelism: usize,
) -> Flow<impl Prefix<Out = Offer>> {
    let chosen = |event| match event {
        Event::Person { id, details: it, .. } if matches!(&*it.state, "or" | "id" | "ca") => {
            Some(Either::First((id, (it.name.clone(), it.city.clone(), it.state.clone()))))
        }
        Event::Auction { id, seller, category: 10, .. } => Some(Either::Second((seller, id))),
        _ => None,
    };
    let join =
        || JoinSellers { seller: ValueState::new("seller"), waiting: ListState::new("waiting") };
    events
        .then(|chain| chain.flat_map(chosen))
        .by_key("join", parallelism, |&(Either::First((id, _)) | Either::Second((id, _)))| id)
        .then(|chain| chain.keyed_operator("join", join()))
}

/// Joins a person with (seller, auction) pairs, which wait if they come first.
struct JoinSellers {
    seller: ValueState<i64, Seller>,
    waiting: ListState<i64, i64>,
}

fn offer((name, city, state): &Seller, auction: i64) -> Offer {
    (name.clone(), city.clone(), state.clone(), auction)
}

impl TwoInputOperator for JoinSellers {
    type Key = i64;
    type First = (i64, Seller);
    type Second = Pair;
    type Out = Offer;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<i64>> {
        vec![&mut self.seller, &mut self.waiting]
    }

    fn process_first(
        &mut self,
        (_, seller): Self::First,
        key: &CurrentKey<i64>,
        out: &mut Output<Offer>,
    ) -> Result<()> {
        self.waiting.take(key)?.try_for_each(|auction| out.emit(offer(&seller, auction)))?;
        self.seller.insert(key, seller)
    }

    fn process_second(
        &mut self,
        (_, auction): Pair,
        key: &CurrentKey<i64>,
        out: &mut Output<Offer>,
    ) -> Result<()> {
        match self.seller.get(key) {
            Some(seller) => out.emit(offer(seller, auction)),
            None => self.waiting.push(key, auction),
        }
    }
}

pub fn q4(
    events: Flow<impl Prefix<Out = Event>>,
    parallelism: usize,
) -> Flow<impl Prefix<Out = Triple>> {
    let chosen = |event| match event {
        Event::Auction { id, category, expires, .. } => {
            Some(Either::First((id, category, expires)))
        }
        Event::Bid { auction, price, .. } => Some(Either::Second((auction, price))),
        Event::Person { .. } => None,
    };
    let prices =
        || WinningPrices { open: ValueState::new("open"), waiting: ListState::new("waiting") };
    events
        .then(|chain| chain.flat_map(chosen))
        .by_key("prices", parallelism, |&(Either::First((id, ..)) | Either::Second((id, _)))| id)
        .then(|chain| chain.keyed_operator("prices", prices()))
        .by_key("totals", parallelism, |&(category, _)| category)
        .then(|chain| chain.keyed_operator("totals", Totals(ValueState::new("total"))))
}

/// A category, a start, an expiry and the best price so far.
type OpenAuction = (i64, i64, i64, Option<i64>);

fn raise((_, start, expires, best): &mut OpenAuction, (time, price): Pair) {
    if (*start..=*expires).contains(&time) {
        *best = (*best).max(Some(price));
    }
}

/// From (auction, category, expires) and (auction, price) to (category, winning price).
struct WinningPrices {
    open: ValueState<i64, OpenAuction>,
    /// The (time, price) of bids whose auction may yet come.
    waiting: ListState<i64, Pair>,
}

impl TwoInputOperator for WinningPrices {
    type Key = i64;
    type First = Triple;
    type Second = Pair;
    type Out = Pair;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<i64>> {
        vec![&mut self.open, &mut self.waiting]
    }

    fn process_first(
        &mut self,
        (_, category, expires): Triple,
        key: &CurrentKey<i64>,
        out: &mut Output<Pair>,
    ) -> Result<()> {
        let mut auction = (category, out.meta().timestamp, expires, None);
        self.waiting.take(key)?.for_each(|bid| raise(&mut auction, bid));
        self.open.insert(key, auction)?;
        key.register_timer(TimeDomain::Event, expires, out).map(drop)
    }

    fn process_second(
        &mut self,
        (_, price): Pair,
        key: &CurrentKey<i64>,
        out: &mut Output<Pair>,
    ) -> Result<()> {
        let time = out.meta().timestamp;
        match self.open.get_mut(key)? {
            Some(auction) => raise(auction, (time, price)),
            None => {
                self.waiting.push(key, (time, price))?;
                // One timer a second.
                key.register_timer(TimeDomain::Event, time - time % 1000 + 999, out)?;
            }
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        time: i64,
        key: &CurrentKey<i64>,
        out: &mut Output<Pair>,
    ) -> Result<()> {
        match self.open.get(key) {
            None => self.waiting.retain(key, |bid| bid.0 > time),
            Some(&(category, _, expires, best)) if time == expires => {
                self.open.remove(key)?;
                best.map_or(Ok(()), |price| out.emit((category, price)))
            }
            Some(_) => Ok(()),
        }
    }
}

/// From (category, price) to (category, sum, count), at the end of the input.
struct Totals(ValueState<i64, Pair>);

impl KeyedOperator for Totals {
    type Key = i64;
    type In = Pair;
    type Out = Triple;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<i64>> {
        vec![&mut self.0]
    }

    fn process(
        &mut self,
        (_, price): Pair,
        key: &CurrentKey<i64>,
        out: &mut Output<Triple>,
    ) -> Result<()> {
        let (sum, count) = self.0.get_or_insert_with(key, || (0, 0))?;
        if *count == 0 {
            key.register_timer(TimeDomain::Event, i64::MAX, out)?;
        }
        (*sum, *count) = (*sum + price, *count + 1);
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        _: i64,
        key: &CurrentKey<i64>,
        out: &mut Output<Triple>,
    ) -> Result<()> {
        self.0.remove(key)?.map_or(Ok(()), |(sum, count)| out.emit((**key, sum, count)))
    }
}

/// Counts in 2 s panes first, as Flink must if a bid is to update one window and not five.
pub fn q5(
    events: Flow<impl Prefix<Out = Event>>,
    parallelism: usize,
) -> Flow<impl Prefix<Out = Triple>> {
    let auctions = |event| match event {
        Event::Bid { auction, .. } => Some(auction),
        _ => None,
    };
    let sum = || fold(0, |sum, (_, count): Pair| *sum += count, |sum, later| *sum += later);
    events
        .then(|chain| chain.flat_map(auctions))
        .by_key("panes", parallelism, |&auction| auction)
        .then(|chain| {
            chain.window("panes", Windows::tumbling(TWO_S), Count, |&auction, _, &count, out| {
                out.emit((auction, count as i64))
            })
        })
        .by_key("counts", parallelism, |&(auction, _)| auction)
        .then(|chain| {
            chain.window(
                "counts",
                Windows::sliding(TEN_S, TWO_S),
                sum(),
                |&auction, _, &count, out| out.emit((auction, count)),
            )
        })
        .by_key("top", 1, |_| ())
        .then(|chain| {
            chain.window(
                "top",
                Windows::tumbling(TWO_S),
                highest(|it: &Pair| it.1),
                |_, window, top, out| {
                    let start = window.end - TEN_S.as_millis() as i64;
                    top.iter().try_for_each(|&(auction, count)| out.emit((start, auction, count)))
                },
            )
        })
}

/// Finds the highest bids of 64 shards in parallel, then the highest of those.
pub fn q7(
    events: Flow<impl Prefix<Out = Event>>,
    parallelism: usize,
) -> Flow<impl Prefix<Out = (i64, i64, i64, i64, i64)>> {
    let bids = |event| match event {
        Event::Bid { time, auction, bidder, price } => Some((auction, bidder, price, time)),
        _ => None,
    };
    let dearest = || highest(|bid: &(i64, i64, i64, i64)| bid.2);
    events
        .then(|chain| chain.flat_map(bids))
        .by_key("shards", parallelism, |bid| bid.0 % 64)
        .then(|chain| {
            chain.window("shards", Windows::tumbling(TEN_S), dearest(), |_, _, top, out| {
                top.iter().try_for_each(|&bid| out.emit(bid))
            })
        })
        .by_key("top", 1, |_| ())
        .then(|chain| {
            chain.window("top", Windows::tumbling(TEN_S), dearest(), |_, window, top, out| {
                top.iter().try_for_each(|bid| out.emit((window.start, bid.0, bid.1, bid.2, bid.3)))
            })
        })
}

/// Keeps all the records that tie for the highest `score`.
fn highest<T: Copy + Send + Sync + 'static>(
    score: impl Fn(&T) -> i64 + Copy + Send + 'static,
) -> impl Aggregate<T, Accumulator = Vec<T>> {
    fold(
        Vec::new(),
        move |top, record| keep_if_highest(top, record, score),
        move |top, later| later.iter().for_each(|&record| keep_if_highest(top, record, score)),
    )
}

#[inline(always)]
fn keep_if_highest<T>(top: &mut Vec<T>, record: T, score: impl Fn(&T) -> i64) {
    match top.first().map(&score) {
        Some(best) if score(&record) < best => return,
        Some(best) if score(&record) > best => top.clear(),
        _ => {}
    }
    top.push(record);
}

/// What a window has seen of one person: the name if they joined, and whether they sold.
type Seen = (Option<String>, bool);

pub fn q8(
    events: Flow<impl Prefix<Out = Event>>,
    parallelism: usize,
) -> Flow<impl Prefix<Out = (i64, i64, String)>> {
    let seen = |event| match event {
        Event::Person { id, details, .. } => Some((id, (Some(details.name.clone()), false))),
        Event::Auction { seller, .. } => Some((seller, (None, true))),
        Event::Bid { .. } => None,
    };
    let add = |all: &mut Seen, (name, sold): Seen| *all = (all.0.take().or(name), all.1 || sold);
    let either = || {
        fold(
            (None, false),
            move |all, (_, it): (i64, Seen)| add(all, it),
            move |all, it| add(all, it.clone()),
        )
    };
    events.then(|chain| chain.flat_map(seen)).by_key("sellers", parallelism, |it| it.0).then(
        |chain| {
            chain.window("sellers", Windows::tumbling(TEN_S), either(), |&id, window, all, out| {
                match all {
                    (Some(name), true) => out.emit((window.start, id, name.clone())),
                    _ => Ok(()),
                }
            })
        },
    )
}

pub fn q11(
    events: Flow<impl Prefix<Out = Event>>,
    parallelism: usize,
) -> Flow<impl Prefix<Out = (i64, i64, i64, i64)>> {
    let bidders = |event| match event {
        Event::Bid { bidder, .. } => Some(bidder),
        _ => None,
    };
    events
        .then(|chain| chain.flat_map(bidders))
        .by_key("sessions", parallelism, |&bidder| bidder)
        .then(|chain| {
            chain.window(
                "sessions",
                Windows::sessions(TEN_S),
                Count,
                |&bidder, window, &count, out| {
                    out.emit((bidder, count as i64, window.start, window.end))
                },
            )
        })
}
