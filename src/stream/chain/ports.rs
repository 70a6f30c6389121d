//! The two ends of a chain: where its records come from, and where they go. `channel` and `task`
//! implement these traits, so the chain needs to know neither.

use std::any::Any;

use super::stage::Stage;
use super::{ChainState, ChannelOptions, Cx};
use crate::Result;
use crate::mailbox::Control;
use crate::stream::control::TaskHandle;
use crate::stream::record::key_groups::KeyGroups;
use crate::stream::record::{Edge, Mark, RecordType};

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Origin {
    Source,
    Inlet,
    Channels(RecordType),
}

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

pub trait Input: Send {
    fn origin(&self) -> Origin;

    /// Hands the chain up to `budget` records.
    fn poll(
        &mut self,
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<Polled>;

    /// Ends the input early, unless it comes from other tasks, which end it in their turn.
    fn stop(&mut self, chain: &mut ChainState);

    /// Adds the receiving end of a channel, as part of the chain's input number `input`.
    fn connect(&mut self, _input: u32, _receiver: Box<dyn Any>) {}

    fn open(&mut self, _task: &TaskHandle) {}

    /// Releases unread records, and refuses more.
    fn close(&mut self) {}

    /// Waits for the barrier of no checkpoint up to this one.
    fn give_up(&mut self, _checkpoint: u64) {}
}

/// The outputs at a chain's tail.
pub trait Outputs {
    fn record_type(&self) -> RecordType;

    /// Makes the channels of one more output, without yet adding them.
    fn prepare(&self, count: usize, options: &ChannelOptions, task: &Control) -> Result<Prepared>;

    /// Adds an output. `first` is the channel that a rebalance starts with.
    fn connect(&mut self, edge: Edge, channels: Box<dyn Any>, groups: KeyGroups, first: usize);

    fn watermark(&mut self, time: i64, chain: &mut ChainState);

    fn idle(&mut self, idle: bool, chain: &mut ChainState);

    /// Sends a barrier or the end of data down every channel, without waiting for more records.
    fn announce(&mut self, mark: Mark, chain: &mut ChainState);

    /// Sends the buffers that are due, as far as there is room.
    fn retry(&mut self, chain: &mut ChainState);

    /// Sends every buffer that holds anything, as far as there is room.
    fn flush(&mut self, chain: &mut ChainState);
}

/// Both ends of the channels of one output.
pub struct Prepared {
    pub channels: Box<dyn Any>,
    pub receivers: Vec<Box<dyn Any>>,
}
