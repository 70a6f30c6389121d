//! Feeds of values of one type.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::raw::RawFeed;
use crate::error::check_range;
use crate::mailbox::{Context, Control, Sender, State};
use crate::wait::give_way;
use crate::{ErrorKind, Outcome, Refused, Result};

/// Writes values into a ring of its own, which the owner hands to one handler in slices.
///
/// **Order holds within a feed, but not between two feeds, nor between a feed and mail.** In
/// return, a push is a copy and a plain store. All else is as for mail: the capacity is exact, each
/// accepted value is handled once, and a flush or a graceful stop covers it. A close drops the
/// values that are waiting.
///
/// A push that fails gives `Full` (the timeout is zero, or this is the owner thread), `TimedOut`,
/// `Closed`, or as for a [`Sender`] `Cancelled` or `Deadlock`. Dropping the feed ends it: the owner handles what was pushed, and drops the handler.
///
/// ```
/// use corepost::mailbox::{Mailbox, MailboxOptions};
///
/// let mut mailbox = Mailbox::<u64>::new(&MailboxOptions::default())?;
/// let add = |sum: &mut u64, _: &mut _, values: &[u64]| *sum += values.iter().sum::<u64>();
/// let mut feed = mailbox.sender().feed(1024, add)?;
/// std::thread::spawn(move || {
///     for n in 1..=100 {
///         feed.push(n).expect("the mailbox is open");
///     }
///     feed.control().quiesce();
/// });
///
/// let mut sum = 0;
/// mailbox.run(&mut sum)?;
/// assert_eq!(sum, 5050);
/// # Ok::<(), corepost::Error>(())
/// ```
#[derive(Debug)]
pub struct Feed<T> {
    raw: RawFeed,
    /// Below this address, every place in the ring holds a value.
    filled_to: usize,
    values: PhantomData<fn(T) -> T>,
}

impl<S: State + ?Sized> Sender<S> {
    /// Opens a [`Feed`] of exactly `capacity` values, in this sender's class and at its floor.
    ///
    /// `handler` runs on the owner thread, with from 1 to [`MAX_FEED_SLICE`](crate::mailbox::MAX_FEED_SLICE)
    /// values at a time. If it fails, that slice counts as handled, as a mail that fails has run.
    ///
    /// # Errors
    /// `InvalidArgument` if `T` is empty or aligned to more than 64, or the ring would be empty or
    /// above [`MAX_FEED_BYTES`](crate::mailbox::MAX_FEED_BYTES); `OutOfMemory`; `Closed`.
    pub fn feed<T: Copy + Send + 'static, R: Outcome>(
        &self,
        capacity: usize,
        mut handler: impl FnMut(&mut S::Target<'_>, &mut Context<S>, &[T]) -> R + Send + 'static,
    ) -> Result<Feed<T>> {
        check_range("the alignment of a feed's values", align_of::<T>(), 1, 64)?;
        let raw =
            RawFeed::of_values(self, size_of::<T>(), capacity, move |state, cx, first, count| {
                // SAFETY: only `Feed<T>` writes this ring, which is aligned to 64, and the values
                // stay until this returns.
                let values = unsafe { std::slice::from_raw_parts(first.cast(), count) };
                handler(state, cx, values).into_result()
            })?;
        Ok(Feed { raw, filled_to: 0, values: PhantomData })
    }
}

impl<T: Copy> Feed<T> {
    /// Pushes `value`, waiting for room for as long as it takes.
    #[inline(always)]
    pub fn push(&mut self, value: T) -> Result<(), Refused<T>> {
        self.push_timeout(value, Duration::MAX)
    }

    /// Pushes `value` if there is room now.
    #[inline(always)]
    pub fn try_push(&mut self, value: T) -> Result<(), Refused<T>> {
        self.push_timeout(value, Duration::ZERO)
    }

