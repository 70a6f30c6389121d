//! Which windows a time belongs to.

use std::ops::Range;
use std::time::Duration;

use crate::stream::chain::TimeDomain;
use crate::stream::record::Meta;
use crate::{Error, Result};

/// The milliseconds from `start` up to, and not including, `end`.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Window {
    /// Its first millisecond.
    pub start: i64,
    /// The first after it.
    pub end: i64,
}

/// How records are gathered. Each length is a whole number of milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    /// For sessions, the gap.
    size: Duration,
    /// `None` for sessions.
    slide: Option<Duration>,
    offset: i64,
    lateness: Duration,
    pub(super) domain: TimeDomain,
}

impl Windows {
    /// Windows that follow each other, so that each time is in one.
    pub const fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    /// Windows of which one starts every `slide`. A record costs the same however many it is in.
    pub const fn sliding(size: Duration, slide: Duration) -> Self {
        Self { slide: Some(slide), ..Self::sessions(size) }
    }

    /// Each record opens a window of `gap`, and a key's windows merge if they overlap or touch.
    pub const fn sessions(gap: Duration) -> Self {
        Self {
            size: gap,
            slide: None,
            offset: 0,
            lateness: Duration::ZERO,
            domain: TimeDomain::Event,
        }
    }

    /// Has tumbling or sliding windows start this many milliseconds after each multiple of the slide.
    pub const fn offset(self, milliseconds: i64) -> Self {
        Self { offset: milliseconds, ..self }
    }

    /// Keeps a window for this long after it has fired. Each record that then joins it fires it again,
    /// with all that it holds.
    pub const fn allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness, ..self }
    }

    /// Goes by the clock in place of timestamps and watermarks. No record is then late.
    pub const fn in_processing_time(self) -> Self {
        Self { domain: TimeDomain::Processing, ..self }
    }

    /// The error is `InvalidArgument` if a length is out of range.
    pub(crate) fn check(self) -> Result<()> {
        Assigner::new(self).map(drop)
    }

    /// What a checkpoint must agree with. A gap and the lateness may change.
    pub(super) fn kind(&self) -> String {
        let (size, offset) = (self.size.as_millis(), self.offset);
        let shape = match self.slide.map(|slide| slide.as_millis()) {
            Some(slide) => format!("windows of {size} ms every {slide} ms from {offset}"),
            None => "sessions".into(),
        };
        format!(
            "{shape} in {} time",
            if self.domain == TimeDomain::Event { "event" } else { "processing" }
        )
    }
}

/// Names a pane. For a session these are its start and end. Otherwise they are the ends of the first
/// and the last window that it is part of, and in a gap between windows the first is after the last.
pub type Span = (i64, i64);

pub struct Assigner {
    pub size: i64,
    pub slide: Option<i64>,
    offset: i64,
    lateness: i64,
    pub domain: TimeDomain,
    /// The last millisecond of the latest window that an earlier run has dropped, with its own lateness.
    pub dropped_through: i64,
    /// The times that share the last span, which saves most records two divisions.
    last: (Range<i64>, Span),
}

fn milliseconds(what: &str, length: Duration) -> Result<i64> {
    let whole = i64::try_from(length.as_millis())
        .ok()
        .filter(|&it| it > 0 && length.subsec_nanos().is_multiple_of(1_000_000));
    whole.ok_or_else(|| {
        Error::invalid(format!(
            "a window's {what} is {length:?}, but must be a whole number of milliseconds above 0"
        ))
    })
}

impl Assigner {
    pub fn new(Windows { size, slide, offset, lateness, domain }: Windows) -> Result<Self> {
        let size = milliseconds(if slide.is_some() { "size" } else { "gap" }, size)?;
        let slide = slide.map(|slide| milliseconds("slide", slide)).transpose()?;
        let lateness = match domain {
            TimeDomain::Event => lateness.as_millis().try_into().unwrap_or(i64::MAX),
            TimeDomain::Processing => 0,
        };
        Ok(Self {
            size,
            slide,
            offset,
            lateness,
            domain,
            dropped_through: i64::MIN,
            last: (0..0, (0, 0)),
        })
    }

