//! The tail of a chain that has outputs: routes each record into a channel's buffer.

use std::any::Any;

use super::buffer::Buffer;
use super::pipe::{Sending, pipe};
use crate::mailbox::Control;
use crate::stream::chain::stage::{Front, Push, Stage, caster};
use crate::stream::chain::{ChainState, ChannelOptions, Cx, Outputs, Prepared};
use crate::stream::record::key_groups::KeyGroups;
use crate::stream::record::{Data, Edge, Item, Mark, Meta, RecordType};
use crate::{Error, ErrorKind, Result};

pub struct Writer<T: ?Sized + Data> {
    routes: Vec<Route<T>>,
    /// Some channel has used up its overdraft.
    overdrawn: bool,
    idle: bool,
}

/// One output: a channel to each subtask that it can reach.
struct Route<T: ?Sized + Data> {
    edge: Edge,
    channels: Vec<OutputChannel<T>>,
    groups: KeyGroups,
    turn: usize,
}

/// A channel and the buffer being filled for it, which goes on growing while the channel is full.
struct OutputChannel<T: ?Sized + Data> {
    buffer: Buffer<T>,
    /// The weight at which the buffer is sent, and that at which no more may be added.
    full: usize,
    ceiling: usize,
    /// The buffer is full, or holds a mark that must not wait.
    due: bool,
    pipe: Sending<T>,
}

impl<T: ?Sized + Data> Writer<T> {
    pub fn new() -> Self {
        Self { routes: Vec::new(), overdrawn: false, idle: false }
    }

    fn channels(&mut self) -> impl Iterator<Item = &mut OutputChannel<T>> {
        self.routes.iter_mut().flat_map(|route| &mut route.channels)
    }

    /// Sends the buffers that are due, or all that hold anything, and takes stock.
    #[inline(never)]
    fn send(&mut self, everything: bool, chain: &mut ChainState) {
        let (mut blocked, mut overdrawn) = (false, false);
        for channel in self.channels() {
            let weight = channel.buffer.weight();
            channel.due |= weight >= channel.full;
            if (channel.due || everything && weight > 0) && channel.pipe.send(&mut channel.buffer) {
                channel.due = false;
            }
            blocked |= channel.due;
            overdrawn |= channel.buffer.weight() >= channel.ceiling;
        }
        self.overdrawn = overdrawn;
        chain.set_output_full(blocked);
    }

    fn mark(&mut self, mark: Mark, is_due: bool, chain: &mut ChainState) {
        for channel in self.channels() {
            channel.buffer.mark(mark);
            channel.due |= is_due;
        }
        self.send(false, chain);
    }

    /// Waits until no channel is overdrawn. The others go on sending, as one may hold a barrier that
    /// the full channel's reader is waiting for by way of another task.
    #[cold]
    fn wait_for_room(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        cx.wait_until(|| {
            self.send(true, chain);
            !self.overdrawn
        })
    }
}

impl<T: ?Sized + Data> OutputChannel<T> {
    /// Returns whether the buffer is full.
    #[inline(always)]
    fn store(&mut self, record: Item<'_, T>, meta: &Meta) -> Result<bool> {
        if !self.buffer.reserve(&record) {
            return Err(ErrorKind::OutOfMemory.into());
        }
        self.buffer.store(record, meta);
        Ok(self.buffer.weight() >= self.full)
    }
}

impl<T: ?Sized + Data> Route<T>
where
    for<'a> Item<'a, T>: Clone,
{
    /// Returns whether a buffer is full.
    #[inline(always)]
    fn store(&mut self, record: Item<'_, T>, meta: &Meta) -> Result<bool> {
        let count = self.channels.len();
        let channel = match self.edge {
            edge if count == 1 && edge != Edge::Chosen => 0,
            Edge::ByKey => self.groups.subtask_of(meta.key_hash),
            Edge::Chosen => meta.subtask as usize,
            Edge::Forward | Edge::Rebalance => {
                let next = if self.turn + 1 == count { 0 } else { self.turn + 1 };
                std::mem::replace(&mut self.turn, next)
            }
            Edge::Broadcast => return self.broadcast(record, meta),
        };
        match self.channels.get_mut(channel) {
            Some(channel) => channel.store(record, meta),
            None => Err(no_such("subtask", channel, count)),
        }
    }

    #[inline(never)]
    fn broadcast(&mut self, record: Item<'_, T>, meta: &Meta) -> Result<bool> {
        self.channels
            .iter_mut()
            .try_fold(false, |full, channel| Ok(channel.store(record.clone(), meta)? | full))
    }
}

