//! Contenders that are programs of their own, and stay warm between rounds.
//!
//! It is started with a variant's name, the consumer's core and the producers' cores. For each
//! line `WORK AMOUNT MILLISECONDS` on its input it runs one round and prints one line of results.
//! It exits when its input ends, and at once if a sum is wrong.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::rounds::Round;

/// A program that `make compare` builds if it finds what the program needs.
#[derive(Clone, Copy)]
pub struct Program {
    pub file: &'static str,
    pub how_to_get: &'static str,
    pub warm_up: Duration,
}

const fn native(file: &'static str, how_to_get: &'static str) -> Program {
    Program { file, how_to_get, warm_up: Duration::ZERO }
}

pub const COREPOST: Program = native("corepost", "run `make compare`, which builds it");
pub const MUTEX: Program = native("mutex", COREPOST.how_to_get);
pub const TIMELY: Program = native("timely", COREPOST.how_to_get);
pub const MOODYCAMEL: Program = native("moodycamel", "apt install libconcurrentqueue-dev");
pub const ATOMIC_QUEUE: Program = native("atomic_queue", "apt install libatomic-queue-dev");
pub const ASIO: Program = native("asio", "apt install libasio-dev");
pub const TBB: Program = native("tbb", "apt install libtbb-dev");
pub const FLINK: Program = Program {
    file: "flink",
    how_to_get: "install a JDK (17) and pip, with which `make compare` fetches Flink",
    warm_up: Duration::from_secs(3),
};

/// One variant of a program, started on the first request.
pub struct Process {
    program: Program,
    variant: &'static str,
    running: Option<(Child, BufReader<ChildStdout>)>,
}

impl Process {
    pub fn new(program: Program, variant: &'static str) -> Self {
        Self { program, variant, running: None }
    }

    /// Has the program run one round, and returns the line that it answers with.
    pub fn ask(&mut self, round: &Round, work: &str, amount: u64) -> Result<String> {
        let (child, answers) = match &mut self.running {
            Some(running) => running,
            none => {
                none.insert(start(&round.programs.join(self.program.file), self.variant, round)?)
            }
        };
        let requests = child.stdin.as_mut().expect("the input is piped");
        writeln!(requests, "{work} {amount} {}", round.length.as_millis())?;
        let mut answer = String::new();
        ensure!(answers.read_line(&mut answer)? > 0, "the program ended: {}", child.wait()?);
        Ok(answer.trim().to_owned())
    }
}

fn start(path: &Path, variant: &str, round: &Round) -> Result<(Child, BufReader<ChildStdout>)> {
    let mut child = Command::new(path)
        .arg(variant)
        .arg(round.cores.consumer.to_string())
        .args(round.cores.producers.iter().map(usize::to_string))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start {}", path.display()))?;
    let answers = BufReader::new(child.stdout.take().expect("the output is piped"));
    Ok((child, answers))
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.running {
            // `wait` first closes the program's input, which tells it to exit.
            let _ = child.wait();
        }
    }
}
