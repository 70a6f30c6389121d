//! The most memory that a job takes to save a large state in a directory, and to restore it.
//!
//!     cargo bench -p corepost-benches --bench checkpoint_memory -- [MEGABYTES] [KIND...]
//!
//! Two subtasks grow until the process has gained MEGABYTES (400 by default), and then change their
//! state at random as fast as they can, while the job stores a checkpoint and is suspended. Another
//! process restores that with three subtasks, or with two if the state is plain.
//!
//! Memory is the resident set above the process's own at its start. The state's size is what that was
//! just before saving, and just after restoring. It fails if a peak is more than 1.5 times that.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use corepost::Result;
use corepost::stream::checkpoint::{Snapshot, SnapshotWriter};
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;
use corepost::task::Executor;

const KINDS: [&str; 6] = ["plain", "key-groups", "numbers", "strings", "timers", "numbers+timers"];
const BLOCK: usize = 4096;

/// While it is set, the source makes new keys. It then picks among those that it has made.
static IS_GROWING: AtomicBool = AtomicBool::new(true);
/// How many keys the source has made.
static KEYS: AtomicU64 = AtomicU64::new(0);

/// An operator that keeps a block for each key by itself, and saves them by key group or as plain state.
struct Blocks {
    is_plain: bool,
    blocks: Vec<Box<[u8]>>,
}

impl Operator for Blocks {
    type In = u64;
    type Out = ();

    fn initialize(&mut self, saved: Option<Snapshot>, _: &mut Output<()>) -> Result<()> {
        saved.unwrap_or_default().drain(|_, piece| {
            self.blocks.extend(piece.chunks(BLOCK).map(Box::from));
            Ok(())
        })
    }

    fn process(&mut self, key: u64, _: &mut Output<()>) -> Result<()> {
        if IS_GROWING.load(Relaxed) {
            self.blocks.push(key.to_le_bytes().repeat(BLOCK / 8).into());
        }
        Ok(())
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, out: &mut Output<()>) -> Result<()> {
        for block in &self.blocks {
            let key = u64::from_le_bytes(block[..8].try_into().expect("it has 8 bytes"));
            match self.is_plain {
                true => writer.append(block)?,
                false => writer
                    .append_keyed(out.subtask().key_groups().group_of(key.key_hash()), block)?,
            }
        }
        writer.finish();
        Ok(())
    }
}

/// An operator whose state the library keeps. Each record changes it.
struct Managed {
    kind: String,
    number: ValueState<u64, u64>,
    text: ValueState<u64, String>,
}

impl KeyedOperator for Managed {
    type Key = u64;
    type In = u64;
    type Out = ();

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u64>> {
        vec![&mut self.number, &mut self.text]
    }

    fn process(&mut self, n: u64, key: &CurrentKey<u64>, out: &mut Output<()>) -> Result<()> {
        if self.kind.contains("numbers") {
            *self.number.get_or_insert_with(key, || 0)? += 1;
        }
        if self.kind.contains("strings") {
            self.text.get_or_insert_with(key, || "x".repeat(1000))?.make_ascii_uppercase();
        }
        if self.kind.contains("timers") {
            key.delete_timer(TimeDomain::Event, n as i64, out)?;
            key.register_timer(TimeDomain::Event, n as i64, out)?;
        }
        Ok(())
    }
}

fn job(kind: &str, parallelism: usize, source: StreamTask) -> Result<JobBuilder> {
    let subtask = |_| match kind {
        "plain" | "key-groups" => {
            let blocks = Blocks { is_plain: kind == "plain", blocks: Vec::new() };
            Chain::input::<u64>().operator("state", blocks).build()
        }
        _ => {
            let (number, text) = (ValueState::new("number"), ValueState::new("text"));
            let managed = Managed { kind: kind.into(), number, text };
            Chain::input::<u64>().keyed(|&key| key).keyed_operator("state", managed).build()
        }
    };
    let mut job = JobBuilder::new(&JobOptions::default())?;
    let from = job.chain("source", vec![source])?;
    let to = job.chain("state", (0..parallelism).map(subtask).collect::<Result<_>>()?)?;
    job.connect(from, to, Edge::ByKey).map(|()| job)
}