#[cold]
fn no_such(what: &str, number: usize, count: usize) -> Error {
    Error::invalid(format!("a record is bound for {what} {number}, but there are only {count}"))
}

impl<T: ?Sized + Data> Writer<T>
where
    for<'a> Item<'a, T>: Clone,
{
    /// Stores a record in the outputs that it names. Returns whether a buffer is full.
    #[inline(never)]
    fn store_in_named(&mut self, record: Item<'_, T>, meta: &Meta) -> Result<bool> {
        if meta.output == Meta::ALL_OUTPUTS {
            let store = |full, route: &mut Route<T>| Ok(route.store(record.clone(), meta)? | full);
            return self.routes.iter_mut().try_fold(false, store);
        }
        let (output, count) = (meta.output as usize, self.routes.len());
        self.routes
            .get_mut(output)
            .ok_or_else(|| no_such("output", output, count))?
            .store(record, meta)
    }
}

impl<T: ?Sized + Data> Push<T> for Writer<T>
where
    for<'a> Item<'a, T>: Clone,
{
    #[inline(always)]
    fn push(&mut self, record: Item<'_, T>, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        // Before anything is stored, so that a record that would block is in no channel.
        if self.overdrawn {
            self.wait_for_room(chain, cx)?;
        }
        let full = match &mut self.routes[..] {
            [only] if chain.meta.output == Meta::ALL_OUTPUTS => only.store(record, &chain.meta)?,
            _ => self.store_in_named(record, &chain.meta)?,
        };
        chain.records_out += 1;
        if full {
            self.send(false, chain);
        }
        Ok(())
    }

    #[inline(always)]
    fn direct(&mut self) -> &mut dyn Push<T> {
        self
    }
}

impl<T: ?Sized + Data> Stage for Writer<T>
where
    for<'a> Item<'a, T>: Clone,
{
    fn front(&mut self) -> Front<'_> {
        Front::Outputs(self)
    }

    fn caster(&self) -> &'static dyn Any {
        caster::<T, Self>()
    }
}

impl<T: ?Sized + Data> Outputs for Writer<T> {
    fn record_type(&self) -> RecordType {
        RecordType::of::<T>()
    }

    fn prepare(&self, count: usize, options: &ChannelOptions, task: &Control) -> Result<Prepared> {
        let &ChannelOptions { buffers, buffer_size: full, overdraft, .. } = options;
        let (mut channels, mut receivers) = (Vec::new(), Vec::<Box<dyn Any>>::new());
        for _ in 0..count {
            let (pipe, receiver) = pipe::<T>(buffers, buffers * full, Some(task.clone()))?;
            let (buffer, ceiling) = (Buffer::default(), full + overdraft);
            channels.push(OutputChannel { buffer, full, ceiling, due: false, pipe });
            receivers.push(Box::new(receiver));
        }
        Ok(Prepared { channels: Box::new(channels), receivers })
    }

    fn connect(&mut self, edge: Edge, channels: Box<dyn Any>, groups: KeyGroups, first: usize) {
        let channels: Vec<_> = *channels.downcast().expect("`prepare` made them");
        self.routes.push(Route { edge, turn: first % channels.len(), channels, groups });
    }

    fn watermark(&mut self, time: i64, chain: &mut ChainState) {
        // A reader ignores the watermarks of an idle channel.
        self.idle(false, chain);
        self.mark(Mark::Watermark(time), false, chain);
    }

    fn idle(&mut self, idle: bool, chain: &mut ChainState) {
        if std::mem::replace(&mut self.idle, idle) != idle {
            self.mark(Mark::Idle(idle), false, chain);
        }
    }

    fn announce(&mut self, mark: Mark, chain: &mut ChainState) {
        self.mark(mark, true, chain);
    }

    fn retry(&mut self, chain: &mut ChainState) {
        self.send(false, chain);
    }

    fn flush(&mut self, chain: &mut ChainState) {
        self.send(true, chain);
    }
}
