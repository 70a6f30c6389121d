//! Keyed state, windows and joins, over keys and values that a C host describes.

mod access;
mod join;
mod key;
mod kinds;
mod states;
mod value;
mod window;

pub use access::*;
pub use join::*;
pub use key::*;
pub use states::*;
pub use value::*;
pub use window::*;
