//! A host's callback that a loop keeps: for a signal, timer, hook, watch or wait.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use corepost::Result;
use corepost::internal::try_box;
use corepost::mailbox::{Context, Signal};
use corepost::stream::{Output, Raw};

use crate::arguments::required;
use crate::callback::{Given, corepost_callback_fn, corepost_release_fn};
use crate::context::corepost_context;
use crate::mailbox::{CallbackTarget, MailboxState, corepost_signal};
use crate::status::outcome;
use crate::stream::COperator;

/// A function, with its pointer.
pub(crate) struct Registered<F = Given<corepost_callback_fn>> {
    pub callback: F,
    /// A box, held as a pointer so that [`Registered::offer`] can still reach it.
    user: NonNull<User>,
}

struct User {
    pointer: *mut c_void,
    /// Set once the pointer is the library's.
    release: Cell<corepost_release_fn>,
}

// SAFETY: it owns the `User`, whose pointer the library never reads through.
unsafe impl<F: Send> Send for Registered<F> {}

impl<F> Drop for Registered<F> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and nothing else frees it.
        let User { pointer, release } = *unsafe { Box::from_raw(self.user.as_ptr()) };
        release.get().inspect(|release| release(pointer));
    }
}

impl<F> Registered<F> {
    /// Hands the callback to `register`, and takes `user` over only if that succeeds.
    ///
    /// # Safety
    /// If `register` succeeds, it has not dropped its argument or given it to another thread.
    pub unsafe fn offer<T>(
        callback: Option<F>,
        user: *mut c_void,
        release: corepost_release_fn,
        register: impl FnOnce(Self) -> Result<T>,
    ) -> Result<T> {
        let callback = required(callback, "callback")?;
        let user = NonNull::from(Box::leak(try_box(User { pointer: user, release: None.into() })?));
        // SAFETY: the caller's promise.
        register(Self { callback, user }).inspect(|_| unsafe { user.as_ref() }.release.set(release))
    }

    pub fn user(&self) -> *mut c_void {
        // SAFETY: it lives as long as `self`.
        unsafe { self.user.as_ref() }.pointer
    }
}

impl Registered {
    fn call(&self, context: &corepost_context, state: *mut c_void) -> Result<()> {
        outcome((self.callback)(context, state, self.user()))
    }

    pub fn on_mailbox(
        self,
    ) -> impl FnMut(&mut MailboxState, &mut Context<MailboxState>) -> Result<()> + Send {
        move |target, cx| {
            MailboxState::enter(target, cx, 0, |context, state| self.call(context, state))
        }
    }

    pub fn on_operator<I: ?Sized>(
        self,
    ) -> impl FnMut(&mut COperator<I>, &mut Output<Raw>) -> Result<()> + Send {
        move |operator, out| operator.enter(out, |context, state| self.call(context, state))
    }
}

/// Hands out the signal that `register` makes, if there is an output for it.
pub(crate) fn hand_out_signal(
    output: Option<&mut MaybeUninit<*mut corepost_signal>>,
    register: impl FnOnce() -> Result<Signal>,
) -> Result<()> {
    let Some(output) = output else { return register().map(drop) };
    // Allocated first, as nothing may fail once the host's pointer has been taken over.
    let handle = try_box(MaybeUninit::uninit())?;
    output.write(Box::into_raw(Box::write(handle, corepost_signal(register()?))));
    Ok(())
}
