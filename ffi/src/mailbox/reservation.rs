//! A slot that is filled in place.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use corepost::Result;
use corepost::mailbox::Reservation;
use corepost::stream::Operators;

use crate::arguments::{duration, required, wrong_state};
use crate::mailbox::{
    Addressee, Mail, MailboxState, corepost_mail_fn, corepost_mail_release_fn, corepost_sender,
};
use crate::status::{corepost_status, guard};

/// A claimed slot, kept in the caller's memory. It holds one mail's room and delays nobody: later
/// mail runs past it. It may be moved but not duplicated, and its sender must outlive it.
#[repr(C)]
pub struct corepost_reservation {
    /// The payload to fill in: zeroed, and aligned to 16. Do not touch it once it is committed or abandoned.
    pub payload: *mut c_void,
    /// The payload's size.
    pub size: usize,
    /// The library's.
    pub opaque: [u64; 14],
}

enum Claim {
    Mailbox(Reservation<'static, MailboxState, Mail>),
    Operator(Reservation<'static, Operators, Mail>),
}

/// What `opaque` holds.
#[repr(C)]
struct Opaque {
    /// `OPEN` while `claim` is set.
    mark: u64,
    claim: MaybeUninit<Claim>,
}

const OPEN: u64 = u64::from_ne_bytes(*b"reserved");
const _: () = assert!(size_of::<Opaque>() <= size_of::<[u64; 14]>() && align_of::<Opaque>() <= 8);

/// Gives the claim to the caller, who reads it out once.
///
/// # Safety
/// The pointer is null, or the struct is zeroed or was filled by [`corepost_sender_reserve`].
unsafe fn take<'a>(reservation: *mut corepost_reservation) -> Result<&'a MaybeUninit<Claim>> {
    let reservation = required(ptr::NonNull::new(reservation), "reservation")?.as_ptr();
    // SAFETY: the caller's promise. Clearing the mark leaves the claim with one owner.
    unsafe {
        let opaque = &mut *(&raw mut (*reservation).opaque).cast::<Opaque>();
        if opaque.mark != OPEN {
            return Err(wrong_state("the reservation is not open"));
        }
        opaque.mark = 0;
        Ok(&opaque.claim)
    }
}

/// Claims a slot with `size` payload bytes, waiting up to the timeout for room. Commit or abandon
/// it later, on any thread. Any thread.
///
/// Errors: as for corepost_sender_post(); TOO_LARGE whenever it does not fit the slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_sender_reserve(
    sender: *const corepost_sender,
    size: usize,
    timeout_ns: u64,
    reservation: Option<&mut MaybeUninit<corepost_reservation>>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller keeps the sender for as long as the reservation is open.
        let sender: &'static _ = required(unsafe { sender.as_ref() }, "sender")?;
        let (output, timeout) = (required(reservation, "the output")?, duration(timeout_ns));
        let (payload, claim) = match &sender.0 {
            Addressee::Operator(it) => {
                it.reserve(size, timeout).map(|mut it| (it.as_mut_ptr(), Claim::Operator(it)))?
            }
            Addressee::Mailbox(it) => {
                it.reserve(size, timeout).map(|mut it| (it.as_mut_ptr(), Claim::Mailbox(it)))?
            }
        };
        let output =
            output.write(corepost_reservation { payload: payload.cast(), size, opaque: [0; 14] });
        let opaque = Opaque { mark: OPEN, claim: MaybeUninit::new(claim) };
        // SAFETY: the assertion above shows that it fits.
        unsafe { output.opaque.as_mut_ptr().cast::<Opaque>().write(opaque) };
        Ok(())
    })
}

/// Posts the payload, to be run by `run`. One caller.
///
/// Errors: CLOSED, which also ends the reservation; its bytes stay readable, and the caller's to
/// release, as long as the sender lives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_reservation_commit(
    reservation: *mut corepost_reservation,
    run: corepost_mail_fn,
    release: corepost_mail_release_fn,
) -> corepost_status {
    guard(|| {
        let mail = Mail::new(run, release)?;
        // SAFETY: the caller lends the struct.
        match unsafe { take(reservation)?.assume_init_read() } {
            Claim::Mailbox(it) => Ok(it.commit(mail)?),
            Claim::Operator(it) => Ok(it.commit(mail)?),
        }
    })
}

/// Gives the slot back unused. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_reservation_abandon(
    reservation: *mut corepost_reservation,
) -> corepost_status {
    // SAFETY: the caller lends the struct.
    guard(|| unsafe { take(reservation).map(|claim| drop(claim.assume_init_read())) })
}
