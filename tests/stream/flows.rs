//! Jobs with keyed state: flows, two inputs, side outputs, and restores at another parallelism.

use std::collections::BTreeMap;
use std::time::Duration;

use corepost::stream::checkpoint::{Checkpoint, Sharing, Snapshot, SnapshotWriter};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

const PARTITIONS: u64 = 5;
const RECORDS: u64 = 600;
const WORDS: u64 = 70;

/// Reads its share of the partitions, each of which has the numbers below `RECORDS`, up to `limit`.
struct Partitions {
    offsets: Vec<u64>,
    limit: u64,
}

impl Operator for Partitions {
    type In = Pull;
    type Out = String;

    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<String>) -> Result<()> {
        let (index, count) = (out.subtask().index(), out.subtask().key_groups().parallelism());
        self.offsets = match saved {
            Some(saved) => saved.list("offsets")?,
            None => (0..PARTITIONS).skip(index).step_by(count).map(|_| 0).collect(),
        };
        Ok(())
    }

    fn process(&mut self, _: Pull, out: &mut Output<String>) -> Result<()> {
        match self.offsets.iter_mut().filter(|offset| **offset < self.limit).min() {
            Some(offset) => out.emit(word(std::mem::replace(offset, *offset + 1))),
            None if self.limit == RECORDS => out.end_input(),
            None => {
                out.pause_input();
                Ok(())
            }
        }
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<String>) -> Result<()> {
        writer.list("offsets", Sharing::Split, &self.offsets).map(|()| writer.finish())
    }
}

fn word(number: u64) -> String {
    format!("word {}", number % WORDS)
}

/// Emits each word's count at the end of the input.
struct Counts(ValueState<String, u64>);

impl KeyedOperator for Counts {
    type Key = String;
    type In = String;
    type Out = (String, u64);

    fn states(&mut self) -> Vec<&mut dyn KeyedState<String>> {
        vec![&mut self.0]
    }

    fn process(
        &mut self,
        _: String,
        key: &CurrentKey<String>,
        out: &mut Output<(String, u64)>,
    ) -> Result<()> {
        if self.0.get(key).is_none() {
            key.register_timer(TimeDomain::Event, i64::MAX, out)?;
        }
        self.0.get_or_insert_with(key, || 0).map(|count| *count += 1)
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        _: i64,
        key: &CurrentKey<String>,
        out: &mut Output<(String, u64)>,
    ) -> Result<()> {
        out.emit((key.to_string(), self.0.remove(key)?.unwrap()))
    }
}

/// From one subtask to one the flow is a single chain, so its shape changes between the runs too.
#[test]
fn a_flow_that_is_cancelled_and_rescaled_again_and_again_counts_exactly() {
    let (counts, mut last) = (Log::new(), None);
    for (run, (readers, counters)) in (1..).zip([(2, 3), (1, 1), (7, 2), (3, 4), (1, 2)]) {
        let (mut options, limit) = (narrow(), run * RECORDS / 5);
        options.checkpoint_every = Duration::from_micros(200);
        let (mut job, stored) = (JobBuilder::new(&options).unwrap(), Log::new());
        let source = |_| Chain::source("partitions", Partitions { offsets: Vec::new(), limit });
        let flow = Flow::new("read", readers, source).by_key("count", counters, String::clone);
        let flow = flow.then(|it| it.keyed_operator("counts", Counts(ValueState::new("count"))));
        flow.then(|chain| chain.sink(counts.adder())).add_to(&mut job).unwrap();
        let mut store = stored.adder();
        job.restore(last.take());
        job.on_checkpoint(move |job, checkpoint| {
            let checkpoint = checkpoint?;
            store(checkpoint.to_bytes());
            job.confirm(checkpoint.id())
        });
        let job = submit(job);
        assert_eq!(job.tasks().len(), if run == 2 { 1 } else { readers + counters });
        if limit < RECORDS {
            let offsets = |saved: &Snapshot| saved.list::<u64>("offsets").unwrap();
            let is_far_enough = |checkpoint: &Checkpoint| {
                let sources = checkpoint.snapshots("partitions").unwrap();
                sources.iter().flat_map(offsets).sum::<u64>() > PARTITIONS * (limit - 100)
            };
            let next = || Checkpoint::from_bytes(&stored.next(1)[0]).unwrap();
            last = std::iter::repeat_with(next).find(is_far_enough);
            job.cancel();
        }
        assert_eq!(job.join(PATIENCE).is_ok(), limit == RECORDS);
    }
    let mut expected = BTreeMap::<String, u64>::new();
    (0..RECORDS).for_each(|number| *expected.entry(word(number)).or_default() += PARTITIONS);
    assert_eq!(sorted(counts.take()), Vec::from_iter(expected));
}

