//! Plays one seed of a job between outside systems, which must commit each record's share once.
//!
//! ```text
//!   partitions, event time --by key--> tumbling sums --rebalance--> two-phase or write-ahead sink
//! ```
//!
//! A record may be late only if its partition could go idle, or appeared while the job ran.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use corepost::internal::stream::{CheckpointsExt, JobBuilderExt};
use corepost::mailbox::{Budget, MailboxOptions, Step};
use corepost::stream::checkpoint::{Checkpoint, Checkpoints};
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;
use corepost::{Error, ErrorKind, Result};
use fastrand::Rng;

use crate::plan::Row;
use crate::reference::LATE;
use crate::systems::{FAULT, Partition, System};
use crate::world::World;

/// The ticks after which whatever is awaited counts as stalled.
const PATIENCE: usize = 50_000;
const WINDOW: i64 = 10;
/// A record's value, modulo this, is its partition.
const MOST_PARTITIONS: usize = 8;

#[derive(Debug)]
struct Plan {
    is_two_phase: bool,
    /// Partitions may appear and need not end, so the host stops the job.
    discovers: bool,
    times_out: bool,
    disorder: i64,
    every: u64,
    has_drift_limit: bool,
}

struct Simulation {
    plan: Plan,
    random: Rng,
    world: Arc<World>,
    system: System,
    tasks: Vec<HostedTask>,
    has_exited: Vec<bool>,
    checkpoints: Option<Checkpoints>,
    stored: Option<Vec<u8>>,
    /// A stored checkpoint that the job has not heard of.
    unconfirmed: Option<u64>,
    is_ending: bool,
    ticks: u64,
    trace: Vec<String>,
}

/// Returns how many ticks it took, or a report of what went wrong.
pub fn play(seed: u64) -> Result<u64, String> {
    let mut random = Rng::with_seed(!seed);
    let plan = Plan {
        is_two_phase: random.bool(),
        discovers: random.bool(),
        times_out: random.u8(..3) == 0,
        disorder: random.i64(0..9),
        every: random.u64(1..20),
        has_drift_limit: random.u8(..4) == 0,
    };
    let (world, system) = (World::new(random.fork()), System::default());
    system.get().random = random.fork();
    system.get().times_out = plan.times_out;
    let (tasks, has_exited, checkpoints, stored, is_ending, ticks, trace) = Default::default();
    let mut it = Simulation {
        plan,
        random,
        world,
        system,
        tasks,
        has_exited,
        checkpoints,
        stored,
        unconfirmed: None,
        is_ending,
        ticks,
        trace,
    };
    let outcome = it.run();
    let trace = it.trace[it.trace.len().saturating_sub(12)..].join("\n  ");
    outcome.map(|()| it.ticks).map_err(|error| format!("{error}\n  {:?}\n  {trace}", it.plan))
}

impl Simulation {
    fn run(&mut self) -> Result<()> {
        (0..self.random.usize(..6)).for_each(|_| self.add_partition(false));
        self.restart("the start")?;
        self.disturb()?;
        self.system.get().partitions.iter_mut().for_each(|it| it.given = it.rows.len());
        if self.plan.discovers && !self.plan.has_drift_limit {
            self.checkpoint_until("the rows that are due", |it| {
                // A restart may add a partition that holds them back.
                let due = it.due();
                total(&it.system.get().rows) >= due
            })?;
        }
        self.is_ending = true;
        self.disturb()?;
        self.checkpoint_until("the end", |it| !it.has_exited.contains(&false))?;
        self.compare()?;
        self.restart("the end")?;
        self.checkpoint_until("the second end", |it| !it.has_exited.contains(&false))?;
        self.compare()
    }