    /// When the window whose last millisecond is `last` is dropped.
    #[inline(always)]
    pub fn drop_time(&self, last: i64) -> i64 {
        last.saturating_add(self.lateness)
    }

    /// The last millisecond of the latest window that is dropped at `now`.
    #[inline(always)]
    pub fn dropped_by(&self, now: i64) -> i64 {
        if now == i64::MAX { now } else { now.saturating_sub(self.lateness) }
    }

    /// Whether that window takes no more records.
    #[inline(always)]
    pub fn is_closed(&self, last: i64, now: i64) -> bool {
        last <= self.dropped_by(now).max(self.dropped_through)
    }

    /// What `dropped_through` must be in a run that starts at this watermark.
    pub fn dropped_at(&self, watermark: i64) -> Option<i64> {
        let dropped = watermark.saturating_sub(self.lateness).max(self.dropped_through);
        (self.domain == TimeDomain::Event).then_some(dropped)
    }

    /// Whether each window is one pane.
    #[inline(always)]
    pub fn keeps_apart(&self) -> bool {
        self.slide.is_none_or(|slide| slide >= self.size)
    }

    /// Whether a window may have so many panes.
    #[inline(always)]
    pub fn may_have(&self, panes: usize) -> bool {
        // A slide has two panes unless the size is a multiple of it.
        self.slide.is_some_and(|slide| self.size / (panes as i64 / 2) >= slide)
    }

    /// The session that a record with this timestamp opens, if these are sessions in event time.
    #[inline(always)]
    pub fn session_of(&self, time: i64) -> Option<Span> {
        let has_sessions = self.slide.is_none() && self.domain == TimeDomain::Event;
        (has_sessions && time != Meta::NO_TIMESTAMP).then_some((time, time.checked_add(self.size)?))
    }

    /// Whether each window is dropped as it fires.
    #[inline(always)]
    pub fn fires_once(&self) -> bool {
        self.lateness == 0
    }

    /// The timestamps of the records in a pane of tumbling or sliding windows in event time.
    pub fn times_of(&self, (first_end, last_end): Span) -> Option<Range<i64>> {
        let slide =
            self.slide.filter(|_| self.domain == TimeDomain::Event && first_end <= last_end)?;
        let last_start = last_end.saturating_sub(self.size);
        let start = last_start.max(first_end.saturating_sub(slide)).max(Meta::NO_TIMESTAMP + 1);
        Some(start..first_end.min(last_start.saturating_add(slide))).filter(|it| !it.is_empty())
    }

    #[inline(always)]
    pub fn span_of(&mut self, time: i64) -> Result<Span> {
        match self.slide {
            None => Ok((time, time.checked_add(self.size).ok_or_else(|| out_of_range(time))?)),
            Some(_) if self.last.0.contains(&time) => Ok(self.last.1),
            Some(slide) => self.find_span(time, slide.into()),
        }
    }

    /// A pane lies between two neighbouring starts or ends of windows.
    #[inline(never)]
    fn find_span(&mut self, time: i64, slide: i128) -> Result<Span> {
        let (wide, size) = (i128::from(time), i128::from(self.size));
        // A division of 128 bits is a long call.
        let remainder = |it: i128| match i64::try_from(it) {
            Ok(it) => it.rem_euclid(slide as i64).into(),
            Err(_) => it.rem_euclid(slide),
        };
        let last_start = wide - remainder(wide - i128::from(self.offset));
        let last_end = last_start + size;
        let first_end = wide + 1 + remainder(last_end - wide - 1);
        let narrow = |it: i128| i64::try_from(it).map_err(|_| out_of_range(time));
        let clamp = |it: i128| it.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        let times =
            clamp(last_start.max(first_end - slide))..clamp(first_end.min(last_start + slide));
        let span = if first_end > last_end {
            (1, 0)
        } else {
            narrow(first_end - size).and_then(|_| Ok((narrow(first_end)?, narrow(last_end)?)))?
        };
        self.last = (times, span);
        Ok(span)
    }
}

#[cold]
fn out_of_range(time: i64) -> Error {
    Error::invalid(format!("the windows of the timestamp {time} do not fit in 64 bits"))
}
