//! The stage that has broadcast state, and its reference.

use corepost::Result;
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;

use crate::plan::Row;
use crate::stages::Rows;

/// Each rule makes a row with the sum of all so far, in whichever subtask owns its key, so every copy of the
/// state shows. A record waits for the watermark, and if that waits for the rules, gains the earlier ones.
struct Ruled {
    is_timed: bool,
    rules: BroadcastState<Vec<Row>>,
    waiting: ListState<u32, Row>,
}

pub fn stage(is_timed: bool) -> Rows {
    let ruled = Ruled { is_timed, rules: Default::default(), waiting: ListState::new("waiting") };
    let add_key = |either: Either<Row, Row>| match either {
        Either::First(rule) => Either::First(rule),
        Either::Second(row) => Either::Second((row.0, row)),
    };
    Chain::inputs::<Row, Row>().map(add_key).keyed_broadcast_operator("stage", ruled).boxed()
}

pub fn reference(is_timed: bool, rules: &[Row], rows: &[Row], watermark: i64) -> Vec<Row> {
    let due = rows.iter().filter(|row| row.1 <= watermark).map(|&row| ruled(is_timed, rules, row));
    (1..=rules.len()).map(|count| summed(&rules[..count])).chain(due).collect()
}

fn summed(rules: &[Row]) -> Row {
    let (key, time, _) = rules[rules.len() - 1];
    (key, time, rules.iter().map(|rule| rule.2).sum())
}

fn ruled(is_timed: bool, rules: &[Row], (key, time, value): Row) -> Row {
    let earlier = rules.iter().filter(|rule| is_timed && rule.1 <= time);
    (key, time, value + earlier.map(|rule| rule.2).sum::<u64>())
}

impl BroadcastOperator for Ruled {
    type Rule = Row;
    type State = Vec<Row>;
    type Out = Row;

    fn broadcast_state(&mut self) -> &mut BroadcastState<Vec<Row>> {
        &mut self.rules
    }

    fn process_broadcast(
        &mut self,
        rule: Row,
        all: &Broadcasting,
        out: &mut Output<Row>,
    ) -> Result<()> {
        self.rules.get_mut(all).push(rule);
        let owner = out.subtask().key_groups().subtask_of(rule.0.key_hash());
        if owner == out.subtask().index() { out.emit(summed(&self.rules)) } else { Ok(()) }
    }
}

impl KeyedOperator for Ruled {
    type Key = u32;
    type In = Row;
    type Out = Row;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u32>> {
        vec![&mut self.waiting]
    }

    fn process(&mut self, row: Row, key: &CurrentKey<u32>, out: &mut Output<Row>) -> Result<()> {
        self.waiting.push(key, row)?;
        key.register_timer(TimeDomain::Event, row.1, out).map(drop)
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        time: i64,
        key: &CurrentKey<u32>,
        out: &mut Output<Row>,
    ) -> Result<()> {
        let mut due = self.waiting.iter(key).filter(|row| row.1 == time);
        due.try_for_each(|&row| out.emit(ruled(self.is_timed, &self.rules, row)))?;
        drop(due);
        self.waiting.retain(key, |row| row.1 != time)
    }
}
