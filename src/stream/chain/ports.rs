//! The two ends of a chain: where its records come from, and where they go. `channel`
//! implements [`Outputs`], so the chain need not know it.
//!
//! Each end has one or more *ports*, and each port has a type of record of its own. The edges of a
//! job are numbered at each end in the order in which they were connected, leaving out those from
//! side outputs; see [`port_of`].

use std::any::Any;

use super::{ChainState, ChannelOptions, Cx};
use crate::Result;
use crate::mailbox::Signal;
use crate::stream::record::key_groups::KeyGroups;
use crate::stream::record::{Edge, Mark, RecordType};
use crate::stream::time::drift::Drift;

/// The input port that edge number `edge` uses, of so many `ports`. The first edges get one each, and the
/// last port takes the rest.
pub fn port_of(edge: usize, ports: usize) -> usize {
    edge.min(ports - 1)
}

/// What came of asking a chain's input for records.
pub enum Polled {
    /// It did this much work, and there may be more.
    Read(usize),
    /// There is nothing that the chain can take now. The task is resumed when there may be.
    Nothing,
    /// This checkpoint's barrier has come on every channel.
    Barrier(u64),
    /// No more records will come.
    End,
}

/// The outputs at a chain's tail.
pub trait Outputs {
    /// The type of what the chain's last operator emits.
    fn edge_type(&self) -> EdgeType;

    /// Adds a [`Prepared::port`] as the chain's next output, or as an edge from a `side` output.
    fn connect(&mut self, side: Option<&str>, port: Box<dyn Any>);

    /// Has a source task pause its input while its watermark is too far ahead.
    fn limit_drift(&mut self, drift: Drift);

    /// Lets it read however far ahead it is, or ends that.
    fn waive_drift(&mut self, is_waived: bool, chain: &mut ChainState);

    /// Waits until a record may be stored. Returns the ports of the side outputs, for `channel` to use.
    fn sides(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<&mut dyn Any>;

    /// Names the signal to raise when a full channel has room again, before anything is sent.
    fn open(&mut self, has_room: &Signal);

    fn watermark(&mut self, time: i64, chain: &mut ChainState) -> Result<()>;

    fn idle(&mut self, idle: bool, chain: &mut ChainState) -> Result<()>;

    /// Sends a barrier or the end of data down every channel, without waiting for more records.
    fn announce(&mut self, mark: Mark, chain: &mut ChainState) -> Result<()>;

    /// Sends the buffers that are due, as far as there is room.
    fn retry(&mut self, chain: &mut ChainState);

    /// Lets each full channel hold more, if its reader stands still, and leaves word of what holds the
    /// task up. Returns whether any was short of its whole size.
    fn look_at_readers(&mut self, now: std::time::Duration, chain: &ChainState) -> bool;

    /// Sends every buffer that holds anything, as far as there is room.
    fn flush(&mut self, chain: &mut ChainState);
}

/// The type of record that an edge carries.
#[derive(Clone, Copy)]
pub struct EdgeType {
    pub records: RecordType,
    /// Makes so many channels for those, without yet adding them to any task.
    pub prepare: fn(usize, Routing, &ChannelOptions) -> Result<Prepared>,
}

/// Both ends of the channels of one output.
pub struct Prepared {
    /// A port that has only that output.
    pub port: Box<dyn Any>,
    pub receivers: Vec<Box<dyn Any>>,
}

/// How an output picks the channel for a record.
#[derive(Clone, Copy)]
pub struct Routing {
    pub edge: Edge,
    /// The key groups of the chain that reads it.
    pub groups: KeyGroups,
    /// The channel that a rebalance uses next.
    pub turn: usize,
}
