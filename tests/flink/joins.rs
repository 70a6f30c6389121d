use std::sync::{Arc, mpsc};
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::{Budget, Step};
use corepost::stream::{
    Chain, Codec, Flow, HostedTask, Inlet, InletOptions, IntervalJoin, JobBuilder, JobOptions,
    Meta, Operator, Output,
};

use crate::trace::{Player, number, replay};

#[test]
fn joins_match() {
    replay::<Joins>("joins");
}

#[derive(Clone)]
struct Record {
    key: i64,
    id: u64,
    /// Counts the records of its input that are alive.
    _alive: Arc<()>,
}

impl Codec for Record {
    fn format() -> String {
        "record/1".into()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        (self.key, self.id).encode(bytes)
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        Codec::decode(bytes).map(|(key, id)| Self { key, id, _alive: Arc::default() })
    }
}

#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Row {
    Pair { left: u64, right: u64, time: i64 },
    Late,
    Watermark(i64),
}

struct Report(mpsc::Sender<Row>);

impl Operator for Report {
    type In = Row;
    type Out = ();

    fn process(&mut self, row: Row, _: &mut Output<()>) -> Result<()> {
        self.0.send(row).unwrap();
        Ok(())
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<()>) -> Result<()> {
        self.process(Row::Watermark(time), out)
    }
}

/// Two inlets and the join, as a job whose tasks the test steps.
struct Running {
    inlets: [Inlet<Record>; 2],
    alive: [Arc<()>; 2],
    tasks: Vec<HostedTask>,
    rows: mpsc::Receiver<Row>,
}

impl Running {
    fn new(lower: i64, upper: i64) -> Self {
        let [(left_inlet, left), (right_inlet, right)] = ["left", "right"].map(|name| {
            let (inlet, chain) = Chain::inlet::<Record>(name, &InletOptions::default()).unwrap();
            let mut chain = Some(chain);
            (inlet, Flow::new(name, 1, |_| chain.take().unwrap()))
        });
        let pair = |left: &Record, right: &Record, out: &mut Output<Row>| {
            out.emit(Row::Pair { left: left.id, right: right.id, time: out.meta().timestamp })
        };
        let join = || IntervalJoin::new(lower..=upper, pair).on_late(|_, out| out.emit(Row::Late));
        let (report, rows) = mpsc::channel();
        let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
        left.both_by_key(right, "join", 1, |it| it.key, |it| it.key)
            .then(|chain| chain.operator("pairs", join()).then(Report(report.clone())))
            .add_to(&mut job)
            .unwrap();
        let tasks = job.take_tasks().unwrap().0.into_iter().map(|it| it.start().unwrap()).collect();
        Self { inlets: [left_inlet, right_inlet], alive: Default::default(), tasks, rows }
    }

    /// Takes what an inlet has been given through the job, and returns what came out.
    fn words(&mut self) -> Vec<String> {
        for task in &mut self.tasks {
            assert!(matches!(task.step(Budget::UNLIMITED).unwrap(), Step::Idle { .. }));
        }
        let mut rows = Vec::from_iter(self.rows.try_iter());
        rows.sort();
        let word = |row| match row {
            Row::Pair { left, right, time } => format!("{left}:{right}@{time}"),
            Row::Late => "late".into(),
            Row::Watermark(time) => time.to_string(),
        };
        rows.into_iter().map(word).collect()
    }
}

#[derive(Default)]
struct Joins(Option<Running>);

impl Player for Joins {
    fn play(&mut self, words: &[&str]) -> Vec<String> {
        if let ["between", lower, upper] = *words {
            self.0 = Some(Running::new(number(lower), number(upper)));
            return Vec::new();
        }
        let job = self.0.as_mut().expect("a case starts with its bounds");
        let input = |side| ["left", "right"].iter().position(|&it| it == side).expect("a side");
        match *words {
            ["held"] => {
                job.alive.iter().map(|it| (Arc::strong_count(it) - 1).to_string()).collect()
            }
            ["watermark", side, time] => {
                job.inlets[input(side)].push_watermark(number(time), Duration::ZERO).unwrap();
                job.words()
            }
            [side, key, time, id] => {
                let (inlet, alive) = (&job.inlets[input(side)], &job.alive[input(side)]);
                let record = Record { key: number(key), id: number(id), _alive: alive.clone() };
                inlet.push_with(record, Meta::NONE.at(number(time)), None, Duration::ZERO).unwrap();
                let words = job.words();
                (words != ["late"]).then(|| "ok".into()).into_iter().chain(words).collect()
            }
            _ => panic!("unknown line"),
        }
    }
}
