//! Keyed state: what an operator keeps for each key, in place, and how a checkpoint borrows it.

mod expiry;
mod index;
mod key;
mod list;
mod map;
mod pieces;
mod schedule;
mod store;
mod table;
mod timers;
mod value;
mod visit;

pub use key::{CurrentKey, Key, KeyedState, Keying};
pub use list::ListState;
pub use map::MapState;
pub(super) use schedule::{Scheduled, Turn};
pub(super) use store::{Cell, Flush, repeated_key};
pub(super) use table::{KeyTable, Place, Slot};
pub(super) use timers::{renew_keys, with_key_format};
pub use value::ValueState;
pub use visit::live_keys;
