//! The rival `plain`: each query written by hand for one thread, with no checkpoints. It follows the
//! watermarks and allows the same disorder, but needs no steps that exist only to run in parallel.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, bail};
use hashbrown::HashMap;

use crate::events::{Details, Event, LAG, Replay};
use crate::rows::Rows;

const TEN_S: i64 = 10_000;
const TWO_S: i64 = 2000;

/// Returns when the last row came, and the rows.
pub fn run(query: &str, replay: &Replay) -> Result<(Instant, Rows)> {
    Ok(match query {
        "q2" => drive(Q2, replay),
        "q3" => drive(Q3::default(), replay),
        "q4" => drive(Q4::default(), replay),
        "q5" => drive(Q5::default(), replay),
        "q7" => drive(Q7::default(), replay),
        "q8" => drive(Q8::default(), replay),
        "q11" => drive(Q11::default(), replay),
        _ => bail!("there is no query `{query}`"),
    })
}

trait Query {
    fn event(&mut self, event: Event, rows: &mut Rows);

    fn watermark(&mut self, _now: i64, _rows: &mut Rows) {}
}

#[inline(never)]
fn drive(mut query: impl Query, replay: &Replay) -> (Instant, Rows) {
    let (mut rows, mut newest) = (Rows::default(), 0);
    while let Some(block) = replay.next_block() {
        for event in block {
            newest = event.time().max(newest);
            query.event(event, &mut rows);
        }
        query.watermark(newest - LAG, &mut rows);
    }
    query.watermark(i64::MAX, &mut rows);
    (Instant::now(), rows)
}

/// The open windows of `SIZE` ms, by their starts, oldest first.
#[derive(Default)]
struct Tumbling<T, const SIZE: i64>(Vec<(i64, T)>);

impl<T: Default, const SIZE: i64> Tumbling<T, SIZE> {
    #[inline(always)]
    fn at(&mut self, time: i64) -> &mut T {
        let index = match self.0.last() {
            Some(&(start, _)) if (start..start + SIZE).contains(&time) => self.0.len() - 1,
            _ => self.find(time - time % SIZE),
        };
        &mut self.0[index].1
    }

    #[cold]
    fn find(&mut self, start: i64) -> usize {
        let found = self.0.binary_search_by_key(&start, |window| window.0);
        found.inspect_err(|&at| self.0.insert(at, (start, T::default()))).unwrap_or_else(|at| at)
    }

    fn take_over(&mut self, now: i64) -> impl Iterator<Item = (i64, T)> {
        self.0.drain(..self.0.partition_point(|window| window.0 + SIZE - 1 <= now))
    }
}

/// Says when a table is next searched for what has ended: once in 2 s of event time.
#[derive(Default)]
struct Sweeps(i64);

impl Sweeps {
    fn is_due(&mut self, now: i64) -> bool {
        let is_due = now >= self.0;
        if is_due {
            self.0 = now.saturating_add(TWO_S);
        }
        is_due
    }
}

struct Q2;

