//! Feeds: rings with one writer, for bulk data. The usual push is inline, in `ffi/inline.h`.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use corepost::internal::RawFeed;
use corepost::internal::observer::Share;
use corepost::mailbox::{self, Context, Records, Sender};
use corepost::{Refused, Result};

use crate::arguments::{bytes, duration, hand_out, invalid, items, required, wrong_state};
use crate::callback::{UserData, corepost_release_fn};
use crate::context::corepost_context;
use crate::mailbox::{CallbackTarget, corepost_control, corepost_sender, with_sender};
use crate::status::{corepost_status, free, guard, guard_counted, outcome};

/// The most bytes in one feed.
pub const COREPOST_MAX_FEED_BYTES: usize = 1 << 29;
/// The most values or records that a feed's handler gets at once.
pub const COREPOST_MAX_FEED_SLICE: usize = 256;

const _: () = {
    assert!(COREPOST_MAX_FEED_BYTES == mailbox::MAX_FEED_BYTES);
    assert!(COREPOST_MAX_FEED_SLICE == mailbox::MAX_FEED_SLICE);
};

/// Writes into a ring of its own, which the mailbox's owner hands to one handler in slices.
///
/// Order holds within a feed, but not between two feeds, nor between a feed and mail. In return, a
/// push is a copy and a plain store. All else is as for mail: the capacity is exact, each accepted
/// value is handled once, and a flush or a graceful stop covers it. A close drops the values that are
/// waiting. A feed may outlive its sender and its mailbox.
#[cfg_attr(all(), repr(C))] // cbindgen keeps it opaque only if it cannot see this.
pub struct corepost_feed {
    pub(crate) raw: RawFeed,
    /// The position and length of the last reservation. A later push moves the position on.
    reserved: Option<(u64, usize)>,
}

/// One record among many.
#[repr(C)]
pub struct corepost_bytes {
    /// The first byte. In a feed's handler it is aligned to 8.
    pub data: *const c_void,
    /// How many there are.
    pub size: usize,
}

/// Handles `count` values that lie end to end, on the owner thread. They last until it returns. If it
/// fails, as a mail can, they still count as handled.
pub type corepost_values_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        state: *mut c_void,
        user: *mut c_void,
        values: *const c_void,
        count: usize,
    ) -> corepost_status,
>;

/// The same for the records of a byte feed.
pub type corepost_records_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        state: *mut c_void,
        user: *mut c_void,
        records: *const corepost_bytes,
        count: usize,
    ) -> corepost_status,
>;

/// The host's function for slices of `T`.
type SliceFn<T> =
    extern "C" fn(&corepost_context, *mut c_void, *mut c_void, *const T, usize) -> corepost_status;

/// What calls that for a feed at `floor`.
fn slice_handler<S: CallbackTarget + ?Sized, T>(
    run: SliceFn<T>,
    user: Share<UserData>,
    floor: u16,
) -> impl Fn(&mut S::Target<'_>, &mut Context<S>, *const u8, usize) -> Result<()> {
    move |target, cx, first, count| {
        S::enter(target, cx, floor, |context, state| {
            outcome(run(context, state, user.get(), first.cast(), count))
        })
    }
}

fn open_records<S: CallbackTarget + ?Sized>(
    sender: &Sender<S>,
    capacity: usize,
    run: SliceFn<corepost_bytes>,
    user: Share<UserData>,
) -> Result<RawFeed> {
    let handler = slice_handler::<S, _>(run, user, sender.floor());
    RawFeed::of_records(sender, capacity, move |target, cx, records: Records<'_>| {
        let mut views = [const { MaybeUninit::uninit() }; COREPOST_MAX_FEED_SLICE];
        let mut count = 0;
        for record in records {
            views[count].write(corepost_bytes { data: record.as_ptr().cast(), size: record.len() });
            count += 1;
        }
        handler(target, cx, views.as_ptr().cast(), count)
    })
}

