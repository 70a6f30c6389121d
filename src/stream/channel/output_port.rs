//! An output port: the outputs that carry one type of record, and the routing of each record.

use std::any::Any;
use std::ops::Range;
use std::time::Duration;

use super::buffer::Buffer;
use super::pipe::{Sending, pipe};
use crate::mailbox::Signal;
use crate::ring::rows::Rows;
use crate::stream::chain::{ChannelOptions, EdgeType, Prepared, Routing};
use crate::stream::memory::{HEADROOM, check_available, try_with_capacity};
use crate::stream::record::key_groups::LowBits;
use crate::stream::record::{Data, Edge, Item, Mark, Meta, RecordType};
use crate::wait::Hold;
use crate::{Error, ErrorKind, Result};

/// How many of a task's channels are behind.
#[derive(Default)]
pub struct Congestion {
    /// Those with a buffer that is due, and no room for it.
    pub full: usize,
    /// Those among them that have used up their overdraft.
    pub overdrawn: usize,
}

/// An [`OutputPort`] of any type of record.
pub trait AnyOutputPort: Any + Send {
    /// Takes over the one output of a new port of the same type.
    fn join(&mut self, new: Box<dyn AnyOutputPort>);

    fn open(&mut self, has_room: &Signal);

    /// Puts a mark in every channel. If `is_due`, it does not wait for its buffer to fill.
    fn mark(&mut self, mark: Mark, is_due: bool, backlog: &mut Congestion) -> Result<()>;

    /// Sends the buffers that are due, or `everything` that is not empty, as far as there is room.
    fn send(&mut self, everything: bool, backlog: &mut Congestion);

    /// Lets each full channel hold more if its reader stands still, and gives its hold to `note`.
    fn look_at_readers(&mut self, now: Duration, note: &mut dyn FnMut(Hold));

    /// The hold of a channel that is overdrawn.
    fn overdrawn_hold(&mut self) -> Option<Hold>;
}

pub struct OutputPort<T: ?Sized + Data> {
    routes: Vec<Route>,
    /// Those of every route, in turn.
    channels: Vec<OutputChannel<T>>,
    /// How to pick the channel in the commonest ports, which have one route.
    by_key: Option<LowBits>,
    /// 0 if that has one channel, and else past the end.
    sole: usize,
}

/// One output: a channel to each subtask that it can reach.
struct Route {
    routing: Routing,
    channels: Range<usize>,
}

/// A channel and the buffer being filled for it, which goes on growing while the channel is full.
struct OutputChannel<T: ?Sized + Data> {
    buffer: Buffer<T>,
    /// The weight at which to see whether the buffer is full, which changes with the reader's rate.
    full: usize,
    /// The weight at which no more records may be added, not counting what the pipe withholds.
    ceiling: usize,
    /// The buffer has a mark that does not wait for it to fill.
    has_due_mark: bool,
    /// Whether it counts in each part of the [`Congestion`].
    is_full: bool,
    is_overdrawn: bool,
    pipe: Sending<T>,
}

impl<T: ?Sized + Data> OutputChannel<T> {
    /// Returns whether that filled the buffer, and so may have changed the backlog.
    #[inline(always)]
    fn store(
        &mut self,
        record: Item<'_, T>,
        meta: &Meta,
        backlog: &mut Congestion,
    ) -> Result<bool> {
        self.buffer.store(record, meta).map_err(|_| ErrorKind::OutOfMemory)?;
        let filled = self.buffer.weight() >= self.full;
        if filled {
            self.send(false, false, backlog);
        } else {
            self.buffer.fill_up_to(self.full);
        }
        Ok(filled)
    }

