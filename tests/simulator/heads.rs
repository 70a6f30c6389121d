//! The four ways into a chain, each of which can read on from a checkpoint.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::{Context, Feed, URGENT};
use corepost::stream::checkpoint::{Checkpoint, Snapshot, SnapshotWriter};
use corepost::stream::*;

use crate::plan::{Event, Head, Row, Way};
use crate::world::World;

/// The key of the records that chatter emits.
pub const CHATTER: u32 = u32::MAX;

/// Emits events, and saves how many it has. As a source it pulls them by itself.
struct Player<I> {
    events: Vec<Event>,
    position: usize,
    plays_mail: bool,
    /// How many events have come so far.
    given: Arc<AtomicUsize>,
    world: Arc<World>,
    input: PhantomData<fn(I)>,
}

impl<I> Player<I> {
    fn play(&mut self, out: &mut Output<Row>) -> Result<()> {
        self.position += 1;
        match self.events[self.position - 1] {
            Event::Record(row) => out.emit_with(row, Meta::NONE.at(row.1)),
            Event::Watermark(time) => out.emit_watermark(time),
            Event::Idle => out.emit_idle(true),
        }
    }
}

trait Input: Send + Sized + 'static {
    fn take(self, player: &mut Player<Self>, out: &mut Output<Row>) -> Result<()>;
}

impl Input for Row {
    fn take(self, _: &mut Player<Self>, out: &mut Output<Row>) -> Result<()> {
        out.emit(self)
    }
}

impl Input for Pull {
    fn take(self, player: &mut Player<Self>, out: &mut Output<Row>) -> Result<()> {
        let waiting = player.given.load(Relaxed) - player.position;
        if waiting == 0 {
            out.pause_input();
        }
        let burst = player.world.get().random.usize(1..40);
        (0..waiting.min(burst)).try_for_each(|_| player.play(out))
    }
}

impl<I: Input> Operator for Player<I> {
    type In = I;
    type Out = Row;

    fn process(&mut self, input: I, out: &mut Output<Row>) -> Result<()> {
        input.take(self, out)
    }

    /// Only a source or an inlet has its idleness kept for it.
    fn open(&mut self, out: &mut Output<Row>) -> Result<()> {
        let was_idle = self.plays_mail && self.events[..self.position].ends_with(&[Event::Idle]);
        if was_idle { out.emit_idle(true) } else { Ok(()) }
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<Row>) -> Result<()> {
        writer.append(&self.position.to_le_bytes()).map(|()| writer.finish())
    }

    /// A source that is stopped leaves the rest unread.
    fn end_input(&mut self, _: &mut Output<Row>) -> Result<()> {
        if std::any::TypeId::of::<I>() == std::any::TypeId::of::<Pull>() {
            self.given.store(self.position, Relaxed);
        }
        Ok(())
    }
}

/// The host's side of one head, in one run of its job.
pub struct Door {
    way: Way,
    events: Vec<Event>,
    given: Arc<AtomicUsize>,
    inlet: Option<Inlet<Row>>,
    task: Option<TaskHandle>,
    source: Option<OperatorSender<Player<Pull>>>,
    player: Option<OperatorSender<Player<Row>>>,
    feed: Option<Feed<u8>>,
}

/// How many of head `index`'s events a checkpoint covers.
pub fn position(checkpoint: &Checkpoint, index: usize) -> usize {
    let saved = |name: &str| checkpoint.snapshots(&format!("{name} {index}")).map(|all| &all[0]);
    let played = |it: &Snapshot| usize::from_le_bytes(it.state[..].try_into().unwrap());
    let pushed = saved("inlet").and_then(|it| it.position);
    pushed.map_or(played(saved("player").unwrap()), |position| position as usize)
}

impl Door {
    pub fn open(
        head: &Head,
        index: usize,
        position: usize,
        world: &Arc<World>,
    ) -> (Self, Chain<Boxed<Row>>) {
        fn player<I>(door: &Door, world: &Arc<World>) -> Player<I> {
            let (events, given, world) = (door.events.clone(), door.given.clone(), world.clone());
            Player {
                events,
                position: given.load(Relaxed),
                plays_mail: door.is_mail(),
                given,
                world,
                input: PhantomData,
            }
        }
        let (way, events, given) = (head.way, head.events.clone(), Arc::new(position.into()));
        let mut door = Self {
            way,
            events,
            given,
            inlet: None,
            task: None,
            source: None,
            player: None,
            feed: None,
        };
        let name = format!("player {index}");
        if way == Way::Source {
            let chain = Chain::source(&name, player::<Pull>(&door, world)).boxed();
            return (door, chain);
        }
        let mut options = InletOptions::default();
        options.capacity = if head.times_out() { 256 } else { world.get().random.usize(1..30) };
        let (inlet, chain) = Chain::inlet::<Row>(&format!("inlet {index}"), &options).unwrap();
        door.inlet = Some(inlet);
        let chain = chain.operator(&name, player::<Row>(&door, world)).boxed();
        (door, chain)
    }

