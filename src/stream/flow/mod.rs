//! A job written as one expression, which is cut into chains where records change subtask.

mod broadcast;
mod merged;

pub use broadcast::BroadcastFlow;
pub use merged::MergedFlow;

use super::arrow::{ArrowBatch, Cell};
use super::job::{ChainId, JobBuilder};
use super::operators::{AddKey, Boxed, Chain, Origin, Prefix, Then};
use super::record::{Data, Edge, Either, Item, WithKey};
use super::state::Key;
use super::task::StreamTask;
use crate::Result;

/// The parallel copies of a chain under construction, and all the chains that lead to it.
///
/// ```
/// use std::time::Duration;
/// use corepost::stream::{Chain, Count, Flow, JobBuilder, JobOptions, Output, Watermarks, Windows};
/// use corepost::task::Executor;
///
/// let second = Duration::from_secs(1);
/// let mut job = JobBuilder::new(&JobOptions::default())?;
/// Flow::new("read", 1, |_| Chain::iter(0..10_000_i64))
///     .then(|chain| chain.event_time(Watermarks::with_disorder(second), |&time| time))
///     .by_key("count", 2, |time| time % 10)
///     .then(|chain| {
///         let emit = |_: &i64, _, &count: &u64, out: &mut Output<u64>| out.emit(count);
///         chain.window("counts", Windows::tumbling(second), Count, emit)
///     })
///     .then(|chain| chain.sink(|count| assert_eq!(count, 100)))
///     .add_to(&mut job)?;
/// job.submit(&Executor::unpinned(3)?)?.join(Duration::MAX)?;
/// # Ok::<(), corepost::Error>(())
/// ```
#[must_use]
pub struct Flow<P> {
    name: String,
    copies: Vec<Chain<P>>,
    inputs: Vec<Input>,
}

/// What follows [`Flow::by_key`]. As an `impl Prefix` it crashes the compiler, once one window
/// follows another.
type ByKey<P, K, F> = Then<Origin<P>, AddKey<K, <P as Prefix>::Out, F>>;

/// The start of a chain that reads from others.
type Received<T> = Origin<Boxed<T>>;

/// A chain that leads to another. With no edge, that is forward at the same parallelism and a
/// rebalance at any other.
struct Input(Upstream, Option<Edge>);

/// Adds a chain that has been ended to a job, unless that has it already.
type Upstream = Box<dyn FnOnce(&mut JobBuilder) -> Result<ChainId> + Send>;

fn upstream(name: String, tasks: Result<Vec<StreamTask>>, inputs: Vec<Input>) -> Upstream {
    Box::new(move |job| {
        let inputs = inputs.into_iter().map(|Input(from, edge)| Ok((from(job)?, edge)));
        let (inputs, own) = (inputs.collect::<Result<Vec<_>>>()?, job.chain(&name, tasks?)?);
        for (from, edge) in inputs {
            let is_alike = job.parallelism(from) == job.parallelism(own);
            let usual = if is_alike { Edge::Forward } else { Edge::Rebalance };
            job.connect(from, own, edge.unwrap_or(usual))?;
        }
        Ok(own)
    })
}

impl Flow<()> {
    /// Starts with a new chain that reads the outputs of one that the job has already, such as one from
    /// [`add_with_outputs`](Self::add_with_outputs). Each flow that starts there gets every record.
    ///
    /// At the same parallelism, each subtask reads from the one of its own number. At any other, the
    /// records go to each in turn.
    pub fn after<T: ?Sized + Data>(
        name: &str,
        parallelism: usize,
        chain: ChainId,
    ) -> Flow<Received<T>> {
        Self::receive(name, parallelism, vec![Input(Box::new(move |_| Ok(chain)), None)])
    }

    fn receive<P: Prefix>(name: &str, parallelism: usize, inputs: Vec<Input>) -> Flow<Origin<P>> {
        Flow { inputs, ..Flow::new(name, parallelism, |_| Chain::from_channels()) }
    }
}

impl<P: Prefix> Flow<P> {
    /// Starts with the chain that `make` makes for each subtask, from a source or an inlet.
    pub fn new(name: &str, parallelism: usize, make: impl FnMut(usize) -> Chain<P>) -> Self {
        Self { name: name.into(), copies: (0..parallelism).map(make).collect(), inputs: Vec::new() }
    }

    /// Has `extend` append operators to each copy.
    pub fn then<Q>(self, extend: impl FnMut(Chain<P>) -> Chain<Q>) -> Flow<Q> {
        let Self { name, copies, inputs } = self;
        Flow { name, copies: copies.into_iter().map(extend).collect(), inputs }
    }

