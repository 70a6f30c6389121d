//! Contenders that are programs of their own, and stay warm between rounds.
//!
//! A program is started with a variant's name, the consumer's core and the producers' cores. For
//! each line `WORK AMOUNT MILLISECONDS PAUSES` on its input it takes one turn and prints one line
//! of results. It exits when its input ends, and at once if a sum is wrong.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::cores::Cores;
use crate::rounds::Round;

/// A program that `make compare` builds if it finds what the program needs.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Program {
    file: &'static str,
    subcommand: Option<&'static str>,
    pub how_to_get: &'static str,
    pub warm_up: Duration,
}

const fn native(file: &'static str, how_to_get: &'static str) -> Program {
    Program { file, subcommand: None, how_to_get, warm_up: Duration::ZERO }
}

const BY_MAKE: &str = "run `make compare`, which builds it";

pub const COREPOST: Program = native("corepost", BY_MAKE);
pub const MUTEX: Program = native("mutex", BY_MAKE);
pub const TIMELY: Program = native("timely", BY_MAKE);
pub const MOODYCAMEL: Program = native("moodycamel", "apt install libconcurrentqueue-dev");
pub const READER_WRITER: Program = native("readerwriter", "apt install libreaderwriterqueue-dev");
pub const ATOMIC_QUEUE: Program = native("atomic_queue", "apt install libatomic-queue-dev");
pub const DPDK: Program = native("dpdk", "apt install libdpdk-dev");
pub const ASIO: Program = native("asio", "apt install libasio-dev");
pub const TBB: Program = native("tbb", "apt install libtbb-dev");
pub const FLINK: Program = Program {
    warm_up: Duration::from_secs(3),
    ..native("flink", "install a JDK (17) and pip, with which `make compare` fetches Flink")
};
pub const NEXMARK: Program = native("nexmark", "run `make compare-nexmark`, which builds it");
pub const CPP_NEXMARK: Program = Program { file: "cpp-nexmark", ..NEXMARK };
pub const FLINK_NEXMARK: Program =
    Program { file: "flink-nexmark", warm_up: Duration::from_secs(2), ..FLINK };
/// This program, as serve.rs describes, and the same built with an earlier corepost.
pub const HARNESS: Program = Program { subcommand: Some("serve"), ..native("harness", BY_MAKE) };
pub const BASE: Program = Program { file: "base/harness", ..HARNESS };

/// A program, one of its variants, and the name of some work. Each has a process to itself, so
/// that a JVM compiles for that work alone.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Request {
    pub program: Program,
    pub variant: &'static str,
    pub work: &'static str,
}

impl Request {
    /// Has the program take one turn, and returns the line that it answers with.
    pub fn ask(self, round: &Round, amount: u64) -> Result<String> {
        self.ask_with(round, &format!("{amount} {} {}", round.length.as_millis(), round.pauses))
    }

    /// The same, for a program that takes other words after the name of the work.
    pub fn ask_with(self, round: &Round, words: &str) -> Result<String> {
        let mut running = round.programs.running.lock().expect("no turn panicked");
        let Process { child, answers } = match running.entry((self, round.cores.clone())) {
            Entry::Occupied(process) => process.into_mut(),
            Entry::Vacant(none) => none.insert(self.start(round)?),
        };
        let requests = child.stdin.as_mut().expect("the input is piped");
        writeln!(requests, "{} {words}", self.work)?;
        let mut answer = String::new();
        ensure!(answers.read_line(&mut answer)? > 0, "the program ended: {}", child.wait()?);
        Ok(answer.trim().to_owned())
    }

    fn start(self, round: &Round) -> Result<Process> {
        let path = round.programs.folder.join(self.program.file);
        let mut child = Command::new(&path)
            .args(self.program.subcommand)
            .arg(self.variant)
            .arg(round.cores.consumer.to_string())
            .args(round.cores.producers.iter().map(usize::to_string))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", path.display()))?;
        let answers = BufReader::new(child.stdout.take().expect("the output is piped"));
        Ok(Process { child, answers })
    }
}

/// The folder of the programs, and their processes, each started on its first request.
pub struct Programs {
    folder: PathBuf,
    running: Mutex<HashMap<(Request, Cores), Process>>,
}

impl Programs {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder, running: Mutex::default() }
    }

    pub fn has(&self, program: Program) -> bool {
        self.folder.join(program.file).exists()
    }
}

struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Drop for Process {
    fn drop(&mut self) {
        // `wait` first closes the program's input, which tells it to exit.
        let _ = self.child.wait();
    }
}
