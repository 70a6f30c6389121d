//! The tail of a chain that has outputs: routes each record into a channel's buffer.

use std::any::Any;

use super::buffer::Buffer;
use super::pipe::{Sending, pipe};
use super::{ChannelOptions, Edge};
use crate::mailbox::Control;
use crate::stream::chain::stage::{Front, Push, Stage, caster};
use crate::stream::chain::{Cx, Runtime};
use crate::stream::key_groups::KeyGroups;
use crate::stream::record::{Mark, RecordType};
use crate::stream::{Data, Item, Meta};
use crate::{Error, ErrorKind, Result};

/// A [`Writer`] of any type of record.
pub trait Outputs {
    fn record_type(&self) -> RecordType;

    /// Makes the channels of one more output, without yet adding them.
    fn prepare(&self, count: usize, options: &ChannelOptions, task: &Control) -> Result<Prepared>;

    /// Adds an output. `first` is the channel that a rebalance starts with.
    fn connect(&mut self, edge: Edge, lanes: Box<dyn Any>, groups: KeyGroups, first: usize);

    fn watermark(&mut self, time: i64, rt: &mut Runtime);

    fn idle(&mut self, idle: bool, rt: &mut Runtime);

    /// Sends a barrier or the end of data down every channel, without waiting for more records.
    fn announce(&mut self, mark: Mark, rt: &mut Runtime);

    /// Sends the buffers that are due, as far as there is room.
    fn retry(&mut self, rt: &mut Runtime);

    /// Sends every buffer that holds anything, as far as there is room.
    fn flush(&mut self, rt: &mut Runtime);
}

/// Both ends of the channels of one output.
pub struct Prepared {
    pub lanes: Box<dyn Any>,
    pub receivers: Vec<Box<dyn Any>>,
}

pub struct Writer<T: ?Sized + Data> {
    routes: Vec<Route<T>>,
    /// Some lane has used up its overdraft.
    overdrawn: bool,
    idle: bool,
}

/// One output: a channel to each subtask that it can reach.
struct Route<T: ?Sized + Data> {
    edge: Edge,
    lanes: Vec<Lane<T>>,
    groups: KeyGroups,
    turn: usize,
}

/// A channel and the buffer being filled for it, which goes on growing while the channel is full.
struct Lane<T: ?Sized + Data> {
    buffer: Buffer<T>,
    /// The weight at which the buffer is sent, and that at which no more may be added.
    full: usize,
    ceiling: usize,
    /// The buffer is full, or holds a mark that must not wait.
    due: bool,
    channel: Sending<T>,
}

impl<T: ?Sized + Data> Writer<T> {
    pub fn new() -> Self {
        Self { routes: Vec::new(), overdrawn: false, idle: false }
    }

    fn lanes(&mut self) -> impl Iterator<Item = &mut Lane<T>> {
        self.routes.iter_mut().flat_map(|route| &mut route.lanes)
    }

    /// Sends the buffers that are due, or all that hold anything, and takes stock.
    #[inline(never)]
    fn send(&mut self, everything: bool, rt: &mut Runtime) {
        let (mut blocked, mut overdrawn) = (false, false);
        for lane in self.lanes() {
            let weight = lane.buffer.weight();
            lane.due |= weight >= lane.full;
            if (lane.due || everything && weight > 0) && lane.channel.send(&mut lane.buffer) {
                lane.due = false;
            }
            blocked |= lane.due;
            overdrawn |= lane.buffer.weight() >= lane.ceiling;
        }
        self.overdrawn = overdrawn;
        rt.set_blocked(blocked);
    }

    fn mark(&mut self, mark: Mark, is_due: bool, rt: &mut Runtime) {
        for lane in self.lanes() {
            lane.buffer.mark(mark);
            lane.due |= is_due;
        }
        self.send(false, rt);
    }

    /// Waits until no lane is overdrawn. The others go on sending, as one may hold a barrier that
    /// the full channel's reader is waiting for by way of another task.
    #[cold]
    fn repay(&mut self, rt: &mut Runtime, cx: &mut Cx) -> Result<()> {
        cx.wait_until(|| {
            self.send(true, rt);
            !self.overdrawn
        })
    }
}

impl<T: ?Sized + Data> Lane<T> {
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
        let count = self.lanes.len();
        let lane = match self.edge {
            edge if count == 1 && edge != Edge::Chosen => 0,
            Edge::ByKey => self.groups.subtask_of(meta.key_hash),
            Edge::Chosen => meta.subtask as usize,
            Edge::Forward | Edge::Rebalance => {
                let next = if self.turn + 1 == count { 0 } else { self.turn + 1 };
                std::mem::replace(&mut self.turn, next)
            }
            Edge::Broadcast => return self.broadcast(record, meta),
        };
        match self.lanes.get_mut(lane) {
            Some(lane) => lane.store(record, meta),
            None => Err(no_such("subtask", lane, count)),
        }
    }

    #[inline(never)]
    fn broadcast(&mut self, record: Item<'_, T>, meta: &Meta) -> Result<bool> {
        self.lanes
            .iter_mut()
            .try_fold(false, |full, lane| Ok(lane.store(record.clone(), meta)? | full))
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
    fn push(&mut self, record: Item<'_, T>, rt: &mut Runtime, cx: &mut Cx) -> Result<()> {
        // Before anything is stored, so that a record that would block is in no channel.
        if self.overdrawn {
            self.repay(rt, cx)?;
        }
        let full = match &mut self.routes[..] {
            [only] if rt.meta.output == Meta::ALL_OUTPUTS => only.store(record, &rt.meta)?,
            _ => self.store_in_named(record, &rt.meta)?,
        };
        rt.records_out += 1;
        if full {
            self.send(false, rt);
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
        let (mut lanes, mut receivers) = (Vec::new(), Vec::<Box<dyn Any>>::new());
        for _ in 0..count {
            let (channel, receiver) = pipe::<T>(buffers, buffers * full, Some(task.clone()))?;
            let (buffer, ceiling) = (Buffer::default(), full + overdraft);
            lanes.push(Lane { buffer, full, ceiling, due: false, channel });
            receivers.push(Box::new(receiver));
        }
        Ok(Prepared { lanes: Box::new(lanes), receivers })
    }

    fn connect(&mut self, edge: Edge, lanes: Box<dyn Any>, groups: KeyGroups, first: usize) {
        let lanes: Vec<_> = *lanes.downcast().expect("`prepare` made them");
        self.routes.push(Route { edge, turn: first % lanes.len(), lanes, groups });
    }

    fn watermark(&mut self, time: i64, rt: &mut Runtime) {
        // A reader ignores the watermarks of an idle channel.
        self.idle(false, rt);
        self.mark(Mark::Watermark(time), false, rt);
    }

    fn idle(&mut self, idle: bool, rt: &mut Runtime) {
        if std::mem::replace(&mut self.idle, idle) != idle {
            self.mark(Mark::Idle(idle), false, rt);
        }
    }

    fn announce(&mut self, mark: Mark, rt: &mut Runtime) {
        self.mark(mark, true, rt);
    }

    fn retry(&mut self, rt: &mut Runtime) {
        self.send(false, rt);
    }

    fn flush(&mut self, rt: &mut Runtime) {
        self.send(true, rt);
    }
}
