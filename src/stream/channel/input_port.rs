//! An input port: the channels that carry one type of record into a chain.
//!
//! All that depends on that type is here, so that the gate can read ports of different types.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::buffer::Buffer;
use super::entrance::Entrance;
use super::meter::Gauge;
use super::pipe::Receiving;
use crate::Result;
use crate::stream::chain::stage::Stage;
use crate::stream::chain::{ChainState, Cx};
use crate::stream::control::TaskHandle;
use crate::stream::record::{Data, Mark, RecordType};

pub struct InputPort {
    pub record_type: RecordType,
    /// Makes a reader of the receiving end that a job hands over.
    pub attach: fn(Box<dyn Any>) -> Box<dyn Reader>,
}

impl InputPort {
    /// A port that pushes records of type `T` into a chain by way of `N`.
    pub fn new<T: ?Sized + Data, N: Entrance<T>>() -> Self {
        let attach = |receiver: Box<dyn Any>| -> Box<dyn Reader> {
            let receiver = *receiver.downcast().expect("the job has compared the types");
            Box::new(ChannelReader::<T, N> {
                receiver,
                buffer: Buffer::default(),
                chain: PhantomData,
            })
        };
        Self { record_type: RecordType::of::<T>(), attach }
    }
}

/// What is next in line in a channel.
pub enum Next {
    Records,
    Mark(Mark),
    Nothing,
    End,
}

/// A channel or an inlet of any type of record, with what is being read.
pub trait Reader: Send {
    fn open(&mut self, task: &TaskHandle);

    /// Ends an inlet early. Another task's channel ends only when that task does.
    fn stop(&mut self) {}

    /// Nothing more will be read from a channel, and its writer must not wait for room.
    fn discard_the_rest(&mut self) {}

    /// Wakes an inlet's pushers for room that others have left unclaimed, and says when to call again.
    fn serve_blocked_pushers(&mut self) -> Option<Duration> {
        None
    }

    /// For an inlet, at most how many records and marks it holds now.
    fn backlog(&self) -> u64 {
        0
    }

    fn gauge(&self) -> Arc<dyn Gauge>;

    fn peek(&mut self) -> Next;

    /// Skips the mark that is next. Returns whether that used the buffer up.
    fn skip_mark(&mut self) -> bool;

    /// Pushes up to `budget` of the records that are next down the chain. Returns how many, and
    /// whether that used the buffer up.
    fn push_records(
        &mut self,
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<(usize, bool)>;
}

struct ChannelReader<T: ?Sized + Data, N> {
    receiver: Receiving<T>,
    buffer: Buffer<T>,
    chain: PhantomData<fn(&mut N)>,
}

impl<T: ?Sized + Data, N> ChannelReader<T, N> {
    fn clear_if_used_up(&mut self) -> bool {
        let used_up = self.buffer.records_ahead() == 0 && self.buffer.next_mark().is_none();
        if used_up {
            self.buffer.clear(self.receiver.bytes_to_keep);
        }
        used_up
    }
}

impl<T: ?Sized + Data, N: Entrance<T>> Reader for ChannelReader<T, N> {
    fn open(&mut self, task: &TaskHandle) {
        self.receiver.open(task);
    }

    fn discard_the_rest(&mut self) {
        self.receiver.discard_the_rest();
    }

    fn gauge(&self) -> Arc<dyn Gauge> {
        self.receiver.gauge()
    }

    fn peek(&mut self) -> Next {
        if self.buffer.weight() == 0 && !self.receiver.receive(&mut self.buffer) {
            // The writer ends its input with a mark, so this is never `End`.
            return Next::Nothing;
        }
        match (self.buffer.records_ahead(), self.buffer.next_mark()) {
            (0, Some(mark)) => Next::Mark(mark),
            _ => Next::Records,
        }
    }

    fn skip_mark(&mut self) -> bool {
        self.buffer.skip_mark();
        self.clear_if_used_up()
    }

    fn push_records(
        &mut self,
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<(usize, bool)> {
        let count = self.buffer.records_ahead().min(budget);
        let pushed = self.buffer.push_into::<N>(count, stages.downcast(), chain, cx)?;
        Ok((pushed, self.clear_if_used_up()))
    }
}
