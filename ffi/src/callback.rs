//! A host's pointer, on its way to the host's callbacks.

use std::ffi::c_void;
use std::sync::{Arc, Once, OnceLock};

use corepost::internal::observer::{self, Share};

use crate::{corepost_context, corepost_status};

/// Lets go of the pointer that came with a callback.
pub type corepost_release_fn = Option<extern "C" fn(user: *mut c_void)>;

/// A signal, timer, default action or direct call. `state` is the mailbox's, or the operator's.
pub type corepost_callback_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        state: *mut c_void,
        user: *mut c_void,
    ) -> corepost_status,
>;

/// The function of a type of callback, once that is known not to be null.
pub(crate) type Given<F> = <F as IntoIterator>::Item;

/// A pointer that the library only hands back to the host, and releases when it is dropped.
pub struct UserData {
    pointer: *mut c_void,
    release: OnceLock<extern "C" fn(*mut c_void)>,
    released: Once,
}

// SAFETY: the library never reads through the pointer, and the header names the threads it goes to.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    /// One that is still the host's, until [`accept`](Self::accept).
    pub fn borrowed(pointer: *mut c_void) -> Self {
        Self { pointer, release: OnceLock::new(), released: Once::new() }
    }

    /// The same, for holders on several threads.
    pub fn shared(pointer: *mut c_void) -> Share<Self> {
        Share(Arc::new(Self::borrowed(pointer)))
    }

    pub fn owned(pointer: *mut c_void, release: corepost_release_fn) -> Self {
        let user = Self::borrowed(pointer);
        user.accept(release);
        user
    }

    /// Takes the pointer over, once the call that brought it can no longer fail.
    pub fn accept(&self, release: corepost_release_fn) {
        if let Some(release) = release {
            self.release.get_or_init(|| release);
        }
    }

    #[inline(always)]
    pub fn get(&self) -> *mut c_void {
        self.pointer
    }

    /// Releases the pointer ahead of the drop, for a holder that the release function may call.
    pub fn release_now(&self) {
        if let Some(release) = self.release.get() {
            observer::acquire(self);
            self.released.call_once(|| release(self.pointer));
        }
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        self.release_now();
    }
}
