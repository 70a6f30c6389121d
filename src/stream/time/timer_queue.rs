//! The timer that an operator is called back with.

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
}
