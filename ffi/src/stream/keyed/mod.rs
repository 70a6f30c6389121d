//! Keyed state, windows and joins, over keys and values that a C host describes.

mod access;
mod aggregate;
mod columns;
mod gather;
mod join;
mod key;
mod kinds;
mod states;
mod value;
mod visit;
mod window;

pub use access::*;
pub use columns::*;
pub use gather::*;
pub use join::*;
pub use key::*;
pub(crate) use kinds::HostState;
pub use states::*;
pub use value::*;
pub use visit::*;
pub use window::*;