    /// Sends the buffer if it is due, or if it holds anything and may go `early`.
    #[inline(never)]
    fn send(&mut self, is_due: bool, early: bool, backlog: &mut Congestion) {
        let weight = self.buffer.weight();
        self.has_due_mark |= is_due;
        let is_due = self.has_due_mark || weight >= self.pipe.buffer_size();
        let sent = (is_due || early && weight > 0) && self.pipe.send(&mut self.buffer);
        self.has_due_mark &= !sent;
        self.full = if is_due && !sent { 0 } else { self.pipe.buffer_size() };
        self.buffer.fill_up_to(self.full);
        let recount = |count: &mut usize, counted: &mut bool, counts: bool| {
            *count = *count + usize::from(counts) - usize::from(std::mem::replace(counted, counts));
        };
        recount(&mut backlog.full, &mut self.is_full, is_due && !sent);
        let is_overdrawn = !sent && weight >= self.ceiling + self.pipe.withheld();
        recount(&mut backlog.overdrawn, &mut self.is_overdrawn, is_overdrawn);
    }
}

impl Route {
    /// `channels` are those of the whole port.
    #[inline(always)]
    fn store<'a, T: ?Sized + Data<Item<'a>: Clone>>(
        &mut self,
        channels: &mut [OutputChannel<T>],
        record: Item<'a, T>,
        meta: &Meta,
        backlog: &mut Congestion,
    ) -> Result<bool> {
        let channels = &mut channels[self.channels.clone()];
        let (count, Routing { edge, groups, turn }) = (channels.len(), &mut self.routing);
        let index = match *edge {
            edge if count == 1 && edge != Edge::Chosen => 0,
            Edge::ByKey => groups.subtask_of(meta.key_hash),
            Edge::Chosen => meta.subtask as usize,
            Edge::Forward | Edge::Rebalance => {
                let next = if *turn + 1 == count { 0 } else { *turn + 1 };
                std::mem::replace(turn, next)
            }
            Edge::Broadcast | Edge::BroadcastUntimed => {
                return Self::broadcast(channels, record, meta, backlog);
            }
        };
        match channels.get_mut(index) {
            Some(channel) => channel.store(record, meta, backlog),
            None => Err(no_such("subtask", index, count)),
        }
    }

    #[inline(never)]
    fn broadcast<'a, T: ?Sized + Data<Item<'a>: Clone>>(
        channels: &mut [OutputChannel<T>],
        record: Item<'a, T>,
        meta: &Meta,
        backlog: &mut Congestion,
    ) -> Result<bool> {
        T::share(&record);
        let mut channels = channels.iter_mut();
        channels.try_fold(false, |filled, it| Ok(it.store(record.clone(), meta, backlog)? | filled))
    }
}

impl<T: ?Sized + Data> OutputPort<T>
where
    for<'a> Item<'a, T>: Clone,
{
    /// Stores a record in the outputs that it names. Returns whether that filled a buffer.
    #[inline(always)]
    pub fn store(
        &mut self,
        record: Item<'_, T>,
        meta: &Meta,
        backlog: &mut Congestion,
    ) -> Result<bool> {
        if let Some(channel) = self.usual_channel(meta) {
            return channel.store(record, meta, backlog);
        }
        match &mut self.routes[..] {
            [only] if meta.output == Meta::ALL_OUTPUTS => {
                only.store(&mut self.channels, record, meta, backlog)
            }
            _ => self.store_in_named(record, meta, backlog),
        }
    }

    #[inline(never)]
    fn store_in_named(
        &mut self,
        record: Item<'_, T>,
        meta: &Meta,
        backlog: &mut Congestion,
    ) -> Result<bool> {
        if meta.output == Meta::ALL_OUTPUTS {
            T::share(&record);
            let mut routes = self.routes.iter_mut();
            return routes.try_fold(false, |filled, it| {
                Ok(it.store(&mut self.channels, record.clone(), meta, backlog)? | filled)
            });
        }
        let (output, count) = (meta.output as usize, self.routes.len());
        let route = self.routes.get_mut(output).ok_or_else(|| no_such("output", output, count))?;
        route.store(&mut self.channels, record, meta, backlog)
    }
}

#[cold]
fn no_such(what: &str, number: usize, count: usize) -> Error {
    Error::invalid(format!("a record is bound for {what} {number}, but there are only {count}"))
}

