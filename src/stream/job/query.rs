//! Reaching the subtask that owns a key, in a running job.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::time::Duration;

use super::Job;
use super::graph::Graph;
use crate::error::abridged;
use crate::mailbox::Sender;
use crate::stream::chain::{Operator, OperatorSender, Operators};
use crate::stream::operators::{Keyed, KeyedOperator};
use crate::stream::record::key_groups::{KeyGroups, KeyHash};
use crate::stream::state::CurrentKey;
use crate::stream::task::StreamTask;
use crate::{Error, ErrorKind, Result};

/// Where a job's named operators are.
pub struct Directory(BTreeMap<String, Address>);

struct Address {
    groups: KeyGroups,
    /// A sender to it and its type in each subtask, as these need only agree in their names.
    copies: Vec<(Sender<Operators>, Option<TypeId>)>,
}

impl Directory {
    /// `groups` has each chain's key groups.
    pub fn new(graph: &mut Graph, groups: &[KeyGroups]) -> Self {
        let mut operators = BTreeMap::new();
        for (vertex, &groups) in graph.chains.iter_mut().zip(groups) {
            for (name, sender, kind) in vertex.tasks.iter_mut().flat_map(StreamTask::addresses) {
                let address = Address { groups, copies: Vec::new() };
                operators.entry(name).or_insert(address).copies.push((sender, kind));
            }
        }
        Self(operators)
    }
}

impl Job {
    /// Has the keyed operator `name`, which is an `O`, answer `question` about a key's state. The subtask
    /// that owns the key does so between two records, so the answer may be ahead of the last checkpoint.
    ///
    /// The errors are those of [`operator`](Self::operator) and of [`OperatorSender::call`], which has
    /// `Closed` once the operator has finished or the job has ended.
    pub fn query<O: KeyedOperator, A: Send + 'static>(
        &self,
        name: &str,
        key: O::Key,
        question: impl FnOnce(&O, &CurrentKey<O::Key>) -> A + Send + 'static,
        timeout: Duration,
    ) -> Result<A> {
        let owner = self.operator::<Keyed<O>>(name, &key)?;
        owner.call(move |it, out| it.with_key(&key, out, |it, key, _| question(it, key)), timeout)
    }

    /// A sender to the operator `name`, in the subtask that owns `key`.
    ///
    /// The error is `NotFound`, or `InvalidArgument` if the operator is no `O`.
    pub fn operator<O: Operator>(
        &self,
        name: &str,
        key: &(impl KeyHash + ?Sized),
    ) -> Result<OperatorSender<O>> {
        let shown = abridged(name);
        let missing = || Error::new(ErrorKind::NotFound, format!("no operator is named {shown:?}"));
        let Address { groups, copies } = self.directory.0.get(name).ok_or_else(missing)?;
        let (sender, kind) = &copies[groups.subtask_of(key.key_hash())];
        if *kind != Some(TypeId::of::<O>()) {
            let wanted = type_name::<O>();
            return Err(Error::invalid(format!("the operator {shown:?} is no {wanted}")));
        }
        Ok(OperatorSender::new(sender.clone()))
    }
}
