//! Apache Flink's task thread model as a native library.

#![deny(unsafe_code)]

mod error;
pub mod stream;

pub use error::{Error, ErrorKind, Outcome, Refused, Result};
