//! Says what a checkpoint that has timed out was waiting for.

use std::sync::Arc;

use super::graph::{Graph, Vertex, task_name};
use crate::stream::checkpoint::BarrierLog;
use crate::stream::record::Edge;
use crate::{Error, ErrorKind};

/// The most items that one list of a message names.
const MAX_NAMED: usize = 8;

/// A job's chains, in the order in which they were added.
pub struct Stragglers(Vec<ChainLogs>);

struct ChainLogs {
    name: String,
    /// The chain that sends to each input, and by what rule.
    inputs: Vec<(usize, Edge)>,
    logs: Vec<Arc<BarrierLog>>,
}

impl Stragglers {
    pub fn new(graph: &Graph) -> Self {
        let watch = |(index, chain): (usize, &Vertex)| {
            let inputs = Vec::from_iter(graph.edges_to(index).map(|it| (it.from, it.edge)));
            let count = |&(from, edge): &(usize, Edge)| {
                senders(edge, graph.chains[from].tasks.len(), 0).len()
            };
            let channels = inputs.iter().map(count).sum();
            let logs = chain.tasks.iter().map(|_| Arc::new(BarrierLog::new(channels))).collect();
            ChainLogs { name: chain.name.clone(), inputs, logs }
        };
        Self(graph.chains.iter().enumerate().map(watch).collect())
    }

    /// The log of each task, by chain and subtask.
    pub fn logs(&self) -> Vec<Vec<Arc<BarrierLog>>> {
        self.0.iter().map(|chain| chain.logs.clone()).collect()
    }

    /// The error for a checkpoint that has timed out. `unfinished` has the operators and subtasks whose
    /// snapshots are missing, which tell something new only if every task has done its part.
    pub fn timed_out(&self, checkpoint: u64, unfinished: Vec<(&str, usize)>) -> Error {
        let all = self.0.iter().flat_map(|chain| (0..chain.logs.len()).map(move |at| (chain, at)));
        let tasks =
            Vec::from_iter(all.filter(|(chain, at)| !chain.logs[*at].has_saved(checkpoint)));
        let awaited = if !tasks.is_empty() {
            list(&tasks, "; ", |&(chain, subtask)| self.describe(chain, subtask, checkpoint))
        } else if !unfinished.is_empty() {
            list(&unfinished, "; ", |(name, subtask)| {
                format!("subtask {subtask} of operator {name:?} to finish its snapshot")
            })
        } else {
            "its last snapshot, which has just come".into()
        };
        Error::new(
            ErrorKind::TimedOut,
            format!("checkpoint {checkpoint} was waiting for {awaited}"),
        )
    }

    fn describe(&self, chain: &ChainLogs, subtask: usize, checkpoint: u64) -> String {
        let channels = chain.inputs.iter().enumerate().flat_map(|(input, &(from, edge))| {
            let from = &self.0[from];
            senders(edge, from.logs.len(), subtask).map(move |sender| (input, &from.name, sender))
        });
        let is_missing = |channel| !chain.logs[subtask].has_arrived(channel, checkpoint);
        let missing = Vec::from_iter(channels.enumerate().filter(|it| is_missing(it.0)));
        let name = task_name(&chain.name, subtask);
        if missing.is_empty() {
            return format!("task {name:?}, which is busy or has work in flight");
        }
        let senders = list(&missing, ", ", |&(_, (input, from, sender))| {
            format!("{:?} on input {input}", task_name(from, sender))
        });
        format!("task {name:?}, which has not reached the barrier from {senders}")
    }
}

/// The subtasks that an edge connects to `reader`, in the order of its channels.
fn senders(edge: Edge, parallelism: usize, reader: usize) -> std::ops::Range<usize> {
    if edge == Edge::Forward { reader..reader + 1 } else { 0..parallelism }
}

fn list<T>(items: &[T], separator: &str, describe: impl Fn(&T) -> String) -> String {
    let more = (items.len() > MAX_NAMED).then(|| format!("and {} more", items.len() - MAX_NAMED));
    Vec::from_iter(items.iter().take(MAX_NAMED).map(describe).chain(more)).join(separator)
}
