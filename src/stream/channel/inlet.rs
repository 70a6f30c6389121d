//! The inlet: a channel into a chain from the host's own threads.

use std::time::Duration;

use super::buffer::MARK_WEIGHT;
use super::inlet_queue::{Queue, QueueReader, queue};
use super::pushed::{self, LONGEST_IN_NOTE, MARKS, RECORD};
use crate::error::{check_range, on_drop};
use crate::os::LazyDeadline;
use crate::stream::chain::{MAX_BUFFERS, MAX_BYTES, check_drain_time};
use crate::stream::record::{Data, Item, Mark, Meta, RECORD_OVERHEAD};
use crate::sync::Arc;
use crate::{ErrorKind, Refused, Result};

/// The limits of an inlet. It is full when it reaches either.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InletOptions {
    /// How many pushes it holds, of a record each: 1 to 65,536, by default 1,000.
    pub capacity: usize,
    /// How many bytes it holds: up to 1 GiB, by default 1 MiB. The last push may go past this.
    pub bytes: usize,
    /// If this is set, it holds only about as many pushes as the task gets through in this time. By
    /// default it is `Duration::MAX`.
    pub drain_time: Duration,
}

impl Default for InletOptions {
    fn default() -> Self {
        Self { capacity: 1000, bytes: 1 << 20, drain_time: Duration::MAX }
    }
}

/// Pushes records into a chain, from any thread. Dropping the last clone ends the input, but if a
/// panic drops it, that counts as [`abandon`](Self::abandon).
///
/// A push takes no lock, so a thread that stalls in one holds up only the end of input.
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
pub struct Inlet<T: ?Sized + Data>(std::sync::Arc<EndOnDrop<T>>);

struct EndOnDrop<T: ?Sized + Data> {
    queue: Arc<Queue<T>>,
    has_failed: bool,
}

impl<T: ?Sized + Data> Drop for EndOnDrop<T> {
    fn drop(&mut self) {
        if self.has_failed || std::thread::panicking() {
            self.queue.abandon();
        } else {
            self.queue.close();
        }
    }
}

// A push that panics is dropped whole.
impl<T: ?Sized + Data> std::panic::UnwindSafe for Inlet<T> {}
impl<T: ?Sized + Data> std::panic::RefUnwindSafe for Inlet<T> {}

impl<T: ?Sized + Data> Inlet<T> {
    pub(crate) fn new(options: &InletOptions) -> Result<(Self, QueueReader<T>)> {
        check_range("an inlet's capacity", options.capacity, 1, MAX_BUFFERS)?;
        check_range("an inlet's size in bytes", options.bytes, 1, MAX_BYTES)?;
        check_drain_time(options.drain_time)?;
        let reader = queue(options.capacity, options.bytes, options.drain_time)?;
        Ok((Self(EndOnDrop { queue: reader.queue.clone(), has_failed: false }.into()), reader))
    }

