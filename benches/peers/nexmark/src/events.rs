//! The input: laps of a pool of events in memory.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

/// The events between two watermarks.
pub const BLOCK: usize = 1000;
/// How far a watermark is behind the newest event, in milliseconds.
pub const LAG: i64 = 4000;

/// What each lap adds.
const PERSONS: i64 = 20_000;
const AUCTIONS: i64 = 60_000;
const MILLISECONDS: i64 = 100_000;

#[derive(Clone)]
pub struct Details {
    pub name: String,
    pub city: String,
    pub state: String,
}

#[derive(Clone, Copy)]
pub enum Event {
    Person { time: i64, id: i64, details: &'static Details },
    Auction { time: i64, id: i64, seller: i64, category: i64, expires: i64 },
    Bid { time: i64, auction: i64, bidder: i64, price: i64 },
}

impl Event {
    fn parse(line: &str) -> Result<Self> {
        let fields = Vec::from_iter(line.split('\t'));
        ensure!(fields.len() >= 5, "too few fields");
        let number = |index: usize| fields[index].parse::<i64>();
        let (time, id) = (number(1)?, number(2)?);
        Ok(match fields[..] {
            ["Person", _, _, name, city, state] => {
                let details = Details { name: name.into(), city: city.into(), state: state.into() };
                Self::Person { time, id, details: Box::leak(Box::new(details)) }
            }
            ["Auction", _, _, _, _, _] => {
                let (seller, category, expires) = (number(3)?, number(4)?, number(5)?);
                Self::Auction { time, id, seller, category, expires }
            }
            ["Bid", _, _, _, _] => {
                Self::Bid { time, auction: id, bidder: number(3)?, price: number(4)? }
            }
            _ => bail!("not a person, an auction or a bid"),
        })
    }

    #[inline(always)]
    pub fn time(&self) -> i64 {
        let (Self::Person { time, .. } | Self::Auction { time, .. } | Self::Bid { time, .. }) =
            self;
        *time
    }

    #[inline(always)]
    fn in_lap(&self, lap: i64) -> Self {
        let (persons, auctions, later) = (lap * PERSONS, lap * AUCTIONS, lap * MILLISECONDS);
        match *self {
            Self::Person { time, id, details } => {
                Self::Person { time: time + later, id: id + persons, details }
            }
            Self::Auction { time, id, seller, category, expires } => Self::Auction {
                time: time + later,
                id: id + auctions,
                seller: seller + persons,
                category,
                expires: expires + later,
            },
            Self::Bid { time, auction, bidder, price } => Self::Bid {
                time: time + later,
                auction: auction + auctions,
                bidder: bidder + persons,
                price,
            },
        }
    }
}

/// Reads what pool.py has written.
pub fn read_pool(path: &Path) -> Result<&'static [Event]> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let parse = |line| Event::parse(line).with_context(|| format!("cannot read `{line}`"));
    let pool: Vec<_> = text.lines().map(parse).collect::<Result<_>>()?;
    ensure!(!pool.is_empty() && pool.len() % BLOCK == 0, "the pool is not whole blocks");
    Ok(pool.leak())
}

/// The events of one run. Subtasks take its blocks in turn, and so stay close in event time.
pub struct Replay {
    pool: &'static [Event],
    laps: usize,
    taken: AtomicUsize,
    start: OnceLock<Instant>,
}

impl Replay {
    pub fn new(pool: &'static [Event], laps: usize) -> Arc<Self> {
        Arc::new(Self { pool, laps, taken: AtomicUsize::new(0), start: OnceLock::new() })
    }

    #[inline(always)]
    pub fn next_block(&self) -> Option<impl Iterator<Item = Event> + use<>> {
        self.start.get_or_init(Instant::now);
        // Relaxed: the count hands over no data.
        let first = self.taken.fetch_add(BLOCK, Ordering::Relaxed);
        let (lap, first) = (first / self.pool.len(), first % self.pool.len());
        let block = self.pool[first..][..BLOCK].iter();
        (lap < self.laps).then(|| block.map(move |event| event.in_lap(lap as i64)))
    }

    /// When the first block was taken.
    pub fn start(&self) -> Instant {
        *self.start.get().expect("the run has started")
    }
}
