//! How a mail lies in a slot.
//!
//! The label points to the functions for the handler's type. The body is the handler and then, at
//! the next multiple of 16, the payload.

#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;

use super::context::Context;
use super::mail::{Handler, Payload, State};
use super::streak::Streak;
use crate::Result;
use crate::mailbox::Function;
use crate::mailbox::shared::Tag;
use crate::os::copy::copy_to;
use crate::os::processor::apart;
use crate::ring::Slot;

const ALIGNMENT: usize = 16;

type RunFn<S> =
    unsafe fn(Slot, Tag, &mut <S as State>::Target<'_>, &mut Context<S>, &Streak) -> Result<()>;

struct Functions<S: State + ?Sized> {
    run: RunFn<S>,
    release: unsafe fn(Slot, Tag),
    function: unsafe fn(Slot) -> Function,
}

/// Whether an `H` and `len` bytes fit a body of `body_size` bytes.
#[inline(always)]
pub(in crate::mailbox) fn fits<H>(len: usize, body_size: usize) -> bool {
    let start = if len == 0 { size_of::<H>() } else { payload_offset::<H>() };
    align_of::<H>() <= ALIGNMENT && start.saturating_add(len) <= body_size
}

const fn payload_offset<H>() -> usize {
    size_of::<H>().next_multiple_of(ALIGNMENT)
}

/// Where the payload that follows an `H` starts.
///
/// # Safety
/// An `H` fits the slot.
#[inline(always)]
pub(in crate::mailbox) unsafe fn payload<H>(slot: Slot) -> NonNull<u8> {
    // SAFETY: a slot ends on a multiple of 16, so this is inside it or at its end.
    unsafe { slot.body().add(payload_offset::<H>()) }
}

/// Puts `handler` in the slot, followed by `bytes`.
///
/// # Safety
/// The caller has claimed the slot, in a ring for `S`, and the mail [`fits`].
#[inline(always)]
pub(in crate::mailbox) unsafe fn write<S: State + ?Sized, H: Handler<S>>(
    slot: Slot,
    handler: H,
    bytes: &[u8],
) {
    let functions = const {
        &Functions::<S> {
            run: run_as::<S, H>,
            release: release_as::<S, H>,
            function: function_as::<S, H>,
        }
    };
    // SAFETY: the caller owns the slot, and it is large enough and aligned for all three.
    unsafe {
        slot.label::<&Functions<S>>().write(functions);
        write_by_words(slot.body().cast::<H>(), handler);
        copy_to(bytes, payload::<H>(slot).as_ptr());
    }
}

/// Moves a small value word by word. A wider load of fields that were just stored would wait for every
/// earlier store, among them those to the last slot, which is on its way from another core.
///
/// # Safety
/// As for [`NonNull::write`].
#[inline(always)]
unsafe fn write_by_words<H>(to: NonNull<H>, value: H) {
    type Word = MaybeUninit<*const ()>;
    // SAFETY: the caller's promise. A type that is aligned as words are is a whole number of them.
    unsafe {
        if size_of::<H>() > 48 || align_of::<H>() < align_of::<Word>() {
            return to.write(value);
        }
        let value = ManuallyDrop::new(value);
        for at in 0..size_of::<H>() / size_of::<Word>() {
            to.cast::<Word>()
                .add(at)
                .write_volatile((&raw const value).cast::<Word>().add(at).read());
        }
    }
}

/// The same value, for a rare path that needs its address. The usual path then keeps it in registers.
#[inline(always)]
pub(in crate::mailbox) fn set_apart<H>(value: H) -> H {
    let mut copy = MaybeUninit::<H>::uninit();
    // SAFETY: it is room for an `H`, and then holds one.
    unsafe {
        write_by_words(NonNull::from(&mut copy).cast(), value);
        copy.assume_init()
    }
}

/// Moves the handler out of the slot and borrows the payload.
///
/// # Safety
/// The slot holds an `H` and `tag` came with it. The caller owns the slot for `'a`, and takes the
/// mail only once.
#[inline(always)]
pub(in crate::mailbox) unsafe fn read<'a, H>(slot: Slot, tag: Tag) -> (H, &'a mut [u8]) {
    // SAFETY: `write` put both there.
    unsafe {
        let bytes = std::slice::from_raw_parts_mut(payload::<H>(slot).as_ptr(), tag.len());
        (slot.body().cast::<H>().read(), bytes)
    }
}

/// Runs the mail in the slot, and those of its type that follow it in the streak.
///
/// # Safety
/// As for [`read`], with any handler for `S`. The slot is that of the last mail in this mailbox's streak.
#[inline(always)]
pub(in crate::mailbox) unsafe fn run<S: State + ?Sized>(
    slot: Slot,
    tag: Tag,
    state: &mut S::Target<'_>,
    cx: &mut Context<S>,
    streak: &Streak,
) -> Result<()> {
    // SAFETY: `write` chose the functions for the handler's type.
    unsafe { (slot.label::<&Functions<S>>().read().run)(slot, tag, state, cx, streak) }
}

/// Releases the mail in the slot unrun.
///
/// # Safety
/// As for [`run`].
pub(in crate::mailbox) unsafe fn release<S: State + ?Sized>(slot: Slot, tag: Tag) {
    // SAFETY: `write` chose the functions for the handler's type.
    unsafe { (slot.label::<&Functions<S>>().read().release)(slot, tag) }
}

/// What the mail in the slot calls.
///
/// # Safety
/// As for [`run`], and the mail has not been taken.
#[inline(always)]
pub(in crate::mailbox) unsafe fn function<S: State + ?Sized>(slot: Slot) -> Function {
    // SAFETY: `write` chose the functions for the handler's type.
    unsafe { (slot.label::<&Functions<S>>().read().function)(slot) }
}

unsafe fn function_as<S: State + ?Sized, H: Handler<S>>(slot: Slot) -> Function {
    // SAFETY: reached only from `function`, through the label written with this `H`.
    unsafe { slot.body().cast::<H>().as_ref() }.function()
}

unsafe fn run_as<S: State + ?Sized, H: Handler<S>>(
    mut slot: Slot,
    mut tag: Tag,
    state: &mut S::Target<'_>,
    cx: &mut Context<S>,
    streak: &Streak,
) -> Result<()> {
    // SAFETY: reached only from `run`, through a label written with this `H`, and so is each later mail.
    // Where types share a label they share this code.
    unsafe {
        let label = |slot: Slot| slot.label::<*const Functions<S>>().read();
        let (own, streak) = (label(slot), *streak);
        loop {
            let (handler, bytes) = read::<H>(slot, tag);
            handler.run(state, cx, Payload { bytes, floor: tag.floor() })?;
            let Some(next) = streak.go_on(cx, slot, |next| label(next) == own) else {
                // Keeps the result from being loaded ahead of each test.
                apart(0);
                return Ok(());
            };
            (slot, tag) = next;
        }
    }
}

unsafe fn release_as<S: State + ?Sized, H: Handler<S>>(slot: Slot, tag: Tag) {
    // SAFETY: reached only from `release`, through the label written with this `H`.
    let (handler, bytes) = unsafe { read::<H>(slot, tag) };
    handler.release(bytes);
}
