//! Sleeping and waking: for threads and futures, in line for room, and never in a circle.

mod broadcast;
pub(crate) mod deadlock;
mod event;
#[cfg(corepost_loom)]
pub(crate) mod model;
mod party;
mod room;
mod seats;
mod spin;
mod turn;

pub(crate) use broadcast::Broadcast;
pub(crate) use deadlock::{Awaited, RECHECK, Wait};
pub(crate) use event::Event;
pub(crate) use party::{Hold, Intake, Party, Queue};
pub(crate) use room::{LazyRoom, Line, WaitingRoom};
pub(crate) use spin::{Spin, spin_until};
pub(crate) use turn::{GiveWay, begin_turn, give_way};
