//! A built chain: a nest of stages that ends in the task's outputs, or in nothing.
//!
//! Only records travel through the typed [`Push`], whose calls inline into one loop. Everything
//! else walks the untyped [`Stage`].

use std::any::{Any, TypeId};
use std::marker::PhantomData;

use super::operator_ref::{AnyOperator, OperatorRef, OperatorState};
use super::output::Mode;
use super::{ChainState, Cx, Operator, Output, Outputs, Pull};
use crate::Result;
use crate::mailbox::Work;
use crate::stream::record::{Data, Item, Run};

/// The rest of a chain, from some point on.
pub trait Stage: Any + Send {
    fn front(&mut self) -> Front<'_>;

    /// The [`Caster`] for the type of record that it takes.
    fn caster(&self) -> &'static dyn Any;
}

/// What comes first in a [`Stage`].
pub enum Front<'a> {
    Operator(OperatorRef<'a>),
    Outputs(&'a mut dyn Outputs),
    Nothing,
}

/// A stage that takes records of type `T`.
///
/// What only a chain's first stage needs is `Sized`, so that it is not compiled for every other.
pub trait Push<T: ?Sized + Data>: Stage {
    /// Takes one record.
    #[inline(always)]
    fn push(&mut self, record: Item<'_, T>, chain: &mut ChainState, cx: &mut Cx) -> Result<()>
    where
        Self: Sized,
    {
        match chain.is_traced() {
            true => push_traced(self, record, chain, cx),
            false => self.push_as(false, record, chain, cx),
        }
    }

    /// The same, for a caller that knows whether the chain is traced. A
    /// constant answer passes down the chain, and no operator need test it.
    fn push_as(
        &mut self,
        is_traced: bool,
        record: Item<'_, T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()>;

    /// `push_as(false, ..)`, with no code for tracing even where the call is not inlined.
    #[inline(always)]
    fn push_untraced(
        &mut self,
        record: Item<'_, T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        self.push_as(false, record, chain, cx)
    }

    /// See [`Operator::process_run`]. A chain that is traced takes its records one by one instead.
    #[inline(always)]
    fn push_run(
        &mut self,
        _: &mut dyn Run<T>,
        _: &mut ChainState,
        _: &mut Cx,
    ) -> Option<Result<()>> {
        None
    }

    /// As `push`, for a source that is idle. It is apart so that `push` need not test for that.
    fn push_while_idle(
        &mut self,
        record: Item<'_, T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()>
    where
        Self: Sized,
    {
        self.push(record, chain, cx)
    }

    /// See [`Operator::pull_many`]. A chain that is traced is pulled one by one instead.
    fn pull_many(&mut self, _: usize, _: &mut ChainState, _: &mut Cx) -> Option<Result<usize>>
    where
        Self: Sized,
    {
        None
    }

    /// Itself, or what it merely points to.
    fn direct(&mut self) -> &mut dyn Push<T>;
}

type Caster<T> = fn(&mut dyn Stage) -> &mut dyn Push<T>;

pub fn caster<T: ?Sized + Data, P: Push<T>>() -> &'static dyn Any {
    const { &((|stage| stage.downcast::<P>().direct()) as Caster<T>) }
}

impl dyn Stage {
    pub fn downcast<P: Stage>(&mut self) -> &mut P {
        (self as &mut dyn Any).downcast_mut().expect("a stage keeps its type")
    }

    /// This stage as a taker of `T`, if that is what it takes.
    pub fn typed<T: ?Sized + Data>(&mut self) -> Option<&mut dyn Push<T>> {
        self.caster().downcast_ref::<Caster<T>>().map(|cast| cast(self))
    }

    /// The operator at `floor`, if it is in this part of the chain.
    pub fn operator_at(&mut self, floor: u16) -> Option<OperatorRef<'_>> {
        match self.front() {
            Front::Operator(operator) if operator.state.floor == floor => Some(operator),
            Front::Operator(operator) => operator.next.operator_at(floor),
            _ => None,
        }
    }

    /// The operators, head to tail.
    pub fn operators(
        &mut self,
    ) -> impl Iterator<Item = (&mut dyn AnyOperator, &mut OperatorState)> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let Front::Operator(operator) = rest.take()?.front() else { return None };
            rest = Some(operator.next);
            Some((operator.instance, operator.state))
        })
    }

    /// Visits them, each with the rest of the chain.
    pub fn each_operator(&mut self, mut visit: impl FnMut(&mut OperatorRef<'_>)) {
        let mut stage = self;
        while let Front::Operator(mut operator) = stage.front() {
            visit(&mut operator);
            stage = operator.next;
        }
    }

    /// Whether a record would have to wait here: for room in an output, or for the work in flight
    /// of an operator that is at its limit.
    #[inline]
    pub fn is_backed_up(&mut self, chain: &ChainState) -> bool {
        chain.is_output_full() || chain.is_paused() && self.has_operator_at_limit(chain)
    }

    /// Whether an operator from here on pauses the input because of its work in flight.
    pub fn has_operator_at_limit(&mut self, chain: &ChainState) -> bool {
        chain.is_paused() && self.operators().any(|(it, state)| state.pauses_input && !it.settled())
    }

    pub fn outputs(&mut self) -> Option<&mut dyn Outputs> {
        match self.front() {
            Front::Operator(operator) => operator.next.outputs(),
            Front::Outputs(outputs) => Some(outputs),
            Front::Nothing => None,
        }
    }
}

/// An operator and all that follows it.
pub struct OperatorStage<O, N> {
    operator: O,
    state: OperatorState,
    next: N,
}

