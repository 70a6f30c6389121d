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

/// The receiving end of a channel.
pub trait Receiver<T: ?Sized + Data>: Send + 'static {
    /// Names the task to resume, before the first attempt to receive.
    fn open(&mut self, task: &TaskHandle);

    /// Fills the empty `buffer`. If there is nothing, the task is resumed when that may change.
    fn receive(&mut self, buffer: &mut Buffer<T>) -> bool;

    fn gauge(&self) -> Arc<dyn Gauge>;

    /// Whether it has ended and has nothing left.
    fn has_ended(&mut self) -> bool;

    /// The most memory that each part of an emptied buffer keeps for its next use.
    fn bytes_to_keep(&self) -> usize;

    /// Nothing more will be read from a channel, and its writer must not wait for room.
    fn discard_the_rest(&mut self) {}
}

pub struct InputPort {
    pub record_type: RecordType,
    /// Makes a reader of the receiving end that a job hands over.
    pub attach: fn(Box<dyn Any>) -> Box<dyn Reader>,
}

impl InputPort {
    /// A port that pushes records of type `T` into a chain by way of `N`.
    pub fn new<T: ?Sized + Data, N: Entrance<T>>() -> Self {
        let attach = |receiver: Box<dyn Any>| {
            let receiver = receiver.downcast::<Receiving<T>>();
            reader::<T, N>(*receiver.expect("the job has compared the types"))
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

    /// As [`Receiver::discard_the_rest`].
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

fn reader<T: ?Sized + Data, N: Entrance<T>>(receiver: impl Receiver<T>) -> Box<dyn Reader> {
    Box::new(TypedReader::<T, N, _> { receiver, buffer: Buffer::default(), chain: PhantomData })
}

struct TypedReader<T: ?Sized + Data, N, R> {
    receiver: R,
    buffer: Buffer<T>,
    chain: PhantomData<fn(&mut N)>,
}

impl<T: ?Sized + Data, N, R: Receiver<T>> TypedReader<T, N, R> {
    fn clear_if_used_up(&mut self) -> bool {
        let used_up = self.buffer.records_ahead() == 0 && self.buffer.next_mark().is_none();
        if used_up {
            self.buffer.clear(self.receiver.bytes_to_keep());
        }
        used_up
    }
}

impl<T: ?Sized + Data, N: Entrance<T>, R: Receiver<T>> Reader for TypedReader<T, N, R> {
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
            return if self.receiver.has_ended() { Next::End } else { Next::Nothing };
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
