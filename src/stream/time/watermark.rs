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
}

/// The merged watermark of several channels, which never falls.
///
/// It is the least watermark of the active channels, leaving out any that came back from idleness
/// and has yet to catch up. When all are idle it is their greatest. It is recomputed after every
/// event, without allocating. A method panics if its `channel` is out of range.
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
    current: i64,
    idle: bool,
}

impl Valve {
    /// A valve whose channels are all active, at `i64::MIN`.
    pub fn new(channels: usize) -> Self {
        let channels = vec![Channel { watermark: i64::MIN, idle: false }; channels].into();
        Self { channels, current: i64::MIN, idle: false }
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
        let channel = &mut self.channels[channel];
        if !channel.idle {
            channel.watermark = channel.watermark.max(time);
        }
        self.recompute()
    }

    /// The channel goes idle, and holds nothing back.
    pub fn idle(&mut self, channel: usize) -> Merged {
        self.channels[channel].idle = true;
        self.recompute()
    }

    /// The channel is active again.
    pub fn active(&mut self, channel: usize) -> Merged {
        self.channels[channel].idle = false;
        self.recompute()
    }

    fn recompute(&mut self) -> Merged {
        let idle = self.channels.iter().all(|channel| channel.idle);
        let counted = self.channels.iter().filter(|channel| idle || !channel.idle);
        let times = counted.map(|channel| channel.watermark).filter(|&time| time >= self.current);
        let merged = if idle { times.max() } else { times.min() };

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
    fn a_channel_that_returns_ahead_is_reported_at_once() {
        let mut valve = with_a_lagging_channel();
        assert_eq!([valve.idle(2), valve.idle(1)], [Merged::default(); 2]);
        assert_eq!(valve.active(2).watermark, Some(9));
    }
}
