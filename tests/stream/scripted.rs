//! A keyed operator whose records are functions, so that a test can do anything with a key's state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use corepost::Result;
use corepost::stream::checkpoint::{Checkpoint, PendingCheckpoint};
use corepost::stream::*;

use crate::support::*;

/// One state of each kind, about the numbers that a key has had.
pub struct States<K> {
    pub sum: ValueState<K, u64>,
    pub list: ListState<K, u64>,
    /// How often each number has come.
    pub map: MapState<K, u64, u64>,
}

/// What those hold for one key.
#[derive(Clone, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Contents {
    pub sum: Option<u64>,
    pub list: Vec<u64>,
    pub map: BTreeMap<u64, u64>,
}

impl Contents {
    pub fn of(numbers: &[u64]) -> Self {
        let mut map = BTreeMap::new();
        numbers.iter().for_each(|&number| *map.entry(number).or_default() += 1);
        Self { sum: numbers.iter().copied().reduce(|a, b| a + b), list: numbers.into(), map }
    }
}

impl<K: Key> States<K> {
    pub fn new() -> Self {
        Self {
            sum: ValueState::new("sum"),
            list: ListState::new("list"),
            map: MapState::new("map"),
        }
    }

    pub fn living(time: Duration) -> Self {
        let Self { sum, list, map } = Self::new();
        let (sum, list) = (sum.time_to_live(time), list.time_to_live(time));
        Self { sum, list, map: map.time_to_live(time) }
    }

    pub fn add(&mut self, key: &CurrentKey<K>, number: u64) -> Result<()> {
        *self.sum.get_or_insert_with(key, || 0)? += number;
        *self.map.get_or_insert_with(key, number, || 0)? += 1;
        self.list.push(key, number)
    }

    pub fn clear(&mut self, key: &CurrentKey<K>) -> Result<()> {
        self.sum.remove(key)?;
        self.list.take(key).map(drop)?;
        self.map.clear(key)
    }

    pub fn contents(&self, key: &CurrentKey<K>) -> Contents {
        Contents {
            sum: self.sum.get(key).copied(),
            list: self.list.iter(key).copied().collect(),
            map: self.map.iter(key).map(|(&field, &count)| (field, count)).collect(),
        }
    }
}

/// What a timer emits: its time, its key, and that key's state.
pub type Fired<K> = (i64, K, Contents);

type Body<K> =
    dyn FnOnce(&mut States<K>, &CurrentKey<K>, &mut Output<Fired<K>>) -> Result<()> + Send;

/// A key, and what to do for it.
pub type Action<K> = (K, Box<Body<K>>);

pub fn action<K: Key, F>(key: K, body: F) -> Action<K>
where
    F: FnOnce(&mut States<K>, &CurrentKey<K>, &mut Output<Fired<K>>) -> Result<()> + Send + 'static,
{
    (key, Box::new(body))
}

pub struct Scripted<K>(pub States<K>);

impl<K: Key> KeyedOperator for Scripted<K> {
    type Key = K;
    type In = Action<K>;
    type Out = Fired<K>;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<K>> {
        vec![&mut self.0.sum, &mut self.0.list, &mut self.0.map]
    }

    fn process(
        &mut self,
        (_, body): Action<K>,
        key: &CurrentKey<K>,
        out: &mut Output<Fired<K>>,
    ) -> Result<()> {
        body(&mut self.0, key, out)
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        time: i64,
        key: &CurrentKey<K>,
        out: &mut Output<Fired<K>>,
    ) -> Result<()> {
        out.emit((time, K::clone(key), self.0.contents(key)))
    }
}

/// A chain in which that operator is called "keyed".
pub fn scripted<K: Key>(states: States<K>, fired: &Log<Fired<K>>) -> Chain<impl Prefix + use<K>> {
    let keyed = Chain::input::<Action<K>>().keyed(|(key, _)| key.clone());
    keyed.keyed_operator("keyed", Scripted(states)).sink(fired.adder())
}

/// That chain on the test's thread, with a clock that stands still.
pub struct Driven<K> {
    pub task: HostedTask,
    pub clock: Arc<ManualClock>,
    pub fired: Log<Fired<K>>,
    checkpoints: u64,
}

impl<K: Key> Driven<K> {
    pub fn start(states: States<K>) -> Self {
        Self::restore(states, Checkpoint::new(1, 128).unwrap()).unwrap()
    }

    pub fn restore(states: States<K>, saved: Checkpoint) -> Result<Self> {
        Self::restore_as(Subtask::default(), states, saved)
    }

    pub fn restore_as(subtask: Subtask, states: States<K>, saved: Checkpoint) -> Result<Self> {
        let ((clock, options), fired) = (ManualClock::with_mailbox(), Log::new());
        let mut task = scripted(states, &fired).mailbox(options).build()?;
        task.set_subtask(subtask)?;
        task.restore(saved)?;
        Ok(Self { task: task.start()?, clock, fired, checkpoints: 0 })
    }

    #[track_caller]
    pub fn with<F>(&mut self, key: K, body: F)
    where
        F: FnOnce(&mut States<K>, &CurrentKey<K>, &mut Output<Fired<K>>) -> Result<()>,
        F: Send + 'static,
    {
        self.task.push::<Action<K>>(action(key, body), Meta::NONE).unwrap();
    }

    pub fn contents(&mut self, key: K) -> Contents {
        self.with(key, |states, key, out| out.emit((0, K::clone(key), states.contents(key))));
        self.fired.next(1).remove(0).2
    }

    pub fn fired_by(&mut self, watermark: i64) -> Vec<Fired<K>> {
        self.task.watermark(watermark).unwrap();
        self.fired.take()
    }

    /// Moves the clock on, and runs what is then due.
    pub fn advance(&mut self, millis: u64) {
        self.clock.advance(millis);
        let _ = settle(&mut self.task);
    }

    pub fn barrier(&mut self) -> PendingCheckpoint {
        self.checkpoints += 1;
        self.task.snapshot(self.checkpoints).unwrap()
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        stored(self.barrier())
    }
}

/// The checkpoint as it is read back from its bytes.
pub fn stored(mut pending: PendingCheckpoint) -> Checkpoint {
    Checkpoint::from_bytes(&pending.wait(PATIENCE).unwrap().to_bytes()).unwrap()
}

/// Stores each value that comes for a key, and emits the stored one when none comes.
pub struct Keeper<K, V: Codec>(pub ValueState<K, V>);

impl<K: Key, V: Codec> KeyedOperator for Keeper<K, V> {
    type Key = K;
    type In = (K, Option<V>);
    type Out = Option<V>;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<K>> {
        vec![&mut self.0]
    }

    fn process(
        &mut self,
        (_, value): (K, Option<V>),
        key: &CurrentKey<K>,
        out: &mut Output<Option<V>>,
    ) -> Result<()> {
        match value {
            Some(value) => self.0.insert(key, value),
            None => out.emit(self.0.get(key).cloned()),
        }
    }
}

/// A chain in which that operator is called "keyed", and its state `name`.
pub fn keeper<K: Key, V: Codec>(name: &str) -> Chain<impl Prefix<Out = Option<V>> + use<K, V>> {
    let keyed = Chain::input::<(K, Option<V>)>().keyed(|(key, _)| key.clone());
    keyed.keyed_operator("keyed", Keeper(ValueState::new(name)))
}
