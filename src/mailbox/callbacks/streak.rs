//! Mails that follow one another in a class, while nothing else needs the thread: the hot loop.
//!
//! A mail's function goes on to its neighbours of the same type, so they cost no indirect call.

#![allow(unsafe_code)]

use super::context::Context;
use super::mail::State;
use crate::mailbox::inbox::Inbox;
use crate::mailbox::shared::{Shared, Tag};
use crate::ring::{Quiet, Reader, Slot};

/// What the loop looks at between two mails. It is copied, to stay in registers.
#[derive(Clone, Copy)]
pub(crate) struct Streak {
    reader: *mut Reader,
    shared: *const Shared,
    /// Of the class above. It does not last if there are several.
    above: Quiet,
}

impl Streak {
    /// Up to `more` mails may follow the one that has just been taken from `class`.
    #[inline(always)]
    pub(super) fn begin<H: Send>(inbox: &mut Inbox<H>, class: usize, more: u32) -> Self {
        let mut above = Quiet::none();
        if more > 0 {
            inbox.readers[class].begin_run(more);
            above = if class > 0 { inbox.readers[0].quiet(class == 1) } else { above };
        }
        // A vector's own pointer stays valid while its items are borrowed in other ways.
        let reader = inbox.readers.as_mut_ptr().wrapping_add(class);
        Self { reader, shared: &*inbox.control.0, above }
    }

    /// Finishes the mail in `slot` and takes the next, if that is plainly the one to run and is wanted.
    ///
    /// # Safety
    /// The streak is of this mailbox, and the slot is that of its last mail, which has run.
    #[inline(always)]
    pub(super) unsafe fn go_on<S: State + ?Sized>(
        self,
        cx: &mut Context<S>,
        slot: Slot,
        is_wanted: impl FnOnce(Slot) -> bool,
    ) -> Option<(Slot, Tag)> {
        // SAFETY: the mailbox keeps both for life, and `cx` is not used to reach a reader meanwhile.
        unsafe {
            let next = (*self.reader).peek_in_run(slot)?;
            // The look at the stamp has made visible any urgent post that happened before this one.
            if !is_wanted(next.slot)
                || cx.requests | (*self.shared).requests() != 0
                || !self.above.lasts() && !are_quiet(&cx.inbox.readers, self.reader)
            {
                return None;
            }
            (*self.reader).go_on(slot, next);
            Some((next.slot, Tag(next.tag)))
        }
    }
}

#[cold]
#[inline(never)]
fn are_quiet(readers: &[Reader], above: *const Reader) -> bool {
    readers.iter().take_while(|&it| !std::ptr::eq(it, above)).all(Reader::is_quiet)
}
