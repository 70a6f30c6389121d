//! What only `ffi` and the project's own tests need. It is no part of the public interface, and any
//! release may change it.
//!
//! A method that is listed here is crate-private, and is described where it is defined. Only the
//! methods of public traits cannot move here, so those stay hidden in their traits.

use std::time::Duration;

pub use crate::mailbox::feed::RawFeed;
pub use crate::mailbox::observe::Function;
pub use crate::mailbox::post::{
    Begun, BytesHandler, Parcel, ReleaseBytes, begin_post, begin_post_of_words, end_post,
    post_after,
};
pub use crate::mailbox::run::{Accepted, Catching};
pub use crate::mailbox::shared::{Admission, Excluded};
use crate::mailbox::{Context, Control, Promise, Reply, Sender, State};
pub use crate::os::processor::this_thread;
pub use crate::os::{MEMORY_MARGIN, check_available, handles, try_box};
pub use crate::ring::Miss;
pub use crate::sync::{Owner, observer};
use crate::task::{Executor, Invokable};
use crate::{Error, ErrorKind, Result};

/// Declares a trait whose methods call a type's crate-private ones of the same names. Generics go
/// in square brackets.
macro_rules! expose {
    ($(impl $([$($bounded:tt)*])? $name:ident $(<$($parameter:ident),*>)? for $type:ty {
        $(fn $method:ident $([$($generic:tt)*])? ($($argument:ident: $of:ty),*) $(-> $result:ty)?;)*
    })*) => {$(
        pub trait $name $(<$($bounded)*>)? {
            $(fn $method $(<$($generic)*>)? ($($argument: $of),*) $(-> $result)?;)*
        }

        impl $(<$($bounded)*>)? $name $(<$($parameter),*>)? for $type {$(
            #[inline(always)]
            fn $method $(<$($generic)*>)? ($($argument: $of),*) $(-> $result)? {
                Self::$method($($argument),*)
            }
        )*}
    )*};
}

#[cfg(feature = "stream")]
pub mod stream;

expose! {
    impl ErrorExt for Error {
        fn has_detail(self: &Self) -> bool;
    }
    impl[S: State + ?Sized] SenderExt<S> for Sender<S> {
        fn ask_bytes[H: BytesHandler<S>](self: &Self, handler: H, len: usize,
            fill: impl FnOnce(&mut [u8]) -> Result<()>, timeout: Duration) -> Result<Reply<Parcel<H>>>;
        fn call_bytes[H: BytesHandler<S>](self: &Self, handler: H, len: usize,
            fill: impl FnOnce(&mut [u8]) -> Result<()>, timeout: Duration) -> Result<Parcel<H>>;
        fn refusal(self: &Self, kind: ErrorKind, len: usize) -> Error;
    }
    impl[R] ReplyExt<R> for Reply<R> {
        fn peek(self: &mut Self, timeout: Duration) -> Result<&mut R>;
        fn spare(self: &Self) -> *mut std::mem::MaybeUninit<[u64; 3]>;
        fn discard(self: &mut Self);
    }
    impl[R] PromiseExt<R> for Promise<R> {
        fn control(self: &Self) -> &Control;
    }
    impl[S: State + ?Sized] ContextExt<S> for Context<S> {
        fn admit(self: &mut Self, admission: Admission, floor: u16) -> Accepted;
        fn run_accepted(self: &mut Self, state: &mut S::Target<'_>, of: &Accepted) -> Result<Catching>;
    }
    impl ExecutorExt for Executor {
        fn instantiate(self: &Self, name: &str, argument: &[u8]) -> Result<Box<dyn Invokable>>;
    }
}
