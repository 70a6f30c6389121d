//! Rules that go to every subtask of a chain, beside its records.

use std::marker::PhantomData;

use super::{Flow, Input, MergedFlow};
use crate::stream::operators::{Chain, Prefix};
use crate::stream::record::{Edge, Either};
use crate::stream::state::Key;

/// The records of a flow, as rules for every subtask of a
/// [`BroadcastOperator`](crate::stream::BroadcastOperator). They hold back no watermark.
#[must_use]
pub struct BroadcastFlow<R>(Input, PhantomData<fn() -> R>);

impl<R> BroadcastFlow<R> {
    /// Has the operator's watermark wait for that of the rules, as in Flink.
    pub fn in_event_time(self) -> Self {
        Self(Input(self.0.0, Some(Edge::Broadcast)), PhantomData)
    }
}

impl<T: Clone + Send + 'static, P: Prefix<Out = T>> Flow<P> {
    /// Ends the flow, whose records become rules.
    pub fn broadcast(self) -> BroadcastFlow<T> {
        BroadcastFlow(self.send(Some(Edge::BroadcastUntimed)), PhantomData)
    }

    /// Takes the records and the `rules` to a new chain called `name`, for a
    /// [`broadcast_operator`](Chain::broadcast_operator). The records go as for [`after`](Flow::after).
    pub fn connect<R: Send + 'static>(
        self,
        rules: BroadcastFlow<R>,
        name: &str,
        parallelism: usize,
    ) -> Flow<impl Prefix<Out = Either<R, T>> + use<T, P, R>> {
        receive(rules, vec![self.send(None)], name, parallelism)
    }

    /// The same for a [`keyed_broadcast_operator`](Chain::keyed_broadcast_operator). The records go as
    /// for [`by_key`](Self::by_key).
    pub fn connect_by_key<R: Send + 'static, K: Key, F>(
        self,
        rules: BroadcastFlow<R>,
        name: &str,
        parallelism: usize,
        key_of: F,
    ) -> Flow<impl Prefix<Out = Either<R, (K, T)>> + use<T, P, R, K, F>>
    where
        F: Fn(&T) -> K + Clone + Send + 'static,
    {
        MergedFlow::from_iter([self]).connect_by_key(rules, name, parallelism, key_of)
    }
}

impl<T: Clone + Send + 'static> MergedFlow<T> {
    /// As [`Flow::connect`].
    pub fn connect<R: Send + 'static>(
        self,
        rules: BroadcastFlow<R>,
        name: &str,
        parallelism: usize,
    ) -> Flow<impl Prefix<Out = Either<R, T>> + use<T, R>> {
        receive(rules, self.send(None), name, parallelism)
    }

    /// As [`Flow::connect_by_key`].
    pub fn connect_by_key<R: Send + 'static, K: Key, F>(
        self,
        rules: BroadcastFlow<R>,
        name: &str,
        parallelism: usize,
        key_of: F,
    ) -> Flow<impl Prefix<Out = Either<R, (K, T)>> + use<T, R, K, F>>
    where
        F: Fn(&T) -> K + Clone + Send + 'static,
    {
        let route = key_of.clone();
        let records = self.send_by_key(move |record| route(record));
        let add_key = move |either: Either<R, T>| match either {
            Either::First(rule) => Either::First(rule),
            Either::Second(record) => Either::Second((key_of(&record), record)),
        };
        receive::<R, T>(rules, records, name, parallelism)
            .then(move |chain| chain.map(add_key.clone()))
    }
}

fn receive<R: Send + 'static, T: Send + 'static>(
    rules: BroadcastFlow<R>,
    mut inputs: Vec<Input>,
    name: &str,
    parallelism: usize,
) -> Flow<impl Prefix<Out = Either<R, T>> + use<R, T>> {
    inputs.insert(0, rules.0);
    Flow { inputs, ..Flow::new(name, parallelism, |_| Chain::inputs::<R, T>()) }
}
