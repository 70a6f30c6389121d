//! The owner's ends of all queues, and closing them.

#![allow(unsafe_code)]

use super::deferral::Deferral;
use super::feeds::Readers;
use crate::mailbox::shared::Tag;
use crate::mailbox::{Control, MAX_CLASSES};
use crate::ring::{Reader, Slot, Wanted};
use crate::sync::Ordering;
use crate::wait::Line;
use crate::{Error, Result};

/// Takes work from every class. `H` is a feed's handler. Dropping it closes the mailbox.
pub(crate) struct Inbox<H: Send + 'static> {
    pub(crate) readers: Vec<Reader>,
    pub(crate) feeds: Readers<H>,
    /// A bit for each class in which mail ran last.
    pub(super) feeds_go_first: u32,
    /// The class last found by `find_next`.
    pub(super) busy_class: usize,
    /// Each class's blocked producers.
    pub(super) lines: [Line; MAX_CLASSES],
    /// Whether any of those lines is calling.
    pub(super) is_calling: bool,
    pub(super) deferral: Deferral,
    pub(super) deferred_classes: u32,
    pub(crate) control: Control,
    sealed: bool,
    release: unsafe fn(Slot, Tag),
}

impl<H: Send + 'static> Inbox<H> {
    /// # Safety
    /// `release` may be called once for any mail of these rings.
    pub(crate) unsafe fn new(
        control: Control,
        readers: Vec<Reader>,
        may_skip_fences: bool,
        release: unsafe fn(Slot, Tag),
    ) -> Self {
        Self {
            readers,
            feeds: Readers::new(control.clone(), may_skip_fences),
            busy_class: 0,
            feeds_go_first: 0,
            is_calling: false,
            lines: [Line::EMPTY; MAX_CLASSES],
            deferral: Deferral::default(),
            deferred_classes: 0,
            control,
            sealed: false,
            release,
        }
    }

    pub(crate) fn classes(&self) -> usize {
        self.readers.len()
    }

    #[inline(always)]
    pub(crate) fn deferral(&self) -> Deferral {
        self.deferral
    }

    pub(crate) fn defer(&mut self, deferral: Deferral) {
        (self.deferral, self.deferred_classes) = (deferral, deferral.classes());
    }

    /// Refuses posts, and fixes the set of mails whose posts succeeded.
    pub(crate) fn seal(&mut self) {
        if !std::mem::replace(&mut self.sealed, true) {
            self.defer(Deferral::default());
            self.control.0.refuse_posts();
            self.readers.iter_mut().for_each(Reader::seal);
            self.feeds.seal();
        }
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Releases every waiting mail, highest class first, and reports the first panic.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.seal();
        let mut outcome = Ok(());
        for reader in &mut self.readers {
            while let Some(mail) = reader.discard() {
                outcome = outcome.and(Error::catch(|| {
                    // SAFETY: as promised to `new`, and the reader gives it out once.
                    unsafe { (self.release)(mail.slot, Tag(mail.tag)) };
                    Ok(())
                }));
            }
        }
        outcome = outcome.and(self.feeds.clear());
        self.control.0.set_emptied();
        outcome
    }
}

impl<H: Send + 'static> Drop for Inbox<H> {
    fn drop(&mut self) {
        if !self.control.0.is_emptied() {
            // Even if it had no owner: a mail's destructor must not wait for this thread.
            self.control.party().owner.take_over();
            self.seal();
            let has_mail = self.feeds.has_values()
                || self.readers.iter_mut().any(|it| it.peek(true, Wanted::ANY).is_some());
            // Ordering: see `Control::was_dropped_with_mail`.
            self.control.0.dropped_with_mail.store(has_mail, Ordering::Relaxed);
            // Nobody is left to tell of a panic in a mail's destructor.
            let _ = self.close();
        }
        self.control.0.set_closed();
    }
}
