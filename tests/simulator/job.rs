//! Builds a plan's job, afresh or from a checkpoint.

use std::sync::Arc;
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::{MailboxOptions, Sender};
use corepost::stream::checkpoint::{Checkpoint, Checkpoints};
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;

use crate::columns;
use crate::heads::{CHATTER, Door};
use crate::plan::{Plan, Row, Stage, Union};
use crate::reference::key_of_total;
use crate::rules;
use crate::stages::{self, LATE_ROWS, Rows, Sink};
use crate::world::World;

pub struct Running {
    pub tasks: Vec<HostedTask>,
    /// For mail that does nothing, but ends a slice.
    pub senders: Vec<Sender<Operators>>,
    pub doors: Vec<Door>,
    pub checkpoints: Checkpoints,
}

struct Wiring<'a> {
    job: JobBuilder,
    plan: &'a Plan,
    world: &'a Arc<World>,
    /// The chains that may have late records.
    late: Vec<ChainId>,
}

/// `positions` says where each head reads on.
pub fn start(
    plan: &Plan,
    world: &Arc<World>,
    parallelism: [usize; 2],
    positions: &[usize],
    saved: Option<Checkpoint>,
) -> Result<Running> {
    let mut options = JobOptions::default();
    (options.channels.buffers, options.channels.buffer_size) = plan.buffers;
    // A channel's allowance goes by the real time.
    options.channels.drain_time = Duration::MAX;
    options.max_watermark_drift = plan.max_drift.map_or(Duration::MAX, Duration::from_millis);
    options.max_parallelism = Some(8);
    let mut wiring = Wiring { job: JobBuilder::new(&options)?, plan, world, late: Vec::new() };

    let heads = positions.iter().enumerate().map(|(index, &position)| wiring.head(index, position));
    let (doors, mut last): (Vec<_>, Vec<_>) = heads.collect::<Result<_>>()?;
    if !plan.is_chained {
        let input = || match plan.stage {
            Stage::Join(lower, upper) => stages::join(lower, upper),
            Stage::Rules { is_timed } => rules::stage(is_timed),
            _ => Chain::input::<Row>().boxed(),
        };
        last = wiring.union(last)?;
        last = wiring.keyed("stage", parallelism[0], &last, |it| it.stage(input(), "stage"))?;
    }
    if let Some(shape) = plan.total.filter(|_| plan.is_columnar) {
        let split = |_: &Wiring| {
            let batches = columns::batches(Chain::input().boxed(), 5, key_of_total);
            batches.split_by_column::<i32>("key", parallelism[1]).boxed()
        };
        let total =
            |_: &Wiring| columns::windows(Chain::input().boxed(), "total", stages::windows(shape));
        last = wiring.keyed("split", 1, &last, split)?;
        last = wiring.keyed("total", parallelism[1], &last, total)?;
    } else if let Some(shape) = plan.total {
        let input = || Chain::input::<Row>().boxed();
        let total =
            |_: &Wiring| stages::keyed(input(), "total", Stage::Windows(shape), key_of_total);
        last = wiring.keyed("total", parallelism[1], &last, total)?;
    }
    let sink = Chain::input::<Row>().operator("sink", Sink(world.clone()));
    let sink = sink.mailbox(wiring.mailbox()).build()?;
    let Wiring { mut job, late, .. } = wiring;
    let sink = job.chain("sink", vec![sink])?;
    last.iter().try_for_each(|&from| job.connect(from, sink, Edge::Rebalance))?;
    late.iter().try_for_each(|&from| job.connect_side(from, &LATE_ROWS, sink, Edge::Rebalance))?;

    job.restore(saved);
    let (tasks, checkpoints) = job.take_tasks()?;
    let senders = tasks.iter().map(StreamTask::sender).collect();
    let tasks = tasks.into_iter().map(StreamTask::start).collect::<Result<_>>()?;
    Ok(Running { tasks, senders, doors, checkpoints })
}

