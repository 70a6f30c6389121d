//! The writing end of any feed, in bytes: wait for room, publish, and do the duty that follows.

#![allow(unsafe_code)]

use std::future::poll_fn;
use std::pin::pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use crate::error::check_range;
use crate::mailbox::callbacks::SliceHandler;
use crate::mailbox::inbox::OpenFeed;
use crate::mailbox::observe::FeedMeter;
use crate::mailbox::shared::{Notice, Shared, request};
use crate::mailbox::{Context, Control, MAX_FEED_BYTES, Sender, State};
use crate::os::{Deadline, LazyDeadline};
use crate::ring::feed::Records;
use crate::ring::feed::{Duty, FeedWriter, RECORD_HEADER, RECORDS, feed_ring, record_size};
use crate::sync::unreported::AtomicBool;
use crate::sync::{Ordering, fence};
use crate::wait::give_way;
use crate::{Error, ErrorKind, Refused, Result};

/// A feed's writer with its type erased, for the typed feeds and the C interface.
///
/// It begins with the words that the C header's inline push uses.
#[repr(C)]
pub struct RawFeed {
    /// The hub's flag, which `control` keeps alive.
    refusing: NonNull<AtomicBool>,
    writer: FeedWriter,
    notice: Arc<Notice>,
    number: usize,
    floor: u16,
    meter: Arc<FeedMeter>,
    control: Control,
}

// SAFETY: the pointer leads to an atomic that this keeps alive.
unsafe impl Send for RawFeed {}
// SAFETY: as above.
unsafe impl Sync for RawFeed {}

