//! The mailbox and its loop, through the public interface.

mod allocation;
mod calls;
mod cancelled_waits;
mod closing;
mod model;
mod posting;
mod scheduling;
mod signals;
mod stats;
mod support;
mod timers;
mod waiting;
mod yielding;