    pub fn attach(&mut self, task: &mut StreamTask, index: usize) {
        let name = format!("player {index}");
        self.task = Some(task.handle());
        (self.source, self.player) = (task.operator(&name).ok(), task.operator(&name).ok());
        if let Some(player) = self.player.as_ref().filter(|_| self.way == Way::Feed) {
            let floor = player.mailbox().floor();
            let play = move |scope: &mut Scope<'_>, cx: &mut Context<Operators>, values: &[u8]| {
                scope.enter(cx, floor, |it: &mut Player<Row>, out| {
                    values.iter().try_for_each(|_| it.play(out))
                })
            };
            self.feed = Some(player.mailbox().feed(16, play).unwrap());
        }
    }

    /// How many events have been accepted.
    pub fn given(&self) -> usize {
        self.given.load(Relaxed)
    }

    /// Whether every event that it accepts must be in a suspension's checkpoint.
    pub fn is_mail(&self) -> bool {
        matches!(self.way, Way::Mail | Way::Feed)
    }

    /// Offers the next event, and says whether it was accepted.
    pub fn offer(&mut self) -> bool {
        let (next, now) = (self.given() + 1, Duration::ZERO);
        let Some(&event) = self.events.get(next - 1) else { return false };
        let is_accepted = match (self.way, &self.inlet) {
            (Way::Source, _) => self.task.as_ref().map(TaskHandle::resume).is_some(),
            (Way::Mail, _) => self.player.as_ref().unwrap().try_post(Player::play).is_ok(),
            (Way::Feed, _) => self.feed.as_mut().unwrap().try_push(0).is_ok(),
            (Way::Inlet, inlet) => match (inlet.as_ref().unwrap(), event) {
                (inlet, Event::Record(row)) => {
                    inlet.push_with(row, Meta::NONE.at(row.1), Some(next as u64), now).is_ok()
                }
                (inlet, Event::Watermark(time)) => inlet.push_watermark(time, now).is_ok(),
                (inlet, Event::Idle) => inlet.push_idle(true, now).is_ok(),
            },
        };
        self.given.fetch_add(is_accepted.into(), Relaxed);
        is_accepted
    }

    /// Offers so many events. Records that follow each other go into an inlet by one push of many.
    pub fn offer_many(&mut self, count: usize) {
        let first = self.given();
        let ahead = self.events.iter().zip(1..).skip(first).take(count);
        let records: Vec<_> = ahead
            .map_while(|(event, position)| match *event {
                Event::Record(row) => Some((row, Meta::NONE.at(row.1), Some(position))),
                _ => None,
            })
            .collect();
        let (Way::Inlet, Some(inlet), 2..) = (self.way, &self.inlet, records.len()) else {
            return (0..count).for_each(|_| _ = self.offer());
        };
        let mut rest = records.iter().copied();
        let is_refused = inlet.push_many(&mut rest, Duration::ZERO).is_err();
        self.given.fetch_add(records.len() - rest.len() - usize::from(is_refused), Relaxed);
    }

    /// Posts mail that emits a record of no meaning, unless that would end the head's idleness.
    pub fn chatter(&self, is_urgent: bool) {
        fn post<I: Input>(to: &OperatorSender<Player<I>>, is_urgent: bool) {
            let to = if is_urgent { &to.with_class(URGENT).unwrap() } else { to };
            let _ = to.try_post(|it, out| match it.position < it.events.len() {
                true => out.emit((CHATTER, 0, 2)),
                false => Ok(()),
            });
        }
        self.source.iter().for_each(|to| post(to, is_urgent));
        self.player.iter().for_each(|to| post(to, is_urgent));
    }

    /// Ends the input. Mail and values are still offered, and must count if they are accepted.
    pub fn end(&self) {
        self.task.as_ref().unwrap().stop();
    }

    /// Ends it with no more offers: the checkpoint may have been taken after the last watermark.
    pub fn close(&mut self) {
        self.events.truncate(self.given());
        self.end();
    }
}
