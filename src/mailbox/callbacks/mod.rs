//! What the owner calls, and the [`Context`] that holds it and is given to it.

mod agenda;
mod context;
pub(crate) mod erased;
mod futures;
mod hooks;
mod local;
mod mail;
mod signal;
mod timer;
mod watch;

pub use context::Context;
pub(crate) use context::dispose;
pub(crate) use erased::Tag;
pub(crate) use hooks::Hook;
pub use local::Local;
pub(crate) use mail::{Closure, HANDLER_SIZE};
pub use mail::{Handler, Payload, State};
pub(crate) use signal::Flags;
pub use signal::Signal;
pub use timer::{Clock, Timer, TimerId};
pub use watch::Readiness;