impl<T: ?Sized + Data> OutputPort<T> {
    pub fn new() -> Self {
        Self { routes: Vec::new(), channels: Vec::new(), by_key: None, sole: usize::MAX }
    }

    /// The one channel that a record goes to, if a shortcut leads there.
    #[inline(always)]
    fn usual_channel(&mut self, meta: &Meta) -> Option<&mut OutputChannel<T>> {
        (meta.output == Meta::ALL_OUTPUTS).then_some(())?;
        let index = self.by_key.map_or(self.sole, |groups| groups.subtask_of(meta.key_hash));
        self.channels.get_mut(index)
    }

    /// The rows of that channel's buffer.
    #[inline(always)]
    pub fn usual_rows(&mut self, meta: &Meta) -> Option<&mut Rows> {
        self.usual_channel(meta)?.buffer.rows()
    }
}

pub fn edge_type<T: ?Sized + Data>() -> EdgeType {
    EdgeType { records: RecordType::of::<T>(), prepare: prepare::<T> }
}

fn prepare<T: ?Sized + Data>(
    count: usize,
    mut routing: Routing,
    options: &ChannelOptions,
) -> Result<Prepared> {
    let mut channels = try_with_capacity(count)?;
    let mut receivers = try_with_capacity::<Box<dyn Any>>(count)?;
    for _ in 0..count {
        let (pipe, receiver) = pipe::<T>(options)?;
        check_available(HEADROOM)?;
        channels.push(OutputChannel {
            buffer: Buffer::default(),
            full: 0,
            ceiling: options.buffer_size + options.overdraft,
            has_due_mark: false,
            is_full: false,
            is_overdrawn: false,
            pipe,
        });
        receivers.push(Box::new(receiver));
    }
    routing.turn %= count;
    let sole = if count == 1 && routing.edge != Edge::Chosen { 0 } else { usize::MAX };
    let by_key = routing.groups.low_bits().filter(|_| routing.edge == Edge::ByKey && count > 1);
    let routes = vec![Route { routing, channels: 0..count }];
    let port: Box<dyn AnyOutputPort> = Box::new(OutputPort { routes, channels, by_key, sole });
    Ok(Prepared { port: Box::new(port), receivers })
}

impl<T: ?Sized + Data> AnyOutputPort for OutputPort<T> {
    fn join(&mut self, new: Box<dyn AnyOutputPort>) {
        let new: Self = *(new as Box<dyn Any>).downcast().expect("the job has compared the types");
        if self.routes.is_empty() {
            *self = new;
            return;
        }
        let (start, routing) = (self.channels.len(), new.routes[0].routing);
        self.channels.extend(new.channels);
        self.routes.push(Route { routing, channels: start..self.channels.len() });
        (self.by_key, self.sole) = (None, usize::MAX);
    }

    fn open(&mut self, has_room: &Signal) {
        self.channels.iter_mut().for_each(|channel| channel.pipe.open(has_room));
    }

    fn mark(&mut self, mark: Mark, is_due: bool, backlog: &mut Congestion) -> Result<()> {
        self.channels.iter_mut().try_for_each(|channel| {
            channel.buffer.mark(mark).map(|()| channel.send(is_due, false, backlog))
        })
    }

    fn send(&mut self, everything: bool, backlog: &mut Congestion) {
        self.channels.iter_mut().for_each(|channel| channel.send(false, everything, backlog));
    }

    fn look_at_readers(&mut self, now: Duration, note: &mut dyn FnMut(Hold)) {
        let full = self.channels.iter_mut().filter(|channel| channel.is_full);
        full.filter_map(|channel| channel.pipe.look_at_reader(now)).for_each(note);
    }

    fn overdrawn_hold(&mut self) -> Option<Hold> {
        self.channels.iter_mut().filter(|it| it.is_overdrawn).find_map(|it| it.pipe.hold(true))
    }
}
