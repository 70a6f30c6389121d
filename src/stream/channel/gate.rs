//! The input gate: reads a task's channels in turn, merges their watermarks and aligns barriers.

use std::any::Any;

use super::alignment::Alignment;
use super::buffer::Buffer;
use super::pipe::Receiving;
use crate::Result;
use crate::stream::chain::stage::{Push, Stage};
use crate::stream::chain::{ChainState, Cx, Input, Origin, Polled};
use crate::stream::control::TaskHandle;
use crate::stream::record::{Data, Mark, Meta, RecordType};
use crate::stream::time::watermark::{Merged, Valve};

/// [`Buffer::feed`], compiled for the chain behind the gate.
type Feed<T> = fn(&mut Buffer<T>, usize, &mut dyn Stage, &mut ChainState, &mut Cx) -> Result<usize>;

pub struct InputGate<T: ?Sized + Data> {
    channels: Vec<Channel<T>>,
    turn: usize,
    valve: Valve,
    alignment: Alignment,
    feed: Option<Feed<T>>,
    /// Ends the inlet, if that is what the one channel comes from.
    end_inlet: Option<Box<dyn Fn() + Send>>,
    /// The end of input is yet to be reported.
    ending: bool,
}

struct Channel<T: ?Sized + Data> {
    pipe: Receiving<T>,
    buffer: Buffer<T>,
    input: u32,
    ended: bool,
}

impl<T: ?Sized + Data> InputGate<T> {
    pub fn new() -> Self {
        Self {
            channels: Vec::new(),
            turn: 0,
            valve: Valve::new(0),
            alignment: Alignment::default(),
            feed: None,
            end_inlet: None,
            ending: false,
        }
    }

    pub fn for_inlet(pipe: Receiving<T>, end_inlet: impl Fn() + Send + 'static) -> Self {
        let mut gate = Self { end_inlet: Some(Box::new(end_inlet)), ..Self::new() };
        gate.add(0, pipe);
        gate
    }

    pub fn feeding<N: Push<T>>(mut self) -> Self {
        self.feed = Some(|buffer, count, stages, chain, cx| {
            buffer.feed(count, stages.downcast::<N>(), chain, cx)
        });
        self
    }

    fn add(&mut self, input: u32, pipe: Receiving<T>) {
        self.channels.push(Channel { pipe, buffer: Buffer::default(), input, ended: false });
        self.alignment.add_channel();
    }

    /// Reads a run of records, or one mark, from the channel whose turn it is.
    fn read(
        &mut self,
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<Polled> {
        let index = self.turn;
        let channel = &mut self.channels[index];
        let buffer = &mut channel.buffer;
        if self.alignment.holds(index) {
            return Ok(Polled::Nothing);
        }
        // With the chain unable to take records, this still finds a barrier that is next in line.
        if buffer.weight() == 0 && !channel.pipe.receive(buffer) {
            if !channel.ended && channel.pipe.has_ended() {
                self.end(index);
            }
            return Ok(Polled::Nothing);
        }

        let polled = match (buffer.records_ahead(), buffer.next_mark()) {
            // A change of status must not overtake a watermark that waits for its timers.
            (0, Some(Mark::Idle(_))) if chain.is_interrupted() => return Ok(Polled::Nothing),
            (0, Some(Mark::Watermark(_))) if chain.is_held() => return Ok(Polled::Nothing),
            (0, Some(mark)) => {
                buffer.skip_mark();
                self.apply_mark(index, mark, stages, chain, cx)?
            }
            _ if chain.is_interrupted() => return Ok(Polled::Nothing),
            (ahead, _) => {
                let feed = self.feed.expect("a gate is built with its chain");
                chain.meta.input = channel.input;
                let count = feed(buffer, ahead.min(budget), stages, chain, cx)?;
                chain.meta = Meta::NONE;
                chain.records_in += count as u64;
                Polled::Read(count)
            }
        };
        let buffer = &mut self.channels[index].buffer;
        if buffer.records_ahead() == 0 && buffer.next_mark().is_none() {
            buffer.clear();
            self.pass_turn();
        }
        Ok(polled)
    }

    fn apply_mark(
        &mut self,
        channel: usize,
        mark: Mark,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<Polled> {
        let merged = match mark {
            Mark::Watermark(i64::MAX) => self.valve.end(channel),
            Mark::Watermark(time) => self.valve.watermark(channel, time),
            Mark::Idle(true) => self.valve.idle(channel),
            Mark::Idle(false) => self.valve.active(channel),
            Mark::Barrier(id) if self.alignment.arrive(channel, id) => {
                return Ok(Polled::Barrier(id));
            }
            Mark::Barrier(_) => Merged::default(),
            Mark::End => {
                self.end(channel);
                Merged::default()
            }
        };
        if merged.became_active {
            stages.idle(false, chain, cx)?;
        }
        if let Some(time) = merged.watermark {
            stages.watermark(time, chain, cx)?;
        }
        if merged.became_idle {
            stages.idle_after_timers(chain, cx)?;
        }
        Ok(Polled::Read(1))
    }

    /// No more records will come from a channel. Barriers still may.
    fn end(&mut self, channel: usize) {
        self.channels[channel].ended = true;
        self.ending = self.channels.iter().all(|channel| channel.ended);
    }

    fn pass_turn(&mut self) {
        self.turn = if self.turn + 1 == self.channels.len() { 0 } else { self.turn + 1 };
    }
}

impl<T: ?Sized + Data> Input for InputGate<T> {
    fn origin(&self) -> Origin {
        match self.end_inlet {
            Some(_) => Origin::Inlet,
            None => Origin::Channels(RecordType::of::<T>()),
        }
    }

    fn connect(&mut self, input: u32, receiver: Box<dyn Any>) {
        self.add(input, *receiver.downcast().expect("the job has compared the types"));
    }

    fn open(&mut self, task: &TaskHandle) {
        self.valve = Valve::new(self.channels.len());
        for channel in &self.channels {
            channel.pipe.shared.reader.get_or_init(|| task.clone());
        }
    }

    fn poll(
        &mut self,
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<Polled> {
        for _ in 0..self.channels.len() {
            match self.read(budget, stages, chain, cx)? {
                Polled::Nothing => self.pass_turn(),
                polled => return Ok(polled),
            }
        }
        Ok(if std::mem::take(&mut self.ending) { Polled::End } else { Polled::Nothing })
    }

    fn close(&mut self) {
        self.channels.clear();
    }

    fn give_up(&mut self, checkpoint: u64) {
        self.alignment.give_up(checkpoint);
    }

    fn stop(&mut self, _: &mut ChainState) {
        match &self.end_inlet {
            Some(end_inlet) => end_inlet(),
            None => self.ending |= self.channels.is_empty(),
        }
    }
}
