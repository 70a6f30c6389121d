//! What the owner calls, and the [`Context`] that holds it and is given to it.

mod agenda;
mod context;
pub(crate) mod erased;
mod futures;
mod hooks;
mod local;
mod mail;
mod perform;
mod running;
mod signals;
mod status;
mod streak;
mod timer;
mod watch;

pub use context::Context;
pub(crate) use hooks::Hook;
pub use local::Local;
pub(crate) use mail::{Closure, HANDLER_SIZE};
pub use mail::{Handler, Payload, State};
pub(crate) use running::SliceHandler;
pub(crate) use status::Driving;
pub use status::Exit;
pub use timer::{Timer, TimerId};
pub use watch::Readiness;
