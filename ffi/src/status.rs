//! Status codes, each thread's last error, and the guard around every export.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;

use corepost::internal::ErrorExt;
use corepost::{Error, ErrorKind, Result};

use crate::arguments::{c_string, hand_out, lossy_text, optional_output};

/// The answer of a call or a callback. Codes are never renumbered.
pub type corepost_status = i32;

/// Success.
pub const COREPOST_OK: corepost_status = 0;
/// A callback failed.
pub const COREPOST_FAILED: corepost_status = 1;
/// There is no room now.
pub const COREPOST_FULL: corepost_status = 2;
/// The other end takes nothing more.
pub const COREPOST_CLOSED: corepost_status = 3;
/// The timeout passed first.
pub const COREPOST_TIMED_OUT: corepost_status = 4;
/// The call would have to wait, under a step that never waits.
pub const COREPOST_WOULD_BLOCK: corepost_status = 5;
/// The task or job was cancelled.
pub const COREPOST_CANCELLED: corepost_status = 6;
/// The mail, record or output is larger than its limit.
pub const COREPOST_TOO_LARGE: corepost_status = 7;
/// An argument or option is null or out of range.
pub const COREPOST_INVALID_ARGUMENT: corepost_status = 8;
/// This thread may not make the call.
pub const COREPOST_WRONG_THREAD: corepost_status = 9;
/// The call is not allowed at this point.
pub const COREPOST_WRONG_STATE: corepost_status = 10;
/// The allocator refused.
pub const COREPOST_OUT_OF_MEMORY: corepost_status = 11;
/// The executor has too few free slots.
pub const COREPOST_NO_FREE_SLOT: corepost_status = 12;
/// Nothing has that name or id.
pub const COREPOST_NOT_FOUND: corepost_status = 13;
/// The operating system refused.
pub const COREPOST_SYSTEM: corepost_status = 14;
/// The library has a bug, and caught it.
pub const COREPOST_PANICKED: corepost_status = 15;
/// A stored checkpoint is truncated, corrupt, too new, or from another job.
pub const COREPOST_BAD_CHECKPOINT: corepost_status = 16;
/// A checkpoint was not taken. The job carries on.
pub const COREPOST_DECLINED: corepost_status = 17;
/// The wait would have closed a circle of threads that wait for each other with no deadline. The
/// message names their tasks.
pub const COREPOST_DEADLOCK: corepost_status = 18;
/// This operating system has nothing that does it.
pub const COREPOST_UNSUPPORTED: corepost_status = 19;

const STATUSES: [(corepost_status, ErrorKind, &CStr); 19] = [
    (COREPOST_FAILED, ErrorKind::Failed, c"failed"),
    (COREPOST_FULL, ErrorKind::Full, c"full"),
    (COREPOST_CLOSED, ErrorKind::Closed, c"closed"),
    (COREPOST_TIMED_OUT, ErrorKind::TimedOut, c"timed out"),
    (COREPOST_WOULD_BLOCK, ErrorKind::WouldBlock, c"would block"),
    (COREPOST_CANCELLED, ErrorKind::Cancelled, c"cancelled"),
    (COREPOST_TOO_LARGE, ErrorKind::TooLarge, c"too large"),
    (COREPOST_INVALID_ARGUMENT, ErrorKind::InvalidArgument, c"invalid argument"),
    (COREPOST_WRONG_THREAD, ErrorKind::WrongThread, c"wrong thread"),
    (COREPOST_WRONG_STATE, ErrorKind::WrongState, c"wrong state"),
    (COREPOST_OUT_OF_MEMORY, ErrorKind::OutOfMemory, c"out of memory"),
    (COREPOST_NO_FREE_SLOT, ErrorKind::NoFreeSlot, c"no free slot"),
    (COREPOST_NOT_FOUND, ErrorKind::NotFound, c"not found"),
    (COREPOST_SYSTEM, ErrorKind::System, c"system error"),
    (COREPOST_PANICKED, ErrorKind::Panicked, c"panicked"),
    (COREPOST_BAD_CHECKPOINT, ErrorKind::BadCheckpoint, c"bad checkpoint"),
    (COREPOST_DECLINED, ErrorKind::Declined, c"checkpoint declined"),
    (COREPOST_DEADLOCK, ErrorKind::Deadlock, c"deadlock"),
    (COREPOST_UNSUPPORTED, ErrorKind::Unsupported, c"unsupported"),
];

/// What there is to say about the last error, beyond its status.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Detail {
    None,
    /// It is in `MESSAGE`, and a callback that returns the same status is passing it on.
    Fresh,
    /// It is in `MESSAGE`, but has been dealt with.
    Spent,
}

