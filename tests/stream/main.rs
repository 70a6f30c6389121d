//! Chains, channels, jobs and checkpoints, through the public interface.

mod allocation;
mod asynchronous;
mod back_pressure;
mod chain;
mod checkpoints;
mod event_time;
mod hosted;
mod inlet;
mod jobs;
mod joins;
mod mail;
mod recovery;
mod support;
mod waiting;
mod watermarks;
mod windows;