/// A line of /proc/self/status, in megabytes.
fn megabytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this needs Linux");
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    value.and_then(|it| it.trim().parse::<f64>().ok()).expect("the field is there") * 1024e-6
}

/// Says whether the peak is within bounds.
fn report(what: &str, start: f64, state: f64, took: Duration) -> bool {
    let peak = megabytes("VmHWM:") - start;
    let extra = 100.0 * (peak / state - 1.0).max(0.0);
    println!("{what:24} state {state:4.0} MB, peak {peak:4.0} MB, {extra:3.0}% more, {took:.1?}");
    extra <= 50.0
}

fn save(kind: &str, size: f64, directory: &Path) -> Result<bool> {
    let (start, mut emitted) = (megabytes("VmRSS:"), 0_u64);
    let source = Chain::pull::<u64, _>(move |out| {
        emitted += 1;
        out.emit(match IS_GROWING.load(Relaxed) {
            true => KEYS.fetch_add(1, Relaxed),
            false => (emitted.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16) % KEYS.load(Relaxed),
        })
    });
    let mut job = job(kind, 2, source.key_by(|key| key.key_hash()).build_with_outputs()?)?;
    let (tell, stored) = mpsc::channel();
    job.store_in(directory, 1)?;
    job.on_stored(move |outcome| outcome.map(|_| _ = tell.send(())));
    let job = job.submit(&Executor::unpinned(3)?)?;
    while megabytes("VmRSS:") - start < size {
        std::thread::sleep(Duration::from_millis(1));
    }
    IS_GROWING.store(false, Relaxed);
    // The channels still hold new keys.
    let read = |subtask| job.subtask(ChainId(1), subtask).map_or(0, |it| it.counters().records_in);
    while read(0) + read(1) < KEYS.load(Relaxed) + 100_000 {
        std::thread::sleep(Duration::from_millis(1));
    }

    let (state, began) = (megabytes("VmRSS:") - start, Instant::now());
    job.checkpoints().trigger()?;
    let (_, took) = (stored.recv(), began.elapsed());
    job.suspend(Duration::MAX)?;
    Ok(report(&format!("save {kind}"), start, state, took))
}

fn restore(kind: &str, directory: &Path) -> Result<bool> {
    let (start, began) = (megabytes("VmRSS:"), Instant::now());
    let source = Chain::pull::<u64, _>(|out| {
        out.pause_input();
        Ok(())
    });
    let mut job = job(kind, if kind == "plain" { 2 } else { 3 }, source.build_with_outputs()?)?;
    job.store_in(directory, 1)?;
    let job = job.submit(&Executor::unpinned(4)?)?;
    while job.tasks().iter().any(|task| task.state() != corepost::task::TaskState::Running) {
        job.failed_task().map(|task| task.join(Duration::MAX)).transpose()?;
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(report(&format!("restore {kind}"), start, megabytes("VmRSS:") - start, began.elapsed()))
}

fn run() -> Result<bool> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let size = words.iter().find_map(|word| word.parse().ok()).unwrap_or(400.0);
    match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["save", kind, directory, _] => return save(kind, size, directory.as_ref()),
        ["restore", kind, directory, _] => return restore(kind, directory.as_ref()),
        _ => {}
    }
    let chosen = Vec::from_iter(KINDS.into_iter().filter(|kind| words.iter().any(|it| it == kind)));
    let directory = std::env::temp_dir().join(format!("corepost-memory-{}", std::process::id()));
    let mut is_within_bounds = true;
    for kind in if chosen.is_empty() { &KINDS[..] } else { &chosen } {
        for step in ["save", "restore"] {
            let mut process = Command::new(std::env::current_exe()?);
            process.args([step, kind]).arg(&directory).arg(size.to_string());
            is_within_bounds &= process.status()?.success();
        }
        std::fs::remove_dir_all(&directory)?;
    }
    Ok(is_within_bounds)
}

fn main() -> Result<()> {
    run()?
        .then_some(())
        .ok_or_else(|| corepost::Error::failed("it failed, or needed too much memory"))
}
