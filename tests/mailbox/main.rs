//! The mailbox and its loop, through the public interface.

mod allocation;
mod calls;
mod cancelled_waits;
mod closing;
mod feeds;
mod model;
mod posting;
mod scheduling;
mod signals;
mod slow_work;
mod stats;
mod support;
mod timers;
mod waiting;
mod yielding;
