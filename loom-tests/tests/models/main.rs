//! The models. Each drives the library through its public interface.

#![cfg(corepost_loom)]

mod activity;
mod admission;
mod c_handles;
mod calls;
mod closing;
mod deadlocks;
mod feeds;
mod fences;
mod futures;
mod groups;
mod harness;
mod held;
mod interrupts;
mod loans;
mod quick;
mod requests;
mod ring;
mod storing;
mod stream;
mod support;
mod task_pieces;
mod tasks;
mod waking;

use support::*;
