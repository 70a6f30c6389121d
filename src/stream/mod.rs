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
mod codec;
mod control;
mod exclusive;
mod flow;
mod job;
mod keyed;
mod lendable;
mod memory;
mod operators;
mod record;
mod state;
mod task;
mod time;

pub use chain::{
    ChannelOptions, MAX_TIMER_KEY, Operator, OperatorSender, Operators, Output, Pull, Scope,
    TimeDomain,
};
pub use channel::{Inlet, InletOptions};
pub use codec::Codec;
#[cfg(feature = "serde")]
pub use codec::SerdeCodec;
#[doc(hidden)]
pub use codec::{Coding, format_name, take_bytes};
pub use control::{Counters, TaskHandle};
pub use flow::Flow;
pub use job::{ChainId, Job, JobBuilder, JobOptions};
#[doc(hidden)]
pub use keyed::Keying;
pub use keyed::{CurrentKey, Key, KeyedState, ListState, MapState, ValueState};
pub use operators::{
    Aggregate, AsyncOperator, AsyncOptions, Boxed, Chain, Collect, Completer, Count, IntervalJoin,
    Keyed, KeyedOperator, Prefix, SideOutput, TwoInputOperator, Watermarker, Watermarks, Window,
    WindowOperator, Windows, fold,
};
pub use record::{
    Data, Edge, Either, Item, Meta, Object, Raw, Record, Subtask, WithKey, key_groups,
};
pub use task::{HostedTask, MAX_OPERATORS, StreamTask};
#[doc(hidden)]
pub use time::progress::EventClock;
pub use time::{timer_queue, watermark};

/// A completed checkpoint: what it holds, its bytes, and who gets what at a restore.
///
/// ```
/// use corepost::stream::checkpoint::{Checkpoint, Snapshot};
///
/// let mut snapshot = Snapshot::default();
/// snapshot.key_groups.insert(3, b"low".to_vec());
/// snapshot.key_groups.insert(100, b"high".to_vec());
/// let mut checkpoint = Checkpoint::new(7, 128)?;
/// checkpoint.insert("count", vec![snapshot])?;
/// let stored = checkpoint.to_bytes();
///
/// // Later, in a job where "count" has two subtasks:
/// let restored = Checkpoint::from_bytes(&stored)?.fit(128, [("count", 2)])?;
/// assert_eq!(restored.snapshots("count").unwrap()[1].key_groups[&100], b"high");
/// # Ok::<(), corepost::Error>(())
/// ```
pub mod checkpoint {
    pub use super::job::Checkpoints;
    pub use super::state::{
        Checkpoint, CheckpointStore, PendingCheckpoint, Sharing, Snapshot, SnapshotWriter,
    };
}
