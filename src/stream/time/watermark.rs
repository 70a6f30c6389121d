//! Merges the watermarks and the idleness of a task's input channels.

/// What one event changed, to be passed on in the order of the fields.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct Merged {
    /// Every channel was idle, and now one is active.
    pub became_active: bool,
    /// The merged watermark rose to this time.
    pub watermark: Option<i64>,
    /// The last active channel went idle.
    pub became_idle: bool,
}

#[derive(Clone, Copy, Debug)]
struct Channel {
    watermark: i64,
    idle: bool,
    ended: bool,
}

/// What the merge needs to know about some channels.
#[derive(Clone, Copy, Debug, Default)]
struct Summary {
    /// The least watermark of those that hold the merged one back.
    least: Option<i64>,
    /// The greatest watermark of those that have not ended.
    greatest: Option<i64>,
    /// Whether any of those is active.
    has_active: bool,
    /// Whether any that has ended is active.
    has_active_ended: bool,
}

impl Summary {
    fn of(Channel { watermark, idle, ended }: Channel, merged: i64) -> Self {
        if ended {
            return Self { has_active_ended: !idle, ..Self::default() };
        }
        let least = (!idle && watermark >= merged).then_some(watermark);
        Self { least, greatest: Some(watermark), has_active: !idle, has_active_ended: false }
    }

    fn and(self, other: Self) -> Self {
        Self {
            least: self.least.into_iter().chain(other.least).min(),
            greatest: self.greatest.max(other.greatest),
            has_active: self.has_active || other.has_active,
            has_active_ended: self.has_active_ended || other.has_active_ended,
        }
    }
}

/// The merged watermark of several channels, which never falls.
///
/// It is the least watermark of the active channels, leaving out any that came back from idleness
/// and has yet to catch up. When all are idle it is their greatest.
///
/// An event takes logarithmic time and allocates nothing. A method panics if its `channel` is out
/// of range.
///
/// ```
/// use corepost::stream::watermark::Valve;
///
/// let mut valve = Valve::new(2);
/// assert_eq!(valve.watermark(0, 10).watermark, None); // channel 1 holds it back
/// assert_eq!(valve.watermark(1, 4).watermark, Some(4));
/// assert_eq!(valve.idle(1).watermark, Some(10));
/// assert!(valve.idle(0).became_idle);
/// ```
#[derive(Clone, Debug)]
pub struct Valve {
    channels: Box<[Channel]>,
    /// A binary tree: entry `i` sums up entries `2 * i` and `2 * i + 1`. The second half has an
    /// entry for each channel, and entry 1 covers them all.
    summaries: Box<[Summary]>,
    current: i64,
    idle: bool,
}

impl Valve {
    /// A valve whose channels are all active, at `i64::MIN`.
    pub fn new(channels: usize) -> Self {
        let channel = Channel { watermark: i64::MIN, idle: false, ended: false };
        let summaries = vec![Summary::of(channel, i64::MIN); 2 * channels].into();
        Self { channels: vec![channel; channels].into(), summaries, current: i64::MIN, idle: false }
    }

    /// A valve in which the channels that are not timed count as ended, unless that is all of them.
    pub(crate) fn of_timed(are_timed: impl ExactSizeIterator<Item = bool> + Clone) -> Self {
        let mut valve = Self::new(are_timed.len());
        if are_timed.clone().any(|is_timed| is_timed) {
            are_timed.enumerate().filter(|it| !it.1).for_each(|it| _ = valve.end(it.0));
        }
        valve
    }

    /// The merged watermark.
    pub fn current(&self) -> i64 {
        self.current
    }

    /// Whether every channel has gone idle.
    pub fn is_idle(&self) -> bool {
        self.idle
    }

    /// A watermark arrives. It is ignored if the channel is idle or has reached `time` already.
    pub fn watermark(&mut self, channel: usize, time: i64) -> Merged {
        let Channel { watermark, idle, .. } = &mut self.channels[channel];
        if !*idle {
            *watermark = time.max(*watermark);
        }
        self.merge(channel)
    }

