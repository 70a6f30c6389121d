//! A job's chains and edges, and what makes them valid.

use crate::error::check_unique;
use crate::stream::chain::{EdgeType, port_of};
use crate::stream::control::TaskHandle;
use crate::stream::record::Edge;
use crate::stream::task::StreamTask;
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub struct Graph {
    pub chains: Vec<Vertex>,
    pub edges: Vec<Connection>,
}

/// An edge from one chain to another.
#[derive(Clone)]
pub struct Connection {
    pub from: usize,
    pub to: usize,
    /// Its number among the inputs of `to`.
    pub input: usize,
    pub edge: Edge,
    /// The side output that it starts from, if it does.
    pub side: Option<String>,
    pub carries: EdgeType,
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
            let outputs = task.outputs().map(|outputs| outputs.edge_type().records);
            (task.has_source(), task.gate().port_types(), task.names(), outputs)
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

    /// Adds an edge if it is valid. One from a `side` output has the name and the type of that.
    pub fn connect(
        &mut self,
        from: usize,
        to: usize,
        edge: Edge,
        side: Option<(&str, EdgeType)>,
    ) -> Result<()> {
        let unknown = from.max(to);
        if unknown >= self.chains.len() {
            return Err(Error::new(ErrorKind::NotFound, format!("the job has no chain {unknown}")));
        }
        let (side, side_type) = side.map(|(name, it)| (name.to_owned(), it)).unzip();
        let sent =
            self.chains[from].tasks[0].outputs().map(|it| side_type.unwrap_or(it.edge_type()));
        let (input, ports) =
            (self.edges_to(to).count(), self.chains[to].tasks[0].gate().port_types());
        let taken = (!ports.is_empty()).then(|| ports[port_of(input, ports.len())]);
        let (source, target) = (&self.chains[from], &self.chains[to]);
        let (senders, readers) = (source.tasks.len(), target.tasks.len());
        let fault = match (sent, taken) {
            (None, _) => "the first was built without outputs".to_owned(),
            (_, None) => "the second has a source or inlet".to_owned(),
            (Some(sent), Some(taken)) if sent.records != taken => {
                format!("one emits {} and the other takes {}", sent.records.name, taken.name)
            }
            _ if edge == Edge::Forward && senders != readers => {
                format!("a forward edge cannot go from {senders} subtasks to {readers}")
            }
            _ if self.reaches(to, from) => "that would make a cycle".to_owned(),
            (Some(carries), _) => {
                self.edges.push(Connection { from, to, input, edge, side, carries });
                return Ok(());
            }
        };
        let (source, target) = (&source.name, &target.name);
        Err(Error::invalid(format!("cannot connect chain {source:?} to {target:?}: {fault}")))
    }

    pub fn edges_from(&self, chain: usize) -> impl Iterator<Item = &Connection> {
        self.edges.iter().filter(move |it| it.from == chain)
    }

    pub fn edges_to(&self, chain: usize) -> impl Iterator<Item = &Connection> {
        self.edges.iter().filter(move |it| it.to == chain)
    }

    /// For each chain, whether its watermarks reach one of the job's last chains.
    pub fn timed_chains(&self) -> Vec<bool> {
        let is_last = |&chain: &usize| self.edges_from(chain).next().is_none();
        let mut open = Vec::from_iter((0..self.chains.len()).filter(is_last));
        let mut are_timed = vec![false; self.chains.len()];
        while let Some(chain) = open.pop() {
            if !std::mem::replace(&mut are_timed[chain], true) {
                let timed = self.edges_to(chain).filter(|it| it.edge != Edge::BroadcastUntimed);
                open.extend(timed.map(|it| it.from));
            }
        }
        are_timed
    }

    fn reaches(&self, start: usize, goal: usize) -> bool {
        let (mut seen, mut open) = (vec![false; self.chains.len()], vec![start]);
        while let Some(chain) = open.pop() {
            if !std::mem::replace(&mut seen[chain], true) {
                open.extend(self.edges_from(chain).map(|it| it.to));
            }
        }
        seen[goal]
    }

    pub fn check_complete(&mut self) -> Result<()> {
        if self.chains.is_empty() {
            return Err(Error::invalid("the job has no chains"));
        }
        for (index, Vertex { name, tasks }) in self.chains.iter_mut().enumerate() {
            let ports = tasks[0].gate().port_types().len();
            let unconnected = if self.edges.iter().filter(|it| it.to == index).count() < ports {
                "input"
            } else if tasks[0].outputs().is_some() && self.edges.iter().all(|it| it.from != index) {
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
