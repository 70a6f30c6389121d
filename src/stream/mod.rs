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

pub(crate) mod arrow;
pub(crate) mod chain;
pub(crate) mod channel;
pub mod checkpoint;
pub(crate) mod codec;
pub(crate) mod connect;
mod control;
mod flow;
mod job;
pub(crate) mod key_bytes;
mod lendable;
pub(crate) mod memory;
pub(crate) mod operators;
pub(crate) mod record;
pub(crate) mod state;
mod task;
pub(crate) mod time;

pub use arrow::{ArrowArray, ArrowBatch, ArrowSchema, Cell, Cells};
pub use chain::{
    ChannelOptions, CounterMetric, GaugeMetric, MAX_TIMER_KEY, Operator, OperatorSender, Operators,
    Output, Pull, Scope, TimeDomain,
};
pub use channel::{Inlet, InletOptions};
pub use codec::Codec;
#[cfg(feature = "serde")]
pub use codec::SerdeCodec;
pub use connect::{Delivery, Partitions, TwoPhaseSink};
pub use control::{Counters, TaskHandle};
pub use flow::{BroadcastFlow, Flow, MergedFlow};
pub use job::{ChainId, Job, JobBuilder, JobOptions};
pub use operators::{
    Aggregate, AsyncOperator, AsyncOptions, Boxed, BroadcastOperator, BroadcastState, Broadcasting,
    Chain, Collect, ColumnWindow, Completer, Count, IntervalJoin, Keyed, KeyedOperator, Prefix,
    SideOutput, TwoInputOperator, Watermarks, Window, WindowOperator, Windows, fold,
};
pub use record::{
    Data, Edge, Either, Item, Meta, Object, Raw, Record, Subtask, WithKey, key_groups,
};
pub use state::{CurrentKey, Key, KeyedState, ListState, MapState, ValueState};
pub use task::{HostedTask, MAX_OPERATORS, StreamTask};
pub use time::{timer_queue, watermark};