    /// Pushes `value`, waiting up to `timeout` for room.
    #[inline(always)]
    pub fn push_timeout(&mut self, value: T, timeout: Duration) -> Result<(), Refused<T>> {
        let refused = |kind| Refused { kind, value };
        loop {
            let to = self.raw.reserve(size_of::<T>(), timeout).map_err(refused)?;
            // SAFETY: there is room for one value, which never spills, as the ring holds whole ones.
            match unsafe {
                to.cast::<T>().write(value);
                self.raw.publish(size_of::<T>())
            } {
                Err(ErrorKind::Full) if !timeout.is_zero() => {}
                pushed => return pushed.map_err(refused),
            }
        }
    }

    /// Pushes `value` when there is room, as a future for any runtime. The owner may await it too.
    pub async fn push_async(&mut self, value: T) -> Result<(), Refused<T>> {
        give_way().await;
        loop {
            match self.try_push(value) {
                Err(Refused { kind: ErrorKind::Full, .. }) => {
                    self.room(1).await.map_err(|error| Refused { kind: error.kind(), value })?
                }
                outcome => return outcome,
            }
        }
    }

    /// A future that waits until `count` more values can be pushed. It does not borrow the feed.
    ///
    /// # Errors
    /// `Closed`; `TooLarge` above the capacity; `OutOfMemory`.
    pub fn room(&self, count: usize) -> impl Future<Output = Result<()>> + Send + use<T> {
        self.raw.room(count)
    }

    /// Pushes all of `values`, waiting up to `timeout` in all for room.
    ///
    /// # Errors
    /// The refusal holds how many were accepted, which are always the first.
    #[inline]
    pub fn push_slice(&mut self, values: &[T], timeout: Duration) -> Result<(), Refused<usize>> {
        // SAFETY: this is a feed of such values.
        unsafe { self.raw.push_values(values.as_ptr().cast(), values.len(), timeout) }
    }

    /// Waits up to `timeout` for room for `count` values, to be filled in place.
    ///
    /// # Errors
    /// As for a push; `TooLarge` above the capacity.
    #[inline]
    pub fn reserve(&mut self, count: usize, timeout: Duration) -> Result<FeedReservation<'_, T>>
    where
        T: Default,
    {
        let first = self.raw.reserve_values(count, timeout)?.cast::<T>();
        let end = first.wrapping_add(count).addr();
        if end > self.filled_to {
            // SAFETY: that many values have just been reserved.
            (0..count).for_each(|index| unsafe { first.add(index).write(T::default()) });
            // The ring is written in order, so pushes have filled any gap before `first`.
            self.filled_to = end;
        }
        let values = std::ptr::slice_from_raw_parts_mut(first, count);
        Ok(FeedReservation { feed: self, values })
    }

    /// The mailbox's control handle.
    pub fn control(&self) -> &Control {
        self.raw.control()
    }
}

/// Room in a [`Feed`], which is filled through `DerefMut`. It starts with default values, or old
/// ones of this feed. Dropping it pushes nothing.
#[must_use = "a reservation that is dropped pushes nothing"]
#[derive(Debug)]
pub struct FeedReservation<'a, T> {
    feed: &'a mut Feed<T>,
    values: *mut [T],
}

impl<T> FeedReservation<'_, T> {
    /// Pushes the first `count` values.
    ///
    /// # Errors
    /// `Closed`; `InvalidArgument` for more than were reserved.
    #[inline]
    pub fn commit(self, count: usize) -> Result<()> {
        check_range("the number of values to commit", count, 0, self.values.len())?;
        // SAFETY: they were reserved, and are whole values.
        Ok(unsafe { self.feed.raw.commit(count * size_of::<T>()) }?)
    }
}

impl<T> Deref for FeedReservation<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: each place holds a value, and is the reservation's while it borrows the feed.
        unsafe { &*self.values }
    }
}

impl<T> DerefMut for FeedReservation<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { &mut *self.values }
    }
}