/// Pairs each order with its customer's name, whichever comes first.
struct Names {
    name: ValueState<u32, String>,
    waiting: ListState<u32, u64>,
}

impl TwoInputOperator for Names {
    type Key = u32;
    type First = (u32, String);
    type Second = u64;
    type Out = (u64, String);

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u32>> {
        vec![&mut self.name, &mut self.waiting]
    }

    fn process_first(
        &mut self,
        (_, name): (u32, String),
        key: &CurrentKey<u32>,
        out: &mut Output<(u64, String)>,
    ) -> Result<()> {
        self.waiting.take(key)?.try_for_each(|order| out.emit((order, name.clone())))?;
        self.name.insert(key, name)
    }

    fn process_second(
        &mut self,
        order: u64,
        key: &CurrentKey<u32>,
        out: &mut Output<(u64, String)>,
    ) -> Result<()> {
        match self.name.get(key) {
            Some(name) => out.emit((order, name.clone())),
            None => self.waiting.push(key, order),
        }
    }
}

#[test]
fn two_inputs_of_different_types_meet_by_key() {
    let (rows, mut job) = (Log::new(), JobBuilder::new(&narrow()).unwrap());
    let customers =
        Flow::new("customers", 1, |_| Chain::iter((0..WORDS).map(|n| (n as u32, word(n)))));
    let orders = Flow::new("orders", 2, |index| Chain::iter((index as u64..RECORDS).step_by(2)));
    let names = || Names { name: ValueState::new("name"), waiting: ListState::new("waiting") };
    let both = customers.both_by_key(orders, "join", 3, |it| it.0, |order| (order % WORDS) as u32);
    both.then(|it| it.keyed_operator("names", names()).sink(rows.adder()))
        .add_to(&mut job)
        .unwrap();
    submit(job).join(PATIENCE).unwrap();
    assert_eq!(sorted(rows.take()), Vec::from_iter((0..RECORDS).map(|order| (order, word(order)))));
}

#[test]
fn two_inputs_share_the_lower_watermark_and_both_hold_up_a_barrier() {
    let (log, mut job) = (Log::new(), JobBuilder::new(&JobOptions::default()).unwrap());
    let (numbers, first) = inlet("numbers");
    let (words, second) = Chain::inlet::<String>("words", &InletOptions::default()).unwrap();
    let both = Chain::inputs::<u64, String>().map(|record| match record {
        Either::First(number) => number,
        Either::Second(word) => word.len() as u64,
    });
    let both = job.chain("both", vec![both.operator("a", Probe::new("a", &log)).build().unwrap()]);
    let first = job.chain("first", vec![first.build_with_outputs().unwrap()]).unwrap();
    let second = job.chain("second", vec![second.build_with_outputs().unwrap()]).unwrap();
    let both = both.unwrap();
    assert_error(job.connect(second, both, Edge::Forward), ErrorKind::InvalidArgument, "String");
    job.connect(first, both, Edge::Forward).unwrap();
    job.connect(second, both, Edge::Forward).unwrap();
    let job = submit(job);

    numbers.push_watermark(9, PATIENCE).unwrap();
    numbers.push(1).unwrap();
    assert_eq!(log.until("a.1"), ["a.open", "a.1"]);
    words.push("four".into()).unwrap();
    words.push_watermark(5, PATIENCE).unwrap();
    assert_eq!(log.next(2), ["a.4", "a.w5"]);
    job.checkpoints().take(PATIENCE).unwrap();
    words.end();
    assert_eq!(log.next(2), ["a.snapshot:1", "a.w9"]);
    numbers.end();
    job.join(PATIENCE).unwrap();
}

#[test]
fn a_chain_with_two_inputs_needs_both() {
    let from = Chain::iter([1_u64]).build_with_outputs().unwrap();
    let to = Chain::inputs::<u64, String>().build().unwrap();
    let mut job = pair(&narrow(), vec![from], Edge::Forward, vec![to]);
    let executor = corepost::task::Executor::unpinned(2).unwrap();
    assert_error(job.submit(&executor), ErrorKind::InvalidArgument, "input");
}

