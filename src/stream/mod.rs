//! Stream processing on top of tasks: operator chains, channels, event time and checkpoints.
//!
//! A [`Chain`] of [`Operator`]s builds into a [`StreamTask`], whose thread alternates between the
//! chain and its mailbox. A [`JobBuilder`] connects chains and runs them in parallel.
//!
//! ```
//! use corepost::stream::Chain;
//! use corepost::task::{Task, TaskOptions};
//!
//! let squares = Chain::iter(1..=3_u64).map(|n| n * n).sink(|n| println!("{n}")).build()?;
//! Task::spawn(TaskOptions::named("squares"), squares)?.join(std::time::Duration::MAX)?;
//! # Ok::<(), corepost::Error>(())
//! ```

mod chain;
mod channel;
pub mod checkpoint;
mod data;
mod job;
pub mod key_groups;
mod operator;
mod operators;
mod raw;
mod task;
pub mod timer_queue;
pub mod watermark;

pub use chain::{
    Boxed, Chain, MAX_TIMER_KEY, OperatorSender, Operators, Output, Prefix, Scope, Subtask,
};
pub use channel::{ChannelOptions, Edge, Inlet, InletOptions};
pub use data::{Data, Item, Meta};
pub use job::{ChainId, Job, JobBuilder, JobOptions};
pub use operator::{Operator, Pull, TimeDomain};
pub use operators::{AsyncOperator, AsyncOptions, Completer};
pub use raw::{Object, Raw, Record};
pub use task::{Counters, HostedTask, MAX_OPERATORS, StreamTask, TaskHandle};
