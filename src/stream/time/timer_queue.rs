//! The pending keyed timers of one operator, in one kind of time.

use super::sorted_set::{Position, SortedSet};
use crate::Result;
use crate::stream::memory::try_copy;

/// A key's request to be called back at a time. Timers sort by time first.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub struct KeyedTimer {
    /// When it is due.
    pub time: i64,
    /// The hash that routed the key, which decides the timer's key group.
    pub key_hash: i32,
    /// The key.
    pub key: Vec<u8>,
}

impl KeyedTimer {
    /// A timer for `key` at `time`.
    pub fn new(key: impl Into<Vec<u8>>, key_hash: i32, time: i64) -> Self {
        Self { time, key_hash, key: key.into() }
    }

    pub(crate) fn try_clone(&self) -> Result<Self> {
        Ok(Self { key: try_copy(&self.key)?, ..*self })
    }
}

/// A set of timers: a key has at most one at each time. Give a key the same hash in every call.
///
/// A timer is found by binary search, and only one that is new allocates. Adding one panics if
/// there is no memory for it. Save the timers
/// with [`iter`](Self::iter) and bring them back with [`extend`](Extend::extend); a
/// [`Checkpoint`](crate::stream::checkpoint::Checkpoint) shares them out by key group.
///
/// ```
/// use corepost::stream::{key_groups::KeyHash, timer_queue::TimerQueue};
///
/// let mut timers = TimerQueue::new();
/// assert!(timers.register(b"a", "a".key_hash(), 20));
/// assert!(timers.register(b"b", "b".key_hash(), 10));
/// assert!(!timers.register(b"b", "b".key_hash(), 10));
///
/// assert_eq!(timers.pop_due(15).unwrap().key, b"b");
/// assert_eq!(timers.pop_due(15), None);
/// assert_eq!(timers.next_time(), Some(20));
/// ```
#[derive(Clone, Debug, Default)]
pub struct TimerQueue {
    timers: SortedSet<KeyedTimer>,
}

impl TimerQueue {
    /// An empty queue.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a timer. Returns false if it was pending already.
    pub fn register(&mut self, key: &[u8], key_hash: i32, time: i64) -> bool {
        self.try_register(key, key_hash, time).expect("there is no memory for the timer")
    }

    fn try_register(&mut self, key: &[u8], key_hash: i32, time: i64) -> Result<bool> {
        let Err(position) = self.search(key, key_hash, time) else { return Ok(false) };
        self.timers.insert(position, KeyedTimer { time, key_hash, key: try_copy(key)? })?;
        Ok(true)
    }

    fn try_extend(&mut self, timers: impl IntoIterator<Item = KeyedTimer>) -> Result<()> {
        for timer in timers {
            if let Err(position) = self.search(&timer.key, timer.key_hash, timer.time) {
                self.timers.insert(position, timer)?;
            }
        }
        Ok(())
    }

    /// Removes a timer. Returns false if it was not pending.
    pub fn delete(&mut self, key: &[u8], key_hash: i32, time: i64) -> bool {
        self.search(key, key_hash, time).map(|position| self.timers.remove(position)).is_ok()
    }

    fn search(&self, key: &[u8], key_hash: i32, time: i64) -> Result<Position, Position> {
        self.timers.search(|it| (it.time, it.key_hash, &it.key[..]).cmp(&(time, key_hash, key)))
    }

    /// Removes the earliest timer, if its time is at most `now`.
    pub fn pop_due(&mut self, now: i64) -> Option<KeyedTimer> {
        if self.next_time()? <= now { self.timers.pop_first() } else { None }
    }

    /// The time of the earliest timer.
    pub fn next_time(&self) -> Option<i64> {
        self.timers.first().map(|timer| timer.time)
    }

    /// How many timers are pending.
    pub fn len(&self) -> usize {
        self.timers.len()
    }

    /// Whether no timer is pending.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The pending timers, earliest first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &KeyedTimer> {
        self.timers.iter()
    }
}

impl Extend<KeyedTimer> for TimerQueue {
    fn extend<I: IntoIterator<Item = KeyedTimer>>(&mut self, timers: I) {
        self.try_extend(timers).expect("there is no memory for the timers");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_with_one_hash_keep_their_own_timers() {
        let mut timers = TimerQueue::new();
        assert!(timers.register(b"Aa", 2112, 5) && timers.register(b"BB", 2112, 5));
        assert!(timers.delete(b"Aa", 2112, 5) && !timers.delete(b"Aa", 2112, 5));
        assert_eq!(timers.pop_due(5), Some(KeyedTimer::new(b"BB", 2112, 5)));
        assert!(timers.is_empty());
    }

    #[test]
    fn a_restored_queue_fires_in_time_order() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut saved = TimerQueue::new();
        for key in 0..10_000_i32 {
            saved.register(&key.to_le_bytes(), key, random.i64(..));
        }
        let mut restored = TimerQueue::new();
        restored.extend(saved.iter().cloned());
        let fired: Vec<_> = std::iter::from_fn(|| restored.pop_due(i64::MAX)).collect();
        assert_eq!(fired.len(), 10_000);
        assert!(fired.is_sorted_by_key(|timer| timer.time));
    }
}
