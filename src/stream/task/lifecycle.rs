//! The calls that go to every operator of a chain, each in Flink's order.

use std::collections::BTreeMap;

use crate::stream::chain::seat::{Call, Seat};
use crate::stream::chain::{Cx, Runtime, Scope};
use crate::stream::record::Mark;
use crate::stream::state::{Collector, Snapshot, SnapshotWriter};
use crate::sync::Arc;
use crate::{Error, Result};

impl Scope<'_> {
    /// `initialize` and `open`, tail to head.
    pub(super) fn open(
        &mut self,
        mut saved: BTreeMap<String, Snapshot>,
        cx: &mut Cx,
    ) -> Result<()> {
        self.floors().rev().try_for_each(|floor| {
            let (mut seat, rt) = self.at(floor);
            let mut saved = seat.place.name.as_ref().and_then(|name| saved.remove(name));
            if let Some(saved) = &mut saved {
                seat.place.timers.event.extend(saved.event_timers.drain(..));
                seat.place.timers.processing.extend(saved.processing_timers.drain(..));
                rt.position = saved.position.or(rt.position);
            }
            seat.call(Call::Initialize(saved), rt, cx)?;
            seat.call(Call::Open, rt, cx)?;
            seat.place.set_alarm(rt, cx);
            Ok(())
        })
    }

    /// `prepare_snapshot` head to tail, the barrier, and `snapshot` tail to head. The snapshots are
    /// number `index` among their operators'.
    pub(super) fn snapshot(
        &mut self,
        into: &Arc<Collector>,
        index: usize,
        cx: &mut Cx,
    ) -> Result<()> {
        for floor in self.floors() {
            let (mut seat, rt) = self.at(floor);
            seat.call(Call::PrepareSnapshot(into.id), rt, cx)?;
        }
        self.announce(Mark::Barrier(into.id));
        for floor in self.floors().rev() {
            let (mut seat, rt) = self.at(floor);
            let saved = Snapshot {
                event_timers: seat.place.timers.event.iter().cloned().collect(),
                processing_timers: seat.place.timers.processing.iter().cloned().collect(),
                position: rt.position.filter(|_| floor == 1),
                ..Snapshot::default()
            };
            let owner = (seat.place.name.clone(), index);
            let writer = SnapshotWriter::new(into.clone(), owner, rt.subtask, saved);
            seat.call(Call::Snapshot(writer), rt, cx)?;
        }
        into.acknowledge();
        Ok(())
    }

    /// `end_input` and `finish` for one operator.
    pub(super) fn finish(&mut self, floor: u16, cx: &mut Cx) -> Result<()> {
        let (mut seat, rt) = self.at(floor);
        seat.call(Call::EndInput, rt, cx)?;
        seat.call(Call::Finish, rt, cx)?;
        seat.place.finished = true;
        Ok(())
    }

    /// Calls every operator tail to head, past any failure, and returns the first.
    pub(super) fn tell_all(&mut self, call: impl Fn() -> Call<'static>, cx: &mut Cx) -> Result<()> {
        let outcomes = self.floors().rev().map(|floor| {
            let (mut seat, rt) = self.at(floor);
            Error::catch(|| seat.call(call(), rt, cx))
        });
        outcomes.fold(Ok(()), Result::and)
    }

    pub(super) fn announce(&mut self, mark: Mark) {
        if let Some(outputs) = self.rest.outputs() {
            outputs.announce(mark, self.rt);
        }
    }

    pub(super) fn is_settled(&mut self) -> bool {
        let mut settled = true;
        self.rest.each_seat(|seat| settled &= seat.operator.settled());
        settled
    }

    pub(super) fn floors(&mut self) -> std::ops::RangeInclusive<u16> {
        let mut last = 0;
        self.rest.each_seat(|seat| last = seat.place.floor);
        1..=last
    }

    fn at(&mut self, floor: u16) -> (Seat<'_>, &mut Runtime) {
        (self.rest.seat(floor).expect("it is one of the chain's floors"), self.rt)
    }
}