impl<O: Operator, N: Push<O::Out>> OperatorStage<O, N> {
    pub fn new(operator: O, mut state: OperatorState, next: N) -> Self {
        state.tally.is_last = Self::is_last();
        Self { operator, state, next }
    }

    /// Calls the operator so that every emit is counted as it is made.
    #[inline(always)]
    fn counting_emits<R>(
        &mut self,
        (mode, is_traced): (Mode, bool),
        chain: &mut ChainState,
        cx: &mut Cx,
        body: impl FnOnce(&mut O, &mut Output<O::Out>) -> Result<R>,
    ) -> Result<R> {
        let (next, state) = (self.next.direct(), &mut self.state);
        chain.in_operator((state.floor, Work::Record, is_traced), |chain| {
            let (is_source, has_counted_emit) = (is_source::<O>(), false);
            let out = &mut Output {
                next,
                state,
                chain,
                cx,
                mode,
                is_source,
                is_traced,
                has_counted_emit,
            };
            body(&mut self.operator, out)
        })
    }

    #[inline(always)]
    fn is_last() -> bool {
        TypeId::of::<N>() == TypeId::of::<Discard<O::Out>>()
    }
}

impl<O: Operator, N: Push<O::Out>> Stage for OperatorStage<O, N> {
    fn front(&mut self) -> Front<'_> {
        let Self { operator, state, next } = self;
        Front::Operator(OperatorRef { instance: operator, state, next: next.direct() })
    }

    fn caster(&self) -> &'static dyn Any {
        caster::<O::In, Self>()
    }
}

impl<O: Operator, N: Push<O::Out>> Push<O::In> for OperatorStage<O, N> {
    // `Output` holds the next stage as a trait object. Once the operator is inlined here the
    // compiler knows which one, and inlines that too.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push_as(
        &mut self,
        is_traced: bool,
        record: Item<'_, O::In>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        let Self { operator, state, next } = self;
        let (mode, is_source) = (Mode::Open, is_source::<O>());
        chain.in_operator(
            (state.floor, Work::Record, is_traced),
            #[inline(always)]
            |chain| {
                let (next, has_counted_emit) = (next.direct(), is_source || !Self::is_last());
                let mut out =
                    Output { next, state, chain, cx, mode, is_source, is_traced, has_counted_emit };
                let outcome = operator.process(record, &mut out);
                out.forgo_counted_emit();
                outcome
            },
        )
    }

    fn push_while_idle(
        &mut self,
        record: Item<'_, O::In>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        // This keeps the compiler from making a second copy of every other operator.
        assert!(is_source::<O>(), "only a source is pulled");
        self.counting_emits((Mode::Idle, chain.is_traced()), chain, cx, |source, out| {
            source.process(record, out)
        })
    }

    #[inline(always)]
    fn push_run(
        &mut self,
        run: &mut dyn Run<O::In>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Option<Result<()>> {
        if const { !O::TAKES_RUNS } {
            return None;
        }
        self.counting_emits((Mode::Open, false), chain, cx, |it, out| {
            it.process_run(run, out).transpose()
        })
        .transpose()
    }

    #[inline(always)]
    fn pull_many(
        &mut self,
        pulls: usize,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Option<Result<usize>> {
        self.counting_emits((Mode::Open, false), chain, cx, |it, out| {
            it.pull_many(pulls, out).transpose()
        })
        .transpose()
    }

    #[inline(always)]
    fn direct(&mut self) -> &mut dyn Push<O::In> {
        self
    }
}

/// Apart from the loop over records, which so holds only the chain that is not traced.
#[cold]
#[inline(never)]
pub(super) fn push_traced<T: ?Sized + Data>(
    stage: &mut dyn Push<T>,
    record: Item<'_, T>,
    chain: &mut ChainState,
    cx: &mut Cx,
) -> Result<()> {
    stage.push_as(true, record, chain, cx)
}

#[inline(always)]
pub fn is_source<O: Operator>() -> bool {
    TypeId::of::<O::In>() == TypeId::of::<Pull>()
}

/// The rest of a chain whose type is known only at run time.
pub struct Dynamic<T: ?Sized + Data>(pub Box<dyn Push<T>>);

impl<T: ?Sized + Data> Stage for Dynamic<T> {
    fn front(&mut self) -> Front<'_> {
        self.0.front()
    }

    fn caster(&self) -> &'static dyn Any {
        caster::<T, Self>()
    }
}

impl<T: ?Sized + Data> Push<T> for Dynamic<T> {
    #[inline(always)]
    fn push_as(
        &mut self,
        is_traced: bool,
        record: Item<'_, T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        self.0.push_as(is_traced, record, chain, cx)
    }

    #[inline(always)]
    fn push_run(
        &mut self,
        run: &mut dyn Run<T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Option<Result<()>> {
        self.0.push_run(run, chain, cx)
    }

    #[inline(always)]
    fn direct(&mut self) -> &mut dyn Push<T> {
        &mut *self.0
    }
}

/// The end of a chain that has no outputs.
pub struct Discard<T: ?Sized>(pub PhantomData<fn(&T)>);

impl<T: ?Sized + Data> Stage for Discard<T> {
    fn front(&mut self) -> Front<'_> {
        Front::Nothing
    }

    fn caster(&self) -> &'static dyn Any {
        caster::<T, Self>()
    }
}

impl<T: ?Sized + Data> Push<T> for Discard<T> {
    #[inline(always)]
    fn push_as(&mut self, _: bool, _: Item<'_, T>, _: &mut ChainState, _: &mut Cx) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn direct(&mut self) -> &mut dyn Push<T> {
        self
    }
}