    /// The channel's input has ended. It has no say until all have ended, and then the watermark is
    /// `i64::MAX`. Taken as a watermark, that time would win as soon as the others were idle.
    pub(crate) fn end(&mut self, channel: usize) -> Merged {
        self.channels[channel].ended = true;
        self.merge(channel)
    }

    /// The channel goes idle, and holds nothing back.
    pub fn idle(&mut self, channel: usize) -> Merged {
        self.channels[channel].idle = true;
        self.merge(channel)
    }

    /// The channel is active again.
    pub fn active(&mut self, channel: usize) -> Merged {
        self.channels[channel].idle = false;
        self.merge(channel)
    }

    /// Merges again after a change of one channel. The summaries of the others still hold, as the
    /// merged watermark never passes a channel that holds it back.
    fn merge(&mut self, changed: usize) -> Merged {
        let mut node = self.channels.len() + changed;
        self.summaries[node] = Summary::of(self.channels[changed], self.current);
        while node > 1 {
            node /= 2;
            self.summaries[node] = self.summaries[2 * node].and(self.summaries[2 * node + 1]);
        }
        let (merged, idle) = match self.summaries[1] {
            Summary { greatest: None, has_active_ended, .. } => (Some(i64::MAX), !has_active_ended),
            Summary { has_active: true, least, .. } => (least, false),
            Summary { greatest, .. } => (greatest, true),
        };
        let watermark = merged.filter(|&time| time > self.current);
        self.current = watermark.unwrap_or(self.current);
        let was_idle = std::mem::replace(&mut self.idle, idle);
        Merged { became_active: was_idle && !idle, watermark, became_idle: idle && !was_idle }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Channels at 2 (back from idleness, and behind), 5 and 9, merged to 5.
    fn with_a_lagging_channel() -> Valve {
        let mut valve = Valve::new(3);
        for (channel, time) in [2, 5, 9].into_iter().enumerate() {
            let _ = valve.watermark(channel, time);
        }
        assert_eq!(valve.idle(0).watermark, Some(5));
        assert_eq!(valve.active(0), Merged::default());
        valve
    }

    #[test]
    fn all_idle_gives_the_greatest_watermark_in_any_order() {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut valve = with_a_lagging_channel();
            assert_eq!(order.map(|channel| valve.idle(channel).became_idle), [false, false, true]);
            assert_eq!((valve.current(), valve.is_idle()), (9, true));
        }
    }

    #[test]
    fn an_ended_channel_has_no_say_until_all_have_ended() {
        let mut valve = with_a_lagging_channel();
        assert_eq!(valve.end(1).watermark, Some(9));
        assert_eq!(valve.end(2), Merged::default(), "channel 0 is only behind");
        assert_eq!(valve.idle(0), Merged { became_idle: true, ..Merged::default() });
        assert!(valve.active(0).became_active);
        assert_eq!(valve.watermark(0, 20).watermark, Some(20));
        assert_eq!(valve.end(0).watermark, Some(i64::MAX));
    }

    #[test]
    fn the_tree_agrees_with_a_look_at_every_channel() {
        let mut random = fastrand::Rng::with_seed(5);
        for count in 1..20 {
            let mut valve = Valve::new(count);
            for step in 0..500 {
                let (channel, before) = (random.usize(..count), valve.current());
                let _ = match random.u8(..4) {
                    0 => valve.idle(channel),
                    1 => valve.active(channel),
                    _ => valve.watermark(channel, step + random.i64(..50)),
                };
                let all = valve.channels.iter();
                let active = all.clone().filter(|it| !it.idle).map(|it| it.watermark);
                assert_eq!(valve.is_idle(), active.clone().count() == 0);
                let expected = match valve.is_idle() {
                    true => all.map(|it| it.watermark).max(),
                    false => active.filter(|&time| time >= before).min(),
                };
                assert_eq!(Some(valve.current()), expected.max(Some(before)));
            }
        }
    }

    #[test]
    fn a_channel_that_returns_ahead_is_reported_at_once() {
        let mut valve = with_a_lagging_channel();
        assert_eq!([valve.idle(2), valve.idle(1)], [Merged::default(); 2]);
        assert_eq!(valve.active(2).watermark, Some(9));
    }
}