    /// Its records are no older than any that have been given, and come at a pace of their own.
    fn add_partition(&mut self, is_running: bool) {
        let (outside, random) = (&mut *self.system.get(), &mut self.random);
        let given = outside.partitions.iter().flat_map(|it| &it.rows[..it.given]);
        let mut now = given.map(|row| row.1).max().unwrap_or(100) + self.plan.disorder;
        let (index, pace) = (outside.partitions.len(), [1, 3, 30][random.usize(..3)]);
        let rows = Vec::from_iter((0..[0, 3, 60][random.usize(..3)]).map(|_| {
            now += random.i64(0..=pace);
            let value = MOST_PARTITIONS * random.usize(1..100) + index;
            (random.u32(..6), now - random.i64(0..=self.plan.disorder), value as u64)
        }));
        let (ends, is_fresh, may_be_late) =
            (!self.plan.discovers || random.bool(), is_running, is_running);
        outside.partitions.push(Partition {
            rows,
            ends,
            is_fresh,
            may_be_late,
            ..Partition::default()
        });
    }

    fn may_grow(&mut self) -> bool {
        let has_room = self.system.get().partitions.len() < MOST_PARTITIONS;
        self.plan.discovers && !self.is_ending && has_room && self.random.u8(..3) == 0
    }

    /// Runs for a while, with checkpoints, suspensions, faults and kills.
    fn disturb(&mut self) -> Result<()> {
        for _ in 0..self.random.usize(..10) {
            self.system.get().calls_per_fault = [0, 0, 10, 100][self.random.usize(..4)];
            if self.may_grow() {
                self.add_partition(true);
            }
            let outcome = self.idle_about(200).and_then(|()| match self.random.u8(..6) {
                0 => self.kill("a kill"),
                choice => self.checkpoint(choice == 1),
            });
            self.system.get().calls_per_fault = 0;
            match outcome {
                Err(error) if error.to_string().contains(FAULT) => self.restart("a fault")?,
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn idle_about(&mut self, most_ticks: usize) -> Result<()> {
        (0..self.random.usize(..most_ticks)).try_for_each(|_| self.tick())
    }

    fn tick(&mut self) -> Result<()> {
        self.ticks += 1;
        let mut outside = self.system.get();
        if let Some(it) = outside.partitions.get_mut(self.random.usize(..5 * MOST_PARTITIONS)) {
            it.given = it.rows.len().min(it.given + self.random.usize(..4));
        }
        let is_read = |it: &Partition| it.read_to == Some(it.rows.len());
        if self.is_ending && self.plan.discovers && outside.partitions.iter().all(is_read) {
            self.tasks.iter().for_each(|task| task.handle().stop());
        }
        drop(outside);
        self.world.get().pass(self.random.u64(..3));
        let task = self.random.usize(..self.tasks.len());
        let step = self.tasks[task].step(Budget::count(self.random.u64(1..8)))?;
        self.has_exited[task] = matches!(step, Step::Exited(_));
        Ok(())
    }

    fn checkpoint_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let deadline = self.ticks + 10 * PATIENCE as u64;
        while !is_done(self) {
            if self.ticks > deadline {
                return Err(Error::failed(format!("{what} never came")));
            }
            self.idle_about(200).and_then(|()| self.checkpoint(false))?;
        }
        Ok(())
    }

    /// The store may fail, and its word may come late or never.
    fn checkpoint(&mut self, suspends: bool) -> Result<()> {
        let (checkpoints, mut outcome) = (self.checkpoints.clone().unwrap(), Ok(()));
        let taken = checkpoints.take_by_stepping(suspends, |mut pending| {
            let is_patient = self.random.u8(..5) > 0;
            for _ in 0..if is_patient { PATIENCE } else { self.random.usize(..30) } {
                match pending.wait(Duration::ZERO) {
                    Err(error) if error.kind() == ErrorKind::TimedOut => outcome = self.tick(),
                    taken => return taken,
                }
                outcome.clone()?;
            }
            if is_patient {
                outcome = Err(Error::failed("a checkpoint never came"));
            }
            Err(ErrorKind::Declined.into())
        });
        outcome?;
        if let Some(earlier) = self.unconfirmed.take().filter(|_| self.random.bool()) {
            self.note(format!("the late confirmation of {earlier}"));
            checkpoints.confirm(earlier)?;
        }
        let Ok(taken) = taken else { return Ok(()) };
        self.idle_about(30)?;
        let choice = self.random.u8(..8);
        if choice == 0 {
            self.note("a checkpoint that the store fails");
            checkpoints.abort(taken.id())?;
            return if self.random.bool() { self.kill("a kill") } else { Ok(()) };
        }
        self.stored = Some(taken.to_bytes());
        self.note(format!("checkpoint {}, suspending: {suspends}", taken.id()));
        match choice {
            1 => return self.kill("a kill before its confirmation"),
            2 | 3 if !suspends => {
                self.unconfirmed = Some(taken.id());
                return Ok(());
            }
            _ => checkpoints.confirm(taken.id())?,
        }
        if !suspends {
            return Ok(());
        }
        let deadline = self.ticks + PATIENCE as u64;
        while self.has_exited.contains(&false) && self.ticks < deadline {
            self.tick()?;
        }
        match self.has_exited.contains(&false) || !self.system.get().transactions.is_empty() {
            true => Err(Error::failed("a suspension has left work behind")),
            false => self.restart("the suspension"),
        }
    }

    fn kill(&mut self, cause: &str) -> Result<()> {
        self.system.get().is_killed = true;
        self.restart(cause)
    }

    fn restart(&mut self, cause: &str) -> Result<()> {
        self.tasks.clear();
        self.unconfirmed = None;
        let parallelism = [0; 3].map(|_| self.random.usize(1..=4));
        self.note(format!("a run on {parallelism:?} subtasks after {cause}"));
        if self.may_grow() {
            self.add_partition(false);
        }
        let mut outside = self.system.get();
        outside.is_killed = false;
        outside.partitions.iter_mut().for_each(|it| (it.read_to, it.is_fresh) = (None, false));
        drop(outside);
        let (tasks, checkpoints) = self.wire(parallelism)?.take_tasks_for(true)?;
        (self.has_exited, self.checkpoints) = (vec![false; tasks.len()], Some(checkpoints));
        self.tasks = tasks.into_iter().map(StreamTask::start).collect::<Result<_>>()?;
        // Those that it has not opened had ended.
        let partitions = &mut self.system.get().partitions;
        partitions.iter_mut().for_each(|it| _ = it.read_to.get_or_insert(it.rows.len()));
        Ok(())
    }

    fn wire(&self, parallelism: [usize; 3]) -> Result<JobBuilder> {
        let Plan { is_two_phase, discovers, times_out, disorder, every, has_drift_limit } =
            self.plan;
        let ms = |count: i64| Duration::from_millis(count as u64);
        let or_never = |is_set, count| if is_set { ms(count) } else { Duration::MAX };
        let (mut options, mut mailbox) = (JobOptions::default(), MailboxOptions::default());
        (options.channels.buffers, options.channels.buffer_size) = (2, 100);
        (options.channels.drain_time, options.max_parallelism) = (Duration::MAX, Some(8));
        // One that never ends nor times out would hold the others back for good.
        options.max_watermark_drift = or_never(has_drift_limit && (times_out || !discovers), 30);
        mailbox = mailbox.capacities([4, 16]);
        mailbox.clock = Some(self.world.clone());

        let read = |_| {
            let rule = Watermarks::with_disorder(ms(disorder)).every(every, ms(20));
            Chain::partitions("topic", self.system.clone(), or_never(discovers, 15))
                .event_time(rule.idle_after(or_never(times_out, 40)), |row| row.1)
                .key_by(|row| row.0.key_hash())
                .mailbox(mailbox.clone())
                .build_with_outputs()
        };
        let sum = |_| {
            let sum = fold(0, |sum: &mut u64, row: Row| *sum += row.2, |sum, more| *sum += more);
            let emit = |&key: &u32, window: Window, &sum: &u64, out: &mut Output<Row>| {
                out.emit((key, window.start, sum))
            };
            let windows = WindowOperator::new(Windows::tumbling(ms(WINDOW)), sum, emit)
                .on_late(|row: Row, out| out.emit((row.0 + LATE, row.1, row.2)));
            let chain = Chain::input::<Row>().keyed(|row| row.0).operator("sums", windows);
            chain.mailbox(mailbox.clone()).build_with_outputs()
        };
        let write = |_| {
            let (chain, system) =
                (Chain::input::<Row>().mailbox(mailbox.clone()), self.system.clone());
            match is_two_phase {
                true => chain.two_phase_sink("rows", system).build(),
                false => {
                    let send = move |delivery: Delivery, rows| system.send(delivery, rows);
                    chain.write_ahead_sink("rows", 1 << 20, send).build()
                }
            }
        };
        let mut job = JobBuilder::new(&options)?;
        let read = job.chain("read", (0..parallelism[0]).map(read).collect::<Result<_>>()?)?;
        let sum = job.chain("sum", (0..parallelism[1]).map(sum).collect::<Result<_>>()?)?;
        let write = job.chain("write", (0..parallelism[2]).map(write).collect::<Result<_>>()?)?;
        job.connect(read, sum, Edge::ByKey)?;
        job.connect(sum, write, Edge::Rebalance)?;
        job.restore(self.stored.as_deref().map(Checkpoint::from_bytes).transpose()?);
        Ok(job)
    }

    /// The total of the records whose windows must fire with no more input, and without its end.
    fn due(&self) -> u64 {
        let partitions = &self.system.get().partitions;
        let newest = |it: &Partition| it.rows.iter().map(|row| row.1).max().unwrap_or(0);
        let holding = partitions.iter().filter(|it| !it.ends && !self.plan.times_out);
        let time = holding.map(newest).min().or(partitions.iter().map(newest).max()).unwrap_or(0);
        let is_due = |row: &&Row| row.1 - row.1 % WINDOW + WINDOW <= time - self.plan.disorder;
        partitions.iter().flat_map(|it| &it.rows).filter(is_due).map(|row| row.2).sum()
    }

    fn compare(&self) -> Result<()> {
        let outside = self.system.get();
        let mut sums = BTreeMap::<(u32, i64), i64>::new();
        let mut add = |(key, time, value): Row, sign: i64| {
            *sums.entry((key % LATE, time - time % WINDOW)).or_default() += sign * value as i64;
        };
        outside.partitions.iter().flat_map(|it| &it.rows).for_each(|&row| add(row, 1));
        outside.rows.iter().for_each(|&row| add(row, -1));
        let is_too_late = |row: &&Row| {
            row.0 >= LATE && !outside.partitions[row.2 as usize % MOST_PARTITIONS].may_be_late
        };
        let mut windows = Vec::from_iter(outside.rows.iter().filter(|it| it.0 < LATE));
        windows.sort_unstable();
        let is_split = |pair: &&[&Row]| (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1);
        let faults = [
            sums.iter().find(|it| *it.1 != 0).map(|it| format!("a window is off: {it:?}")),
            outside.rows.iter().find(is_too_late).map(|row| format!("{row:?} is late")),
            windows.windows(2).find(is_split).map(|it| format!("a window has two rows: {it:?}")),
            outside.transactions.keys().next().map(|_| "a transaction is left".to_owned()),
        ];
        faults.into_iter().flatten().next().map_or(Ok(()), |fault| Err(Error::failed(fault)))
    }

    fn note(&mut self, what: impl std::fmt::Display) {
        self.trace.push(format!("tick {}: {what}", self.ticks));
    }
}

fn total(rows: &[Row]) -> u64 {
    rows.iter().map(|row| row.2).sum()
}
