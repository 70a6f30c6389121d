//! What a mail is, and the rings that carry it.
//!
//! A ring holds mail for one state type `S`. That is kept by construction: only a `Context<S>` takes
//! slots, and only a sender that descends from it claims them.

#![allow(unsafe_code)]

use super::context::Context;
use super::erased;
use super::running::SliceHandler;
use crate::mailbox::inbox::Inbox;
use crate::mailbox::shared::{Class, Shared};
use crate::mailbox::{Control, Function, MIN_SLOT_SIZE, MailboxOptions};
use crate::os::barrier;
use crate::ring::{Reader, Ring};
use crate::sync::Arc;
use crate::{Outcome, Result};

/// The bytes of a slot that are set aside for a [`Handler`], before the payload.
pub(crate) const HANDLER_SIZE: usize = 16;

/// What a mailbox's mail runs on. Every sized type is one, and mail gets `&mut` of it.
///
/// An unsized type may name a target that borrows, such as `dyn Trait + 'a`. Code that holds only
/// a part of the state can then yield with a view of that part.
pub trait State: 'static {
    /// What mail gets a mutable reference to.
    type Target<'a>: ?Sized + 'a;
}

impl<S: 'static> State for S {
    type Target<'a> = S;
}

/// Mail that comes with payload bytes, or that has work to do if it is never run.
///
/// Exactly one of the two methods is called, unless the post is refused. A handler of up to 16
/// bytes leaves the whole of a class's slot size to the payload.
pub trait Handler<S: State + ?Sized>: Send + Sized + 'static {
    /// Runs the mail on the owner thread.
    fn run(
        self,
        state: &mut S::Target<'_>,
        cx: &mut Context<S>,
        payload: Payload<'_>,
    ) -> Result<()>;

    /// Disposes of the mail unrun, on the thread that closes the mailbox.
    fn release(self, _bytes: &mut [u8]) {}

    /// What a watchdog calls it.
    #[doc(hidden)]
    fn function(&self) -> Function {
        Function::of::<Self>()
    }
}

/// What a [`Handler`] was posted with.
#[derive(Debug)]
#[non_exhaustive]
pub struct Payload<'a> {
    /// The bytes, in place and, if there are any, aligned to 16.
    pub bytes: &'a mut [u8],
    /// The sender's floor.
    pub floor: u16,
}

/// A closure as mail.
pub(crate) struct Closure<F>(pub(crate) F);

impl<S, F, R> Handler<S> for Closure<F>
where
    S: State + ?Sized,
    R: Outcome,
    F: FnOnce(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
{
    #[inline(always)]
    fn run(self, state: &mut S::Target<'_>, cx: &mut Context<S>, _: Payload<'_>) -> Result<()> {
        (self.0)(state, cx).into_result()
    }

    fn function(&self) -> Function {
        Function::of::<F>()
    }
}

/// Allocates the rings of a mailbox.
pub(crate) fn open<S: State + ?Sized>(
    options: &MailboxOptions,
) -> Result<(Control, Inbox<SliceHandler<S>>)> {
    options.validate()?;
    let may_skip_fences = !options.forbid_membarrier && barrier::is_available();
    let (control, readers) = allocate(options, may_skip_fences)?;
    // SAFETY: only a sender for `S` will write to these rings.
    let inbox =
        unsafe { Inbox::new(control.clone(), readers, may_skip_fences, erased::release::<S>) };
    Ok((control, inbox))
}

/// The part that is the same for every state, and so is compiled once.
fn allocate(options: &MailboxOptions, may_skip_fences: bool) -> Result<(Control, Vec<Reader>)> {
    let (mut classes, mut readers) = (Vec::new(), Vec::new());
    for class in &options.classes {
        let body_size = HANDLER_SIZE + class.slot_size.max(MIN_SLOT_SIZE);
        let (ring, reader) =
            Ring::new(class.capacity, body_size, may_skip_fences, options.sample_every)?;
        let (room, refused) = Default::default();
        classes.push(Class { ring, body_size, room, refused }.into());
        readers.push(reader);
    }
    Ok((Control(Arc::new(Shared::new(classes.into(), options)?)), readers))
}