const ODD: SideOutput<str> = SideOutput::new("odd");

/// Passes even numbers on, and sends odd ones aside as text.
fn sorting(numbers: Chain<impl Prefix<Out = u64>>) -> Chain<impl Prefix<Out = u64>> {
    numbers.process::<u64, _>(|n, out| match n % 2 {
        0 => out.emit(n),
        _ => ODD.emit(&n.to_string(), out),
    })
}

#[test]
fn a_side_sink_gets_its_records_with_their_meta_and_later_operators_do_not() {
    let (log, other) = (Log::new(), SideOutput::<str>::new("other"));
    let mut note = log.adder();
    let chain = sorting(Chain::input::<u64>()).then(Probe::new("a", &log));
    let chain = chain.side_sink(&ODD, move |text, meta| note(format!("{text}@{}", meta.timestamp)));
    let chain =
        chain.side_sink(&other, |_, _| -> Result<()> { unreachable!("nothing goes there") });
    let mut task = chain.build().unwrap().start().unwrap();
    (0..4).for_each(|n| task.push::<u64>(n, Meta::NONE.at(10 * n as i64)).unwrap());
    assert_eq!(log.line(), "a.open a.0 1@10 a.2 3@30");
}

#[test]
fn a_side_record_that_nothing_takes_fails_the_task_even_if_that_is_ignored() {
    let wrong_type = SideOutput::<u8>::new("odd");
    let chain = Chain::iter([()]).process::<(), _>(|(), out| _ = ODD.emit("1", out));
    let outcome = chain.side_sink(&wrong_type, |_, _| {}).build().unwrap().run();
    assert_error(outcome, ErrorKind::NotFound, "\"odd\" has no sink or edge that takes str");
}

#[test]
fn a_side_edge_has_its_own_type_and_carries_barriers_and_watermarks_under_back_pressure() {
    let (log, even, mut job) = (Log::new(), Log::new(), JobBuilder::new(&narrow()).unwrap());
    let (numbers, chain) = inlet("numbers");
    let from = job.chain("from", vec![sorting(chain).build_with_outputs().unwrap()]).unwrap();
    let side = Chain::input::<str>().process::<u64, _>(|text, out| out.emit(text.parse().unwrap()));
    let side = job.chain("side", vec![side.operator("a", Probe::new("a", &log)).build().unwrap()]);
    let main = Chain::input::<u64>().sink(even.adder()).build().unwrap();
    let (side, main) = (side.unwrap(), job.chain("main", vec![main]).unwrap());
    assert_error(
        job.connect_side(from, &ODD, main, Edge::Forward),
        ErrorKind::InvalidArgument,
        "str",
    );
    job.connect_side(from, &ODD, side, Edge::Rebalance).unwrap();
    job.connect(from, main, Edge::Forward).unwrap();
    let job = submit(job);

    (0..RECORDS).for_each(|n| numbers.push(n).unwrap());
    numbers.push_watermark(5, PATIENCE).unwrap();
    let odd = Vec::from_iter((1..RECORDS).step_by(2).map(|n| format!("a.{n}")));
    assert_eq!(log.until("a.w5")[1..], [odd, vec!["a.w5".into()]].concat());
    job.checkpoints().take(PATIENCE).unwrap();
    numbers.end();
    job.join(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.snapshot:1 a.max a.finish a.close");
    assert_eq!(even.take(), Vec::from_iter((0..RECORDS).step_by(2)));
}

#[test]
fn a_flow_can_end_in_a_sink_and_still_have_a_side_edge() {
    let (odd, mut job) = (Log::new(), JobBuilder::new(&narrow()).unwrap());
    let flow = Flow::new("from", 2, |_| sorting(Chain::iter(0..4_u64)).sink(drop));
    let from = flow.add_with_outputs(&mut job).unwrap();
    let mut note = odd.adder();
    let side = Chain::input::<str>().sink(move |text| note(text.to_owned())).build().unwrap();
    let side = job.chain("side", vec![side]).unwrap();
    job.connect_side(from, &ODD, side, Edge::Rebalance).unwrap();
    submit(job).join(PATIENCE).unwrap();
    assert_eq!(sorted(odd.take()), ["1", "1", "3", "3"]);
}