impl Query for Q2 {
    #[inline(always)]
    fn event(&mut self, event: Event, rows: &mut Rows) {
        match event {
            Event::Bid { auction, price, .. } if auction % 123 == 0 => rows.add((auction, price)),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Q3 {
    sellers: HashMap<i64, Details>,
    waiting: HashMap<i64, Vec<i64>>,
}

impl Query for Q3 {
    #[inline(always)]
    fn event(&mut self, event: Event, rows: &mut Rows) {
        let mut offer = |it: &Details, auction| rows.add((&it.name, &it.city, &it.state, auction));
        match event {
            Event::Person { id, details, .. } if matches!(&*details.state, "or" | "id" | "ca") => {
                self.waiting.remove(&id).into_iter().flatten().for_each(|it| offer(details, it));
                self.sellers.insert(id, details.clone());
            }
            Event::Auction { id, seller, category: 10, .. } => match self.sellers.get(&seller) {
                Some(details) => offer(details, id),
                None => self.waiting.entry(seller).or_default().push(id),
            },
            _ => {}
        }
    }
}

struct OpenAuction {
    category: i64,
    start: i64,
    expires: i64,
    best: Option<i64>,
}

impl OpenAuction {
    fn raise(&mut self, time: i64, price: i64) {
        if (self.start..=self.expires).contains(&time) {
            self.best = self.best.max(Some(price));
        }
    }
}

#[derive(Default)]
struct Q4 {
    open: HashMap<i64, OpenAuction>,
    /// The (auction, time, price) of bids that came before their auctions.
    waiting: Vec<(i64, i64, i64)>,
    totals: BTreeMap<i64, (i64, i64)>,
    sweeps: Sweeps,
}

impl Query for Q4 {
    #[inline(always)]
    fn event(&mut self, event: Event, _: &mut Rows) {
        match event {
            Event::Auction { time: start, id, category, expires, .. } => {
                self.open.insert(id, OpenAuction { category, start, expires, best: None });
            }
            Event::Bid { time, auction, price, .. } => match self.open.get_mut(&auction) {
                Some(open) => open.raise(time, price),
                None => self.waiting.push((auction, time, price)),
            },
            Event::Person { .. } => {}
        }
    }

    fn watermark(&mut self, now: i64, rows: &mut Rows) {
        if !self.sweeps.is_due(now) {
            return;
        }
        self.waiting.retain(|&(auction, time, price)| {
            self.open.get_mut(&auction).map(|open| open.raise(time, price)).is_none() && time > now
        });
        for (_, auction) in self.open.extract_if(|_, auction| auction.expires <= now) {
            if let Some(price) = auction.best {
                let (sum, count) = self.totals.entry(auction.category).or_default();
                (*sum, *count) = (*sum + price, *count + 1);
            }
        }
        if now == i64::MAX {
            self.totals
                .iter()
                .for_each(|(category, (sum, count))| rows.add((category, sum, count)));
        }
    }
}

/// The bids for each auction.
type Counts = HashMap<i64, i64>;

#[derive(Default)]
struct Q5 {
    panes: Tumbling<Counts, TWO_S>,
    windows: BTreeMap<i64, Counts>,
}

impl Query for Q5 {
    #[inline(always)]
    fn event(&mut self, event: Event, _: &mut Rows) {
        if let Event::Bid { time, auction, .. } = event {
            *self.panes.at(time).entry(auction).or_default() += 1;
        }
    }

    fn watermark(&mut self, now: i64, rows: &mut Rows) {
        for (pane, counts) in self.panes.take_over(now) {
            for start in (0..TEN_S / TWO_S).map(|back| pane - back * TWO_S) {
                let room = || Counts::with_capacity(counts.len() * (TEN_S / TWO_S) as usize);
                let window = self.windows.entry(start).or_insert_with(room);
                counts
                    .iter()
                    .for_each(|(&auction, count)| *window.entry(auction).or_default() += count);
            }
        }
        while let Some(over) = self.windows.first_entry().filter(|it| it.key() + TEN_S - 1 <= now) {
            let (start, counts) = over.remove_entry();
            let most = counts.values().max();
            let top = counts.iter().filter(|&(_, count)| Some(count) == most);
            top.for_each(|(auction, count)| rows.add((start, auction, count)));
        }
    }
}

#[derive(Default)]
struct Highest {
    price: i64,
    /// The (auction, bidder, time) of each bid at that price.
    bids: Vec<(i64, i64, i64)>,
}

#[derive(Default)]
struct Q7(Tumbling<Highest, TEN_S>);

impl Query for Q7 {
    #[inline(always)]
    fn event(&mut self, event: Event, _: &mut Rows) {
        let Event::Bid { time, auction, bidder, price } = event else { return };
        let top = self.0.at(time);
        if price > top.price {
            top.price = price;
            top.bids.clear();
        }
        if price == top.price {
            top.bids.push((auction, bidder, time));
        }
    }

    fn watermark(&mut self, now: i64, rows: &mut Rows) {
        for (start, Highest { price, bids }) in self.0.take_over(now) {
            bids.iter().for_each(|(auction, bidder, time)| {
                rows.add((start, auction, bidder, price, time))
            });
        }
    }
}

/// For each person, the name if they joined, and whether they sold.
#[derive(Default)]
struct Q8(Tumbling<HashMap<i64, (Option<String>, bool)>, TEN_S>);

impl Query for Q8 {
    #[inline(always)]
    fn event(&mut self, event: Event, _: &mut Rows) {
        match event {
            Event::Person { time, id, details } => {
                self.0.at(time).entry(id).or_default().0 = Some(details.name.clone());
            }
            Event::Auction { time, seller, .. } => {
                self.0.at(time).entry(seller).or_default().1 = true
            }
            Event::Bid { .. } => {}
        }
    }

    fn watermark(&mut self, now: i64, rows: &mut Rows) {
        for (start, persons) in self.0.take_over(now) {
            for (id, seen) in persons {
                if let (Some(name), true) = seen {
                    rows.add((start, id, name));
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Session {
    start: i64,
    end: i64,
    bids: i64,
}

#[derive(Default)]
struct Q11 {
    sessions: HashMap<i64, Vec<Session>>,
    sweeps: Sweeps,
}

impl Query for Q11 {
    #[inline(always)]
    fn event(&mut self, event: Event, _: &mut Rows) {
        let Event::Bid { time, bidder, .. } = event else { return };
        let sessions = self.sessions.entry(bidder).or_default();
        let mut own = Session { start: time, end: time + TEN_S, bids: 1 };
        let mut absorb = |it: Session| {
            let touches = it.start <= own.end && own.start <= it.end;
            if touches {
                let (start, end) = (own.start.min(it.start), own.end.max(it.end));
                own = Session { start, end, bids: own.bids + it.bids };
            }
            touches
        };
        match &mut sessions[..] {
            [only] if (only.start..=only.end).contains(&time) => {
                (only.end, only.bids) = (only.end.max(time + TEN_S), only.bids + 1);
            }
            _ => {
                sessions.retain(|&it| !absorb(it));
                sessions.push(own);
            }
        }
    }

    fn watermark(&mut self, now: i64, rows: &mut Rows) {
        if !self.sweeps.is_due(now) {
            return;
        }
        self.sessions.retain(|bidder, sessions| {
            let over = sessions.extract_if(.., |it| it.end - 1 <= now);
            over.for_each(|it| rows.add((bidder, it.bids, it.start, it.end)));
            !sessions.is_empty()
        });
    }
}
