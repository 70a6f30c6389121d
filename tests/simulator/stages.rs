//! The operators that a plan's chains are made of.

use std::sync::Arc;
use std::time::Duration;

use corepost::stream::checkpoint::{Sharing, Snapshot, SnapshotWriter};
use corepost::stream::*;
use corepost::{Error, Result};

use crate::plan::{Derived, Requests, Row, Shape, Stage};
use crate::reference::{LATE, pair};
use crate::world::{Request, World};

pub type Rows = Chain<Boxed<Row>>;

pub const LATE_ROWS: SideOutput<Row> = SideOutput::new("late");

fn milliseconds(count: i64) -> Duration {
    Duration::from_millis(count as u64)
}

pub fn event_time(chain: Rows, derived: Option<Derived>) -> Rows {
    let Some(Derived { disorder, every, is_periodic, times_out }) = derived else { return chain };
    let or_never = |is_set, time| if is_set { milliseconds(time) } else { Duration::MAX };
    let rule = Watermarks::with_disorder(milliseconds(disorder))
        .every(every, or_never(is_periodic, 20))
        .idle_after(or_never(times_out, 40));
    chain.event_time(rule, |row| row.1).boxed()
}

pub fn ask(chain: Rows, requests: Option<Requests>, world: &Arc<World>) -> Rows {
    let Some(Requests { capacity, is_ordered, may_fill }) = requests else { return chain };
    let (mut options, world, mut made) = (AsyncOptions::default(), world.clone(), 0);
    (options.capacity, options.ordered) = (capacity, is_ordered);
    let id = world.get().random.u64(..);
    let start = move |row, completer| {
        let requests = &mut world.get().requests;
        requests.push(Request { origin: (id, made), row, completer });
        made += 1;
        let is_in_the_way = |it: &Request| it.origin.0 == id && it.origin.1 + capacity <= made;
        if let Some(oldest) = requests.iter().position(is_in_the_way).filter(|_| !may_fill) {
            requests.remove(oldest).complete();
        }
    };
    chain.then(AsyncOperator::<Row, Row>::new(&options, start).unwrap()).boxed()
}

pub fn windows(Shape { size, slide, lateness }: Shape) -> Windows {
    let (size, slide) = (milliseconds(size), slide.map(milliseconds));
    let windows = slide.map_or(Windows::sessions(size), |slide| Windows::sliding(size, slide));
    windows.allowed_lateness(milliseconds(lateness))
}

pub fn keyed(chain: Rows, name: &str, stage: Stage, key_of: fn(&Row) -> u32) -> Rows {
    let chain = chain.keyed(key_of);
    let windows = match stage {
        Stage::Windows(shape) => windows(shape),
        Stage::ClockWindows(shape) => windows(shape).in_processing_time(),
        _ => return chain.keyed_operator(name, ByHand::new(stage)).boxed(),
    };
    let sum = fold(0, |sum: &mut u64, row: Row| *sum += row.2, |sum, more| *sum += more);
    let emit = |&key: &u32, window: Window, &sum: &u64, out: &mut Output<Row>| {
        out.emit((key, window.end - 1, sum))
    };
    chain.operator(name, WindowOperator::new(windows, sum, emit).on_late(emit_late)).boxed()
}

pub fn join(lower: i64, upper: i64) -> Rows {
    let emit = |first: &Row, second: &Row, out: &mut Output<Row>| out.emit(pair(first, second));
    let row = |(Either::First(row) | Either::Second(row)): Either<Row, Row>| row;
    let join =
        IntervalJoin::new(lower..=upper, emit).on_late(move |it, out| emit_late(row(it), out));
    let key_of = |(Either::First(row) | Either::Second(row)): &Either<Row, Row>| row.0;
    Chain::inputs::<Row, Row>().keyed(key_of).operator("stage", join).boxed()
}

pub fn emit_late((key, time, value): Row, out: &mut Output<Row>) -> Result<()> {
    LATE_ROWS.emit((key + LATE, time, value), out)
}

/// The stages that use keyed state and timers themselves.
struct ByHand {
    stage: Stage,
    /// When the key's timer is due or its value expires, and its sum.
    visit: ValueState<u32, (i64, u64)>,
    waiting: ListState<u32, Row>,
    expiring: MapState<u32, bool, ()>,
}

impl ByHand {
    fn new(stage: Stage) -> Self {
        let (visit, waiting) = (ValueState::new("visit"), ListState::new("waiting"));
        let life = if let Stage::Expiry(life) = stage { life } else { 1000 };
        let expiring = MapState::new("expiring").time_to_live(milliseconds(life));
        Self { stage, visit, waiting, expiring }
    }
}

impl KeyedOperator for ByHand {
    type Key = u32;
    type In = Row;
    type Out = Row;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u32>> {
        vec![&mut self.visit, &mut self.waiting, &mut self.expiring]
    }

    fn process(&mut self, row: Row, key: &CurrentKey<u32>, out: &mut Output<Row>) -> Result<()> {
        let (due, sum) = self.visit.get_or_insert_with(key, || (i64::MIN, 0))?;
        let now = out.processing_time();
        match self.stage {
            Stage::Visits(gap) => {
                key.delete_timer(TimeDomain::Event, *due, out)?;
                (*due, *sum) = ((*due).max(row.1 + gap), *sum + row.2);
                key.register_timer(TimeDomain::Event, *due, out).map(drop)
            }
            Stage::Delay(delay) => {
                self.waiting.push(key, row)?;
                key.register_timer(TimeDomain::Processing, now + delay, out).map(drop)
            }
            Stage::Expiry(life) if self.expiring.get(key, &true).is_some() == (now < *due) => {
                *due = now + life;
                self.expiring.insert(key, true, ()).and_then(|()| out.emit(row))
            }
            _ => Err(Error::failed(format!("at {now}, a value that lives until {due} is not so"))),
        }
    }

    fn on_timer(
        &mut self,
        domain: TimeDomain,
        time: i64,
        key: &CurrentKey<u32>,
        out: &mut Output<Row>,
    ) -> Result<()> {
        match domain {
            TimeDomain::Event => out.emit((**key, time, self.visit.remove(key)?.unwrap().1)),
            _ => self.waiting.take(key)?.try_for_each(|row| out.emit(row)),
        }
    }
}

/// Its rows are its state, so a restart takes back all that no stored checkpoint covers.
pub struct Sink(pub Arc<World>);

impl Operator for Sink {
    type In = Row;
    type Out = ();

    fn initialize(&mut self, saved: Option<Snapshot>, _: &mut Output<()>) -> Result<()> {
        self.0.get().rows = saved.unwrap_or_default().list("rows")?;
        Ok(())
    }

    fn process(&mut self, row: Row, _: &mut Output<()>) -> Result<()> {
        self.0.get().rows.push(row);
        Ok(())
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<()>) -> Result<()> {
        writer.list("rows", Sharing::Split, &self.0.get().rows).map(|()| writer.finish())
    }
}
