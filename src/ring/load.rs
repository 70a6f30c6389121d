//! How full an [`mpsc`](super::mpsc) ring is, in values and in bytes, and whether it is closed.
//!
//! Producers add what they bring to one word, `admitted`, and the consumer adds what it has taken to
//! another, `returned`. Both wrap, and the *load* is their difference:
//!
//! ```text
//!   63         46 45            1    0
//!   | places     | bytes         | closed |
//! ```
//!
//! Producers go by a copy of `returned` until that says full, so the two ends seldom share a cache line.

use crossbeam_utils::CachePadded;

use crate::ErrorKind;
use crate::sync::Ordering;
use crate::sync::unreported::AtomicU64;

const CLOSED: u64 = 1;
pub(super) const BYTE: u64 = 2;
pub(super) const PLACE: u64 = 1 << 46;
/// The highest limits.
const MOST_BYTES: u64 = 1 << 30;
const MOST_PLACES: u64 = 1 << 16;
/// With the bias added, a load has one of these bits if it is closed or at either limit.
const REFUSING: u64 = CLOSED | (PLACE - MOST_BYTES * BYTE) | (MOST_PLACES * PLACE).wrapping_neg();

pub struct Load {
    producers: CachePadded<Producers>,
    returned: CachePadded<AtomicU64>,
    /// What raises the limits to the highest.
    bias: u64,
    pub capacity: u64,
    pub bytes: u64,
}

struct Producers {
    admitted: AtomicU64,
    /// The bias less `returned`, which may be stale but never goes back.
    offset: AtomicU64,
}

/// A load at one moment.
#[derive(Clone, Copy)]
pub struct Fill(u64);

impl Fill {
    pub fn places(self) -> u64 {
        self.0 / PLACE
    }

    pub fn bytes(self) -> u64 {
        self.0 % PLACE / BYTE
    }

    pub fn is_closed(self) -> bool {
        self.0 & CLOSED != 0
    }
}

impl Load {
    /// One that is full at `capacity` places or at `bytes`, for a consumer that has `returned` so much.
    pub(super) fn new(capacity: u64, bytes: u64, returned: u64) -> Self {
        assert!(capacity <= MOST_PLACES && bytes <= MOST_BYTES);
        let bias = (MOST_PLACES - capacity) * PLACE + (MOST_BYTES - bytes) * BYTE;
        let offset = AtomicU64::new(bias.wrapping_sub(returned));
        let producers = Producers { admitted: AtomicU64::new(0), offset }.into();
        Self { producers, returned: AtomicU64::new(returned).into(), bias, capacity, bytes }
    }

    /// Takes a place and so many bytes, if there is known to be room and no other producer is in the way.
    #[inline(always)]
    pub(super) fn admit_plainly(&self, bytes: u64) -> bool {
        let (admitted, offset) = self.look();
        admitted.wrapping_add(offset) & REFUSING == 0 && self.add(admitted, bytes)
    }

    /// Takes them, or says `Full` or `Closed`.
    #[inline]
    pub(super) fn admit(&self, bytes: u64) -> Result<(), ErrorKind> {
        let mut seen = self.look();
        loop {
            let (admitted, offset) = seen;
            let is_full = if admitted.wrapping_add(offset) & REFUSING == 0 {
                if self.add(admitted, bytes) {
                    return Ok(());
                }
                false
            } else if admitted & CLOSED != 0 {
                return Err(ErrorKind::Closed);
            } else {
                !self.refresh(offset)
            };
            seen = self.look();
            // The first look may have met an offset that was newer than its `admitted`.
            if is_full && seen == (admitted, offset) {
                return Err(ErrorKind::Full);
            }
        }
    }

    #[inline(always)]
    fn look(&self) -> (u64, u64) {
        // Ordering: pairs with `add`, so the offset is no older than the last admission's.
        let admitted = self.producers.admitted.load(Ordering::Acquire);
        // Ordering: pairs with `refresh`, which passes on the room that it has acquired.
        (admitted, self.producers.offset.load(Ordering::Acquire))
    }

