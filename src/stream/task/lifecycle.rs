//! The calls that go to every operator of a chain, each in Flink's order.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::checkpoint::restore;
use crate::stream::chain::operator_ref::{Call, OperatorRef};
use crate::stream::chain::{ChainState, Cx, Scope};
use crate::stream::channel::InputGate;
use crate::stream::checkpoint::Snapshot;
use crate::stream::record::Mark;
use crate::{Error, Result};

impl Scope<'_> {
    /// `initialize` and `open`, tail to head.
    pub(super) fn open(
        &mut self,
        mut saved: BTreeMap<String, Snapshot>,
        gate: &mut InputGate,
        cx: &mut Cx,
    ) -> Result<()> {
        self.restore_clocks(&saved);
        self.floors().rev().try_for_each(|floor| {
            let (mut operator, chain) = self.at(floor);
            let mut saved = restore(operator.state, &mut saved, chain)?;
            let progress = saved.as_ref().map(|saved| &saved.progress);
            let (emitted, was_idle) = progress.map_or((None, false), |it| (it.emitted, it.is_idle));
            operator.call(Call::Initialize(&mut saved), chain, cx)?;
            let is_idle = floor == 1 && was_idle && (chain.has_source() || gate.restore_idleness());
            if is_idle && chain.has_source() {
                chain.set_source_idle(true);
            }
            operator.say_again(emitted, is_idle, chain, cx)?;
            operator.call(Call::Open, chain, cx)?;
            operator.state.note_arrears(chain.calendar.now(cx.clock()), chain);
            operator.state.set_alarm(chain, cx);
            Ok(())
        })
    }

    /// Calls every operator tail to head, past any failure, and returns the first.
    pub(super) fn tell_all(&mut self, call: impl Fn() -> Call<'static>, cx: &mut Cx) -> Result<()> {
        let outcomes = self.floors().rev().map(|floor| {
            let (mut operator, chain) = self.at(floor);
            Error::catch(|| operator.call(call(), chain, cx)).map_err(|it| chain.blame_panic(it))
        });
        outcomes.fold(Ok(()), Result::and)
    }

    pub(super) fn announce(&mut self, mark: Mark) -> Result<()> {
        self.rest.outputs().map_or(Ok(()), |outputs| outputs.announce(mark, self.chain))
    }

    pub(super) fn waive_drift(&mut self, is_waived: bool) {
        self.rest.outputs().into_iter().for_each(|it| it.waive_drift(is_waived, self.chain));
    }

    pub(super) fn is_settled(&mut self) -> bool {
        self.first_unsettled().is_none()
    }

    /// The floor of the first operator that has work in flight.
    pub(super) fn first_unsettled(&mut self) -> Option<u16> {
        self.rest.operators().find(|(it, _)| !it.settled()).map(|(_, state)| state.floor)
    }

    /// A number that changes whenever an operator below `floor` emits.
    pub(super) fn emitted_below(&mut self, floor: u16) -> i64 {
        let below = self.rest.operators().filter(|(_, state)| state.floor < floor);
        let emitted =
            below.map(|(it, state)| it.emitted().map_or(state.tally.surplus, |own| own as i64));
        self.chain.records_in as i64 + emitted.sum::<i64>()
    }

    /// The operators' floors, head to tail, if this is the whole chain.
    pub(super) fn floors(&mut self) -> RangeInclusive<u16> {
        1..=self.rest.operators().count() as u16
    }

    pub(super) fn at(&mut self, floor: u16) -> (OperatorRef<'_>, &mut ChainState) {
        (self.rest.operator_at(floor).expect("it is one of the chain's floors"), self.chain)
    }
}
