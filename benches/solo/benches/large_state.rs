//! How long urgent mail waits while a task with much state takes a checkpoint.
//!
//!     cargo bench -p corepost-benches --bench large_state -- [KEYS] [text]
//!
//! One task gives each of KEYS keys (5 million by default) a value and a timer. It then changes values
//! and moves timers at random, as fast as it can, while this thread takes checkpoints. With `text` the
//! keys are strings of 24 bytes, and otherwise numbers.
//!
//! The task posts itself an urgent mail as soon as the last one has run. No urgent mail can wait longer
//! than the longest time between two of those, which is given by the wall clock and in the task's CPU time.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use corepost::Result;
use corepost::mailbox::URGENT;
use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::*;
use corepost::task::Executor;

const CHECKPOINTS: usize = 3;

/// Keeps the time of each key's timer, which every record moves.
struct Deadlines<K>(ValueState<K, i64>);

impl<K: Key> KeyedOperator for Deadlines<K> {
    type Key = K;
    type In = (u64, i64);
    type Out = ();

    fn states(&mut self) -> Vec<&mut dyn KeyedState<K>> {
        vec![&mut self.0]
    }

    fn process(
        &mut self,
        (_, time): (u64, i64),
        key: &CurrentKey<K>,
        out: &mut Output<()>,
    ) -> Result<()> {
        let previous = std::mem::replace(self.0.get_or_insert_with(key, || time)?, time);
        key.delete_timer(TimeDomain::Event, previous, out)?;
        key.register_timer(TimeDomain::Event, time, out).map(drop)
    }
}

/// The wall clock and this thread's CPU clock.
fn clocks() -> (Instant, Duration) {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    (Instant::now(), Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Emits each key once and then keys at random, and times the urgent mail.
struct Source {
    keys: u64,
    emitted: u64,
    filled: mpsc::Sender<Duration>,
    is_mail_waiting: bool,
    last_mail: Option<(Instant, Duration)>,
    longest_wall: Duration,
    longest_cpu: Duration,
}

impl Source {
    fn on_mail(&mut self, _: &mut Output<(u64, i64)>) {
        let (wall, cpu) = clocks();
        if let Some((last_wall, last_cpu)) = self.last_mail.replace((wall, cpu)) {
            self.longest_wall = self.longest_wall.max(wall - last_wall);
            self.longest_cpu = self.longest_cpu.max(cpu - last_cpu);
        }
        self.is_mail_waiting = false;
    }

    /// Says what the longest wait has been since the last call.
    fn take_longest(&mut self, _: &mut Output<(u64, i64)>) -> String {
        let [wall, cpu] = [&mut self.longest_wall, &mut self.longest_cpu].map(std::mem::take);
        format!("urgent mail waited at most {wall:.2?} ({cpu:.2?} of the task's CPU time)")
    }
}

impl Operator for Source {
    type In = Pull;
    type Out = (u64, i64);

    fn process(&mut self, _: Pull, out: &mut Output<(u64, i64)>) -> Result<()> {
        if !std::mem::replace(&mut self.is_mail_waiting, true) {
            out.sender::<Self>().with_class(URGENT)?.try_post(Self::on_mail)?;
        }
        let key = match self.emitted {
            next if next < self.keys => next,
            later => (later.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16) % self.keys,
        };
        self.emitted += 1;
        if self.emitted == self.keys {
            _ = self.filled.send(clocks().1);
        }
        out.emit((key, self.emitted as i64))
    }
}

/// Prints how long `work` takes, by the wall clock and in CPU time.
fn timed<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let ((wall, cpu), done) = (clocks(), work()?);
    println!("{what}: {:.2?} ({:.2?} of CPU time)", wall.elapsed(), clocks().1 - cpu);
    Ok(done)
}

fn print_peak_memory() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        println!("  peak memory so far: {}", peak.trim());
    }
}

fn measure<K: Key>(keys: u64, key_of: impl Fn(u64) -> K + Copy + Send + 'static) -> Result<()> {
    let (filled, fill_time) = mpsc::channel();
    let chain = || {
        let source = Source {
            keys,
            emitted: 0,
            filled: filled.clone(),
            is_mail_waiting: false,
            last_mail: None,
            longest_wall: Duration::ZERO,
            longest_cpu: Duration::ZERO,
        };
        let keyed = Chain::source("source", source).keyed(move |&(key, _)| key_of(key));
        keyed.keyed_operator("deadlines", Deadlines(ValueState::new("deadline"))).build()
    };
    let (mut task, mut job) = (chain()?, JobBuilder::new(&JobOptions::default())?);
    let source = task.operator::<Source>("source")?;
    let longest_wait = || source.call(Source::take_longest, Duration::MAX);
    job.chain("state", vec![task])?;
    let job = job.submit(&Executor::unpinned(1)?)?;

    let fill_time = fill_time.recv().expect("this thread has a sender");
    println!("{keys} keys and timers: {fill_time:.2?} of CPU time\n  {}", longest_wait()?);
    print_peak_memory();

    let mut stored = Vec::new();
    for _ in 0..CHECKPOINTS {
        drop(stored);
        stored = timed("checkpoint", || job.checkpoints().take(Duration::MAX)?.try_to_bytes())?;
        // What a checkpoint leaves behind may cost the task time too.
        std::thread::sleep(Duration::from_millis(200));
        println!("  {} bytes; {}", stored.len(), longest_wait()?);
    }
    print_peak_memory();
    job.cancel();
    _ = job.join(Duration::MAX);

    let mut task = chain()?;
    let restore = || task.restore(Checkpoint::from_bytes(&stored)?).and_then(|()| task.start());
    timed("restore", restore).map(drop)
}

fn main() -> Result<()> {
    let keys = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(5_000_000_u64).max(1);
    match std::env::args().any(|word| word == "text") {
        true => measure(keys, |key| format!("customer-{key:015}")),
        false => measure(keys, |key| key),
    }
}
