//! The input gate: reads a task's channels in turn, merges their watermarks and aligns barriers.

use std::any::Any;
use std::sync::Arc;

use super::alignment::Alignment;
use super::input_port::{InputPort, Next, Reader};
use super::meter::ChannelMeter;
use crate::Result;
use crate::mailbox::{Timer, TimerId};
use crate::metrics::Level;
use crate::stream::chain::stage::Stage;
use crate::stream::chain::{ChainState, Cx, Polled, port_of};
use crate::stream::checkpoint::BarrierLog;
use crate::stream::control::TaskHandle;
use crate::stream::record::{Mark, Meta, RecordType};
use crate::stream::time::watermark::Valve;

/// That of a chain that starts with a source has no channels, and is never polled.
pub struct InputGate {
    /// There are none unless its channels come from other tasks.
    ports: Vec<InputPort>,
    channels: Vec<InputChannel>,
    /// The channel that is read next.
    turn: usize,
    valve: Valve,
    pub alignment: Alignment,
    /// The place to note each channel's barriers in.
    pub barriers: Option<Arc<BarrierLog>>,
    /// How many channels may still bring records.
    open_channels: usize,
    /// The end of input is yet to be reported.
    ending: bool,
    /// Brings the task back to an inlet whose blocked pushers may need waking.
    reminder: Option<TimerId>,
}

struct InputChannel {
    reader: Box<dyn Reader>,
    /// The number of the edge that it belongs to.
    input: u32,
    ended: bool,
    is_timed: bool,
    /// How many records have been read from it.
    records: Arc<Level>,
}

impl InputGate {
    pub fn new(ports: Vec<InputPort>) -> Self {
        Self {
            ports,
            channels: Vec::new(),
            turn: 0,
            valve: Valve::new(0),
            alignment: Alignment::default(),
            barriers: None,
            open_channels: 0,
            ending: false,
            reminder: None,
        }
    }

    pub fn for_inlet(inlet: Box<dyn Reader>) -> Self {
        let mut gate = Self::new(Vec::new());
        gate.add(0, inlet, true);
        gate
    }

    fn add(&mut self, input: u32, reader: Box<dyn Reader>, is_timed: bool) {
        let records = Arc::default();
        self.channels.push(InputChannel { reader, input, ended: false, is_timed, records });
        self.alignment.add_channel();
        self.open_channels += 1;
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
        if self.alignment.holds(index) {
            return Ok(Polled::Nothing);
        }
        let channel = &mut self.channels[index];
        // While the chain can take no records, this still finds a barrier that is next in line.
        let (polled, used_up) = match channel.reader.peek() {
            Next::Records | Next::Mark(Mark::Idle(_)) if chain.is_interrupted() => {
                return Ok(Polled::Nothing);
            }
            Next::Mark(Mark::Watermark(_)) if chain.is_held() => return Ok(Polled::Nothing),
            Next::Nothing => return Ok(Polled::Nothing),
            Next::End => {
                self.end(index);
                return Ok(Polled::Nothing);
            }
            Next::Mark(mark) => {
                let used_up = channel.reader.skip_mark();
                (self.apply_mark(index, mark, stages, chain, cx)?, used_up)
            }
            // A record makes an idle inlet active. Another task says so itself, because its timers
            // can emit while it stays idle.
            Next::Records if self.ports.is_empty() && self.valve.is_idle() => {
                (self.apply_mark(index, Mark::Idle(false), stages, chain, cx)?, false)
            }
            Next::Records => {
                chain.meta.input = channel.input;
                let (count, used_up) = channel.reader.push_records(budget, stages, chain, cx)?;
                chain.meta = Meta::NONE;
                chain.records_in += count as u64;
                channel.records.add(count as i64);
                (Polled::Read(count), used_up)
            }
        };
        if used_up {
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
            Mark::Barrier(id) => {
                self.barriers.iter().for_each(|log| log.note_arrival(channel, id));
                let is_aligned = self.alignment.arrive(channel, id);
                return Ok(if is_aligned { Polled::Barrier(id) } else { Polled::Read(1) });
            }
            Mark::End => {
                self.end(channel);
                self.valve.end(channel)
            }
        };
        if merged.became_active {
            stages.idle(false, chain, cx)?;
        }
        if let Some(time) = merged.watermark {
            stages.watermark(time, chain, cx)?;
        }
        if merged.became_idle {
            stages.idle(true, chain, cx)?;
        }
        Ok(Polled::Read(1))
    }

