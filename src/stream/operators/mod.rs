//! The operators that come with the library, one to a file, each with its method of `Chain`.

mod asynchronous;
mod builder;
mod filter;
mod flat_map;
mod key_by;
mod map;
mod process;
mod sink;
mod source;

pub use asynchronous::{AsyncOperator, AsyncOptions, Completer};
pub use builder::{Boxed, Chain, Prefix};
use process::closure;