thread_local! {
    /// It has no destructor, so that an ordinary answer such as "full" allocates nothing.
    static LAST: Cell<(corepost_status, Detail)> = const { Cell::new((COREPOST_OK, Detail::None)) };
    static MESSAGE: RefCell<Option<(Error, CString)>> = const { RefCell::new(None) };
}

/// Runs the body of an export, and turns its error or panic into a status.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> corepost_status {
    match Error::catch(body) {
        Ok(()) => COREPOST_OK,
        Err(error) => report(error),
    }
}

/// The guard of an export that returns no status: it falls back on 0, false or null.
#[inline(always)]
pub(crate) fn guard_value<T: Default>(body: impl FnOnce() -> Result<T>) -> T {
    let mut value = T::default();
    guard(|| body().map(|result| value = result));
    value
}

/// The guard of an export that says how many items it has `accepted`, after a failure too.
#[inline(always)]
pub(crate) fn guard_counted(
    accepted: Option<&mut MaybeUninit<usize>>,
    body: impl FnOnce(&mut usize) -> Result<()>,
) -> corepost_status {
    let mut count = 0;
    let status = guard(|| body(&mut count));
    optional_output(accepted, count);
    status
}

/// The whole of an export that makes a handle. A null output is refused before anything else.
pub(crate) fn create<T>(
    output: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T>,
) -> corepost_status {
    guard(|| hand_out(output, make))
}

/// The whole of an export that frees a handle, which may be null.
pub(crate) fn free<T>(handle: Option<Box<T>>) -> corepost_status {
    guard(|| {
        drop(handle);
        Ok(())
    })
}

/// Makes `error` this thread's last, and returns its status.
#[cold]
#[inline(never)]
pub(crate) fn report(error: Error) -> corepost_status {
    let entry = STATUSES.iter().find(|(_, kind, _)| *kind == error.kind());
    let status = entry.map_or(COREPOST_FAILED, |(status, ..)| *status);
    // While a thread exits, `MESSAGE` may be gone. The status's name then has to do.
    let kept = error.has_detail() && {
        let text = c_string(&error.to_string());
        MESSAGE.try_with(|message| message.replace(Some((error, text)))).is_ok()
    };
    LAST.set((status, if kept { Detail::Fresh } else { Detail::None }));
    status
}

/// The result that a callback's status stands for.
#[inline(always)]
pub(crate) fn outcome(status: corepost_status) -> Result<()> {
    if status == COREPOST_OK { Ok(()) } else { Err(failure(status)) }
}

#[cold]
#[inline(never)]
fn failure(status: corepost_status) -> Error {
    let passed_on = LAST.get() == (status, Detail::Fresh);
    spend_message();
    if passed_on && let Ok(Some((error, _))) = MESSAGE.try_with(|it| it.borrow().clone()) {
        return error;
    }
    match STATUSES.iter().find(|(known, ..)| *known == status) {
        Some(&(_, kind, _)) => kind.into(),
        None => Error::failed(format!("a callback returned {status}")),
    }
}

/// Keeps the last error's message from being pinned on a later callback's failure.
pub(crate) fn spend_message() {
    if let (status, Detail::Fresh) = LAST.get() {
        LAST.set((status, Detail::Spent));
    }
}

/// A status in words, such as "timed out", as a static string. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_status_name(status: corepost_status) -> *const c_char {
    let known = STATUSES.iter().find(|(known, ..)| *known == status);
    let other = if status == COREPOST_OK { c"ok" } else { c"unknown status" };
    known.map_or(other, |(.., name)| name).as_ptr()
}

/// Why this thread's last failed call failed, as UTF-8; never NULL. The text is valid until the
/// thread's next failed call, or its end. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_last_error() -> *const c_char {
    let (status, detail) = LAST.get();
    let text =
        || MESSAGE.try_with(|it| it.borrow().as_ref().map(|(_, text)| text.as_ptr())).ok()?;
    (detail != Detail::None).then(text).flatten().unwrap_or_else(|| corepost_status_name(status))
}

/// Gives a callback's failure a message, which is copied: `return corepost_fail("why");`.
/// Returns COREPOST_FAILED. The message reaches whoever runs the mailbox or joins the task, as does
/// that of any failed call whose status the callback returns. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_fail(message: *const c_char) -> corepost_status {
    // SAFETY: the caller lends a string, or null.
    guard(|| Err(unsafe { failure_with(message) }))
}

/// # Safety
/// `message` is null or a C string.
pub(crate) unsafe fn failure_with(message: *const c_char) -> Error {
    // SAFETY: the caller's promise.
    unsafe { lossy_text(message) }.map_or(ErrorKind::Failed.into(), Error::failed)
}
