//! The C interface of corepost: a module for each noun. It translates, and the rules stay in the
//! library.
//!
//! The comments on exported items become `include/corepost.h`, whose opening rules are also the
//! safety contract of every function here. Handles and outputs arrive as optional references, so a
//! function is `unsafe` only if it reads through a raw pointer.

#![allow(non_camel_case_types, reason = "the names are those of the header")]
#![allow(clippy::missing_safety_doc, reason = "the header states one contract for all")]

mod allocator;
mod arguments;
mod callback;
mod context;
mod hooks;
mod mailbox;
mod metrics;
mod registered;
mod status;
mod stream;
mod task;
mod timer;
mod version;
mod waiting;

pub use callback::{corepost_callback_fn, corepost_release_fn};
pub use context::*;
pub use hooks::*;
pub use mailbox::*;
pub use metrics::*;
pub use status::*;
pub use stream::*;
pub use task::*;
pub use timer::*;
pub use version::*;
pub use waiting::*;
