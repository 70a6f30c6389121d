//! The mailbox handle, which checks at run time what Rust's borrows check at compile time.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::c_void;
use std::ptr::NonNull;

use corepost::internal::Owner;
use corepost::mailbox::{Context, Control, Mailbox, Sender, Unowned};
use corepost::{Error, Result};

use crate::arguments::wrong_state;
use crate::callback::{UserData, corepost_callback_fn};
use crate::context::{Restore, corepost_context};
use crate::mailbox::CallbackTarget;
use crate::status::{outcome, spend_message};

/// A bounded, lock-free mailbox and its loop. Any thread posts; the one that owns it runs the mail.
pub struct corepost_mailbox {
    pub(super) context: corepost_context,
    pub(super) sender: Sender<MailboxState>,
    /// Guards the cells below.
    pub(super) owner: Owner,
    /// Borrowed for as long as the library is at work on the mailbox.
    pub(super) holding: RefCell<Holding>,
    /// Set exactly while a callback has control, and may use the loop's context. Every context ends in `()`.
    pub(super) lent: Cell<Option<NonNull<Context<MailboxState, ()>>>>,
    pub(super) action: RefCell<Option<(corepost_callback_fn, UserData)>>,
    pub(super) state: UserData,
}

pub(super) enum Holding {
    Owned(Mailbox<MailboxState>),
    Unowned(Unowned<MailboxState>),
    /// A task has it, or it is being freed.
    Gone,
}

/// The state of a mailbox that has no chain: the handle, which outlives the loop.
pub(crate) struct MailboxState {
    pub(super) handle: NonNull<corepost_mailbox>,
    /// Whether the handle was taken over, and goes when this does.
    pub(super) owns_handle: bool,
}

// SAFETY: the handle's cells are used only by the thread that has claimed its `owner`.
unsafe impl Send for MailboxState {}

impl MailboxState {
    #[inline(always)]
    pub(super) fn handle(&self) -> &corepost_mailbox {
        // SAFETY: a `MailboxState` owns its handle, or lives within a call that borrows it.
        unsafe { self.handle.as_ref() }
    }

    pub(crate) fn control(&self) -> &Control {
        self.handle().sender.control()
    }

    /// The default action and its pointer. Neither can be replaced while the loop runs.
    fn action(&self) -> (corepost_callback_fn, *mut c_void) {
        let action = self.handle().action.borrow();
        action.as_ref().map_or((None, std::ptr::null_mut()), |(run, user)| (*run, user.get()))
    }

    pub(super) fn has_action(&self) -> bool {
        self.action().0.is_some()
    }

    pub(super) fn act(&mut self, cx: &mut Context<Self>) -> Result<()> {
        let (Some(action), user) = self.action() else { return Ok(()) };
        Self::enter(self, cx, 0, |context, state| outcome(action(context, state, user)))
    }
}

impl Drop for MailboxState {
    fn drop(&mut self) {
        if self.owns_handle {
            // SAFETY: the handle came from a box, and its mailbox is gone.
            unsafe { corepost_mailbox::destroy(self.handle) };
        }
    }
}

impl CallbackTarget for MailboxState {
    #[inline(always)]
    fn enter(
        target: &mut Self,
        cx: &mut Context<Self>,
        _: u16,
        body: impl FnOnce(&corepost_context, *mut c_void) -> Result<()>,
    ) -> Result<()> {
        let mailbox = target.handle();
        // Whoever has the context has taken it from there, or is the loop.
        let _lending = Restore(&mailbox.lent, None);
        mailbox.lent.set(Some(NonNull::from(cx).cast()));
        body(&mailbox.context, mailbox.state.get())
    }
}

fn busy() -> Error {
    wrong_state("the mailbox is in use further up this thread's stack")
}

impl corepost_mailbox {
    fn target(&self) -> MailboxState {
        MailboxState { handle: self.into(), owns_handle: false }
    }

    /// Lends the mailbox to its owner, outside any callback.
    pub(super) fn drive<T>(
        &self,
        body: impl FnOnce(&mut Mailbox<MailboxState>, &mut MailboxState) -> Result<T>,
    ) -> Result<T> {
        self.owner.check("mailbox")?;
        spend_message();
        match &mut *self.holding()? {
            Holding::Owned(mailbox) => body(mailbox, &mut self.target()),
            _ => Err(busy()),
        }
    }

    fn holding(&self) -> Result<RefMut<'_, Holding>> {
        self.holding.try_borrow_mut().map_err(|_| busy())
    }

    /// Lends the loop's context to the owner, inside a callback or outside.
    pub(crate) fn with_context<T>(
        &self,
        body: impl FnOnce(&mut Context<MailboxState>, &mut MailboxState) -> Result<T>,
    ) -> Result<T> {
        self.owner.check("mailbox")?;
        let Some(mut cx) = self.lent.take() else {
            return self.drive(|mailbox, target| body(mailbox, target));
        };
        let _taken = Restore(&self.lent, Some(cx));
        // SAFETY: `enter` does not use the context while it is lent, and `take` made it ours alone.
        body(unsafe { cx.as_mut() }, &mut self.target())
    }

    /// Takes the mailbox out of its handle, if `prepare` succeeds. It must be this thread's, or
    /// nobody's; afterwards it is this thread's, or as it was.
    pub(super) fn take<T>(
        &self,
        prepare: impl FnOnce() -> Result<T>,
    ) -> Result<(Unowned<MailboxState>, T)> {
        let was_unowned = self.owner.claim();
        self.owner.check("mailbox")?;
        let mut holding = self.holding()?;
        if matches!(*holding, Holding::Gone) {
            return Err(busy());
        }
        let prepared = match prepare() {
            Ok(prepared) => prepared,
            Err(error) => {
                drop(holding);
                if was_unowned {
                    self.owner.release();
                }
                return Err(error);
            }
        };
        match std::mem::replace(&mut *holding, Holding::Gone) {
            Holding::Owned(mailbox) => Ok((mailbox.disown(), prepared)),
            Holding::Unowned(mailbox) => Ok((mailbox, prepared)),
            Holding::Gone => unreachable!("checked above"),
        }
    }

    /// # Safety
    /// The handle came from a box, its mailbox is gone, and nothing uses it afterwards.
    pub(super) unsafe fn destroy(handle: NonNull<Self>) {
        // SAFETY: the caller's promise. The release functions run while the handle is still whole,
        // as they may call it.
        unsafe {
            let mailbox = handle.as_ref();
            drop(mailbox.action.take());
            mailbox.state.release_now();
            drop(Box::from_raw(handle.as_ptr()));
        }
    }
}
