//! The state of a stream task's mailbox: the operators that mail can reach at this moment.

use super::operator_ref::{AnyOperator, OperatorRef, OperatorState, out_of_reach};
use super::stage::Stage;
use super::{ChainState, Cx, Operator, Output};
use crate::mailbox::{State, Timer, TimerId, Work};
use crate::stream::record::Meta;
use crate::{ErrorKind, Outcome, Result};

/// The [`State`] of a stream task's mailbox. Its mail gets a [`Scope`].
pub struct Operators {
    _unsized: [()],
}

impl State for Operators {
    type Target<'a> = Scope<'a>;
}

/// The whole chain or, inside a yield, the operator that yields and those after it.
///
/// [`OperatorSender`](super::OperatorSender) hides this. It is for mail written against the
/// mailbox itself, such as a [`Handler`](crate::mailbox::Handler), whose payload's floor names the
/// operator.
pub struct Scope<'a> {
    pub(crate) chain: &'a mut ChainState,
    pub(crate) yielder: Option<(&'a mut dyn AnyOperator, &'a mut OperatorState)>,
    pub(crate) rest: &'a mut dyn Stage,
    /// No operator is out of its reach.
    pub(crate) is_whole: bool,
}

impl Scope<'_> {
    /// Runs `mail` on the operator at `floor`, which is an `O`. An error fails the task, except
    /// for `Closed` once the operator has finished.
    pub fn enter<O: Operator, R: Outcome>(
        &mut self,
        cx: &mut Cx,
        floor: u16,
        mail: impl FnOnce(&mut O, &mut Output<O::Out>) -> R,
    ) -> Result<()> {
        self.visit(cx, floor, |operator, chain, cx| {
            operator.enter(chain, cx, |operator, out| mail(operator, out).into_result())
        })
    }

    /// Whether the operator at floor 1 is a source, and so takes [`Pull`](crate::stream::Pull).
    pub fn has_source(&self) -> bool {
        self.chain.has_source()
    }

    pub(super) fn visit(
        &mut self,
        cx: &mut Cx,
        floor: u16,
        mail: impl FnOnce(OperatorRef<'_>, &mut ChainState, &mut Cx) -> Result<()>,
    ) -> Result<()> {
        let operator = match &mut self.yielder {
            Some((operator, state)) if state.floor == floor => {
                OperatorRef { instance: &mut **operator, state, next: self.rest }
            }
            _ => self.rest.operator_at(floor).ok_or_else(|| out_of_reach(floor))?,
        };
        let (finished, holds) = (operator.state.finished, self.chain.holds);
        let outer = std::mem::replace(&mut self.chain.meta, Meta::NONE);
        let turn = (floor, Work::Callback, self.chain.is_traced());
        let result = self.chain.in_operator(turn, |chain| mail(operator, chain, cx));
        self.chain.meta = outer;
        // Work in flight was input once, and comes to an end by itself.
        if self.chain.holds != holds
            && self.rest.operator_at(floor).is_some_and(|it| it.instance.settled())
        {
            self.chain.cut_ins = self.chain.cut_ins.saturating_add(1);
        }
        // Mail can leave output to flush or end a wait, which is for the default action to see.
        cx.resume();
        self.wake_emitters(cx);
        match result {
            Err(error) if finished && error.kind() == ErrorKind::Closed => Ok(()),
            result => result.map_err(|error| self.chain.record_failure(error)),
        }
    }

    /// A full channel has room again.
    pub(crate) fn use_new_room(&mut self, cx: &mut Cx) {
        if let Some(outputs) = self.rest.outputs() {
            outputs.retry(self.chain);
        }
        cx.resume();
        self.wake_emitters(cx);
    }

    /// Lets the operators that were waiting to emit go on, if the rest of the chain can take more.
    #[inline]
    pub(crate) fn wake_emitters(&mut self, cx: &mut Cx) {
        if !self.chain.take_waiting_emitters() {
            return;
        }
        let chain = &mut *self.chain;
        if !self.is_whole {
            // Those that are out of reach get a look later.
            chain.add_waiting_emitter();
        }
        if let Some((_, yielder)) = &mut self.yielder {
            yielder.end_wait_for_room(self.rest, chain, cx);
        }
        self.rest.each_operator(|it| it.state.end_wait_for_room(it.next, chain, cx));
    }

    /// Lets out all that others may be waiting for, and waits until something at `floor` or above has run.
    pub(super) fn wait_for_work(&mut self, floor: u16, cx: &mut Cx) -> Result<()> {
        let was_full = self.chain.is_output_full();
        self.flush();
        self.wake_emitters(cx);
        if was_full && !self.chain.is_output_full() { Ok(()) } else { cx.yield_now(self, floor) }
    }

    /// Sends the part-filled buffers that there is room for.
    pub(crate) fn flush(&mut self) {
        if let Some(outputs) = self.rest.outputs() {
            outputs.flush(self.chain);
        }
        self.chain.publish_counters();
    }
}

impl Cx {
    /// Has the default action run again when `timer` says. At the highest floor, nothing defers that.
    pub(crate) fn resume_on(&mut self, timer: Timer) -> Result<TimerId> {
        self.schedule(timer.floor(u16::MAX), |_: &mut Scope<'_>, cx: &mut Cx| cx.resume())
    }
}
