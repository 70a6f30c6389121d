//! The simulator: random jobs, each on one thread, where a seed chooses all that timing would.
//!
//! Whatever the schedule, the slicing, the restarts and the parallelism, a job must make progress
//! and commit the rows of a plain reference. With no `DURATION` it runs a fixed set of seeds. `SEED`
//! numbers the first job, and a `DURATION` of 0 runs only that one.

mod columns;
mod connected;
mod heads;
mod job;
mod plan;
#[path = "../stream/producer.rs"]
mod producer;
mod reference;
mod rules;
mod schedule;
mod stages;
mod systems;
mod world;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{panic, thread};

const FIXED_SEEDS: u64 = 600;
/// Every so many jobs are run twice, to see that a seed replays exactly.
const REPLAY_EVERY: u64 = 16;
const MOST_REPORTS: u64 = 3;
/// Long enough to be reached only by a step that never returns.
const PATIENCE: Duration = Duration::from_secs(120);

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty());
    text.map(|text| text.parse().unwrap_or_else(|error| panic!("{name}={text}: {error}")))
}

fn check(seed: u64) -> Result<(), String> {
    for play in [schedule::play, connected::play] {
        let steps = play(seed)?;
        if seed.is_multiple_of(REPLAY_EVERY) && play(seed)? != steps {
            return Err("it took another course when it was run again".into());
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let (duration, start) = (setting("DURATION").map(Duration::from_secs), Instant::now());
    let first = setting("SEED").unwrap_or_else(|| duration.map_or(0, |_| fastrand::u64(..1 << 48)));
    let (mut jobs, mut wrong) = (0, 0);
    let goes_on =
        |jobs| duration.map_or(jobs < FIXED_SEEDS, |it| jobs == 0 || start.elapsed() < it);
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (mut under_way, (answer, outcomes)) = (BTreeSet::new(), mpsc::channel());
    loop {
        while under_way.len() < cores && goes_on(jobs) {
            let (seed, answer) = (first + jobs, answer.clone());
            thread::spawn(move || answer.send((seed, panic::catch_unwind(|| check(seed)))));
            under_way.insert(seed);
            jobs += 1;
        }
        if under_way.is_empty() {
            break;
        }
        let outcome = outcomes.recv_timeout(PATIENCE);
        let (seed, outcome) =
            outcome.unwrap_or_else(|_| panic!("the seeds {under_way:?} have hung"));
        under_way.remove(&seed);
        if let Err(report) = outcome.unwrap_or_else(|_| Err("it panicked".into())) {
            wrong += 1;
            let shown =
                if wrong <= MOST_REPORTS { &report } else { report.lines().next().unwrap() };
            println!("seed {seed}: {shown}");
        }
    }
    println!("{jobs} jobs, {wrong} wrong");
    if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
