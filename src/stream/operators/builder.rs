//! Puts a chain together, from its head to its tail.

use std::marker::PhantomData;

use crate::Result;
use crate::mailbox::MailboxOptions;
use crate::stream::chain::operator_ref::OperatorState;
use crate::stream::chain::stage::{Discard, Dynamic, OperatorStage, Push, Stage};
use crate::stream::chain::{Operator, Output, Pull, SideSinks};
use crate::stream::channel::{
    AsFirst, AsSecond, Inlet, InletOptions, InputGate, InputPort, Only, QueueReader, Writer,
    inlet_reader,
};
use crate::stream::record::{Data, Either, Item, Run};
use crate::stream::task::{PollSource, SourceInput, StreamTask};

/// A chain under construction. `P` is the type of what it holds so far, which lets the finished
/// chain compile to one loop.
///
/// It starts with [`source`](Chain::source), [`inlet`](Chain::inlet) or [`input`](Chain::input),
/// and ends with [`build`](Chain::build) or [`build_with_outputs`](Chain::build_with_outputs).
#[must_use]
pub struct Chain<P> {
    prefix: P,
    mailbox: MailboxOptions,
    pub(super) side_sinks: SideSinks,
}

/// The front part of a chain. It is sealed, and useful only as `impl Prefix<Out = T>`.
pub trait Prefix: Send + Sized + 'static {
    /// The type of record that its last operator emits.
    type Out: ?Sized + Data;

    #[doc(hidden)]
    fn attach<N: Push<Self::Out>>(self, next: N) -> Assembled;
}

pub struct Assembled {
    source: Option<PollSource>,
    gate: InputGate,
    stages: Box<dyn Stage>,
}

impl Chain<()> {
    /// Starts with a source, which the task pulls whenever it has no mail.
    pub fn source<S: Operator<In = Pull>>(
        name: &str,
        source: S,
    ) -> Chain<impl Prefix<Out = S::Out> + use<S>> {
        Self::pulled().link(Some(name.into()), source)
    }

    pub(crate) fn pulled() -> Chain<impl Prefix<Out = Pull>> {
        Self::start(FromSource)
    }

    /// Starts with an inlet that any thread pushes into. Checkpoints keep its position under `name`.
    pub fn inlet<T: ?Sized + Data>(
        name: &str,
        options: &InletOptions,
    ) -> Result<(Inlet<T>, Chain<impl Prefix<Out = T> + use<T>>)> {
        let (inlet, receiver) = Inlet::new(options)?;
        Ok((inlet, Self::start(FromInlet(receiver)).operator(name, Keeper(PhantomData))))
    }

    /// Starts with the records that other chains of a job send, or that a host hands to a
    /// [`HostedTask`](crate::stream::HostedTask).
    pub fn input<T: ?Sized + Data>() -> Chain<impl Prefix<Out = T>> {
        Self::start(FromChannels::<T>(PhantomData))
    }

    /// Starts with two inputs of different types. The first edge that a job connects to it brings the
    /// `A`s, and every later one brings `B`s.
    pub fn inputs<A: Send + 'static, B: Send + 'static>() -> Chain<impl Prefix<Out = Either<A, B>>>
    {
        Self::start(FromTwoInputs::<A, B>(PhantomData))
    }

    fn start<P>(prefix: P) -> Chain<P> {
        Chain { prefix, mailbox: MailboxOptions::default(), side_sinks: SideSinks::default() }
    }
}

impl<P: Prefix> Chain<P> {
    /// Appends an operator. Mail and checkpoints find it by `name`, which is unique in its job.
    pub fn operator<O: Operator<In = P::Out>>(self, name: &str, operator: O) -> Chain<Then<P, O>> {
        self.link(Some(name.into()), operator)
    }

    /// Appends an operator that has no name, and so no share in checkpoints.
    pub fn then<O: Operator<In = P::Out>>(self, operator: O) -> Chain<Then<P, O>> {
        self.link(None, operator)
    }

    fn link<O>(self, name: Option<String>, operator: O) -> Chain<Then<P, O>> {
        let prefix = Then { prefix: self.prefix, name, operator };
        Chain { prefix, mailbox: self.mailbox, side_sinks: self.side_sinks }
    }

    /// Hides the type of the chain so far, so that it can grow in a loop. The next operator is
    /// then reached by one indirect call.
    pub fn boxed(self) -> Chain<Boxed<P::Out>> {
        let Self { prefix, mailbox, side_sinks } = self;
        Chain { prefix: Boxed(Box::new(|next| prefix.attach(next))), mailbox, side_sinks }
    }

    /// Sets the options of the task's mailbox.
    pub fn mailbox(self, options: MailboxOptions) -> Self {
        Self { mailbox: options, ..self }
    }

