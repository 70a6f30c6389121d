//! Every case: its work, its rivals and the ratio that corepost aims for against them.

use anyhow::Result;

use crate::external::{
    ASIO, ATOMIC_QUEUE, COREPOST, FLINK, MOODYCAMEL, MUTEX, Program, TBB, TIMELY,
};
use crate::queue::{
    ArrayQueue, BoxedClosures, CAPACITY, Corepost, Crossbeam, Crossfire, Disruptor, Queue,
    SyncChannel, Wait,
};
use crate::rounds::{Case, Contender, Round, Unit};
use crate::work::records::{self, Pacer, Timed};
use crate::work::{chain, exchange, frozen, round_trip, throughput, urgent};

const MAILS: Unit = Unit::Rate("mails");
const RECORDS: Unit = Unit::Rate("records");
const LEVEL: f64 = 1.0;

/// A program and one of its variants.
type Variant = (Program, &'static str);

const FLINK_MAILBOXES: [Variant; 2] = [(FLINK, "flink"), (FLINK, "flink-busy")];
const CPP_LOCK_FREE: [Variant; 4] = [
    (MOODYCAMEL, "moodycamel"),
    (MOODYCAMEL, "moodycamel-bulk"),
    (ATOMIC_QUEUE, "atomic_queue"),
    (ATOMIC_QUEUE, "atomic_queue-optimist"),
];
const CPP_OTHERS: [Variant; 3] = [(MUTEX, "mutex-deque"), (ASIO, "asio"), (TBB, "onetbb")];

/// A contender for one queue, whose turn is `work::<Queue>(round, arguments...)`.
macro_rules! contender {
    ($queue:ty, $($work:ident)::+ ($($argument:expr),*)) => {
        Contender::new(<$queue>::NAME, move |round| $($work)::+::<$queue>(round, $($argument),*))
    };
}

/// The same for each of the Rust rivals.
macro_rules! rust_rivals {
    ($($work:tt)+) => {
        [
            contender!(Crossbeam, $($work)+),
            contender!(ArrayQueue, $($work)+),
            contender!(SyncChannel, $($work)+),
            contender!(Crossfire, $($work)+),
            contender!(Disruptor, $($work)+),
            contender!(BoxedClosures, $($work)+),
        ]
    };
}

/// A program that does the work, checks its own sum and answers with the figure.
fn asking((program, variant): Variant, work: &'static str, amount: u64) -> Contender {
    Contender::external(program, variant, move |process, round| {
        Ok(process.ask(round, work, amount)?.parse()?)
    })
}

fn each_asking(variants: &[Variant], work: &'static str, amount: u64) -> Vec<Contender> {
    variants.iter().map(|&variant| asking(variant, work, amount)).collect()
}

pub fn all() -> Vec<Case> {
    vec![
        post("post-1", 1),
        post("post-2", 2),
        post("post-4", 4),
        c_post("c-post-1", 1),
        c_post("c-post-4", 4),
        Case::new("cpp-post", MAILS, asking((COREPOST, "lambda"), "post", 1))
            .against(0.9, [asking((COREPOST, "c"), "post", 1)]),
        batch("batch", contender!(Corepost, throughput::batched(CAPACITY)))
            .against(None, [contender!(Disruptor, throughput::batched(CAPACITY))]),
        batch("c-batch", asking((COREPOST, "c"), "batch", 1)),
        spinning("round-trip", 50, 1.4)
            .against(1.0 / 1.5, [Contender::new("floor", round_trip::floor)]),
        spinning("round-trip-p99", 99, LEVEL),
        blocking("wake", Wait::Sleep, Some(LEVEL)),
        blocking("round-trip-default", Wait::Default, None),
        Case::new(
            "urgent",
            Unit::Nanoseconds,
            Contender::new("corepost", |r| urgent::delay(r, true)),
        )
        .against(0.5, [Contender::new("idle", |round| urgent::delay(round, false))]),
        rust_chain(),
        c_chain(),
        exchange(),
        checkpoints(),
        frozen(),
        rust_post("post-16", 16, None),
        rust_post("post-64", 64, None),
        rust_post("one-core", 4, None).with(|r| Round { cores: r.cores.only_one(), ..r.clone() }),
        scaled("ten-times-mails", 10, CAPACITY),
        scaled("ten-times-capacity", 1, 10 * CAPACITY),
    ]
}

fn rust_post(name: &'static str, producers: usize, target: Option<f64>) -> Case {
    Case::new(name, MAILS, contender!(Corepost, throughput::single(producers, CAPACITY)))
        .against(target, rust_rivals!(throughput::single(producers, CAPACITY)))
}

fn post(name: &'static str, producers: usize) -> Case {
    rust_post(name, producers, Some(1.5))
        .against(10.0, each_asking(&FLINK_MAILBOXES, "post", producers as u64))
}

fn c_post(name: &'static str, producers: u64) -> Case {
    Case::new(name, MAILS, asking((COREPOST, "c"), "post", producers))
        .against(2.0, each_asking(&CPP_LOCK_FREE, "post", producers))
        .against(2.0, each_asking(&CPP_OTHERS, "post", producers))
}

fn batch(name: &'static str, corepost: Contender) -> Case {
    Case::new(name, MAILS, corepost)
        .against(LEVEL, [asking((MOODYCAMEL, "moodycamel-bulk"), "batch", 1)])
}

fn spinning(name: &'static str, percentile: u8, target: f64) -> Case {
    let corepost = contender!(Corepost, round_trip::through(Wait::Spin, percentile));
    Case::new(name, Unit::Nanoseconds, corepost)
        .against(target, rust_rivals!(round_trip::through(Wait::Spin, percentile)))
        .against(target, each_asking(&CPP_LOCK_FREE, "round-trip", percentile.into()))
        .against(target, [asking((FLINK, "flink-busy"), "round-trip", percentile.into())])
}

fn blocking(name: &'static str, wait: Wait, target: Option<f64>) -> Case {
    Case::new(name, Unit::Nanoseconds, contender!(Corepost, round_trip::through(wait, 50)))
        .against(target, [contender!(Crossbeam, round_trip::through(wait, 50))])
        .against(None, [contender!(SyncChannel, round_trip::through(wait, 50))])
        .against(None, [contender!(Crossfire, round_trip::through(wait, 50))])
}

/// A contender that is given a number of records, whose sum should be `expected` of that number.
fn paced(
    name: &'static str,
    expected: fn(u64) -> u64,
    run: fn(&Round, u64) -> Result<Timed>,
) -> Contender {
    let mut pacer = Pacer::new(expected);
    Contender::new(name, move |round| pacer.turn(round, |records| run(round, records)))
}

/// The same for a program.
fn paced_asking(
    (program, variant): Variant,
    work: &'static str,
    expected: fn(u64) -> u64,
) -> Contender {
    let mut pacer = Pacer::new(expected);
    Contender::external(program, variant, move |process, round| {
        pacer.turn(round, |count| records::ask(process, round, work, count))
    })
}

fn rust_chain() -> Case {
    Case::new("chain", RECORDS, paced("corepost", chain::expected, chain::in_task))
        .against(0.9, [paced("hand-loop", chain::expected, chain::by_hand)])
}

fn c_chain() -> Case {
    let chain = |variant| paced_asking(variant, "chain", chain::expected);
    Case::new("c-chain", RECORDS, chain((COREPOST, "c")))
        .against(0.7, [chain((COREPOST, "bare-pointers"))])
        .against(7.0, [chain((FLINK, "flink")), chain((TBB, "onetbb"))])
        .with(job_length)
}

/// Turns long enough for a Flink job to reach its full speed.
fn job_length(round: &Round) -> Round {
    round.lasting(5 * round.length)
}

fn plain_job(name: &'static str) -> Contender {
    paced(name, exchange::expected, |round, records| exchange::job(round, records, false))
}

fn exchange() -> Case {
    Case::new("exchange", RECORDS, plain_job("corepost"))
        .against(LEVEL, [paced_asking((TIMELY, "timely"), "exchange", exchange::expected)])
        .against(10.0, [paced_asking((FLINK, "flink"), "exchange", exchange::expected)])
        .with(job_length)
}

fn checkpoints() -> Case {
    let corepost =
        paced("corepost", exchange::expected, |round, records| exchange::job(round, records, true));
    Case::new("checkpoints", RECORDS, corepost)
        .against(0.95, [plain_job("no-checkpoints")])
        .with(|round| round.lasting(7 * exchange::CHECKPOINT_EVERY / 2))
}

fn frozen() -> Case {
    let cpp = [CPP_LOCK_FREE[0], CPP_LOCK_FREE[2], CPP_OTHERS[0]];
    let unit = Unit::Count("freezes", frozen::FREEZES);
    Case::new("frozen", unit, contender!(Corepost, frozen::survived()))
        .against(None, rust_rivals!(frozen::survived()))
        .against(None, each_asking(&cpp, "frozen", frozen::FREEZES))
}

/// `post-1` for longer or with more room, against `post-1` as it is.
fn scaled(name: &'static str, longer: u32, capacity: usize) -> Case {
    let post = throughput::single::<Corepost>;
    let scaled = move |round: &Round| post(&round.lasting(round.length * longer), 1, capacity);
    Case::new(name, MAILS, Contender::new("corepost", scaled))
        .against(None, [Contender::new("post-1", move |round| post(round, 1, CAPACITY))])
}
