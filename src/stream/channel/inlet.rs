//! The inlet: a channel into a chain from the host's own threads.

use std::time::Duration;

use super::buffer::Buffer;
use super::input_port::Receiver;
use super::pipe::{Receiving, Sending, Shared, pipe};
use crate::error::check_range;
use crate::os::Deadline;
use crate::stream::chain::{MAX_BUFFERS, MAX_BYTES};
use crate::stream::control::TaskHandle;
use crate::stream::record::{Data, Item, Mark, Meta};
use crate::sync::{self, Arc, Mutex};
use crate::{ErrorKind, Refused, Result};

/// The limits of an inlet. It is full when it reaches either.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InletOptions {
    /// How many pushes it holds: 1 to 65,536, by default 64.
    pub capacity: usize,
    /// How many bytes it holds: up to 1 GiB, by default 1 MiB. The last push may go past this.
    pub bytes: usize,
}

impl Default for InletOptions {
    fn default() -> Self {
        Self { capacity: 64, bytes: 1 << 20 }
    }
}

/// Pushes records into a chain, from any thread. Dropping the last clone ends the input.
///
/// Threads that push take turns under a lock, which the task does not need in order to read.
/// A push that has to wait on the task's own thread is refused with `WrongThread`.
///
/// ```
/// use corepost::stream::{Chain, InletOptions};
///
/// let (inlet, chain) = Chain::inlet::<str>("lines", &InletOptions::default())?;
/// let task = chain.sink(|line| assert_eq!(line, "hello")).build()?;
/// std::thread::spawn(move || inlet.push("hello").unwrap());
/// task.run()?;
/// # Ok::<(), corepost::Error>(())
/// ```
pub struct Inlet<T: ?Sized + Data> {
    sending_end: std::sync::Arc<SendingEnd<T>>,
    shared: Arc<Shared>,
}

/// The channel's sending end, with the buffer that the next push travels in.
struct SendingEnd<T: ?Sized + Data>(Mutex<(Sending<T>, Buffer<T>)>);

impl<T: ?Sized + Data> SendingEnd<T> {
    fn close(&self) {
        let channel = &mut sync::lock(&self.0).0;
        channel.end();
        channel.shared.room.notify_all();
    }
}

impl<T: ?Sized + Data> Drop for SendingEnd<T> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<T: ?Sized + Data> Inlet<T> {
    pub(crate) fn new(options: &InletOptions) -> Result<(Self, impl Receiver<T> + use<T>)> {
        check_range("an inlet's capacity", options.capacity, 1, MAX_BUFFERS)?;
        check_range("an inlet's size in bytes", options.bytes, 1, MAX_BYTES)?;
        let (sending, receiving) = pipe(options.capacity, options.bytes)?;
        let shared = sending.shared.clone();
        let sending_end = std::sync::Arc::new(SendingEnd(Mutex::new((sending, Buffer::default()))));
        let weak = std::sync::Arc::downgrade(&sending_end);
        let end = move || weak.upgrade().iter().for_each(|sending_end| sending_end.close());
        Ok((Self { sending_end, shared }, InletReceiver(receiving, end)))
    }

    /// Pushes a record, waiting for room.
    pub fn push<'a>(&self, record: Item<'a, T>) -> Result<(), Refused<Item<'a, T>>> {
        self.push_with(record, Meta::NONE, None, Duration::MAX)
    }

    /// Pushes a record if there is room now.
    pub fn try_push<'a>(&self, record: Item<'a, T>) -> Result<(), Refused<Item<'a, T>>> {
        self.push_with(record, Meta::NONE, None, Duration::ZERO)
    }

    /// Pushes a record with a timestamp and key hash, waiting for room for at most `timeout`.
    ///
    /// A checkpoint holds the `position` of the last record processed that had one, which tells the
    /// host where to replay from.
    pub fn push_with<'a>(
        &self,
        record: Item<'a, T>,
        meta: Meta,
        position: Option<u64>,
        timeout: Duration,
    ) -> Result<(), Refused<Item<'a, T>>> {
        self.send(record, timeout, |buffer, record| {
            if !buffer.reserve(&record, &meta) {
                return Err(record);
            }
            buffer.store(record, &meta);
            buffer.position = position;
            Ok(())
        })
    }

    /// Pushes a watermark, in line with the records.
    pub fn push_watermark(&self, time: i64, timeout: Duration) -> Result<()> {
        self.send_marks(&[Mark::Idle(false), Mark::Watermark(time)], timeout)
    }

    /// Says that the inlet has nothing for now and should hold back no watermark, or undoes that.
    /// A watermark undoes it too.
    pub fn push_idle(&self, idle: bool, timeout: Duration) -> Result<()> {
        self.send_marks(&[Mark::Idle(idle)], timeout)
    }

    /// Ends the input, for every clone. What was accepted is still processed, and later pushes are
    /// refused with `Closed`. It does not wait for room.
    pub fn end(&self) {
        self.sending_end.close();
    }

    fn send_marks(&self, marks: &[Mark], timeout: Duration) -> Result<()> {
        Ok(self.send((), timeout, |buffer, ()| {
            marks.iter().try_for_each(|&mark| buffer.mark(mark)).map_err(|_| buffer.clear())
        })?)
    }

    /// Sends a buffer that `fill` has put `value` in. That hands it back if there is no memory.
    fn send<V>(
        &self,
        value: V,
        timeout: Duration,
        fill: impl Fn(&mut Buffer<T>, V) -> Result<(), V>,
    ) -> Result<(), Refused<V>> {
        let mut value = Some(value);
        let mut attempt = || {
            let (channel, buffer) = &mut *sync::lock(&self.sending_end.0);
            if channel.is_closed() {
                return Some(Err(ErrorKind::Closed));
            }
            value = fill(buffer, value.take_if(|_| channel.has_room())?).err();
            if value.is_some() {
                return Some(Err(ErrorKind::OutOfMemory));
            }
            assert!(channel.send(buffer), "only the holder of the lock takes room");
            Some(Ok(()))
        };
        let answer = attempt().unwrap_or_else(|| {
            if timeout.is_zero() {
                Err(ErrorKind::Full)
            } else if self.shared.reader.get().is_some_and(|task| task.is_own_thread()) {
                Err(ErrorKind::WrongThread)
            } else {
                let answer = self.shared.room.wait_until(Deadline::after(timeout), attempt);
                answer.and_then(|pushed| pushed)
            }
        });
        answer.map_err(|kind| Refused { kind, value: value.expect("only a success takes it") })
    }
}

impl<T: ?Sized + Data> Clone for Inlet<T> {
    fn clone(&self) -> Self {
        Self { sending_end: self.sending_end.clone(), shared: self.shared.clone() }
    }
}

/// The channel's receiving end, and what ends the inlet.
struct InletReceiver<T: ?Sized + Data, F>(Receiving<T>, F);

impl<T: ?Sized + Data, F: Fn() + Send + 'static> Receiver<T> for InletReceiver<T, F> {
    fn open(&mut self, task: &TaskHandle) {
        self.0.open(task);
    }

    fn receive(&mut self, buffer: &mut Buffer<T>) -> bool {
        self.0.receive(buffer)
    }

    fn has_ended(&mut self) -> bool {
        self.0.has_ended()
    }

    fn stop(&mut self) {
        self.1();
    }
}
