//! Feeds of byte records.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::raw::RawFeed;
use crate::error::check_range;
use crate::mailbox::{Context, Control, Sender, State};
use crate::ring::feed::Records;
use crate::wait::give_way;
use crate::{ErrorKind, Outcome, Refused, Result};

/// A [`Feed`](crate::mailbox::Feed) of records of any length, in a ring that is bounded by bytes.
///
/// **Order holds within a feed, but not between two feeds, nor between a feed and mail.**
///
/// A record takes 8 bytes, plus its length rounded up to a multiple of 8. One that would not fit
/// the empty ring is `TooLarge`.
#[derive(Debug)]
pub struct ByteFeed(RawFeed);

impl<S: State + ?Sized> Sender<S> {
    /// Opens a [`ByteFeed`] of `capacity` bytes, as [`feed`](Self::feed) opens one of values.
    ///
    /// # Errors
    /// `InvalidArgument` below 8 or above [`MAX_FEED_BYTES`](crate::mailbox::MAX_FEED_BYTES);
    /// `OutOfMemory`; `Closed`.
    pub fn byte_feed<R: Outcome>(
        &self,
        capacity: usize,
        mut handler: impl FnMut(&mut S::Target<'_>, &mut Context<S>, Records<'_>) -> R + Send + 'static,
    ) -> Result<ByteFeed> {
        RawFeed::of_records(self, capacity, move |state, cx, records| {
            handler(state, cx, records).into_result()
        })
        .map(ByteFeed)
    }
}

impl ByteFeed {
    /// Pushes a copy of `record`, waiting for room for as long as it takes.
    #[inline(always)]
    pub fn push(&mut self, record: &[u8]) -> Result<()> {
        self.push_timeout(record, Duration::MAX)
    }

    /// Pushes a copy of `record` if there is room now.
    #[inline(always)]
    pub fn try_push(&mut self, record: &[u8]) -> Result<()> {
        self.push_timeout(record, Duration::ZERO)
    }

    /// Pushes a copy of `record`, waiting up to `timeout` for room.
    #[inline(always)]
    pub fn push_timeout(&mut self, record: &[u8], timeout: Duration) -> Result<()> {
        // SAFETY: this is a feed of records.
        unsafe { self.0.push_record(record, timeout) }.map_err(|kind| self.0.explain(kind))
    }

    /// Pushes a copy of `record` when there is room, as a future for any runtime.
    pub async fn push_async(&mut self, record: &[u8]) -> Result<()> {
        give_way().await;
        loop {
            match self.try_push(record) {
                Err(error) if error.kind() == ErrorKind::Full => self.room(record.len()).await?,
                outcome => return outcome,
            }
        }
    }

    /// As [`Feed::room`](crate::mailbox::Feed::room), for one record of `len` bytes.
    pub fn room(&self, len: usize) -> impl Future<Output = Result<()>> + Send + use<> {
        self.0.room(len)
    }

    /// Pushes a copy of each of `records`, waiting up to `timeout` in all for room.
    ///
    /// # Errors
    /// The refusal holds how many were accepted, which are always the first.
    #[inline]
    pub fn push_all(
        &mut self,
        records: impl IntoIterator<Item: AsRef<[u8]>>,
        timeout: Duration,
    ) -> Result<(), Refused<usize>> {
        // SAFETY: this is a feed of records.
        unsafe { self.0.push_records(records, timeout) }
    }

    /// Waits up to `timeout` for room for a record of up to `len` bytes, to be filled in place.
    #[inline]
    pub fn reserve(&mut self, len: usize, timeout: Duration) -> Result<RecordReservation<'_>> {
        let first = self.0.reserve_record(len, timeout).map_err(|kind| self.0.explain(kind))?;
        let bytes = std::ptr::slice_from_raw_parts_mut(first, len);
        Ok(RecordReservation { feed: self, bytes })
    }

    /// The mailbox's control handle.
    pub fn control(&self) -> &Control {
        self.0.control()
    }
}

/// Room for one record, which is filled through `DerefMut`. It starts with whatever this feed held
/// there before. Dropping it pushes nothing.
#[must_use = "a reservation that is dropped pushes nothing"]
#[derive(Debug)]
pub struct RecordReservation<'a> {
    feed: &'a mut ByteFeed,
    bytes: *mut [u8],
}

impl RecordReservation<'_> {
    /// Pushes the first `len` bytes as a record.
    ///
    /// # Errors
    /// `Closed`; `InvalidArgument` for more than were reserved.
    #[inline]
    pub fn commit(self, len: usize) -> Result<()> {
        check_range("the length to commit", len, 0, self.bytes.len())?;
        // SAFETY: this is a feed of records, and the bytes were reserved.
        Ok(unsafe { self.feed.0.commit_record(len) }?)
    }
}

impl Deref for RecordReservation<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the ring starts zeroed and only ever gets bytes, and these are the reservation's
        // while it borrows the feed.
        unsafe { &*self.bytes }
    }
}

impl DerefMut for RecordReservation<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { &mut *self.bytes }
    }
}
