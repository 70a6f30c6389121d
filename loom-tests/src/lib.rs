//! The harness for the models in `tests/models`. Run them with `make loom`.

#![cfg(corepost_loom)]

mod futures;
mod ledger;
mod model;
mod threads;

pub use futures::{block_on, poll_once};
pub use ledger::{Ledger, Letter, Secret};
pub use model::{Model, reached};
pub use threads::{Thread, hold_at, on_a_large_stack, set_up, spawn};
