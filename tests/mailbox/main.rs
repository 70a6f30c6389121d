//! The mailbox and its loop, through the public interface.

mod allocation;
mod calls;
mod cancelled_waits;
mod closing;
mod crowds;
mod deadlock;
mod feeds;
mod futures;
mod giving_way;
mod hooks;
mod metrics;
mod model;
mod posting;
mod promises;
mod readable;
mod readings;
mod room;
mod scheduling;
mod signals;
mod slow_work;
mod stats;
mod support;
mod timers;
mod waiting;
#[cfg(unix)]
mod watches;
mod yielding;
