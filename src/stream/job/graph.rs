//! A job's chains and edges, and what makes them valid.

use crate::error::check_unique;
use crate::stream::chain::port_of;
use crate::stream::channel::SideEdge;
use crate::stream::control::TaskHandle;
use crate::stream::record::Edge;
use crate::stream::task::StreamTask;
use crate::{Error, Result};

#[derive(Default)]
pub struct Graph {
    pub chains: Vec<Vertex>,
    /// Each with the side output that it starts from, if it does.
    pub edges: Vec<(usize, usize, Edge, Option<SideEdge>)>,
}

pub struct Vertex {
    pub name: String,
    pub tasks: Vec<StreamTask>,
}

pub fn task_name(chain: &str, subtask: usize) -> String {
    format!("{chain}/{subtask}")
}

impl Vertex {
    pub fn task_name(&self, subtask: usize) -> String {
        task_name(&self.name, subtask)
    }

    /// Checks that it has subtasks, and that they are copies of one chain.
    pub fn check(&mut self) -> Result<()> {
        self.tasks.iter().try_for_each(StreamTask::check_fresh)?;
        let mut shapes = self.tasks.iter_mut().map(|task| {
            let outputs = task.outputs().map(|outputs| outputs.record_type());
            (task.input().origin(), task.input().port_types(), task.names(), outputs)
        });
        let fault = match shapes.next() {
            None => "has no subtasks",
            Some(first) if shapes.all(|shape| shape == first) => return Ok(()),
            Some(_) => "has subtasks that differ in their input, operator names or output",
        };
        Err(Error::invalid(format!("chain {:?} {fault}", self.name)))
    }
}

impl Graph {
    /// The name and parallelism of each operator that has a name.
    pub fn operators(&mut self) -> Vec<(String, usize)> {
        let named = |chain: &mut Vertex| {
            let parallelism = chain.tasks.len();
            chain.tasks[0].names().into_iter().map(move |name| (name, parallelism))
        };
        self.chains.iter_mut().flat_map(named).collect()
    }

    pub fn check_edge(
        &mut self,
        from: usize,
        to: usize,
        edge: Edge,
        side: Option<&SideEdge>,
    ) -> Result<()> {
        let main = self.chains[from].tasks[0].outputs().map(|outputs| outputs.record_type());
        let sent = main.map(|main| side.map_or(main, |side| side.record_type));
        let inputs = self.chains[to].tasks[0].input().port_types();
        let taken = (!inputs.is_empty()).then(|| inputs[port_of(self.edges_to(to), inputs.len())]);
        let (source, target) = (&self.chains[from], &self.chains[to]);
        let (senders, readers) = (source.tasks.len(), target.tasks.len());
        let fault = match (sent, taken) {
            (None, _) => "the first was built without outputs".to_owned(),
            (_, None) => "the second has a source or inlet".to_owned(),
            (Some(sent), Some(taken)) if sent != taken => {
                format!("one emits {} and the other takes {}", sent.name, taken.name)
            }
            _ if edge == Edge::Forward && senders != readers => {
                format!("a forward edge cannot go from {senders} subtasks to {readers}")
            }
            _ if self.reaches(to, from) => "that would make a cycle".to_owned(),
            _ => return Ok(()),
        };
        let (source, target) = (&source.name, &target.name);
        Err(Error::invalid(format!("cannot connect chain {source:?} to {target:?}: {fault}")))
    }

    fn edges_to(&self, chain: usize) -> usize {
        self.edges.iter().filter(|edge| edge.1 == chain).count()
    }

    /// For each chain, whether its watermarks reach one of the job's last chains.
    pub fn timed_chains(&self) -> Vec<bool> {
        let is_last = |chain: &usize| self.edges.iter().all(|edge| edge.0 != *chain);
        let mut open = Vec::from_iter((0..self.chains.len()).filter(is_last));
        let mut are_timed = vec![false; self.chains.len()];
        while let Some(chain) = open.pop() {
            if !std::mem::replace(&mut are_timed[chain], true) {
                let inputs = self.edges.iter().filter(|edge| edge.1 == chain);
                open.extend(inputs.filter(|it| it.2 != Edge::BroadcastUntimed).map(|it| it.0));
            }
        }
        are_timed
    }

    fn reaches(&self, start: usize, goal: usize) -> bool {
        let (mut seen, mut open) = (vec![false; self.chains.len()], vec![start]);
        while let Some(chain) = open.pop() {
            if !std::mem::replace(&mut seen[chain], true) {
                open.extend(self.edges.iter().filter(|edge| edge.0 == chain).map(|edge| edge.1));
            }
        }
        seen[goal]
    }

    pub fn check_complete(&mut self) -> Result<()> {
        if self.chains.is_empty() {
            return Err(Error::invalid("the job has no chains"));
        }
        for (index, Vertex { name, tasks }) in self.chains.iter_mut().enumerate() {
            let ports = tasks[0].input().port_types().len();
            let unconnected = if self.edges.iter().filter(|edge| edge.1 == index).count() < ports {
                "input"
            } else if tasks[0].outputs().is_some() && !self.edges.iter().any(|edge| edge.0 == index)
            {
                "output"
            } else {
                continue;
            };
            return Err(Error::invalid(format!("chain {name:?} has an unconnected {unconnected}")));
        }
        check_unique(self.operators().into_iter().map(|(name, _)| name).collect())
    }

    /// The handle of each task, by chain and subtask.
    pub fn handles(&self) -> Vec<Vec<TaskHandle>> {
        self.chains
            .iter()
            .map(|chain| chain.tasks.iter().map(StreamTask::handle).collect())
            .collect()
    }
}
