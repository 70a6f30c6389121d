//! Every case: its work, its rivals and the ratio that corepost aims for against them.

use anyhow::Result;

use crate::external::{
    ASIO, ATOMIC_QUEUE, BASE, COREPOST, DPDK, FLINK, HARNESS, MOODYCAMEL, MUTEX, Program, Request,
    TBB, TIMELY,
};
use crate::figures::Unit;
use crate::queue::{
    ArrayQueue, BoxedClosures, CAPACITY, Corepost, Crossbeam, Crossfire, Disruptor, Queue,
    SyncChannel, Wait,
};
use crate::rounds::{Case, Contender, Round};
use crate::work::records::{self, Pacer, Timed};
use crate::work::{chain, contend, exchange, frozen, locked, round_trip, throughput, urgent};

const MAILS: Unit = Unit::Rate("mails");
const RECORDS: Unit = Unit::Rate("records");
const LEVEL: f64 = 1.0;
const TWICE: f64 = 2.0;

/// A program and one of its variants.
type Variant = (Program, &'static str);

const C: Variant = (COREPOST, "c");
const FLINK_MAILBOXES: [Variant; 2] = [(FLINK, "flink"), (FLINK, "flink-busy")];
/// These keep no order between producers.
const MOODYCAMELS: [Variant; 2] = [(MOODYCAMEL, "moodycamel"), (MOODYCAMEL, "moodycamel-bulk")];
const ATOMIC_QUEUES: [Variant; 2] =
    [(ATOMIC_QUEUE, "atomic_queue"), (ATOMIC_QUEUE, "atomic_queue-optimist")];
const RTE_RING: Variant = (DPDK, "rte_ring");
const MUTEX_DEQUE: Variant = (MUTEX, "mutex-deque");

/// A contender for one queue, whose turn is `work::<Queue>(round, arguments...)`.
macro_rules! contender {
    ($queue:ty, $($work:ident)::+ ($($argument:expr),*)) => {
        Contender::new(<$queue>::NAME, move |round| $($work)::+::<$queue>(round, $($argument),*))
    };
}

/// The same for each of the Rust rivals that allow many producers.
macro_rules! rust_rivals {
    ($($work:tt)+) => {
        [
            contender!(Crossbeam, $($work)+),
            contender!(ArrayQueue, $($work)+),
            contender!(SyncChannel, $($work)+),
            contender!(Disruptor, $($work)+),
            contender!(BoxedClosures, $($work)+),
            contender!(Crossfire, $($work)+),
        ]
    };
}

/// A contender called `name` whose program does the work, checks its own sum and answers with the
/// figure.
fn asking_as(
    name: &'static str,
    (program, variant): Variant,
    work: &'static str,
    amount: u64,
) -> Contender {
    let request = Request { program, variant, work };
    Contender::new(name, move |round| Ok(request.ask(round, amount)?.parse()?)).needing(program)
}

fn asking(variant: Variant, work: &'static str, amount: u64) -> Contender {
    asking_as(variant.1, variant, work, amount)
}

fn each_asking(variants: &[Variant], work: &'static str, amount: u64) -> Vec<Contender> {
    variants.iter().map(|&variant| asking(variant, work, amount)).collect()
}

/// Each rival both as it is and with corepost's pause.
fn or_pausing(rivals: impl IntoIterator<Item = Contender>) -> impl Iterator<Item = Contender> {
    rivals.into_iter().map(Contender::or_pausing)
}

/// rte_ring in each of its modes for many producers. In the default one, producers that may share a
/// core spin for one another, and move a few thousand mails a second.
fn rte_rings(work: &'static str, amount: u64, may_share_a_core: bool) -> Contender {
    let mode = |variant| asking_as("rte_ring", (DPDK, variant), work, amount).shown_as(variant);
    let preemptible = mode("rte_ring-rts").or(mode("rte_ring-hts"));
    if may_share_a_core { preemptible } else { mode("rte_ring").or(preemptible) }
}

#[cfg(feature = "feeds")]
mod feeds;

pub fn all() -> Vec<Case> {
    let cases = [
        post("post-1", 1, TWICE),
        rust_post("post-2", 2, None),
        post("post-4", 4, 1.5),
        rust_post("post-16", 16, None),
        rust_post("post-64", 64, None),
        mixed("post-mixed", MAILS, |(rate, _)| rate),
        mixed("post-mixed-p99", Unit::Nanoseconds, |(_, slow)| slow),
        one_core(),
        contend(),
        c_post("c-post-1", 1),
        c_post("c-post-4", 4),
        Case::new("cpp-post", MAILS, asking((COREPOST, "lambda"), "post", 1))
            .against(0.9, [asking(C, "post", 1)]),
        batch(
            "batch",
            contender!(Corepost, throughput::batched()),
            Some(contender!(Disruptor, throughput::batched())),
        ),
        batch("c-batch", asking(C, "batch", 1), None),
        spinning("round-trip", 50)
            .against(None, [Contender::new("floor", round_trip::bare).shown_as("bare cache line")]),
        spinning("round-trip-p99", 99),
        blocking("round-trip-default", Wait::Default, None),
        blocking("wake", Wait::Sleep, Some(LEVEL)),
        Case::new("call", Unit::Nanoseconds, Contender::new("corepost", round_trip::call))
            .against(None, blocking_rivals(Wait::Default)),
        Case::new(
            "urgent",
            Unit::Nanoseconds,
            Contender::new("corepost", |r| urgent::delay(r, true)),
        )
        .against(0.5, [Contender::new("idle", |round| urgent::delay(round, false))]),
        rust_chain(),
        c_chain(),
        cpp_strings(),
        exchange("exchange", plain_job("corepost")),
        exchange(
            "cpp-exchange",
            paced_asking((COREPOST, "lambda"), "exchange", exchange::expected),
        ),
        checkpoints(),
        frozen(),
        scaled("ten-times-mails", 10, CAPACITY),
        scaled("ten-times-capacity", 1, 10 * CAPACITY),
    ]
    .into_iter();
    #[cfg(feature = "feeds")]
    let cases = cases.chain(feeds::all());
    #[cfg(feature = "futures")]
    let cases =
        cases.chain([async_call("async-call", 1, LEVEL), async_call("async-call-256", 256, 1.5)]);
    cases.collect()
}

#[cfg(feature = "futures")]
fn async_call(name: &'static str, in_flight: usize, target: f64) -> Case {
    use crate::work::async_call::{corepost, tokio};
    let rival = |spins| Contender::new("tokio", move |round| tokio(round, in_flight, spins));
    Case::new(
        name,
        Unit::Rate("calls"),
        Contender::new("corepost", move |round| corepost(round, in_flight)),
    )
    .against(target, [rival(false).or(rival(true).shown_as("tokio, spinning"))])
}

/// Adds an earlier corepost as a rival. Today's may be at most 5% slower.
pub fn with_base(case: Case) -> Case {
    let base = asking_as("base", (BASE, "corepost"), case.name, 0);
    case.against(0.95, [base])
}

fn rust_post(name: &'static str, producers: usize, target: Option<f64>) -> Case {
    Case::new(name, MAILS, contender!(Corepost, throughput::single(producers, CAPACITY)))
        .against(target, or_pausing(rust_rivals!(throughput::single(producers, CAPACITY))))
}

fn post(name: &'static str, producers: usize, target: f64) -> Case {
    let locked = Contender::new("locked", move |round| locked::claims(round, producers));
    rust_post(name, producers, Some(target))
        .against(0.75, [locked])
        .against(None, each_asking(&FLINK_MAILBOXES, "post", producers as u64))
}

/// Its turns are long enough for some hundred rare posts.
fn mixed(name: &'static str, unit: Unit, figure: fn((f64, f64)) -> f64) -> Case {
    let corepost = move |round: &Round| throughput::mixed::<Corepost>(round).map(figure);
    let disruptor = move |round: &Round| throughput::mixed::<Disruptor>(round).map(figure);
    Case::new(name, unit, Contender::new("corepost", corepost))
        .against(None, [Contender::new(Disruptor::NAME, disruptor)])
        .with(|round| round.lasting(8 * round.length))
}

/// crossfire tunes itself once for each process, so it also runs in one that has a single core.
fn one_core() -> Case {
    let [others @ .., crossfire] = rust_rivals!(throughput::single(4, CAPACITY));
    let tuned = asking_as("crossfire, tuned", (HARNESS, Crossfire::NAME), "post-4", 0);
    Case::new("one-core", MAILS, contender!(Corepost, throughput::single(4, CAPACITY)))
        .against(LEVEL, or_pausing(others.into_iter().chain([crossfire.or(tuned)])))
        .with(|round| Round { cores: round.cores.only_one(), ..round.clone() })
}

fn contend() -> Case {
    Case::new("contend", MAILS, contender!(Corepost, contend::fill()))
        .against(LEVEL, rust_rivals!(contend::fill()))
        .against(LEVEL, each_asking(&ATOMIC_QUEUES, "contend", 2))
        .against(LEVEL, [rte_rings("contend", 2, false), asking(MUTEX_DEQUE, "contend", 2)])
        .against(None, [asking(MOODYCAMELS[0], "contend", 2)])
        .against(None, [Contender::new("locked", contend::locked)])
}

fn c_post(name: &'static str, producers: u64) -> Case {
    let posting = |variants: &[Variant]| or_pausing(each_asking(variants, "post", producers));
    Case::new(name, MAILS, asking(C, "post", producers))
        .against(TWICE, posting(&ATOMIC_QUEUES))
        .against(TWICE, or_pausing([rte_rings("post", producers, producers > 1)]))
        .against(TWICE, posting(&[MUTEX_DEQUE, (ASIO, "asio"), (TBB, "onetbb")]))
        .against(None, posting(&MOODYCAMELS))
}

fn batch(name: &'static str, corepost: Contender, rival: Option<Contender>) -> Case {
    Case::new(name, MAILS, corepost)
        .against(0.8, or_pausing(rival.into_iter().chain([asking(RTE_RING, "batch", 1)])))
        .against(None, or_pausing([asking(MOODYCAMELS[1], "batch", 1)]))
}

fn spinning(name: &'static str, percentile: u8) -> Case {
    let corepost = contender!(Corepost, round_trip::through(Wait::Spin, percentile));
    let programs = [&MOODYCAMELS[..], &ATOMIC_QUEUES, &[RTE_RING, FLINK_MAILBOXES[1]]].concat();
    Case::new(name, Unit::Nanoseconds, corepost)
        .against(LEVEL, rust_rivals!(round_trip::through(Wait::Spin, percentile)))
        .against(LEVEL, each_asking(&programs, "round-trip", percentile.into()))
}

/// The rivals whose consumers can sleep, with one channel for requests and one for replies.
fn blocking_rivals(wait: Wait) -> [Contender; 3] {
    [
        contender!(Crossbeam, round_trip::through(wait, 50)),
        contender!(SyncChannel, round_trip::through(wait, 50)),
        contender!(Crossfire, round_trip::through(wait, 50)),
    ]
}

fn blocking(name: &'static str, wait: Wait, target: Option<f64>) -> Case {
    Case::new(name, Unit::Nanoseconds, contender!(Corepost, round_trip::through(wait, 50)))
        .against(target, blocking_rivals(wait))
}

/// A contender that is given a number of records, whose sum should be `expected` of that number.
fn paced(
    name: &'static str,
    expected: fn(u64) -> u64,
    run: impl Fn(&Round, u64) -> Result<Timed> + 'static,
) -> Contender {
    let pacer = Pacer::new(expected);
    Contender::new(name, move |round| pacer.turn(round, |records| run(round, records)))
}

/// The same for a program.
fn paced_asking(
    (program, variant): Variant,
    work: &'static str,
    expected: fn(u64) -> u64,
) -> Contender {
    let request = Request { program, variant, work };
    paced(variant, expected, move |round, count| records::ask(request, round, count))
        .needing(program)
}

fn rust_chain() -> Case {
    Case::new("chain", RECORDS, paced("corepost", chain::expected, chain::in_task))
        .against(0.9, [paced("hand-loop", chain::expected, chain::by_hand)])
}

fn c_chain() -> Case {
    let chain = |variant| paced_asking(variant, "chain", chain::expected);
    Case::new("c-chain", RECORDS, chain(C))
        .against(None, [chain((COREPOST, "bare-pointers"))])
        .against(None, [chain((FLINK, "flink")), chain((TBB, "onetbb"))])
        .with(job_length)
}

fn cpp_strings() -> Case {
    let strings = |variant| paced_asking((COREPOST, variant), "strings", chain::expected);
    Case::new("cpp-strings", RECORDS, strings("lambda")).against(None, [strings("hand-loop")])
}

/// Turns long enough for a Flink job to reach its full speed.
fn job_length(round: &Round) -> Round {
    round.lasting(5 * round.length)
}

fn plain_job(name: &'static str) -> Contender {
    paced(name, exchange::expected, |round, records| exchange::job(round, records, false))
}

fn exchange(name: &'static str, corepost: Contender) -> Case {
    Case::new(name, RECORDS, corepost)
        .against(LEVEL, [paced_asking((TIMELY, "timely"), "exchange", exchange::expected)])
        .against(LEVEL, [paced_asking((FLINK, "flink"), "exchange", exchange::expected)])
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
    let cpp = [MOODYCAMELS[0], ATOMIC_QUEUES[0], MUTEX_DEQUE];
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
