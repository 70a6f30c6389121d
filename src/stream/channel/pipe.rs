//! One channel: a ring of recycled buffers, and the wake-ups of its two ends.

use std::collections::VecDeque;

use super::buffer::Buffer;
use super::input_port::Receiver;
use crate::Result;
use crate::mailbox::{Event, Signal};
use crate::ring::spsc;
use crate::stream::control::TaskHandle;
use crate::stream::memory::{HEADROOM, check_available, try_with_capacity};
use crate::stream::record::Data;
use crate::sync::{Arc, AtomicBool, OnceLock, Ordering, fence};

/// A channel with room for `buffers` buffers, or for as many as first reach `weight` together.
pub fn pipe<T: ?Sized + Data>(buffers: usize, weight: usize) -> Result<(Sending<T>, Receiving<T>)> {
    let weights = try_with_capacity(buffers + 1)?.into();
    let (producer, consumer) = spsc::ring(buffers)?;
    check_available(HEADROOM)?;
    let shared = Arc::new(Shared {
        reader: OnceLock::new(),
        writer: OnceLock::new(),
        room: Event::new(),
        wants_data: WakeRequest::new(),
        wants_room: WakeRequest::new(),
        ended: AtomicBool::new(false),
        abandoned: AtomicBool::new(false),
    });
    let sending =
        Sending { ring: producer, weights, load: 0, limit: weight, shared: shared.clone() };
    Ok((sending, Receiving { ring: consumer, shared }))
}

pub struct Shared {
    /// Set before the first attempt to receive.
    pub reader: OnceLock<TaskHandle>,
    /// Set before the first attempt to send, unless host threads send and wait on `room`.
    writer: OnceLock<Signal>,
    pub room: Event,
    wants_data: WakeRequest,
    wants_room: WakeRequest,
    ended: AtomicBool,
    abandoned: AtomicBool,
}

impl Shared {
    fn wake_reader(&self) {
        if self.wants_data.answer() {
            self.reader.get().expect("a reader is named before it asks").control().resume();
        }
    }

    fn wake_writer(&self) {
        self.room.notify_all();
        if self.wants_room.answer()
            && let Some(has_room) = self.writer.get()
        {
            has_room.raise();
        }
    }
}

/// One end's request to be woken by the other's next move.
struct WakeRequest(AtomicBool);

impl WakeRequest {
    fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Makes the request. The caller then looks once more.
    fn ask(&self) {
        // Ordering: release pairs with the swap in `answer`, which then finds `Shared::reader` set.
        self.0.store(true, Ordering::Release);
        // Ordering: pairs with the fence in `answer`: that sees the request, or the look the move.
        fence(Ordering::SeqCst);
    }

    /// Called after a move: takes the request, if there is one.
    fn answer(&self) -> bool {
        // Ordering: pairs with the fence in `ask`.
        fence(Ordering::SeqCst);
        // Ordering: the load only spares a write; the swap pairs with the store in `ask`.
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Acquire)
    }
}

pub struct Sending<T: ?Sized + Data> {
    ring: spsc::Producer<Buffer<T>>,
    /// The weights of the buffers last known to be in the ring, oldest first, and their sum.
    weights: VecDeque<usize>,
    load: u128,
    limit: usize,
    pub shared: Arc<Shared>,
}

impl<T: ?Sized + Data> Sending<T> {
    /// Names the signal to raise when there is room again.
    pub fn open(&mut self, has_room: &Signal) {
        self.shared.writer.get_or_init(|| has_room.clone());
    }

    /// Whether [`send`](Self::send) would work. If not, the writer is woken when that may change.
    pub fn has_room(&mut self) -> bool {
        self.fits() || self.fits_now() || {
            self.shared.wants_room.ask();
            self.fits_now()
        }
    }

    fn fits(&self) -> bool {
        self.weights.len() < self.ring.capacity() && self.load < self.limit as u128
    }

    fn fits_now(&mut self) -> bool {
        let taken = self.weights.len() - self.ring.refresh();
        self.load -= self.weights.drain(..taken).map(|weight| weight as u128).sum::<u128>();
        self.fits()
    }

    /// Exchanges `buffer` for an empty one, if there is room.
    pub fn send(&mut self, buffer: &mut Buffer<T>) -> bool {
        let weight = buffer.weight();
        if !(self.has_room() && self.ring.exchange(buffer)) {
            return false;
        }
        self.weights.push_back(weight);
        self.load += weight as u128;
        self.shared.wake_reader();
        true
    }

    /// Says that nothing more will be sent, which takes no room.
    pub fn end(&mut self) {
        // Ordering: pairs with `Receiving::has_ended`, which then sees every buffer sent.
        self.shared.ended.store(true, Ordering::Release);
        self.shared.wake_reader();
    }

    /// Whether it has ended, or its reader has gone.
    pub fn is_closed(&self) -> bool {
        // Ordering: `ended` is this end's own, and a waiter learns of `abandoned` through `room`.
        self.shared.ended.load(Ordering::Relaxed) || self.shared.abandoned.load(Ordering::Relaxed)
    }
}

pub struct Receiving<T: ?Sized + Data> {
    ring: spsc::Consumer<Buffer<T>>,
    pub shared: Arc<Shared>,
}

impl<T: ?Sized + Data> Receiver<T> for Receiving<T> {
    fn open(&mut self, task: &TaskHandle) {
        self.shared.reader.get_or_init(|| task.clone());
    }

    fn receive(&mut self, buffer: &mut Buffer<T>) -> bool {
        let received = self.ring.exchange(buffer) || {
            self.shared.wants_data.ask();
            self.ring.exchange(buffer)
        };
        if received {
            self.shared.wake_writer();
        }
        received
    }

    fn has_ended(&mut self) -> bool {
        // Ordering: pairs with the store in `Sending::end`.
        self.shared.ended.load(Ordering::Acquire) && self.ring.is_empty()
    }
}

impl<T: ?Sized + Data> Drop for Receiving<T> {
    /// Releases the unread records now, as the writer may live much longer.
    fn drop(&mut self) {
        // Ordering: `notify_all` publishes it to those who wait.
        self.shared.abandoned.store(true, Ordering::Relaxed);
        self.shared.room.notify_all();
        for _ in 0..self.ring.capacity() {
            if !self.ring.exchange(&mut Buffer::default()) {
                break;
            }
        }
        // A task that has finished may be waiting only to send a barrier that nobody needs.
        self.shared.wake_writer();
    }
}
