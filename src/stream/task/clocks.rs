//! An event-time stage has no name, so the nearest named operator before it, or else after it, keeps its
//! clock in checkpoints.

use std::collections::BTreeMap;

use crate::stream::chain::Scope;
use crate::stream::checkpoint::Snapshot;
use crate::stream::time::progress::EventClock;

pub struct KeptClock {
    pub clock: EventClock,
    floor: u16,
    /// The floor of the operator that keeps it, or 0 if the chain has no named one.
    pub keeper: u16,
}

impl Scope<'_> {
    /// Head to tail.
    pub(super) fn clocks(&mut self) -> Vec<KeptClock> {
        let (mut clocks, mut keeper) = (Vec::<KeptClock>::new(), 0);
        for (operator, state) in self.rest.operators() {
            let floor = state.floor;
            if state.name.is_some() {
                keeper = floor;
                let early = clocks.iter_mut().filter(|it| it.keeper == 0);
                early.for_each(|it| it.keeper = floor);
            }
            if let Some(it) = operator.event_clock() {
                // A partitioned source decides afresh whether its stage is idle.
                let is_idle = it.is_idle && self.chain.ceiling_at(floor).is_none();
                let clock = EventClock::new((it.emitted, it.newest, it.countdown, is_idle));
                clocks.push(KeptClock { clock, floor, keeper });
            }
        }
        clocks
    }

    /// The stages of a keeper start afresh if their number has changed, as they cannot be told apart.
    pub(super) fn restore_clocks(&mut self, saved: &BTreeMap<String, Snapshot>) {
        for stages in self.clocks().chunk_by(|a, b| a.keeper == b.keeper) {
            let keeper = self.rest.operator_at(stages[0].keeper);
            let kept = keeper.and_then(|it| saved.get(it.state.name.as_ref()?));
            let kept = kept.map(|it| &it.progress.clocks).filter(|kept| kept.len() == stages.len());
            for (stage, &clock) in stages.iter().zip(kept.into_iter().flatten()) {
                *self.at(stage.floor).0.instance.event_clock().expect("it has just shown it") =
                    clock;
            }
        }
    }
}
