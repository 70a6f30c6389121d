//! One operator in its chain, with its type erased.

use std::any::Any;

use super::meters::OperatorTally;
use super::output::Mode;
use super::stage::{Stage, is_source};
use super::timers::{DueTimers, KeyedTimers};
use super::{ChainState, Cx, Operator, Output};
use crate::mailbox::{Signal, Work};
use crate::stream::checkpoint::{Snapshot, SnapshotWriter, Tables};
use crate::stream::codec::mismatched;
use crate::stream::record::Meta;
use crate::stream::time::progress::EventClock;
use crate::{Error, ErrorKind, Result};

/// What the chain keeps for each operator.
#[derive(Default)]
pub struct OperatorState {
    /// The stable name, without which it has no share in checkpoints.
    pub(crate) name: Option<String>,
    /// Its position, counted from 1.
    pub(crate) floor: u16,
    pub(crate) timers: KeyedTimers,
    pub(crate) tally: OperatorTally,
    pub(crate) pauses_input: bool,
    pub(crate) finished: bool,
    /// Raised once the rest of the chain can take more.
    pub(crate) awaits_room: Option<Signal>,
    /// The keyed state of a checkpoint, until the operator takes it.
    pub(crate) saved_tables: Tables,
}

impl OperatorState {
    /// Refuses keyed state that `initialize` has left.
    fn check_restored(&self) -> Result<()> {
        match self.saved_tables.keys().next() {
            Some((_, state)) => Err(mismatched(format!("the job has no state {state:?}"))),
            None => Ok(()),
        }
    }
}

/// An operator, its state and the rest of the chain, borrowed together.
pub struct OperatorRef<'a> {
    pub instance: &'a mut dyn AnyOperator,
    pub state: &'a mut OperatorState,
    pub next: &'a mut dyn Stage,
}

/// A call of one of the methods of [`Operator`]. It is small, as a watermark leaves copies of it on the
/// stack for each operator that it passes. So what is large is lent, for the call to take.
pub enum Call<'a> {
    Initialize(&'a mut Option<Snapshot>),
    Open,
    Watermark(i64),
    Idle(bool),
    PrepareSnapshot(u64),
    Snapshot(&'a mut Option<SnapshotWriter>),
    CheckpointComplete(u64),
    CheckpointAborted(u64),
    EndInput,
    Finish,
    Close,
}

/// An operator's state, and the rest of the chain.
type Place<'a> = (&'a mut OperatorState, &'a mut dyn Stage);

pub trait AnyOperator: Any + Send {
    fn call(&mut self, call: Call, at: Place, chain: &mut ChainState, cx: &mut Cx) -> Result<()>;

    fn fire(
        &mut self,
        due: &mut DueTimers,
        at: Place,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()>;

    fn settled(&self) -> bool;

    fn emitted(&self) -> Option<u64>;

    fn event_clock(&mut self) -> Option<&mut EventClock>;

    fn takes_mail(&self) -> bool;

    fn addressee(&mut self) -> &mut dyn Any;
}

impl<O: Operator> AnyOperator for O {
    fn call(&mut self, call: Call, at: Place, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        let out = &mut output::<O>(at, chain, cx);
        match call {
            Call::Snapshot(_) | Call::Close => out.mode = Mode::Sealed,
            _ if out.mode == Mode::Sealed => out.mode = Mode::Open,
            _ => {}
        }
        match call {
            Call::Initialize(saved) => {
                self.initialize(saved.take(), out).and_then(|()| out.state.check_restored())
            }
            Call::Open => self.open(out),
            Call::Watermark(time) => self.on_watermark(time, out),
            Call::Idle(idle) => self.on_idle(idle, out),
            Call::PrepareSnapshot(id) => self.prepare_snapshot(id, out),
            Call::Snapshot(writer) => self.snapshot(writer.take().expect("there is one"), out),
            Call::CheckpointComplete(id) => self.checkpoint_complete(id, out),
            Call::CheckpointAborted(id) => self.checkpoint_aborted(id, out),
            Call::EndInput => self.end_input(out),
            Call::Finish => self.finish(out),
            Call::Close => self.close(out),
        }
    }

    fn fire(
        &mut self,
        due: &mut DueTimers,
        at: Place,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        self.on_timers(due, &mut output::<O>(at, chain, cx))
    }

    fn settled(&self) -> bool {
        self.is_settled()
    }

    fn emitted(&self) -> Option<u64> {
        Operator::emitted(self)
    }

    fn event_clock(&mut self) -> Option<&mut EventClock> {
        Operator::event_clock(self)
    }

    fn takes_mail(&self) -> bool {
        Operator::takes_mail(self)
    }

    fn addressee(&mut self) -> &mut dyn Any {
        Operator::addressee(self)
    }
}

fn output<'a, O: Operator>(
    (state, next): Place<'a>,
    chain: &'a mut ChainState,
    cx: &'a mut Cx,
) -> Output<'a, O::Out> {
    let next = next.typed().expect("the next stage takes what this one emits");
    let is_source = is_source::<O>();
    let mode = if state.finished { Mode::Sealed } else { Mode::unsealed(is_source, chain) };
    let is_traced = chain.is_traced();
    Output { next, state, chain, cx, mode, is_source, is_traced, has_counted_emit: false }
}

/// The outcome of a callback, which also fails if it has ignored a failure further down the chain.
#[inline(always)]
pub(super) fn check_call(result: Result<()>, chain: &mut ChainState) -> Result<()> {
    // The call cannot be made again, so nobody may take its error for an invitation to.
    let fail = |error: Error| match error.kind() {
        ErrorKind::WouldBlock => Error::failed(error),
        _ => error,
    };
    result.map_err(|error| chain.record_failure(fail(error)))?;
    chain.check()
}

impl OperatorRef<'_> {
    pub fn call(&mut self, call: Call, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        let result = chain
            .in_operator((self.state.floor, Work::Callback, chain.is_traced()), |chain| {
                self.instance.call(call, (self.state, self.next), chain, cx)
            });
        check_call(result, chain)
    }

    /// The same for a mark, which does not inherit the current record's meta.
    pub(super) fn mark(&mut self, call: Call, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        let outer = std::mem::replace(&mut chain.meta, Meta::NONE);
        let result = self.call(call, chain, cx);
        chain.meta = outer;
        result
    }

    /// Runs `body` on the operator, if it is an `O`.
    pub fn enter<O: Operator, R>(
        self,
        chain: &mut ChainState,
        cx: &mut Cx,
        body: impl FnOnce(&mut O, &mut Output<O::Out>) -> Result<R>,
    ) -> Result<R> {
        match self.instance.addressee().downcast_mut::<O>() {
            Some(operator) => body(operator, &mut output::<O>((self.state, self.next), chain, cx)),
            None => Err(wrong_type::<O>(self.state.floor)),
        }
    }
}

#[cold]
pub fn wrong_type<O>(floor: u16) -> Error {
    Error::invalid(format!("the operator at floor {floor} is no {}", std::any::type_name::<O>()))
}

#[cold]
pub fn out_of_reach(floor: u16) -> Error {
    Error::new(ErrorKind::NotFound, format!("no operator at floor {floor} is within reach"))
}
