//! What a checkpoint keeps of event time besides a watermark, so that a restored job goes on exactly.

use std::ops::Range;

use crate::Result;
use crate::stream::codec::Codec;

/// Where an event-time stage stands.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
#[repr(C)]
pub struct EventClock {
    /// Its last watermark.
    pub emitted: i64,
    /// The highest timestamp.
    pub newest: i64,
    /// The records until the next watermark.
    pub countdown: u64,
    /// Whether it has said that it is idle.
    pub is_idle: bool,
    /// How often the countdown has run out. No checkpoint keeps it.
    pub rounds: u64,
    /// The highest timestamp of all partitions, while `newest` is that of one. No checkpoint keeps it.
    pub highest: i64,
}

/// What is to become of the timers that an operator's watermark has passed.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Overdue {
    #[default]
    None,
    /// They were set after it, and wait for the next.
    Wait,
    Fire,
}

/// Key groups that had seen a higher watermark than the one that a rescale left their subtask with.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Lead {
    pub groups: Range<u32>,
    pub watermark: i64,
}

/// One operator's. None of it is state: a checkpoint may be restored without it.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Progress {
    /// The last watermark that it emitted, if that is above its own.
    pub emitted: Option<i64>,
    /// Windows whose last millisecond is at most this have been dropped.
    pub dropped_through: Option<i64>,
    pub overdue: Overdue,
    /// It is a source or an inlet that has said that it is idle.
    pub is_idle: bool,
    /// A host has reset the watermarks, so what windows remember of them no longer holds.
    pub is_reset: bool,
    /// Those of the event-time stages that it saves for, as they have no names.
    pub clocks: Vec<EventClock>,
    /// They keep a window that has fired from firing again.
    pub leads: Vec<Lead>,
}

impl Progress {
    /// What holds for a subtask that takes over from both: it is as far as the one that lags.
    pub fn merge(self, other: Self) -> Self {
        Self {
            emitted: self.emitted.min(other.emitted),
            dropped_through: self.dropped_through.min(other.dropped_through),
            overdue: self.overdue.max(other.overdue),
            is_idle: self.is_idle && other.is_idle,
            is_reset: self.is_reset || other.is_reset,
            clocks: self.clocks.into_iter().zip(other.clocks).map(EventClock::merge).collect(),
            leads: self.leads.into_iter().chain(other.leads).collect(),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { emitted, dropped_through, overdue, is_idle, is_reset, clocks, leads } = self;
        let clocks = clocks.iter().map(|it| (it.emitted, it.newest, it.countdown, it.is_idle));
        let fires = (*overdue != Overdue::None).then_some(*overdue == Overdue::Fire);
        let mut bytes = Vec::new();
        let stored: Stored =
            (*emitted, *dropped_through, fires, *is_idle, *is_reset, clocks.collect());
        stored.encode(&mut bytes).expect("a few numbers fit");
        for Lead { groups, watermark } in leads {
            (groups.start, groups.end, *watermark).encode(&mut bytes).expect("a few numbers fit");
        }
        bytes
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let (emitted, dropped_through, fires, is_idle, is_reset, clocks) =
            Stored::decode(&mut bytes)?;
        let mut leads = Vec::new();
        while !bytes.is_empty() {
            let (start, end, watermark) = Codec::decode(&mut bytes)?;
            leads.push(Lead { groups: start..end, watermark });
        }
        let overdue =
            fires.map_or(Overdue::None, |it| if it { Overdue::Fire } else { Overdue::Wait });
        let clocks = clocks.into_iter().map(EventClock::new).collect();
        Ok(Self { emitted, dropped_through, overdue, is_idle, is_reset, clocks, leads })
    }
}

type Stored = (Option<i64>, Option<i64>, Option<bool>, bool, bool, Vec<(i64, i64, u64, bool)>);

impl EventClock {
    /// From the fields that a checkpoint keeps.
    pub(crate) fn new((emitted, newest, countdown, is_idle): (i64, i64, u64, bool)) -> Self {
        Self { emitted, newest, countdown, is_idle, rounds: 0, highest: i64::MIN }
    }

    /// It changes with each record.
    pub(crate) fn tally(&self) -> (u64, u64) {
        (self.countdown, self.rounds)
    }

    fn merge((own, other): (Self, Self)) -> Self {
        Self {
            is_idle: own.is_idle && other.is_idle,
            newest: own.newest.min(other.newest),
            ..own.min(other)
        }
    }
}
