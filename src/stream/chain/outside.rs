//! What the partitioned source and the exactly-once sinks need to know of their chain.

use std::time::Duration;

use super::stage::Stage;
use super::{ChainState, Output};
use crate::stream::record::Data;
use crate::stream::time::progress::EventClock;
use crate::{Error, Result};

/// A chain's first event-time stage. A partitioned source *leads* it: it gives the stage the newest
/// timestamp of whichever partition it reads, and decides on idleness in its place.
#[derive(Default)]
pub struct FirstClock {
    /// The stage's floor, or 0 if there is none.
    floor: u16,
    idle_timeout: Duration,
    /// If it is led, the highest timestamp that its watermark may follow.
    ceiling: Option<i64>,
}

/// How a task has ended, if all went well.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum GoodEnd {
    InJob,
    Alone,
}

impl ChainState {
    /// The ceiling of the event-time stage at `floor`, if that is led.
    pub fn ceiling_at(&self, floor: u16) -> Option<i64> {
        self.first_clock.ceiling.filter(|_| self.first_clock.floor == floor)
    }
}

/// For an event-time stage.
impl<T: ?Sized + Data> Output<'_, T> {
    /// Stages open tail to head, so the first one's call stands.
    pub(crate) fn offer_clock(&mut self, idle_timeout: Duration) {
        self.chain.first_clock = FirstClock { floor: self.floor(), idle_timeout, ceiling: None };
    }

    pub(crate) fn ceiling(&self) -> Option<i64> {
        self.chain.ceiling_at(self.floor())
    }
}

/// For a partitioned source.
impl<T: ?Sized + Data> Output<'_, T> {
    /// That of the first event-time stage, if there is one.
    pub(crate) fn idle_timeout(&self) -> Option<Duration> {
        (self.chain.first_clock.floor > 0).then_some(self.chain.first_clock.idle_timeout)
    }

    /// Gives that stage a newest timestamp, the highest of all partitions and a ceiling. Returns its tally.
    pub(crate) fn lead_clock(
        &mut self,
        newest: i64,
        highest: i64,
        ceiling: i64,
    ) -> Result<Option<(u64, u64)>> {
        self.chain.first_clock.ceiling = Some(ceiling);
        Ok(self.first_clock()?.map(|it| {
            (it.newest, it.highest) = (newest, highest);
            it.tally()
        }))
    }

    pub(crate) fn first_clock(&mut self) -> Result<Option<&mut EventClock>> {
        let mut stage = self.next as &mut dyn Stage;
        for floor in 2..=self.chain.first_clock.floor {
            let Some(operator) = stage.operator_at(floor) else { break };
            if floor == self.chain.first_clock.floor {
                return Ok(operator.instance.event_clock());
            } else if !operator.instance.settled() {
                return Err(Error::invalid(
                    "event time cannot tell which partition a record is from once it has been in \
                     flight: put event_time before the async stage",
                ));
            }
            stage = operator.next;
        }
        Ok(None)
    }

    /// Takes back the source's own pause or end, and says which it was, in that order.
    pub(crate) fn take_pause_and_end(&mut self) -> (bool, bool) {
        self.chain.restart_source()
    }

    /// How many records the source has emitted, once it has forgone its counted emit.
    pub(crate) fn records_in(&self) -> u64 {
        self.chain.records_in
    }

    pub(crate) fn is_source_idle(&self) -> bool {
        self.chain.is_source_idle()
    }
}

/// For a sink.
impl<T: ?Sized + Data> Output<'_, T> {
    /// It is known by the time that operators close.
    pub(crate) fn good_end(&self) -> Option<GoodEnd> {
        self.chain.good_end
    }
}
