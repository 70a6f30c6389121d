//! The outside systems of a connected job: a topic, and a target for either form of sink.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use corepost::stream::{Delivery, Output, Partitions, TwoPhaseSink};
use corepost::{Error, Result};
use fastrand::Rng;

use crate::plan::Row;

pub const FAULT: &str = "an injected fault";

#[derive(Default)]
pub struct Partition {
    pub rows: Vec<Row>,
    /// How many of those can be read by now.
    pub given: usize,
    pub ends: bool,
    /// It has appeared in this run, so some lists still lack it.
    pub is_fresh: bool,
    /// Event time may have gone on without it.
    pub may_be_late: bool,
    /// How far this run has read it, once it has opened it.
    pub read_to: Option<usize>,
}

#[derive(Default)]
pub struct Outside {
    pub random: Rng,
    pub partitions: Vec<Partition>,
    pub times_out: bool,
    /// One call in this many fails, before or after it has had its effect. With 0, none does.
    pub calls_per_fault: u32,
    /// The job's process is gone, so its clean-up reaches nothing.
    pub is_killed: bool,
    /// With whether each is prepared.
    pub transactions: BTreeMap<String, (bool, Vec<Row>)>,
    pub committed: BTreeSet<String>,
    /// How many records each write-ahead writer has sent.
    pub sent: BTreeMap<String, u64>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Default)]
pub struct System {
    outside: Arc<Mutex<Outside>>,
    /// In a sink's own copy, the name of its open transaction.
    open: String,
}

fn require(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::failed(what.to_owned())) }
}

impl Outside {
    fn may_fail(&mut self) -> Result<()> {
        require(self.calls_per_fault == 0 || self.random.u32(..self.calls_per_fault) > 0, FAULT)
    }
}

impl System {
    pub fn get(&self) -> MutexGuard<'_, Outside> {
        self.outside.lock().unwrap()
    }

    fn call<T>(&self, effect: impl FnOnce(&mut Outside) -> Result<T>) -> Result<T> {
        let outside = &mut *self.get();
        require(!outside.is_killed, FAULT).and_then(|()| outside.may_fail())?;
        let answer = effect(outside)?;
        outside.may_fail().map(|()| answer)
    }

    /// A fault may leave any first part of the rows sent.
    pub fn send(&self, delivery: Delivery, rows: Vec<Row>) -> Result<()> {
        let sent = self.get().sent.get(delivery.writer).copied().unwrap_or(0);
        require(sent >= delivery.first, "a delivery has come ahead of its turn")?;
        require(sent == delivery.first || delivery.is_repeat, "a repeat has not said so")?;
        rows.into_iter().skip((sent - delivery.first) as usize).try_for_each(|row| {
            self.call(|it| {
                *it.sent.entry(delivery.writer.into()).or_default() += 1;
                it.rows.push(row);
                Ok(())
            })
        })
    }
}

impl Partitions for System {
    type Out = Row;
    type Reader = usize;

    fn list(&mut self) -> Result<Vec<String>> {
        self.call(|Outside { partitions, random, .. }| {
            let listed = partitions.iter().enumerate().filter(|it| !it.1.is_fresh || random.bool());
            let mut names = Vec::from_iter(listed.map(|(index, _)| format!("topic-{index}")));
            random.shuffle(&mut names);
            Ok(names)
        })
    }

    fn open(&mut self, name: &str, offset: &mut u64) -> Result<usize> {
        let index: usize = name["topic-".len()..].parse().unwrap();
        self.call(|it| {
            let partition = &mut it.partitions[index];
            partition.is_fresh = false;
            let earlier = partition.read_to.replace(*offset as usize);
            require(earlier.is_none(), "a partition is opened twice in one run").map(|()| index)
        })
    }

    fn read(&mut self, index: &mut usize, offset: &mut u64, out: &mut Output<Row>) -> Result<()> {
        let (rows, is_dry, has_ended) = self.call(|it| {
            let (partition, from) = (&mut it.partitions[*index], *offset as usize);
            let to = partition.given.min(from + it.random.usize(..4));
            let is_dry = to == partition.given && (to == from || it.random.bool());
            let has_ended = is_dry && partition.ends && to == partition.rows.len();
            partition.may_be_late |= is_dry && it.times_out;
            (partition.read_to, *offset) = (Some(to), to as u64);
            Ok((partition.rows[from..to].to_vec(), is_dry, has_ended))
        })?;
        rows.into_iter().try_for_each(|row| out.emit(row))?;
        if is_dry {
            out.pause_input();
        }
        if has_ended { out.end_input() } else { Ok(()) }
    }
}

impl TwoPhaseSink for System {
    type In = Row;

    fn begin(&mut self, name: &str) -> Result<()> {
        self.open = name.into();
        self.call(|it| {
            let is_new = it.transactions.insert(name.into(), Default::default()).is_none();
            require(is_new && !it.committed.contains(name), "a name is used twice")
        })
    }

    fn write(&mut self, row: Row) -> Result<()> {
        self.call(|it| match it.transactions.get_mut(&self.open) {
            Some((false, rows)) => {
                rows.push(row);
                Ok(())
            }
            _ => require(false, "a write has no open transaction"),
        })
    }

    fn prepare(&mut self, name: &str) -> Result<Vec<u8>> {
        self.call(|it| {
            let was_open =
                it.transactions.get_mut(name).map(|it| !std::mem::replace(&mut it.0, true));
            require(was_open == Some(true), "a prepare has no open transaction")
        })?;
        Ok(name.bytes().rev().collect())
    }

    fn commit(&mut self, name: &str, receipt: &[u8]) -> Result<()> {
        require(name.bytes().rev().eq(receipt.iter().copied()), "a receipt has changed")?;
        self.call(|it| match it.transactions.remove(name) {
            Some((true, rows)) if it.committed.insert(name.into()) => {
                it.rows.extend(rows);
                Ok(())
            }
            _ => require(it.committed.contains(name), "a commit has no prepared transaction"),
        })
    }

    fn abort(&mut self, name: &str) -> Result<()> {
        // Names are random, so a fault among several aborts would not replay.
        let it = &mut *self.get();
        if !it.is_killed {
            it.transactions.remove(name);
        }
        require(!it.committed.contains(name), "a committed transaction is aborted")
    }

    fn unfinished(&mut self) -> Result<Vec<String>> {
        self.call(|it| Ok(it.transactions.keys().cloned().collect()))
    }
}