/// Hands out the feed that `open` makes, and takes `user` over only if that succeeds.
fn hand_out_feed(
    output: Option<&mut MaybeUninit<*mut corepost_feed>>,
    user: *mut c_void,
    release: corepost_release_fn,
    open: impl FnOnce(Share<UserData>) -> Result<RawFeed>,
) -> Result<()> {
    let user = UserData::shared(user);
    hand_out(output, || Ok(corepost_feed { raw: open(user.clone())?, reserved: None }))?;
    user.accept(release);
    Ok(())
}

/// Opens a feed of exactly `capacity` values of `value_size` bytes, in the sender's class and at its
/// floor. The ring is aligned to 64. `user` is released once the feed has been freed and its values
/// handled, or when the mailbox closes. Any thread.
///
/// Errors: INVALID_ARGUMENT for a ring that is empty or above COREPOST_MAX_FEED_BYTES;
/// OUT_OF_MEMORY; CLOSED.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_feed(
    sender: Option<&corepost_sender>,
    value_size: usize,
    capacity: usize,
    handler: corepost_values_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    feed: Option<&mut MaybeUninit<*mut corepost_feed>>,
) -> corepost_status {
    guard(|| {
        let (sender, run) = (required(sender, "sender")?, required(handler, "handler")?);
        hand_out_feed(feed, user, release, |user| {
            with_sender!(sender, |it| {
                RawFeed::of_values(it, value_size, capacity, slice_handler(run, user, it.floor()))
            })
        })
    })
}

/// As corepost_sender_feed(), for records of any length in a ring of `capacity` bytes. A record takes
/// 8 bytes, plus its length rounded up to a multiple of 8. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_sender_byte_feed(
    sender: Option<&corepost_sender>,
    capacity: usize,
    handler: corepost_records_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    feed: Option<&mut MaybeUninit<*mut corepost_feed>>,
) -> corepost_status {
    guard(|| {
        let (sender, run) = (required(sender, "sender")?, required(handler, "handler")?);
        hand_out_feed(feed, user, release, |user| {
            with_sender!(sender, |it| open_records(it, capacity, run, user))
        })
    })
}

impl corepost_feed {
    /// Writes how many of `count` were accepted, and turns a refusal into its error.
    fn settle(
        &self,
        pushed: Result<(), Refused<usize>>,
        count: usize,
        accepted: &mut usize,
    ) -> Result<()> {
        *accepted = pushed.as_ref().map_or_else(|refused| refused.value, |()| count);
        pushed.map_err(|refused| self.raw.explain(refused.kind))
    }
}

/// corepost_feed_push() as a function of the library, for languages that cannot use the inline one.
/// One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_feed_write(
    feed: Option<&mut corepost_feed>,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| {
        let (feed, timeout) = (&mut required(feed, "feed")?.raw, duration(timeout_ns));
        // SAFETY: the caller lends the bytes, and each push suits the kind of feed.
        let pushed = unsafe {
            let data = bytes(data, size, "data")?;
            match feed.value_size() {
                None => feed.push_record(data, timeout),
                Some(own) if own == size => {
                    feed.push_values(data.as_ptr(), 1, timeout).map_err(|refused| refused.kind)
                }
                Some(own) => {
                    return Err(invalid(format!(
                        "this feed's values have {own} bytes, not {size}"
                    )));
                }
            }
        };
        pushed.map_err(|kind| feed.explain(kind))
    })
}

/// Ends a push that the owner might not notice. This is for corepost_feed_push() alone.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_feed_end_push(feed: Option<&mut corepost_feed>) -> corepost_status {
    guard(|| Ok(required(feed, "feed")?.raw.do_duty()?))
}

