//! Apache Flink's task thread model as a native library: one thread owns some state, and other
//! threads send it work.
//!
//! There are three layers, and each can be used without the later ones:
//!
//! - [`mailbox`]: a bounded, lock-free mailbox with priority classes, and the loop that runs it;
//! - [`task`]: a named, pinned thread with Flink's task states, and an executor with slots;
//! - [`stream`]: operator chains, and parallel jobs with watermarks and checkpoints. It comes with
//!   the feature `stream`, which is on by default.
//!
//! Each of them has [`metrics`].
//!
//! Every failure is an [`Error`]. A panic in user code is caught and becomes one, so build with
//! `panic = "unwind"`, which is the default.

#![deny(unsafe_code)]
// The build that has the stream layer finds what nothing uses.
#![cfg_attr(not(feature = "stream"), allow(dead_code, unused_imports))]

mod error;
#[doc(hidden)]
pub mod internal;
pub mod mailbox;
pub mod metrics;
#[cfg(doctest)]
mod must_not_compile;
mod os;
mod ring;
#[cfg(feature = "stream")]
pub mod stream;
mod sync;
pub mod task;
mod wait;

pub use error::{Error, ErrorKind, Outcome, Refused, Result};

/// What the models in `loom-tests` need beyond the public interface.
#[cfg(corepost_loom)]
pub mod model {
    pub use crate::mailbox::ModelActivity;
    pub use crate::mailbox::shared::ModelGroup;
    pub use crate::os::waiting::{poll_descriptor, set_barrier};
    pub use crate::ring::model::*;
    #[cfg(feature = "stream")]
    pub use crate::stream::{channel::model::*, checkpoint::model::*};
    pub use crate::sync::model::*;
    pub use crate::task::model::{Threadless, wind_down};
    pub use crate::wait::model::*;
}
