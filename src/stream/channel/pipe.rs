//! One channel: a ring of recycled buffers, and the wake-ups of its two ends.

use std::collections::VecDeque;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::allowance::DrainAllowance;
use super::buffer::Buffer;
use super::meter::{Gauge, Usage};
use super::standstill::Standstill;
use super::wake_request::WakeRequest;
use crate::Result;
use crate::mailbox::Signal;
use crate::metrics::Level;
use crate::ring::spsc;
use crate::stream::chain::ChannelOptions;
use crate::stream::control::TaskHandle;
use crate::stream::memory::{HEADROOM, check_available, try_with_capacity};
use crate::stream::record::Data;
use crate::sync::{Arc, AtomicBool, OnceLock, Ordering};
use crate::wait::{Hold, Intake, Party};

/// The bytes that a channel may hold however slow its reader is: about 20 small records.
const LEAST_ALLOWANCE: usize = 256;
/// The most buffers that a small allowance is cut into.
const MAX_PIECES: usize = 8;

/// A channel that is full at so many buffers, or when they first weigh as much as its allowance.
pub fn pipe<T: ?Sized + Data>(options: &ChannelOptions) -> Result<(Sending<T>, Receiving<T>)> {
    let &ChannelOptions { buffers, buffer_size, overdraft, drain_time, .. } = options;
    let weights = try_with_capacity(buffers + 1)?.into();
    let (producer, consumer) = spsc::ring(buffers)?;
    check_available(HEADROOM)?;
    let shared = Arc::new(Shared::default());
    let traffic = Traffic { buffers: buffers as u64, ..Traffic::default() };
    traffic.bytes.set((buffers * buffer_size) as u64);
    let traffic = std::sync::Arc::new(traffic);
    let sending = Sending {
        ring: producer,
        weights,
        load: 0,
        last_taken: 0,
        standstill: Standstill::default(),
        stretch: 0,
        allowance: DrainAllowance::new(LEAST_ALLOWANCE, buffers * buffer_size, drain_time),
        buffer_size,
        shared: shared.clone(),
        traffic: traffic.clone(),
    };
    // A column of a buffer doubles as it grows, and can take 8 bytes for a record that weighs 4.
    let bytes_to_keep = 4 * (buffer_size + overdraft);
    Ok((sending, Receiving { ring: consumer, shared, traffic, bytes_to_keep }))
}

/// Each end counts on a cache line of its own.
#[derive(Default)]
struct Traffic {
    sent: CachePadded<Totals>,
    taken: CachePadded<Totals>,
    /// 1 while the reader finds it empty, and 1 once that wants no more.
    is_starved: CachePadded<Level>,
    is_left: Level,
    /// The limits.
    buffers: u64,
    bytes: Level,
}

#[derive(Default)]
struct Totals {
    buffers: Level,
    bytes: Level,
}

impl Totals {
    fn count(&self, weight: usize) {
        self.buffers.add(1);
        self.bytes.add(weight as i64);
    }
}

impl Gauge for Traffic {
    fn read(&self) -> [Usage; 2] {
        // The reader can count a buffer before the writer has.
        let share = |sent: &Level, taken: &Level, limit| Usage {
            used: sent.get().saturating_sub(taken.get()),
            limit,
        };
        [
            share(&self.sent.buffers, &self.taken.buffers, self.buffers),
            share(&self.sent.bytes, &self.taken.bytes, self.bytes.get()),
        ]
    }
}

struct Reader {
    task: TaskHandle,
    traffic: std::sync::Arc<Traffic>,
}

impl Intake for Reader {
    fn reader(&self) -> &std::sync::Arc<Party> {
        self.task.control().party()
    }

    fn records_read(&self) -> u64 {
        self.task.counters().records_in
    }

    fn has_room(&self, taken: u64) -> bool {
        self.traffic.taken.buffers.get() > taken || self.traffic.is_left.get() != 0
    }

    fn is_starved(&self) -> bool {
        let is_starved = self.traffic.is_starved.get() != 0;
        // Ordering: pairs with the fence in `Receiving::receive`, so that its count is seen too.
        std::sync::atomic::fence(Ordering::Acquire);
        is_starved
    }
}

#[derive(Default)]
struct Shared {
    /// Set before the first attempt to receive.
    reader: OnceLock<std::sync::Arc<Reader>>,
    /// Set before the first attempt to send.
    writer: OnceLock<Signal>,
    wants_data: WakeRequest,
    wants_room: WakeRequest,
    /// The reader has been suspended, so what does not fit is dropped.
    is_unwanted: AtomicBool,
}

impl Shared {
    /// Returns whether it had found the channel empty.
    fn wake_reader(&self) -> bool {
        let has_asked = self.wants_data.take();
        if has_asked {
            self.reader.get().expect("a reader is named before it asks").task.control().resume();
        }
        has_asked
    }

    fn wake_writer(&self) {
        if self.wants_room.take()
            && let Some(has_room) = self.writer.get()
        {
            has_room.raise();
        }
    }
}

pub struct Sending<T: ?Sized + Data> {
    ring: spsc::Producer<Buffer<T>>,
    /// The weights of the buffers last known to be in the ring, oldest first, and their sum.
    weights: VecDeque<usize>,
    load: u128,
    /// The weight of the buffer that the reader may still be working on.
    last_taken: usize,
    standstill: Standstill,
    /// What the writer's buffer may weigh while the reader stands still.
    stretch: usize,
    allowance: DrainAllowance,
    buffer_size: usize,
    shared: Arc<Shared>,
    traffic: std::sync::Arc<Traffic>,
}

