//! The simulator: random jobs on one thread, where a seed chooses all that timing would.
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

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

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
    let ((ask, seeds), (answer, outcomes)) = (mpsc::channel(), mpsc::channel());
    std::thread::spawn(move || seeds.iter().try_for_each(|seed| answer.send(check(seed))));
    while duration.map_or(jobs < FIXED_SEEDS, |duration| jobs == 0 || start.elapsed() < duration) {
        let seed = first + jobs;
        ask.send(seed).unwrap();
        let outcome = outcomes.recv_timeout(PATIENCE);
        if let Err(report) = outcome.unwrap_or_else(|_| panic!("seed {seed} has hung or panicked"))
        {
            wrong += 1;
            let shown =
                if wrong <= MOST_REPORTS { &report } else { report.lines().next().unwrap() };
            println!("seed {seed}: {shown}");
        }
        jobs += 1;
    }
    println!("{jobs} jobs, {wrong} wrong");
    if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
