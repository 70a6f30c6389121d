//! The models. Those whose modules end in `_pieces` search the core of one protocol, with no bound.
//! The others drive the library through its public interface.

#![cfg(corepost_loom)]

mod activity;
mod admission;
mod c_handles;
mod calls;
mod channel_pieces;
mod closing;
mod deadlock_pieces;
mod deadlocks;
mod feed_pieces;
mod feeds;
mod fences;
mod futures;
mod group_pieces;
mod groups;
mod harness;
mod held;
mod inlets;
mod interrupts;
mod loan_pieces;
mod loans;
mod quick;
mod requests;
mod ring;
mod ring_pieces;
mod storing;
mod storing_pieces;
mod stream;
mod support;
mod task_pieces;
mod tasks;
mod wait_pieces;
mod waking;

use support::*;
