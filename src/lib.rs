//! Apache Flink's task thread model as a native library.

#![deny(unsafe_code)]

mod error;
pub mod mailbox;
mod os;
mod ring;
pub mod stream;
mod sync;
pub mod task;

pub use error::{Error, ErrorKind, Outcome, Refused, Result};
#[doc(hidden)]
pub use sync::observer::unobserved;

/// What the models in `loom-tests` need beyond the public interface.
#[cfg(corepost_loom)]
pub mod model {
    pub use crate::os::platform::poll_descriptor;
    pub use crate::sync::model::*;
}
