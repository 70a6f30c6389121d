//! The harness for the models in `tests/models`. Run them with `make loom`.

#![cfg(corepost_loom)]

mod futures;
mod ledger;
mod model;
#[cfg(target_os = "linux")]
mod stacks;
mod stretches;
mod threads;

pub use futures::{Alarm, block_on, poll_once};
pub use ledger::{Ledger, Letter, Secret};
pub use model::{Model, reached};
pub use stretches::race;
pub use threads::{Thread, ahead, hold_at, on_a_large_stack, set_up, spawn};