/// Pushes `count` values to a feed of values, waiting up to the timeout in all. `accepted`, which may
/// be NULL, is how many were pushed, and is written on failure too: those are the first. One caller.
///
/// Errors: as for corepost_feed_push().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_feed_push_values(
    feed: Option<&mut corepost_feed>,
    values: *const c_void,
    count: usize,
    timeout_ns: u64,
    accepted: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard_counted(accepted, |done| {
        let feed = required(feed, "feed")?;
        let size = feed.raw.value_size().ok_or_else(|| invalid("a byte feed takes records"))?;
        // SAFETY: the caller lends that many values, of the feed's size.
        let pushed = unsafe {
            let values = bytes(values, size.saturating_mul(count), "values")?;
            feed.raw.push_values(values.as_ptr(), count, duration(timeout_ns))
        };
        feed.settle(pushed, count, done)
    })
}

/// As corepost_feed_push_values(), for the records of a byte feed. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_feed_push_records(
    feed: Option<&mut corepost_feed>,
    records: *const corepost_bytes,
    count: usize,
    timeout_ns: u64,
    accepted: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard_counted(accepted, |done| {
        let feed = required(feed, "feed")?;
        if feed.raw.value_size().is_some() {
            return Err(invalid("only a byte feed takes records"));
        }
        // SAFETY: the caller lends the records and their bytes, and this is a feed of records.
        let pushed = unsafe {
            let records = items(records, count, "records")?.iter();
            let records = records.map(|record| bytes(record.data, record.size, "a record's data"));
            records.clone().try_for_each(|record| record.map(drop))?;
            feed.raw.push_records(records.flatten(), duration(timeout_ns))
        };
        feed.settle(pushed, count, done)
    })
}

/// Waits up to the timeout for room to fill in place: `length` values or, in a byte feed, one record of
/// `length` bytes. The room holds old bytes. It is the caller's until the next commit, push or
/// reservation, and needs no giving back. One caller.
///
/// Errors: as for corepost_feed_push().
#[unsafe(no_mangle)]
pub extern "C" fn corepost_feed_reserve(
    feed: Option<&mut corepost_feed>,
    length: usize,
    timeout_ns: u64,
    room: Option<&mut MaybeUninit<*mut c_void>>,
) -> corepost_status {
    guard(|| {
        let (feed, room) = (required(feed, "feed")?, required(room, "the output")?);
        let (raw, timeout) = (&mut feed.raw, duration(timeout_ns));
        let first = match raw.value_size() {
            Some(_) => raw.reserve_values(length, timeout)?,
            None => raw.reserve_record(length, timeout).map_err(|kind| raw.explain(kind))?,
        };
        feed.reserved = Some((raw.position(), length));
        room.write(first.cast());
        Ok(())
    })
}

/// Pushes the first `length` values or bytes of the room that was reserved. One caller.
///
/// Errors: CLOSED; INVALID_ARGUMENT for more than were reserved; WRONG_STATE if none are.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_feed_commit(
    feed: Option<&mut corepost_feed>,
    length: usize,
) -> corepost_status {
    guard(|| {
        let feed = required(feed, "feed")?;
        let reserved = feed.reserved.filter(|&(position, _)| position == feed.raw.position());
        let (_, most) = reserved.ok_or_else(|| wrong_state("the feed has no open reservation"))?;
        if length > most {
            return Err(invalid(format!("the length is {length}, but only {most} were reserved")));
        }
        feed.reserved = None;
        // SAFETY: at least that much was reserved, and nothing has been pushed since.
        Ok(unsafe {
            match feed.raw.value_size() {
                Some(size) => feed.raw.commit(length * size),
                None => feed.raw.commit_record(length),
            }
        }?)
    })
}

/// The mailbox's control, valid as long as the feed is. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_feed_control(feed: Option<&corepost_feed>) -> Option<&corepost_control> {
    feed.map(|feed| corepost_control::of(feed.raw.control()))
}

/// Ends the feed. The owner still handles what was pushed. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_feed_free(feed: Option<Box<corepost_feed>>) -> corepost_status {
    free(feed)
}
