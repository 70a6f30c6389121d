//! The state of a stream task's mailbox: the operators that mail can reach at this moment.

use super::seat::{AnyOperator, Place, Seat, out_of_reach};
use super::stage::Stage;
use super::{Cx, Runtime};
use crate::mailbox::State;
use crate::stream::{Meta, Operator, Output};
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
    pub(crate) rt: &'a mut Runtime,
    pub(crate) yielder: Option<(&'a mut dyn AnyOperator, &'a mut Place)>,
    pub(crate) rest: &'a mut dyn Stage,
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
        self.visit(cx, floor, |seat, rt, cx| {
            seat.enter(rt, cx, |operator, out| mail(operator, out).into_result())
        })
    }

    /// Whether the operator at floor 1 is a source, and so takes [`Pull`](crate::stream::Pull).
    pub fn has_source(&self) -> bool {
        self.rt.has_source
    }

    pub(super) fn visit(
        &mut self,
        cx: &mut Cx,
        floor: u16,
        mail: impl FnOnce(Seat<'_>, &mut Runtime, &mut Cx) -> Result<()>,
    ) -> Result<()> {
        let seat = match &mut self.yielder {
            Some((operator, place)) if place.floor == floor => {
                Seat { operator: &mut **operator, place, next: self.rest }
            }
            _ => self.rest.seat(floor).ok_or_else(|| out_of_reach(floor))?,
        };
        let finished = seat.place.finished;
        let outer = std::mem::replace(&mut self.rt.meta, Meta::NONE);
        let result = mail(seat, self.rt, cx);
        self.rt.meta = outer;
        // Mail can leave output to flush or end a wait, which is for the default action to see.
        cx.resume();
        match result {
            Err(error) if finished && error.kind() == ErrorKind::Closed => Ok(()),
            result => result.map_err(|error| self.rt.note(error)),
        }
    }

    /// Sends the part-filled buffers that there is room for.
    pub(crate) fn flush(&mut self) {
        if let Some(outputs) = self.rest.outputs() {
            outputs.flush(self.rt);
        }
        self.rt.publish_counters();
    }
}