    #[inline(always)]
    fn add(&self, admitted: u64, bytes: u64) -> bool {
        let (word, more) = (&self.producers.admitted, admitted.wrapping_add(PLACE + bytes * BYTE));
        // Ordering: pairs with `look`.
        word.compare_exchange(admitted, more, Ordering::Release, Ordering::Relaxed).is_ok()
    }

    /// Brings the offset up to date, and says whether `offset` was stale.
    fn refresh(&self, offset: u64) -> bool {
        // Ordering: pairs with `set_returned`, so the ring has a slot for every value admitted.
        let fresh = self.bias.wrapping_sub(self.returned.load(Ordering::Acquire));
        if fresh != offset {
            let word = &self.producers.offset;
            // Ordering: pairs with `look`.
            let _ = word.compare_exchange(offset, fresh, Ordering::Release, Ordering::Relaxed);
        }
        fresh != offset
    }

    /// Adds bytes to a value that has been admitted.
    pub(super) fn add_bytes(&self, bytes: u64) {
        // Ordering: the value is published after this, and only then are its bytes returned.
        self.producers.admitted.fetch_add(bytes * BYTE, Ordering::Relaxed);
    }

    #[inline(always)]
    pub(super) fn set_returned(&self, returned: u64) {
        // Ordering: pairs with `refresh` and `fill`.
        self.returned.store(returned, Ordering::Release);
    }

    /// Refuses values from now on.
    pub fn close(&self) {
        // Ordering: admissions are writes to the same word, so each falls before this or fails.
        self.producers.admitted.fetch_or(CLOSED, Ordering::Relaxed);
    }

    /// For any thread. It may count what the consumer takes meanwhile.
    pub fn fill(&self) -> Fill {
        // Ordering: pairs with `set_returned`, so all that has been returned shows as admitted.
        self.fill_after(self.returned.load(Ordering::Acquire))
    }

    pub(super) fn fill_after(&self, returned: u64) -> Fill {
        // Ordering: it carries no data. A caller that needs it fresh has passed a fence or a lock.
        Fill(self.producers.admitted.load(Ordering::Relaxed).wrapping_sub(returned))
    }

    /// How many more values a load of `fill` has room for.
    pub fn free_places(&self, fill: Fill) -> u64 {
        let has_room = !fill.is_closed() && fill.bytes() < self.bytes;
        if has_room { self.capacity.saturating_sub(fill.places()) } else { 0 }
    }
}

#[cfg(all(test, not(corepost_loom)))]
mod tests {
    use super::*;

    #[test]
    fn its_limits_stay_exact_while_the_words_wrap() {
        let mut random = fastrand::Rng::with_seed(1);
        for (capacity, limit) in [(1, 1), (3, 100), (7, MOST_BYTES), (MOST_PLACES, MOST_BYTES)] {
            let (load, mut held) =
                (Load::new(capacity, limit, 0), std::collections::VecDeque::new());
            let (mut bytes, mut returned) = (0, 0_u64);
            for _ in 0..5 * MOST_PLACES {
                let more = random.u64(..=limit / capacity.min(2));
                if held.len() < capacity as usize && bytes < limit {
                    assert_eq!(load.admit(more), Ok(()));
                    held.push_back(more);
                    bytes += more;
                } else {
                    assert_eq!(load.admit(more), Err(ErrorKind::Full));
                    let taken = held.pop_front().unwrap();
                    (bytes, returned) =
                        (bytes - taken, returned.wrapping_add(PLACE + taken * BYTE));
                    load.set_returned(returned);
                }
                assert_eq!((load.fill().places(), load.fill().bytes()), (held.len() as u64, bytes));
            }
            load.close();
            assert_eq!(load.admit(0), Err(ErrorKind::Closed));
        }
    }
}
