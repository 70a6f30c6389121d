//! One channel: a ring of recycled buffers, and the wake-ups of its two ends.

use std::collections::VecDeque;

use super::buffer::Buffer;
use super::input_port::Receiver;
use super::wake_request::WakeRequest;
use crate::Result;
use crate::mailbox::Signal;
use crate::ring::spsc;
use crate::stream::chain::ChannelOptions;
use crate::stream::control::TaskHandle;
use crate::stream::memory::{HEADROOM, check_available, try_with_capacity};
use crate::stream::record::Data;
use crate::sync::{Arc, OnceLock};

/// A channel that is full at so many buffers, or when they first weigh as much as that many full ones.
pub fn pipe<T: ?Sized + Data>(options: &ChannelOptions) -> Result<(Sending<T>, Receiving<T>)> {
    let &ChannelOptions { buffers, buffer_size, overdraft, .. } = options;
    let weights = try_with_capacity(buffers + 1)?.into();
    let (producer, consumer) = spsc::ring(buffers)?;
    check_available(HEADROOM)?;
    let shared = Arc::new(Shared {
        reader: OnceLock::new(),
        writer: OnceLock::new(),
        wants_data: WakeRequest::new(),
        wants_room: WakeRequest::new(),
    });
    let sending = Sending {
        ring: producer,
        weights,
        load: 0,
        limit: buffers * buffer_size,
        shared: shared.clone(),
    };
    // A column of a buffer doubles as it grows, and can take 8 bytes for a record that weighs 4.
    let bytes_to_keep = 4 * (buffer_size + overdraft);
    Ok((sending, Receiving { ring: consumer, shared, bytes_to_keep }))
}

struct Shared {
    /// Set before the first attempt to receive.
    reader: OnceLock<TaskHandle>,
    /// Set before the first attempt to send.
    writer: OnceLock<Signal>,
    wants_data: WakeRequest,
    wants_room: WakeRequest,
}

impl Shared {
    fn wake_reader(&self) {
        if self.wants_data.take() {
            self.reader.get().expect("a reader is named before it asks").control().resume();
        }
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
    limit: usize,
    shared: Arc<Shared>,
}

impl<T: ?Sized + Data> Sending<T> {
    /// Names the signal to raise when there is room again.
    pub fn open(&mut self, has_room: &Signal) {
        self.shared.writer.get_or_init(|| has_room.clone());
    }

    /// Whether [`send`](Self::send) would work. If not, the writer is woken when that may change.
    fn has_room(&mut self) -> bool {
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
}

pub struct Receiving<T: ?Sized + Data> {
    ring: spsc::Consumer<Buffer<T>>,
    shared: Arc<Shared>,
    bytes_to_keep: usize,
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

    /// The writer ends its input with a mark instead.
    fn has_ended(&mut self) -> bool {
        false
    }

    fn bytes_to_keep(&self) -> usize {
        self.bytes_to_keep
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
