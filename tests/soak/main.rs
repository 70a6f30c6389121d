//! The soak: rounds of random traffic, in which every mail is accounted for.
//!
//! It runs for `DURATION` seconds (by default 1), and on until it has posted `MAILS` mails. `SEED`
//! numbers the first round. A seed fixes a round's settings and traffic, but not its timing.

mod awaiting;
mod book;
mod producer;
#[path = "../mailbox/readable.rs"]
mod readable;
mod relay;
mod round;

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use book::Tally;

/// Long enough to be reached only by a hang.
const PATIENCE: Duration = Duration::from_secs(120);

fn setting(name: &str, default: u64) -> u64 {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty());
    text.map_or(default, |text| text.parse().unwrap_or_else(|e| panic!("{name}={text}: {e}")))
}

fn main() -> ExitCode {
    let duration = Duration::from_secs(setting("DURATION", 1));
    let (mails, first, start) = (setting("MAILS", 0), setting("SEED", 0), Instant::now());
    let (mut total, mut seed) = (Tally::default(), first);
    while start.elapsed() < duration || total.mails < mails {
        let (done, outcome) = mpsc::channel();
        let thread = std::thread::spawn(move || done.send(round::play(seed)));
        let tally = outcome
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|cause| panic!("round {seed} has hung or failed: {cause}"));
        thread.join().unwrap().unwrap();
        if !tally.is_clean() {
            println!("round {seed}: {tally}");
        }
        total += tally;
        seed += 1;
    }
    let Tally { ran, released, refused, .. } = total;
    let (rounds, time) = (seed - first, start.elapsed());
    println!("{rounds} rounds in {time:.0?}: {ran} run, {released} released, {refused} refused");
    println!("{total}");
    if total.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
