//! How a future that the owner is polling reaches the state.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use super::context::Context;
use super::mail::State;
use crate::mailbox::Control;
use crate::mailbox::shared::Shared;
use crate::sync::{per_thread, set_for_now};
use crate::{Error, ErrorKind, Result};

type Borrows<'a, 'b, S> = (&'a mut <S as State>::Target<'b>, &'a mut Context<S>);

/// A mailbox, and the address of its [`Borrows`].
type Loan = Option<(*const Shared, NonNull<()>)>;

per_thread!(static LOAN: Cell<Loan> = None);

/// The way to the state for a future from [`Context::spawn`].
pub struct Local<S: State + ?Sized> {
    control: Control,
    /// Invariant, as the mailbox stands for exactly this type.
    state: PhantomData<fn(&S) -> &S>,
}

impl<S: State + ?Sized> Local<S> {
    pub(crate) fn of(cx: &Context<S>) -> Self {
        Self { control: cx.control().clone(), state: PhantomData }
    }

    /// Lets `poll` reach the state through any `Local` of this mailbox.
    pub(crate) fn lend<T>(
        state: &mut S::Target<'_>,
        cx: &mut Context<S>,
        poll: impl FnOnce() -> T,
    ) -> T {
        let mailbox = ptr::from_ref(&*cx.control().0);
        let mut borrows: Borrows<'_, '_, S> = (state, cx);
        let _earlier = set_for_now(&LOAN, Some((mailbox, NonNull::from(&mut borrows).cast())));
        poll()
    }

    /// Calls `body` now, as if it were a mail. Other mail may run at each `await` between two calls.
    ///
    /// # Errors
    /// `WrongState` inside another `with`, or anywhere but in a future that this mailbox is running.
    pub fn with<T>(
        &self,
        body: impl FnOnce(&mut S::Target<'_>, &mut Context<S>) -> T,
    ) -> Result<T> {
        let taken = set_for_now(&LOAN, None);
        let Some((_, borrows)) = taken.0.filter(|loan| ptr::eq(loan.0, &*self.control.0)) else {
            let cause = "the state is within reach only of a future that its mailbox is running, \
                         and only once at a time";
            return Err(Error::new(ErrorKind::WrongState, cause));
        };
        // SAFETY: `lend` is further up this stack and leaves the borrows alone, and the loan has been
        // taken. They are this mailbox's, and so an `S`'s. `body` accepts any lifetimes, so it cannot
        // depend on those chosen here.
        let (state, cx) = unsafe { borrows.cast::<Borrows<'_, '_, S>>().as_mut() };
        Ok(body(state, cx))
    }
}

impl<S: State + ?Sized> Clone for Local<S> {
    fn clone(&self) -> Self {
        Self { control: self.control.clone(), state: PhantomData }
    }
}

impl<S: State + ?Sized> std::fmt::Debug for Local<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Local").finish_non_exhaustive()
    }
}