impl RawFeed {
    /// A feed of `capacity` values of `value_size` bytes. The handler gets the first value's
    /// address and their number.
    pub fn of_values<S: State + ?Sized>(
        sender: &Sender<S>,
        value_size: usize,
        capacity: usize,
        mut handler: impl FnMut(&mut S::Target<'_>, &mut Context<S>, *const u8, usize) -> Result<()>
        + Send
        + 'static,
    ) -> Result<Self> {
        check_range("the size of a feed's values", value_size, 1, MAX_FEED_BYTES)?;
        check_range("the capacity of this feed", capacity, 1, MAX_FEED_BYTES / value_size)?;
        let handler: SliceHandler<S> =
            Box::new(move |state, cx, slice| handler(state, cx, slice.first, slice.extent().count));
        Self::open(sender, capacity * value_size, value_size, handler)
    }

    /// A feed of records that take at most `capacity` bytes in all.
    pub fn of_records<S: State + ?Sized>(
        sender: &Sender<S>,
        capacity: usize,
        mut handler: impl FnMut(&mut S::Target<'_>, &mut Context<S>, Records<'_>) -> Result<()>
        + Send
        + 'static,
    ) -> Result<Self> {
        check_range("the capacity of a byte feed", capacity, RECORD_HEADER, MAX_FEED_BYTES)?;
        let handler: SliceHandler<S> =
            Box::new(move |state, cx, slice| handler(state, cx, slice.records()));
        Self::open(sender, capacity - capacity % RECORD_HEADER, RECORDS, handler)
    }

    fn open<S: State + ?Sized>(
        sender: &Sender<S>,
        size: usize,
        value_size: usize,
        handler: SliceHandler<S>,
    ) -> Result<Self> {
        let control = sender.control().clone();
        let hub = &control.0.feeds;
        let (mut writer, reader) = feed_ring(size, value_size)?;
        let (class, floor, number) = (sender.class(), sender.floor(), hub.enrol());
        let meter =
            Arc::new(FeedMeter::new(&writer, class, number, control.meters().sample_every)?);
        meter.before_push(&mut writer, 0);
        control.meters().add(meter.clone());
        let open = OpenFeed { reader, handler, size, class, floor, number, meter: meter.clone() };
        let (refusing, notice) = (NonNull::from(&hub.refusing), Notice::new(Box::new(open)));
        let feed = Self { refusing, writer, notice, number, floor, meter, control };
        if feed.admission() == Err(ErrorKind::Closed) || !feed.announce() {
            // Dropped here, as the feed's own end must not send it to the owner after all.
            drop(feed.notice.take_newcomer());
            return Err(ErrorKind::Closed.into());
        }
        Ok(feed)
    }

    /// The mailbox's control handle.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// The size of each value, or `None` for a feed of records.
    pub fn value_size(&self) -> Option<usize> {
        Some(self.writer.value_size()).filter(|&size| size != RECORDS)
    }

    /// How many bytes have been pushed, headers included.
    pub fn position(&self) -> u64 {
        self.writer.position()
    }

    /// A refusal as an error, which for `TooLarge` names the limit.
    #[cold]
    pub fn explain(&self, kind: ErrorKind) -> Error {
        let size = self.writer.size();
        match (kind, self.value_size()) {
            (ErrorKind::TooLarge, Some(value)) => {
                Error::new(kind, format!("the feed holds only {} values", size / value))
            }
            (ErrorKind::TooLarge, None) => Error::new(
                kind,
                format!("a record of this feed has at most {} bytes", size - RECORD_HEADER),
            ),
            _ => kind.into(),
        }
    }

    #[inline(always)]
    fn is_refusing(&self) -> bool {
        // SAFETY: `control` keeps it alive.
        // Ordering: it carries no data.
        unsafe { self.refusing.as_ref() }.load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn admission(&self) -> Result<(), ErrorKind> {
        if self.is_refusing() { admission(&self.control.0, self.floor) } else { Ok(()) }
    }

    /// Waits up to `timeout` until `bytes`, at most `isize::MAX`, can be written at the result.
    #[inline(always)]
    pub(crate) fn reserve(
        &mut self,
        bytes: usize,
        timeout: Duration,
    ) -> Result<*mut u8, ErrorKind> {
        if !self.writer.has_plain_room(bytes) || self.is_refusing() {
            self.wait_for_room(bytes, timeout)?;
        }
        Ok(self.writer.next())
    }

    #[cold]
    #[inline(never)]
    fn wait_for_room(&mut self, bytes: usize, timeout: Duration) -> Result<(), ErrorKind> {
        if bytes > self.writer.size() {
            return Err(ErrorKind::TooLarge);
        }
        let (shared, floor, writer) = (&*self.control.0, self.floor, &mut self.writer);
        let mut settled = || match admission(shared, floor) {
            Ok(()) => (writer.find_room() >= bytes).then_some(Ok(())),
            Err(ErrorKind::Full) => None,
            refused => Some(refused),
        };
        match settled() {
            Some(outcome) => outcome?,
            None if timeout.is_zero() || self.control.is_owner() => return Err(ErrorKind::Full),
            None => {
                let _blocked = self.meter.queue.blocked.start();
                let (room, owner) = (shared.feeds.room(self.number), self.control.party().into());
                room.wait_for(Some(owner), Deadline::after(timeout), settled)??;
            }
        }
        self.meter.before_push(&mut self.writer, bytes);
        Ok(())
    }

    /// A future that waits until `length` values, or a record of `length` bytes, can be pushed.
    pub fn room(&self, length: usize) -> impl Future<Output = Result<()>> + Send + use<> {
        let length = length.min(MAX_FEED_BYTES + 1);
        let bytes =
            self.value_size().map_or(record_size(length), |size| size.saturating_mul(length));
        let test = match bytes <= self.writer.size() {
            true => Ok(self.writer.room_test(bytes)),
            false => Err(self.explain(ErrorKind::TooLarge)),
        };
        let (control, notice) = (self.control.clone(), self.notice.clone());
        let (meter, floor) = (self.meter.clone(), self.floor);
        async move {
            give_way().await;
            let (has_room, shared) = (test?, &*control.0);
            if admission(shared, floor).is_ok() && has_room() {
                return Ok(());
            }
            let _blocked = meter.queue.blocked.start();
            let is_closed = || (admission(shared, floor) == Err(ErrorKind::Closed)).then_some(());
            let mut refusal = pin!(shared.feeds.refused.until(is_closed));
            let mut room = pin!(notice.futures.until(bytes as u32, || has_room().then_some(())));
            let first = poll_fn(|task| match refusal.as_mut().poll(task) {
                Poll::Ready(refused) => Poll::Ready(refused.and(Err(ErrorKind::Closed))),
                Poll::Pending => room.as_mut().poll(task),
            });
            first.await?;
            let is_decided =
                || Some(admission(shared, floor)).filter(|it| *it != Err(ErrorKind::Full));
            Ok(shared.feeds.refused.until(is_decided).await??)
        }
    }

    /// Waits up to `timeout` until `count` values can be written at the result.
    #[inline]
    pub fn reserve_values(&mut self, count: usize, timeout: Duration) -> Result<*mut u8> {
        let bytes = count.saturating_mul(self.writer.value_size()).min(MAX_FEED_BYTES + 1);
        self.reserve(bytes, timeout).map_err(|kind| self.explain(kind))
    }

    /// Pushes the first `bytes` of what was reserved.
    ///
    /// # Safety
    /// At least that many were reserved since the last push, and they hold whole values.
    #[inline(always)]
    pub unsafe fn commit(&mut self, bytes: usize) -> Result<(), ErrorKind> {
        self.admission()?;
        // SAFETY: the caller's promise.
        unsafe {
            self.writer.fold_spill(bytes);
            self.publish(bytes)
        }
    }

    /// # Safety
    /// As for [`commit`](Self::commit), and nothing is in the spill that must be folded.
    #[inline(always)]
    pub(crate) unsafe fn publish(&mut self, bytes: usize) -> Result<(), ErrorKind> {
        // SAFETY: the caller's promise.
        if unsafe { self.writer.publish(bytes) } { self.do_duty() } else { Ok(()) }
    }

    /// Ends a push that the owner is not sure to notice. It is `Closed` if it came too late, and `Full` if it
    /// was taken back because the owner has just stopped admitting it.
    #[cold]
    #[inline(never)]
    pub fn do_duty(&mut self) -> Result<(), ErrorKind> {
        // Ordering: pairs with the fence in `ServedFeed::rest`, `Readers::pause_below` and `Readers::seal`.
        fence(Ordering::SeqCst);
        if !self.writer.pass_pause() {
            return Err(ErrorKind::Full);
        } else if self.writer.has_duty(Duty::Announce) {
            // If the list is sealed, the feed is about to be, and the owner will see the values.
            self.announce();
        } else if self.writer.has_duty(Duty::Sealed) && !self.writer.close() {
            return Err(ErrorKind::Closed);
        }
        Ok(())
    }

    fn announce(&self) -> bool {
        let listed = self.control.0.feeds.list(&self.notice);
        self.control.0.request(request::FEEDS);
        listed
    }

    /// Pushes `count` values, in as few pieces as there is room for. A refusal holds how many
    /// were accepted.
    ///
    /// # Safety
    /// This is a feed of values, and that many of them lie at `first`.
    #[inline]
    pub unsafe fn push_values(
        &mut self,
        first: *const u8,
        count: usize,
        timeout: Duration,
    ) -> Result<(), Refused<usize>> {
        let (size, deadline) = (self.writer.value_size(), LazyDeadline::new(timeout));
        let (mut done, total) = (0, count * size);
        while done < total {
            let refused = |kind| Refused { kind, value: done / size };
            if !self.writer.has_plain_room(size) || self.is_refusing() {
                self.wait_for_room(size, deadline.remaining()).map_err(refused)?;
            }
            // The plain room is a whole number of values, as the ring's size is.
            let bytes = self.writer.plain_room().min(total - done);
            // SAFETY: the caller lends the values, and there is room for these without a spill.
            unsafe {
                self.writer.next().copy_from_nonoverlapping(first.add(done), bytes);
                match self.publish(bytes) {
                    Err(ErrorKind::Full) if !timeout.is_zero() => continue,
                    published => published.map_err(refused)?,
                }
            }
            done += bytes;
        }
        Ok(())
    }

    /// Waits up to `timeout` until a record of `len` bytes can be written at the result.
    #[inline(always)]
    pub fn reserve_record(&mut self, len: usize, timeout: Duration) -> Result<*mut u8, ErrorKind> {
        let header = self.reserve(record_size(len.min(MAX_FEED_BYTES)), timeout)?;
        Ok(header.wrapping_add(RECORD_HEADER))
    }

    /// Pushes the first `len` bytes of the record that was reserved.
    ///
    /// # Safety
    /// This is a feed of records, and at least that many were reserved since the last push.
    #[inline(always)]
    pub unsafe fn commit_record(&mut self, len: usize) -> Result<(), ErrorKind> {
        // SAFETY: the caller's promise.
        unsafe { self.commit(self.write_header(len)) }
    }

    /// Returns the room that the record takes.
    ///
    /// # Safety
    /// As for [`commit_record`](Self::commit_record).
    #[inline(always)]
    unsafe fn write_header(&self, len: usize) -> usize {
        // SAFETY: the caller's promise; a record starts at a multiple of 8.
        unsafe { self.writer.next().cast::<u64>().write(len as u64) };
        record_size(len)
    }

    /// Pushes a copy of `record`.
    ///
    /// # Safety
    /// This is a feed of records.
    #[inline(always)]
    pub unsafe fn push_record(
        &mut self,
        record: &[u8],
        timeout: Duration,
    ) -> Result<(), ErrorKind> {
        loop {
            let to = self.reserve_record(record.len(), timeout)?;
            // SAFETY: that many bytes have just been reserved, and a record is never folded.
            match unsafe {
                let bytes = self.write_header(record.len());
                to.copy_from_nonoverlapping(record.as_ptr(), record.len());
                self.publish(bytes)
            } {
                Err(ErrorKind::Full) if !timeout.is_zero() => {}
                pushed => return pushed,
            }
        }
    }

    /// Pushes a copy of each record. A refusal holds how many were accepted.
    ///
    /// # Safety
    /// This is a feed of records.
    #[inline]
    pub unsafe fn push_records(
        &mut self,
        records: impl IntoIterator<Item: AsRef<[u8]>>,
        timeout: Duration,
    ) -> Result<(), Refused<usize>> {
        let deadline = LazyDeadline::new(timeout);
        records.into_iter().enumerate().try_for_each(|(accepted, record)| {
            let record = record.as_ref();
            // SAFETY: the caller's promise.
            let mut push = |timeout| unsafe { self.push_record(record, timeout) };
            match push(Duration::ZERO) {
                Err(ErrorKind::Full) if !timeout.is_zero() => push(deadline.remaining()),
                pushed => pushed,
            }
            .map_err(|kind| Refused { kind, value: accepted })
        })
    }
}

fn admission(shared: &Shared, floor: u16) -> Result<(), ErrorKind> {
    // Ordering: it carries no data, and before a sleep the event's fence makes it fresh.
    if shared.feeds.refusing.load(Ordering::Relaxed) {
        shared.admission(floor, || false)
    } else {
        Ok(())
    }
}

impl Drop for RawFeed {
    fn drop(&mut self) {
        self.writer.close();
        // The owner drops the handler once it has run what was pushed.
        let _ = self.do_duty();
    }
}

impl std::fmt::Debug for RawFeed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RawFeed").field("bytes", &self.writer.size()).finish_non_exhaustive()
    }
}
