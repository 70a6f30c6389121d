//! The union of any number of flows.

use super::{ByKey, Flow, Input, Received};
use crate::stream::operators::{AddKey, Boxed, Chain, Prefix};
use crate::stream::record::{Data, Edge, Item};
use crate::stream::state::Key;

/// The records of several flows, on their way to one chain: Flink's `union`. Start one with
/// [`Flow::merge`], or collect flows into one.
///
/// No order holds between the flows, which may differ in parallelism. The watermark is the lowest of
/// theirs.
///
/// ```
/// use corepost::stream::{Chain, Flow, JobBuilder, JobOptions};
/// use corepost::task::Executor;
///
/// let mut job = JobBuilder::new(&JobOptions::default())?;
/// Flow::new("low", 1, |_| Chain::iter(0..5_u32))
///     .merge(Flow::new("high", 2, |subtask| Chain::iter([100 + subtask as u32])))
///     .rebalance("print", 1)
///     .then(|chain| chain.sink(|number| println!("{number}")))
///     .add_to(&mut job)?;
/// job.submit(&Executor::unpinned(4)?)?.join(std::time::Duration::MAX)?;
/// # Ok::<(), corepost::Error>(())
/// ```
#[must_use]
pub struct MergedFlow<T: ?Sized + Data>(Vec<Flow<Boxed<T>>>);

impl<P: Prefix> Flow<P> {
    /// Joins the records of another flow to its own.
    pub fn merge(self, other: Flow<impl Prefix<Out = P::Out>>) -> MergedFlow<P::Out> {
        MergedFlow::from_iter([self]).merge(other)
    }
}

impl<P: Prefix> FromIterator<Flow<P>> for MergedFlow<P::Out> {
    fn from_iter<I: IntoIterator<Item = Flow<P>>>(flows: I) -> Self {
        flows.into_iter().fold(Self(Vec::new()), Self::merge)
    }
}

impl<T: ?Sized + Data> MergedFlow<T> {
    /// Adds one more flow.
    pub fn merge(mut self, other: Flow<impl Prefix<Out = T>>) -> Self {
        self.0.push(other.then(Chain::boxed));
        self
    }
}

impl<T: ?Sized + Data> MergedFlow<T>
where
    for<'a> Item<'a, T>: Clone,
{
    /// As [`Flow::by_key`].
    pub fn by_key<K: Key, F>(
        self,
        name: &str,
        parallelism: usize,
        key_of: F,
    ) -> Flow<ByKey<Boxed<T>, K, F>>
    where
        F: Fn(&Item<'_, T>) -> K + Clone + Send + 'static,
    {
        Flow::receive::<Boxed<T>>(name, parallelism, self.send_by_key(key_of.clone()))
            .then(move |chain| chain.then(AddKey::new(key_of.clone())))
    }

    /// As [`Flow::rebalance`].
    pub fn rebalance(self, name: &str, parallelism: usize) -> Flow<Received<T>> {
        Flow::receive(name, parallelism, self.send(Some(Edge::Rebalance)))
    }

    pub(super) fn send(self, edge: Option<Edge>) -> Vec<Input> {
        self.0.into_iter().map(|flow| flow.send(edge)).collect()
    }

    pub(super) fn send_by_key<K: Key>(
        self,
        key_of: impl Fn(&Item<'_, T>) -> K + Clone + Send + 'static,
    ) -> Vec<Input> {
        self.0.into_iter().map(|flow| flow.send_by_key(key_of.clone())).collect()
    }
}
