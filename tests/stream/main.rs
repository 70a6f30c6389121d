//! Chains, channels, jobs and checkpoints, through the public interface.

mod allocation;
mod asynchronous;
mod back_pressure;
mod batches;
mod chain;
mod checkpoints;
mod circles;
mod codecs;
mod ends;
mod event_time;
mod flows;
mod hosted;
mod hot_keys;
mod in_flight;
mod inlet;
mod jobs;
mod joins;
mod keyed;
mod lists;
mod mail;
mod metrics;
mod misreading;
mod operating;
mod order;
mod partitions;
mod producer;
#[path = "../mailbox/readable.rs"]
mod readable;
#[path = "../mailbox/readings.rs"]
mod readings;
mod recovery;
mod restarts;
mod scripted;
mod sections;
#[cfg(feature = "serde")]
mod serde_state;
mod sinks;
mod slow_store;
mod snapshots;
#[cfg(unix)]
mod sockets;
mod store;
mod support;
mod suspend;
mod waiting;
mod watchdog;
mod watermarks;
mod whole_flows;
mod windows;
