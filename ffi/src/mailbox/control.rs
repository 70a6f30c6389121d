//! What any thread can do to a mailbox without room: steer it, raise its signals, read its counters.

use std::mem::MaybeUninit;

use corepost::mailbox::{Control, Lifecycle, Signal};

use crate::arguments::{Versioned, duration, nanoseconds, required};
use crate::mailbox::COREPOST_MAX_CLASSES;
use crate::status::{corepost_status, create, free, guard, guard_value};

/// Steers a mailbox from any thread, however full it is. It is borrowed from a mailbox, sender or
/// context, and is never freed. A thread that may outlast the mailbox takes it from a sender of its own.
#[cfg_attr(all(), repr(transparent))] // cbindgen keeps it opaque only if it cannot see this.
pub struct corepost_control(pub(crate) Control);

impl corepost_control {
    pub(crate) fn of(control: &Control) -> &Self {
        // SAFETY: the type is a transparent wrapper.
        unsafe { &*std::ptr::from_ref(control).cast() }
    }
}

/// How far a mailbox is on its way to closing.
pub type corepost_lifecycle = u32;
/// Posts are accepted.
pub const COREPOST_MAILBOX_OPEN: corepost_lifecycle = 1;
/// Posts are refused, and queued mail can still run.
pub const COREPOST_MAILBOX_QUIESCED: corepost_lifecycle = 2;
/// Every mail has been run or released.
pub const COREPOST_MAILBOX_CLOSED: corepost_lifecycle = 3;

/// The counters of one class.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct corepost_class_stats {
    /// Mails waiting to run, open reservations included.
    pub depth: u64,
    /// Mails that have started to run.
    pub run: u64,
    /// Posts, batches and reservations that were refused.
    pub refused: u64,
}

/// The counters of a mailbox. Each is read on its own, so they may disagree while mail moves.
#[derive(Default)]
#[repr(C)]
pub struct corepost_mailbox_stats {
    /// The size of this struct.
    pub size: usize,
    /// How many of `classes` there are.
    pub class_count: usize,
    /// Each class, highest first.
    pub classes: [corepost_class_stats; COREPOST_MAX_CLASSES],
    /// Time in the loop with work to do.
    pub busy_ns: u64,
    /// The rest of the time from creation to close.
    pub idle_ns: u64,
}

// SAFETY: 64-bit integers only.
unsafe impl Versioned for corepost_mailbox_stats {}

/// Raises a callback that was registered with corepost_context_signal(). It may outlive its mailbox.
pub struct corepost_signal(pub(crate) Signal);

fn steer(control: Option<&corepost_control>, request: fn(&Control)) -> corepost_status {
    guard(|| required(control, "control").map(|control| request(&control.0)))
}

/// Resumes the default action. If this races with the action suspending itself, it counts. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_resume(control: Option<&corepost_control>) -> corepost_status {
    steer(control, Control::resume)
}

/// Ends the loop for good, with COREPOST_PROGRESS_FINISHED. Mail stays queued. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_finish(control: Option<&corepost_control>) -> corepost_status {
    steer(control, Control::finish)
}

/// Refuses posts from now on. A loop with no default action then runs what is queued, closes the
/// mailbox and ends with COREPOST_PROGRESS_DRAINED. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_quiesce(control: Option<&corepost_control>) -> corepost_status {
    steer(control, Control::quiesce)
}

/// Refuses posts from now on, ends any yield or wait of the owner, and has the owner release queued
/// mail unrun. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_close(control: Option<&corepost_control>) -> corepost_status {
    steer(control, Control::close)
}

/// Has the owner look again at its clock, or at the condition that it waits for. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_wake(control: Option<&corepost_control>) -> corepost_status {
    steer(control, Control::wake)
}

/// Waits until every mail posted before this call, in any class, has run. Any thread but the owner.
///
/// Errors: TIMED_OUT; CLOSED if the mailbox closes first.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_flush(
    control: Option<&corepost_control>,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| required(control, "control")?.0.flush(duration(timeout_ns)))
}

/// Open, quiesced or closed. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_lifecycle(
    control: Option<&corepost_control>,
) -> corepost_lifecycle {
    control.map_or(0, |control| match control.0.lifecycle() {
        Lifecycle::Open => COREPOST_MAILBOX_OPEN,
        Lifecycle::Quiesced => COREPOST_MAILBOX_QUIESCED,
        Lifecycle::Closed => COREPOST_MAILBOX_CLOSED,
    })
}

/// Whether the calling thread owns the mailbox. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_is_owner(control: Option<&corepost_control>) -> bool {
    guard_value(|| Ok(required(control, "control")?.0.is_owner()))
}

/// Reads the counters. `size` is `sizeof *stats`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_control_stats(
    control: Option<&corepost_control>,
    stats: *mut corepost_mailbox_stats,
    size: usize,
) -> corepost_status {
    guard(|| {
        let read = required(control, "control")?.0.stats();
        let mut all = corepost_mailbox_stats {
            class_count: read.classes().len(),
            busy_ns: nanoseconds(read.busy),
            idle_ns: nanoseconds(read.idle),
            ..Default::default()
        };
        for (to, from) in all.classes.iter_mut().zip(read.classes()) {
            *to = corepost_class_stats { depth: from.depth, run: from.run, refused: from.refused };
        }
        // SAFETY: the caller lends that many bytes.
        unsafe { all.write(stats, size) }
    })
}

/// Has the owner call the signal's callback, ahead of any mail. Raises coalesce: one call follows
/// any number of them, and sees all that was written before them. Once the mailbox is closed this
/// does nothing. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_signal_raise(signal: Option<&corepost_signal>) -> corepost_status {
    guard(|| required(signal, "signal").map(|signal| signal.0.raise()))
}

/// Has the owner release the signal's callback, after which raising any handle to it does nothing.
/// A raise that has not been answered yet is forgotten. From another thread, this can be too late
/// for a call that is just starting, so wait for the release. The handle must still be freed. Any
/// thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_signal_unregister(signal: Option<&corepost_signal>) -> corepost_status {
    guard(|| required(signal, "signal").map(|signal| signal.0.unregister()))
}

/// Makes another handle to the same signal. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_signal_clone(
    signal: Option<&corepost_signal>,
    clone: Option<&mut MaybeUninit<*mut corepost_signal>>,
) -> corepost_status {
    create(clone, || Ok(corepost_signal(required(signal, "signal")?.0.clone())))
}

/// Frees the handle. The callback stays registered. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_signal_free(signal: Option<Box<corepost_signal>>) -> corepost_status {
    free(signal)
}