    /// No more records will come from a channel. Barriers still may.
    fn end(&mut self, channel: usize) {
        if !std::mem::replace(&mut self.channels[channel].ended, true) {
            self.open_channels -= 1;
            self.ending = self.open_channels == 0;
        }
    }

    fn serve_blocked_pushers(&mut self, cx: &mut Cx) -> Result<()> {
        if let Some(reminder) = self.reminder.take() {
            cx.cancel_timer(reminder);
        }
        if let Some(delay) = self.channels[0].reader.serve_blocked_pushers() {
            self.reminder = Some(cx.resume_on(Timer::after(delay))?);
        }
        Ok(())
    }

    fn pass_turn(&mut self) {
        self.turn = if self.turn + 1 == self.channels.len() { 0 } else { self.turn + 1 };
    }
}

/// The side that the task sees.
impl InputGate {
    /// Whether the records come from other tasks, or from a host that stands in for them.
    #[inline]
    pub fn reads_channels(&self) -> bool {
        !self.ports.is_empty()
    }

    /// The type of each port that a job can connect.
    pub fn port_types(&self) -> Vec<RecordType> {
        self.ports.iter().map(|port| port.record_type).collect()
    }

    /// Adds the receiving end of a channel, as part of the chain's input number `input`. Unless it
    /// `is_timed`, it has no say in event time.
    pub fn connect(&mut self, input: u32, receiver: Box<dyn Any>, is_timed: bool) {
        let port = &self.ports[port_of(input as usize, self.ports.len())];
        self.add(input, (port.attach)(receiver), is_timed);
    }

    /// Adds the inlet, or the channel that was connected last, to the metrics of `task`.
    pub fn measure_newest(&self, task: &TaskHandle, from: &Arc<str>) {
        if let Some(InputChannel { reader, input, records, .. }) = self.channels.last() {
            let (gauge, records) = (reader.gauge(), records.clone());
            let meter = ChannelMeter { gauge, records, input: *input, from: from.clone() };
            task.control().meters().add(Arc::new(meter));
        }
    }

    /// Names the task to wake, before the first `poll`. It may be called twice.
    pub fn open(&mut self, task: &TaskHandle) {
        self.valve = Valve::of_timed(self.channels.iter().map(|channel| channel.is_timed));
        self.channels.iter_mut().for_each(|channel| channel.reader.open(task));
    }

    /// Hands the chain up to `budget` records.
    #[inline(never)]
    pub fn poll(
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
        if !self.reads_channels() {
            self.serve_blocked_pushers(cx)?;
        }
        Ok(if std::mem::take(&mut self.ending) { Polled::End } else { Polled::Nothing })
    }

    /// Releases unread records, and refuses more.
    pub fn close(&mut self) {
        self.channels.clear();
    }

    /// The task is suspended and reads no more, so no other may wait for room in its channels.
    pub fn discard_the_rest(&mut self) {
        self.channels.iter_mut().for_each(|channel| channel.reader.discard_the_rest());
    }

    /// For an inlet, at most how many records and marks it holds now.
    pub fn backlog(&self) -> u64 {
        self.channels.iter().map(|channel| channel.reader.backlog()).sum()
    }

    /// Whether it is an inlet that has said that it is idle.
    pub fn is_idle(&self) -> bool {
        !self.reads_channels() && self.valve.is_idle()
    }

    /// Makes an inlet idle until its next record or watermark, and says whether it is one.
    pub fn restore_idleness(&mut self) -> bool {
        !self.reads_channels() && self.valve.idle(0).became_idle
    }

    /// Ends the input early, unless it comes from other tasks, which end it in their turn.
    pub fn stop(&mut self) {
        self.channels.iter_mut().for_each(|channel| channel.reader.stop());
        // A host that gave the chain its input by direct calls.
        self.ending |= self.channels.is_empty();
    }
}