    /// Ends the chain here. Whatever the last operator emits is dropped.
    pub fn build(self) -> Result<StreamTask> {
        self.end_with(Discard(PhantomData))
    }

    /// Ends the chain in the outputs that a job connects to other chains.
    pub fn build_with_outputs(self) -> Result<StreamTask>
    where
        for<'a> Item<'a, P::Out>: Clone,
    {
        self.end_with(Writer::new())
    }

    fn end_with(self, tail: impl Push<P::Out>) -> Result<StreamTask> {
        let Assembled { source, gate, stages } = self.prefix.attach(tail);
        StreamTask::new(source, gate, stages, &self.mailbox, self.side_sinks)
    }
}

struct FromSource;

impl Prefix for FromSource {
    type Out = Pull;

    fn attach<N: Push<Pull>>(self, next: N) -> Assembled {
        let gate = InputGate::new(Vec::new());
        Assembled { source: Some(SourceInput::<N>::poll), gate, stages: Box::new(next) }
    }
}

struct FromChannels<T: ?Sized>(PhantomData<fn(&T)>);

impl<T: ?Sized + Data> Prefix for FromChannels<T> {
    type Out = T;

    fn attach<N: Push<T>>(self, next: N) -> Assembled {
        let gate = InputGate::new(vec![InputPort::new::<T, Only<N>>()]);
        Assembled { source: None, gate, stages: Box::new(next) }
    }
}

/// Where the records of a keyed chain come from. Unlike [`Boxed`], either way inlines into one loop.
pub enum Origin<P> {
    Prefix(P),
    Channels,
}

impl<P: Prefix> Chain<Origin<P>> {
    pub(crate) fn after(Chain { prefix, mailbox, side_sinks }: Chain<P>) -> Self {
        Self { prefix: Origin::Prefix(prefix), mailbox, side_sinks }
    }

    pub(crate) fn from_channels() -> Self {
        Chain::start(Origin::Channels)
    }
}

impl<P: Prefix> Prefix for Origin<P> {
    type Out = P::Out;

    fn attach<N: Push<P::Out>>(self, next: N) -> Assembled {
        match self {
            Self::Prefix(prefix) => prefix.attach(next),
            Self::Channels => FromChannels::<P::Out>(PhantomData).attach(next),
        }
    }
}

struct FromTwoInputs<A, B>(PhantomData<fn(A, B)>);

impl<A: Send + 'static, B: Send + 'static> Prefix for FromTwoInputs<A, B> {
    type Out = Either<A, B>;

    fn attach<N: Push<Self::Out>>(self, next: N) -> Assembled {
        let ports =
            vec![InputPort::new::<A, AsFirst<N, B>>(), InputPort::new::<B, AsSecond<N, A>>()];
        Assembled { source: None, gate: InputGate::new(ports), stages: Box::new(next) }
    }
}

struct FromInlet<T: ?Sized + Data>(QueueReader<T>);

/// The operator under whose name checkpoints keep an inlet's position.
struct Keeper<T: ?Sized>(PhantomData<fn(&T)>);

impl<T: ?Sized + Data> Operator for Keeper<T> {
    type In = T;
    type Out = T;
    const TAKES_RUNS: bool = true;

    #[inline(always)]
    fn process(&mut self, record: Item<'_, T>, out: &mut Output<T>) -> Result<()> {
        out.emit(record)
    }

    #[inline(always)]
    fn process_run(&mut self, run: &mut dyn Run<T>, out: &mut Output<T>) -> Option<Result<()>> {
        out.emit_run(run)
    }
}

impl<T: ?Sized + Data> Prefix for FromInlet<T> {
    type Out = T;

    fn attach<N: Push<T>>(self, next: N) -> Assembled {
        let gate = InputGate::for_inlet(inlet_reader::<T, Only<N>>(self.0));
        Assembled { source: None, gate, stages: Box::new(next) }
    }
}

/// A prefix with one more operator.
pub struct Then<P, O> {
    prefix: P,
    name: Option<String>,
    operator: O,
}

impl<P: Prefix, O: Operator<In = P::Out>> Prefix for Then<P, O> {
    type Out = O::Out;

    fn attach<N: Push<O::Out>>(self, next: N) -> Assembled {
        let state = OperatorState { name: self.name, ..OperatorState::default() };
        self.prefix.attach(OperatorStage::new(self.operator, state, next))
    }
}

/// A prefix of which only the type of record is known.
pub struct Boxed<T: ?Sized + Data>(Box<dyn FnOnce(Dynamic<T>) -> Assembled + Send>);

impl<T: ?Sized + Data> Prefix for Boxed<T> {
    type Out = T;

    fn attach<N: Push<T>>(self, next: N) -> Assembled {
        (self.0)(Dynamic(Box::new(next)))
    }
}