    #[inline(always)]
    fn queue(&self) -> &Queue<T> {
        &self.0.queue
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
    #[inline(always)]
    pub fn push_with<'a>(
        &self,
        record: Item<'a, T>,
        meta: Meta,
        position: Option<u64>,
        timeout: Duration,
    ) -> Result<(), Refused<Item<'a, T>>> {
        self.store((record, meta, position), timeout)?;
        self.queue().wake_task();
        Ok(())
    }

    /// Pushes records in turn, each as [`push_with`](Self::push_with) does, but wakes the task only at
    /// the end or before a wait. Each takes a place of the capacity, and other threads' records may come
    /// between them. `timeout` is for them all.
    ///
    /// The first that is refused comes back, and the rest stay in the iterator.
    pub fn push_many<'a>(
        &self,
        records: impl IntoIterator<Item = (Item<'a, T>, Meta, Option<u64>)>,
        timeout: Duration,
    ) -> Result<(), Refused<Item<'a, T>>> {
        let (_wake, deadline) = (on_drop(|| self.queue().wake_task()), LazyDeadline::new(timeout));
        records.into_iter().try_for_each(|(record, meta, position)| {
            match self.store((record, meta, position), Duration::ZERO) {
                Err(Refused { kind: ErrorKind::Full, value }) => {
                    self.store((value, meta, position), deadline.remaining())
                }
                stored => stored,
            }
        })
    }

    /// Pushes a short record of bytes, if nothing is unusual, and says whether it did.
    #[inline(always)]
    pub(crate) fn push_plainly(
        &self,
        record: Item<'_, T>,
        meta: Meta,
        position: Option<u64>,
    ) -> bool {
        let queue = self.queue();
        let is_stored = self.store_plainly(&record, &meta, position);
        if is_stored {
            queue.wake_task();
        }
        is_stored
    }

    #[inline(always)]
    fn store_plainly(&self, record: &Item<'_, T>, meta: &Meta, position: Option<u64>) -> bool {
        let Some(bytes) = Self::for_note(record) else { return false };
        self.queue().pushes.send_plainly(
            (T::weigh(record) + RECORD_OVERHEAD) as u8,
            #[inline(always)]
            |note| {
                pushed::set_meta(note, meta, position);
                pushed::set_bytes(note, bytes);
            },
        )
    }

    #[inline(always)]
    fn for_note<'a>(record: &'a Item<'_, T>) -> Option<&'a [u8]> {
        T::as_bytes(record).filter(|bytes| bytes.len() <= LONGEST_IN_NOTE)
    }

    #[inline(always)]
    fn store<'a>(
        &self,
        (record, meta, position): (Item<'a, T>, Meta, Option<u64>),
        timeout: Duration,
    ) -> Result<(), Refused<Item<'a, T>>> {
        if self.store_plainly(&record, &meta, position) {
            return Ok(());
        }
        let weight = |size: usize| size.saturating_add(RECORD_OVERHEAD);
        let mut size = T::weigh(&record);
        let mut push = match self.queue().admit(weight(size), timeout) {
            Ok(push) => push,
            Err(kind) => return Err(Refused { kind, value: record }),
        };
        let (note, place) = push.place();
        pushed::set_meta(note, &meta, position);
        if let Some(bytes) = Self::for_note(&record) {
            pushed::set_bytes(note, bytes);
        } else if T::reserve(&mut place.record, &record) {
            pushed::set_kind(note, RECORD);
            size = T::store(&mut place.record, record);
        } else {
            return Err(Refused { kind: ErrorKind::OutOfMemory, value: record });
        }
        push.send(weight(size));
        Ok(())
    }

    /// Pushes a watermark, in line with the records.
    pub fn push_watermark(&self, time: i64, timeout: Duration) -> Result<()> {
        self.send_marks([Some(Mark::Idle(false)), Some(Mark::Watermark(time))], timeout)
    }

    /// Says that the inlet has nothing for now and should hold back no watermark, or undoes that.
    /// A record or a watermark undoes it too.
    pub fn push_idle(&self, idle: bool, timeout: Duration) -> Result<()> {
        self.send_marks([Some(Mark::Idle(idle)), None], timeout)
    }

    /// Ends the input, for every clone. What was accepted is still processed, and later pushes are
    /// refused with `Closed`. It does not wait for room.
    pub fn end(&self) {
        self.queue().close();
    }

    /// Drops this clone after a failure. If it is the last, and the input has not ended, the task is
    /// cancelled, so that it does not finish and commit as if the input were complete.
    pub fn abandon(self) {
        if let Some(mut last) = std::sync::Arc::into_inner(self.0) {
            last.has_failed = true;
        }
    }

    fn send_marks(&self, marks: [Option<Mark>; 2], timeout: Duration) -> Result<()> {
        let weight = marks.iter().flatten().count() * MARK_WEIGHT;
        let mut push = self.queue().admit(weight, timeout)?;
        let (note, place) = push.place();
        pushed::set_kind(note, MARKS);
        place.marks = marks;
        push.send(weight);
        self.queue().wake_task();
        Ok(())
    }
}

impl<T: ?Sized + Data> Clone for Inlet<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