impl Wiring<'_> {
    fn mailbox(&self) -> MailboxOptions {
        let mut options = MailboxOptions::default().capacities([4, 16]);
        options.clock = Some(self.world.clone());
        options
    }

    fn head(&mut self, index: usize, position: usize) -> Result<(Door, ChainId)> {
        let head = &self.plan.heads[index];
        let (mut door, chain) = Door::open(head, index, position, self.world);
        let quiet = |chain: Rows| chain.filter(|row| row.0 != CHATTER).boxed();
        let chain = match head.derived {
            Some(_) => stages::event_time(quiet(chain), head.derived),
            None => chain,
        };
        let chain = quiet(stages::ask(chain, head.requests, self.world));
        let chain = match self.plan.is_chained {
            true => self.stage(chain, &format!("stage {index}")),
            false => chain.key_by(|row| row.0.key_hash()).boxed(),
        };
        let mut task = chain.mailbox(self.mailbox()).build_with_outputs()?;
        door.attach(&mut task, index);
        let id = self.job.chain(&format!("head {index}"), vec![task])?;
        self.late.extend(self.plan.is_chained.then_some(id));
        Ok((door, id))
    }

    fn stage(&self, chain: Rows, name: &str) -> Rows {
        let chain = match self.plan.stage {
            Stage::Join(..) | Stage::Rules { .. } => chain,
            stage => {
                let chain = stages::ask(chain, self.plan.ahead, self.world);
                match stage {
                    // A late row must not wait for its batch to fill.
                    Stage::Windows(shape) if self.plan.is_columnar => columns::windows(
                        columns::batches(chain, 1, |row| row.0),
                        name,
                        stages::windows(shape),
                    ),
                    _ => stages::keyed(chain, name, stage, |row| row.0),
                }
            }
        };
        let chain = stages::ask(chain, self.plan.behind, self.world);
        chain.key_by(|row| key_of_total(row).key_hash()).boxed()
    }

    /// The chains that lead from `heads` to the stage.
    fn union(&mut self, heads: Vec<ChainId>) -> Result<Vec<ChainId>> {
        let union = self.plan.union;
        let half = |(parallelism, parity): (usize, u64)| {
            let name = format!("half {parity}");
            let half = || Chain::input::<Row>().filter(move |row| row.2 % 2 == parity);
            let copies = (0..parallelism).map(|_| half().mailbox(self.mailbox()));
            let copies = copies.map(Chain::build_with_outputs).collect::<Result<_>>()?;
            let id = self.job.chain(&name, copies)?;
            heads.iter().try_for_each(|&from| self.job.connect(from, id, Edge::Rebalance))?;
            Ok(id)
        };
        match union {
            Union::Direct => Ok(heads),
            Union::WithItself => Ok(heads.repeat(2)),
            Union::Diamond(parallelisms) => parallelisms.into_iter().zip(0..).map(half).collect(),
        }
    }

    /// Adds a chain that takes the records of `inputs` by key, except for rules.
    fn keyed<T: Clone + Send + 'static>(
        &mut self,
        name: &str,
        parallelism: usize,
        inputs: &[ChainId],
        make: impl Fn(&Self) -> Chain<Boxed<T>>,
    ) -> Result<Vec<ChainId>> {
        let copies =
            (0..parallelism).map(|_| make(self).mailbox(self.mailbox()).build_with_outputs());
        let id = self.job.chain(name, copies.collect::<Result<_>>()?)?;
        for (input, &from) in inputs.iter().enumerate() {
            let edge = match (self.plan.stage, input) {
                (Stage::Rules { is_timed: true }, 0) => Edge::Broadcast,
                (Stage::Rules { is_timed: false }, 0) => Edge::BroadcastUntimed,
                _ => Edge::ByKey,
            };
            self.job.connect(from, id, edge)?;
        }
        self.late.push(id);
        Ok(vec![id])
    }
}