impl<T: ?Sized + Data> Sending<T> {
    /// Names the signal to raise when there is room again.
    pub fn open(&mut self, has_room: &Signal) {
        self.shared.writer.get_or_init(|| has_room.clone());
    }

    /// The weight at which a buffer is full for now.
    pub fn buffer_size(&self) -> usize {
        let piece = self.limit().div_ceil(self.ring.capacity().min(MAX_PIECES));
        self.buffer_size.min(piece).max(self.stretch)
    }

    /// How much less it may hold than if its reader were fast.
    pub fn withheld(&self) -> usize {
        self.allowance.most() - self.limit()
    }

    /// A reader that stands still may be waiting for the writer, whose own buffer may then take what is
    /// withheld. One that waits for a later task moves as long as that does.
    pub fn look_at_reader(&mut self, now: Duration) -> Option<Hold> {
        let most = self.withheld() + self.buffer_size;
        let hold = self.hold(self.withheld() == 0 || self.stretch >= most)?;
        if !hold.is_firm {
            let behind = |hold: &Hold| hold.behind().filter(Hold::stands);
            let holds = std::iter::successors(Some(hold.clone()), behind);
            let records = holds.map(|hold| hold.intake.records_read()).sum();
            self.stretch = if self.standstill.look(records, now) { most } else { 0 };
        }
        Some(hold)
    }

    /// What holds the writer up after a `send` that has failed, if the reader has started.
    pub fn hold(&self, is_firm: bool) -> Option<Hold> {
        let taken = self.traffic.sent.buffers.get() - self.weights.len() as u64;
        Some(Hold { intake: self.shared.reader.get()?.clone(), taken, is_firm })
    }

    /// A host may run the writer to its end before it starts the reader, so until then all fits.
    fn limit(&self) -> usize {
        let (current, most) = (self.allowance.current(), self.allowance.most());
        if current < most && self.shared.reader.get().is_some() { current } else { most }
    }

    /// The same, which the metrics then show.
    fn shown_limit(&self) -> usize {
        let limit = self.limit();
        self.traffic.bytes.set(limit as u64);
        limit
    }

    /// Whether [`send`](Self::send) would work. If not, the writer is woken when that may change.
    fn has_room(&mut self) -> bool {
        self.fits() || self.fits_now() || {
            self.shared.wants_room.ask();
            self.fits_now()
        }
    }

    fn fits(&self) -> bool {
        self.weights.len() < self.ring.capacity() && self.load < self.shown_limit() as u128
    }

    fn fits_now(&mut self) -> bool {
        let taken = self.weights.len() - self.ring.refresh();
        let mut finished = 0_usize;
        for weight in self.weights.drain(..taken) {
            self.load -= weight as u128;
            finished = finished.saturating_add(std::mem::replace(&mut self.last_taken, weight));
        }
        if taken > 0 {
            self.stretch = 0;
            self.allowance.earn(finished);
        }
        self.fits()
    }

    /// Exchanges `buffer` for an empty one, if there is room.
    pub fn send(&mut self, buffer: &mut Buffer<T>) -> bool {
        let weight = buffer.weight();
        if !(self.has_room() && self.ring.exchange(buffer)) {
            // Ordering: it carries no data, and the fence in `ask` has made it fresh.
            if self.shared.is_unwanted.load(Ordering::Relaxed) {
                buffer.clear(0);
                return true;
            }
            if weight >= self.buffer_size() {
                self.allowance.use_up(self.allowance.current());
            }
            return false;
        }
        self.weights.push_back(weight);
        self.load += weight as u128;
        self.traffic.sent.count(weight);
        self.allowance.go_on(self.shared.wake_reader());
        true
    }
}

pub struct Receiving<T: ?Sized + Data> {
    ring: spsc::Consumer<Buffer<T>>,
    shared: Arc<Shared>,
    traffic: std::sync::Arc<Traffic>,
    /// The most memory that each part of an emptied buffer keeps for its next use.
    pub bytes_to_keep: usize,
}

impl<T: ?Sized + Data> Receiving<T> {
    /// Names the task to resume, before the first attempt to receive.
    pub fn open(&mut self, task: &TaskHandle) {
        let reader = || Reader { task: task.clone(), traffic: self.traffic.clone() }.into();
        self.shared.reader.get_or_init(reader);
        // A writer that is held up already can now say by whom.
        self.shared.wake_writer();
    }

    /// Fills the empty `buffer`. If there is nothing, the task is resumed when that may change.
    pub fn receive(&mut self, buffer: &mut Buffer<T>) -> bool {
        let received = self.ring.exchange(buffer) || {
            self.shared.wants_data.ask();
            self.ring.exchange(buffer)
        };
        if received {
            self.traffic.taken.count(buffer.weight());
            // Ordering: this has a fence, which pairs with that in `Reader::is_starved`.
            self.shared.wake_writer();
        }
        self.traffic.is_starved.set((!received).into());
        received
    }

    pub fn gauge(&self) -> std::sync::Arc<dyn Gauge> {
        self.traffic.clone()
    }

    pub fn discard_the_rest(&mut self) {
        // Ordering: this end is dropped next, and the fence in that `wake_writer` publishes it.
        self.shared.is_unwanted.store(true, Ordering::Relaxed);
        self.traffic.is_left.set(1);
    }
}

impl<T: ?Sized + Data> Drop for Receiving<T> {
    /// Releases the unread records now, as the writer may live much longer.
    fn drop(&mut self) {
        for _ in 0..self.ring.capacity() {
            if !self.ring.exchange(&mut Buffer::default()) {
                break;
            }
        }
        // A task that has finished may be waiting only to send a barrier that nobody needs.
        self.shared.wake_writer();
    }
}