    /// Takes each record to the subtask that owns its key, of a new chain called `name`, and gives it
    /// that key as [`Chain::keyed`] does. From one subtask to one, the chain simply goes on.
    pub fn by_key<K: Key, F>(
        self,
        name: &str,
        parallelism: usize,
        key_of: F,
    ) -> Flow<ByKey<P, K, F>>
    where
        F: Fn(&Item<'_, P::Out>) -> K + Clone + Send + 'static,
        for<'a> Item<'a, P::Out>: Clone,
    {
        self.move_by(name, parallelism, |flow| flow.send_by_key(key_of.clone()))
            .then(move |chain| chain.then(AddKey::new(key_of.clone())))
    }

    /// The same for the rows of batches, whose key is the `K` in `column`. Each subtask gets parts from
    /// [`Chain::split_by_column`], for a [`ColumnWindow`](super::ColumnWindow) or any other operator.
    pub fn by_column<K: Key + Cell>(
        self,
        name: &str,
        parallelism: usize,
        column: &str,
    ) -> Flow<Origin<P>>
    where
        P: Prefix<Out = ArrowBatch>,
    {
        self.move_by(name, parallelism, |flow| {
            flow.then(|chain| chain.split_by_column::<K>(column, parallelism))
                .send(Some(Edge::ByKey))
        })
    }

    /// Goes on in a new chain that `send` leads to, unless that would be from one subtask to one.
    fn move_by(
        self,
        name: &str,
        parallelism: usize,
        send: impl FnOnce(Self) -> Input,
    ) -> Flow<Origin<P>> {
        if self.copies.len() == 1 && parallelism == 1 {
            return self.then(Chain::after);
        }
        Flow::receive(name, parallelism, vec![send(self)])
    }

    /// As [`by_key`](Self::by_key), for the records of two flows, which become the two inputs of a
    /// [`TwoInputOperator`](super::TwoInputOperator) or an [`interval_join`](Chain::interval_join).
    pub fn both_by_key<A, B, Q, K: Key, F, G>(
        self,
        second: Flow<Q>,
        name: &str,
        parallelism: usize,
        first_key: F,
        second_key: G,
    ) -> Flow<impl Prefix<Out = WithKey<K, Either<A, B>>> + use<P, A, B, Q, K, F, G>>
    where
        P: Prefix<Out = A>,
        Q: Prefix<Out = B>,
        A: Clone + Send + 'static,
        B: Clone + Send + 'static,
        F: Fn(&A) -> K + Clone + Send + 'static,
        G: Fn(&B) -> K + Clone + Send + 'static,
    {
        let keys = (first_key.clone(), second_key.clone());
        let inputs = vec![
            self.send_by_key(move |it| first_key(it)),
            second.send_by_key(move |it| second_key(it)),
        ];
        let key_of = move |record: &Either<A, B>| match record {
            Either::First(record) => keys.0(record),
            Either::Second(record) => keys.1(record),
        };
        Flow {
            inputs,
            ..Flow::new(name, parallelism, move |_| Chain::inputs::<A, B>().keyed(key_of.clone()))
        }
    }

    fn build(self, build: impl FnMut(Chain<P>) -> Result<StreamTask>) -> Upstream {
        upstream(self.name, self.copies.into_iter().map(build).collect(), self.inputs)
    }

    /// Ends the flow, and adds all its chains to `job`, upstream ones first. Returns the last.
    pub fn add_to(self, job: &mut JobBuilder) -> Result<ChainId> {
        self.build(Chain::build)(job)
    }
}

impl<P: Prefix> Flow<P>
where
    for<'a> Item<'a, P::Out>: Clone,
{
    /// As [`add_to`](Self::add_to), for a last chain whose outputs or side outputs the caller will
    /// connect, or that other flows start [`after`](Flow::after).
    pub fn add_with_outputs(self, job: &mut JobBuilder) -> Result<ChainId> {
        self.build(Chain::build_with_outputs)(job)
    }

    /// Takes the records to each subtask in turn, of a new chain called `name`.
    pub fn rebalance(self, name: &str, parallelism: usize) -> Flow<Received<P::Out>> {
        Flow::receive(name, parallelism, vec![self.send(Some(Edge::Rebalance))])
    }

    fn send(self, edge: Option<Edge>) -> Input {
        Input(self.build(Chain::build_with_outputs), edge)
    }

    fn send_by_key<K: Key>(
        self,
        key_of: impl Fn(&Item<'_, P::Out>) -> K + Clone + Send + 'static,
    ) -> Input {
        self.then(|chain| chain.key_by(key_of.clone())).send(Some(Edge::ByKey))
    }
}
