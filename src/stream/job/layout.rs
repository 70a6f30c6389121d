//! Turns a graph into connected tasks, in two steps: all that can fail, and then all that changes it.

use std::time::Duration;

use super::JobOptions;
use super::coordinator::{Checkpoints, Plan};
use super::graph::{Connection, Graph};
use super::stragglers::Stragglers;
use crate::Result;
use crate::metrics::task_label;
use crate::stream::chain::{ChannelOptions, Prepared, Routing};
use crate::stream::checkpoint::Checkpoint;
use crate::stream::memory::{HEADROOM, check_available, try_push};
use crate::stream::record::key_groups::{KeyGroups, default_max_parallelism};
use crate::stream::record::{Edge, Subtask};
use crate::stream::task::{JobLink, StreamTask};
use crate::stream::time::drift::Drift;

/// More than a task takes to read one more channel.
const READER_SIZE: usize = 1 << 10;

pub struct Layout {
    /// The key groups of each chain.
    pub groups: Vec<KeyGroups>,
    /// The checkpoint to restore, fitted to the graph.
    saved: Option<Checkpoint>,
    channels: Vec<Prepared>,
    flush_delay: Duration,
    max_drift: Duration,
}

impl Layout {
    pub fn new(
        graph: &mut Graph,
        options: &JobOptions,
        saved: Option<&Checkpoint>,
    ) -> Result<Self> {
        graph.check_complete()?;
        let parallelisms = graph.chains.iter().map(|chain| chain.tasks.len());
        let default = || default_max_parallelism(parallelisms.clone().max().unwrap_or(1));
        let restored = saved.map(Checkpoint::max_parallelism);
        let max = options.max_parallelism.or(restored).unwrap_or_else(default);
        let groups: Vec<_> =
            parallelisms.map(|count| KeyGroups::new(max, count)).collect::<Result<_>>()?;

        let operators = graph.operators();
        saved.map(|saved| saved.check_fit(max, &Vec::from_iter(named(&operators)))).transpose()?;
        let channels = graph.prepare_channels(&groups, &options.channels)?;
        // `apply` cannot fail, so the memory that it takes for each channel must be there now.
        let count: usize = channels.iter().map(|prepared| prepared.receivers.len()).sum();
        check_available(HEADROOM + count * READER_SIZE)?;
        let (flush_delay, max_drift) = (options.channels.flush_delay, options.max_watermark_drift);
        Ok(Self { groups, saved: None, channels, flush_delay, max_drift })
    }

    /// Shares out the checkpoint that `new` has checked. This is the last step that can fail.
    pub fn restore(&mut self, graph: &mut Graph, saved: Checkpoint) -> Result<()> {
        let fitted = saved.fit(self.groups[0].max_parallelism(), named(&graph.operators()));
        fitted.map(|fitted| self.saved = Some(fitted))
    }

    /// Gives each task its channels, its place in the job and its share of the checkpoint.
    pub fn apply(
        mut self,
        mut graph: Graph,
        has_keeper: bool,
        last_stored: u64,
    ) -> (Vec<StreamTask>, Checkpoints) {
        graph.install_channels(self.channels);
        if self.max_drift != Duration::MAX {
            graph.limit_drift(self.max_drift);
        }
        let stragglers = Stragglers::new(&graph);
        let logs = stragglers.logs();
        let checkpoints = Checkpoints::new(Plan {
            tasks: graph.handles().concat(),
            operators: graph.operators(),
            max_parallelism: self.groups[0].max_parallelism(),
            last_id: self.saved.as_ref().map_or(0, Checkpoint::id).max(last_stored),
            has_keeper,
            stragglers,
        });
        let mut all = Vec::new();
        for ((mut chain, groups), logs) in graph.chains.into_iter().zip(self.groups).zip(logs) {
            let share =
                |name: String| Some((self.saved.as_mut()?.remove(&name)?.into_iter(), name));
            let mut shares: Vec<_> = chain.tasks[0].names().into_iter().filter_map(share).collect();
            for (index, mut task) in std::mem::take(&mut chain.tasks).into_iter().enumerate() {
                let own =
                    shares.iter_mut().filter_map(|(rest, name)| Some((name.clone(), rest.next()?)));
                task.set_saved(own.collect());
                let (name, coordinator) = (chain.task_name(index), Box::new(checkpoints.clone()));
                let barriers = logs[index].clone();
                let job = JobLink { name, coordinator, barriers, flush_delay: self.flush_delay };
                task.join_job(Subtask { index, groups, takes_any_key: false }, job);
                all.push(task);
            }
        }
        (all, checkpoints)
    }
}

fn named(operators: &[(String, usize)]) -> impl Iterator<Item = (&str, usize)> {
    operators.iter().map(|(name, count)| (name.as_str(), *count))
}

impl Graph {
    /// Aligns the tasks that start with a source or an inlet, and send watermarks to other tasks.
    fn limit_drift(&mut self, max: Duration) {
        let are_timed = self.timed_chains();
        let timed = self.chains.iter_mut().zip(are_timed).filter(|it| it.1);
        let tasks = timed.flat_map(|(chain, _)| &mut chain.tasks);
        let sources = tasks.filter(|task| !task.gate().reads_channels());
        let sources = Vec::from_iter(sources.filter_map(StreamTask::outputs));
        let places = Drift::among(sources.len(), max);
        sources.into_iter().zip(places).for_each(|(outputs, place)| outputs.limit_drift(place));
    }

    /// Allocates the channels of each edge for each of its senders. `groups` has each chain's key groups.
    fn prepare_channels(
        &self,
        groups: &[KeyGroups],
        options: &ChannelOptions,
    ) -> Result<Vec<Prepared>> {
        let mut prepared = Vec::new();
        for &Connection { from, to, edge, carries, .. } in &self.edges {
            let count = if edge == Edge::Forward { 1 } else { self.chains[to].tasks.len() };
            for sender in 0..self.chains[from].tasks.len() {
                let routing = Routing { edge, groups: groups[to], turn: sender };
                try_push(&mut prepared, (carries.prepare)(count, routing, options)?)?;
            }
        }
        Ok(prepared)
    }

    /// Puts those channels in.
    fn install_channels(&mut self, prepared: Vec<Prepared>) {
        let mut prepared = prepared.into_iter();
        for &Connection { from, to, input, edge, ref side, .. } in &self.edges {
            for (sender, channels) in (0..self.chains[from].tasks.len()).zip(&mut prepared) {
                let writer =
                    self.chains[from].tasks[sender].outputs().expect("`connect` found them");
                writer.connect(side.as_deref(), channels.port);
                let first = if edge == Edge::Forward { sender } else { 0 };
                let name = task_label(&self.chains[from].task_name(sender)).into();
                let readers = self.chains[to].tasks[first..].iter_mut();
                for (task, receiver) in readers.zip(channels.receivers) {
                    task.connect(input as u32, receiver, edge != Edge::BroadcastUntimed, &name);
                }
            }
        }
    }
}
