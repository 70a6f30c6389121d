//! C mail, and the states that it can run on.

use std::ffi::c_void;

use corepost::Result;
use corepost::internal::{Function, ReleaseBytes};
use corepost::mailbox::{Context, Handler, Payload, State};

use crate::arguments::required;
use crate::{corepost_context, corepost_status, outcome};

/// Runs a mail on the owner thread. `state` is the mailbox's, or the operator's. The payload is
/// aligned to 16, and is the callback's to read and write until it returns. Any status but
/// COREPOST_OK fails a task; a bare mailbox reports it and stays open.
pub type corepost_mail_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        state: *mut c_void,
        payload: *mut c_void,
        size: usize,
    ) -> corepost_status,
>;

/// Lets go of what a payload points to: right after its mail has run, or in its place when the
/// mailbox closes. It runs on the thread that runs or closes the mailbox.
pub type corepost_mail_release_fn = Option<extern "C" fn(payload: *mut c_void, size: usize)>;

/// The state of a mailbox whose mail is C functions.
pub(crate) trait CallbackTarget: State {
    /// Calls `body` with the context and state that belong to `floor`.
    fn enter(
        target: &mut Self::Target<'_>,
        cx: &mut Context<Self>,
        floor: u16,
        body: impl FnOnce(&corepost_context, *mut c_void) -> Result<()>,
    ) -> Result<()>;
}

/// Two pointers, which leave the whole of a slot's stated size to the payload.
#[derive(Clone, Copy)]
pub(crate) struct Mail {
    pub run: extern "C" fn(&corepost_context, *mut c_void, *mut c_void, usize) -> corepost_status,
    pub release: corepost_mail_release_fn,
}

impl Mail {
    #[inline(always)]
    pub fn new(run: corepost_mail_fn, release: corepost_mail_release_fn) -> Result<Self> {
        Ok(Self { run: required(run, "run")?, release })
    }

    /// One that is never run, and stands for the payload of a promise's answer.
    pub fn released_by(release: corepost_mail_release_fn) -> Self {
        extern "C" fn never(
            _: &corepost_context,
            _: *mut c_void,
            _: *mut c_void,
            _: usize,
        ) -> corepost_status {
            crate::COREPOST_OK
        }
        Self { run: never, release }
    }

    #[inline(always)]
    pub fn call(
        self,
        context: &corepost_context,
        state: *mut c_void,
        bytes: &mut [u8],
    ) -> Result<()> {
        outcome((self.run)(context, state, bytes.as_mut_ptr().cast(), bytes.len()))
    }

    pub fn address(self) -> Function {
        Function::At(self.run as usize)
    }
}

impl ReleaseBytes for Mail {
    #[inline(always)]
    fn release(&self, bytes: &mut [u8]) {
        if let Some(release) = self.release {
            release(bytes.as_mut_ptr().cast(), bytes.len());
        }
    }
}

impl<S: CallbackTarget + ?Sized> Handler<S> for Mail {
    #[inline(always)]
    fn run(
        self,
        target: &mut S::Target<'_>,
        cx: &mut Context<S>,
        payload: Payload<'_>,
    ) -> Result<()> {
        let Payload { bytes, floor, .. } = payload;
        if let Err(error) =
            S::enter(target, cx, floor, |context, state| self.call(context, state, bytes))
        {
            ReleaseBytes::release(&self, bytes);
            return Err(error);
        }
        ReleaseBytes::release(&self, bytes);
        Ok(())
    }

    fn release(self, bytes: &mut [u8]) {
        ReleaseBytes::release(&self, bytes);
    }

    fn function(&self) -> Function {
        self.address()
    }
}
