//! The timers of the latest millisecond, where most new ones belong.
//!
//! Their keys stay where they arrive, and only a list of numbers is kept in order. They join the
//! other timers all at once, when a later millisecond begins.

use std::mem::take;

use super::run::Timer;
use crate::Result;
use crate::stream::key_bytes::KeyBytes;
use crate::stream::memory::out_of_memory;

/// It stops growing at so many timers, past which moving the numbers up would cost more than it saves.
const MOST: usize = if cfg!(test) { 12 } else { 512 };

/// No two of them have one hash, so the hashes settle their order.
#[derive(Default)]
pub struct LatestTimers {
    time: i64,
    keys: Vec<KeyBytes>,
    /// For each timer, its hash above its place in `keys`. They rise.
    order: Vec<i64>,
    /// It takes timers of its time. It never does once one of those has left.
    is_open: bool,
}

impl LatestTimers {
    /// Their time, if there are any.
    #[inline(always)]
    pub fn time(&self) -> Option<i64> {
        (!self.order.is_empty()).then_some(self.time)
    }

    pub fn keys(&self) -> impl Iterator<Item = &KeyBytes> {
        self.order.iter().map(|&entry| &self.keys[entry as u32 as usize])
    }

    /// Starts on another millisecond, once it is empty. A failure leaves it so.
    #[inline(always)]
    pub fn begin(&mut self, Timer { time, key }: Timer) -> Result<()> {
        self.keys.clear();
        self.reserve()?;
        self.order.push(i64::from(key.routing_hash()) << 32);
        self.keys.push(key);
        (self.time, self.is_open) = (time, true);
        Ok(())
    }

    /// Returns whether the timer is new, unless it cannot tell or keep it.
    #[inline(never)]
    pub fn add(&mut self, key: &[u8], hash: i32, time: i64) -> Option<bool> {
        if time != self.time || !self.is_open {
            return None;
        }
        let (least, place) = (i64::from(hash) << 32, self.keys.len());
        let at = self.order.partition_point(|&entry| entry < least);
        if let Some(&twin) = self.order.get(at).filter(|&&entry| entry >> 32 == least >> 32) {
            return (self.keys[twin as u32 as usize].bytes() == key).then_some(false);
        } else if place == self.keys.capacity() || self.order.len() == self.order.capacity() {
            (place < MOST && self.reserve().is_ok()).then_some(())?;
        }
        self.keys.push(KeyBytes::new(key, hash).ok()?);
        self.order.insert(at, least | place as i64);
        Some(true)
    }

    #[inline(always)]
    fn reserve(&mut self) -> Result<()> {
        self.keys.try_reserve(1).and_then(|()| self.order.try_reserve(1)).map_err(out_of_memory)
    }

    /// Moves the first timers to `slots`, as many as that has room for.
    #[inline(always)]
    pub fn move_to(&mut self, slots: &mut Vec<Timer>) {
        let (Self { time, keys, order, is_open }, room) = (self, slots.capacity() - slots.len());
        let timer = |entry| Timer { time: *time, key: take(&mut keys[entry as u32 as usize]) };
        slots.extend(order.drain(..room.min(order.len())).map(timer));
        *is_open = false;
    }
}
