//! A checkpoint's way to its store on its own, which a model can search with no bound.

use super::collector::{Deferred, Draft};
use super::{Collector, Snapshot};
use crate::mailbox::Control;
use crate::os::Deadline;
use crate::stream::lendable::{Copies, Lendable, Loans};
use crate::sync::Arc;
use crate::{ErrorKind, Result};

/// A checkpoint of one task that streams to a store. A piece is a number.
#[derive(Clone)]
pub struct ModelCollector(Arc<Collector>);

/// Keyed state of one piece, which starts as 0.
pub struct ModelState(Lendable<u64>, std::sync::Arc<Loans>);

impl Default for ModelCollector {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl ModelCollector {
    fn new(operators: &[(String, usize)]) -> Self {
        Self(Collector::new((1, 1), 1, operators, Some(Deadline::NEVER)).expect("it is small"))
    }

    /// The state of `task` is on loan. The function checks that it is still 0, and gives it back.
    pub fn borrowing(task: Control) -> (ModelState, impl FnOnce() -> Result<()>) {
        let (collector, copies) = (Self::new(&[("state".into(), 1)]).0, Copies::default());
        let mut state = ModelState(Lendable::Own(0), Loans::new(task));
        let loan = state.0.lend(&copies, 1);
        state.1.add(&copies, 1);
        let encode: Deferred =
            Box::new(move |_| (***loan == 0).then_some(()).ok_or(ErrorKind::Failed.into()));
        let draft =
            Draft { deferred: vec![encode], loans: Some(state.1.clone()), ..Draft::default() };
        collector.expect_size(u64::MAX);
        collector.hand_in((0, 0), draft);
        collector.acknowledge();
        (state, move || collector.gather(Deadline::NEVER, |_, _| Ok(())))
    }

    /// An operator sends a piece ahead.
    pub fn send(&self, number: u64) -> Result<()> {
        self.0.send((0, 0), Snapshot { position: Some(number), ..Snapshot::default() })
    }

    /// The task has done its part.
    pub fn acknowledge(&self) {
        self.0.acknowledge();
    }

    /// Waits for that, and tells the store that it has had all.
    pub fn send_all(&self) -> Result<()> {
        self.0.send_all()
    }

    /// The store takes pieces until the end, or until `take` fails.
    pub fn receive(&self, mut take: impl FnMut(u64) -> Result<()>) -> Result<()> {
        self.0.receive(Deadline::NEVER, |_, piece| take(piece.position.unwrap_or(0)))
    }

    /// Times it out, and says whether that is too late.
    pub fn withdraw(&self) -> bool {
        self.0.withdraw(ErrorKind::TimedOut.into())
    }
}

impl ModelState {
    /// Changes the piece.
    pub fn set(&mut self, value: u64) {
        *self.0.get_mut(|&old| Ok(old)).expect("the copy cannot fail") = value;
    }

    /// Whether the task must hold its input.
    pub fn has_too_many_copies(&self) -> bool {
        self.1.has_too_many_copies()
    }
}
