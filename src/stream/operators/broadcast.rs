//! Broadcast state: what every subtask of an operator makes of the same rules.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Deref;

use super::{Chain, Keyed, KeyedOperator, Prefix, Then};
use crate::Result;
use crate::stream::chain::{Operator, Output, TimeDomain};
use crate::stream::checkpoint::{Sharing, Snapshot, SnapshotWriter};
use crate::stream::codec::Codec;
use crate::stream::record::{Data, Either};
use crate::stream::time::timer_queue::KeyedTimer;

/// The list in which a checkpoint keeps the state.
const LIST: &str = "corepost.broadcast";

/// Lets an [`Operator`] or a [`KeyedOperator`] take rules as well as records: Flink's
/// `BroadcastProcessFunction` and `KeyedBroadcastProcessFunction`.
///
/// Every subtask gets every rule, and keeps its own copy of the state. No order holds between rules and
/// records, nor between the rules of different senders.
///
/// ```
/// use corepost::stream::*;
///
/// #[derive(Default)]
/// struct Limit(BroadcastState<Option<u64>>);
///
/// impl Operator for Limit {
///     type In = u64;
///     type Out = u64;
///
///     fn process(&mut self, number: u64, out: &mut Output<u64>) -> corepost::Result<()> {
///         out.emit(number.min(self.0.unwrap_or(u64::MAX)))
///     }
/// }
///
/// impl BroadcastOperator for Limit {
///     type Rule = u64;
///     type State = Option<u64>;
///     type Out = u64;
///
///     fn broadcast_state(&mut self) -> &mut BroadcastState<Option<u64>> {
///         &mut self.0
///     }
///
///     fn process_broadcast(&mut self, most: u64, all: &Broadcasting, _: &mut Output<u64>) -> corepost::Result<()> {
///         *self.0.get_mut(all) = Some(most);
///         Ok(())
///     }
/// }
///
/// let mut job = JobBuilder::new(&JobOptions::default())?;
/// let rules = Flow::new("rules", 1, |_| Chain::iter([10_u64])).broadcast();
/// Flow::new("numbers", 1, |_| Chain::iter(0..100_u64))
///     .connect(rules, "limit", 2)
///     .then(|chain| chain.broadcast_operator("limit", Limit::default()))
///     .add_to(&mut job)?;
/// # job.submit(&corepost::task::Executor::unpinned(4)?)?.join(std::time::Duration::MAX)?;
/// # Ok::<(), corepost::Error>(())
/// ```
pub trait BroadcastOperator: Send + 'static {
    /// The type of record that is broadcast to it.
    type Rule: Send + 'static;
    /// What it keeps of those, such as a map.
    type State: Codec;
    /// The type of record that it emits.
    type Out: ?Sized + Data;

    /// The state, for checkpoints. The task waits while they encode it, so keep it small.
    fn broadcast_state(&mut self) -> &mut BroadcastState<Self::State>;

    /// Handles one rule, and must change the state in the same way in every subtask. There is no
    /// current key.
    fn process_broadcast(
        &mut self,
        rule: Self::Rule,
        all: &Broadcasting,
        out: &mut Output<Self::Out>,
    ) -> Result<()>;
}

/// A field of a [`BroadcastOperator`]. It dereferences to the value, which only a rule can change.
#[derive(Clone, Debug, Default)]
pub struct BroadcastState<T>(T);

/// Shows that a rule is being handled, as it is in every other subtask.
#[non_exhaustive]
pub struct Broadcasting;

impl<T> BroadcastState<T> {
    /// One that starts with this value, unless a checkpoint has another.
    pub fn new(value: T) -> Self {
        Self(value)
    }

    /// The value, to change in place.
    pub fn get_mut(&mut self, _: &Broadcasting) -> &mut T {
        &mut self.0
    }
}

impl<T> Deref for BroadcastState<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The operator `inner`, whose records are `T`s, with the rules and the state of the `O` in it.
pub struct WithRules<I, O, T> {
    inner: I,
    find: fn(&mut I) -> &mut O,
    records: PhantomData<fn(T)>,
}

/// Methods that only call those of `inner`.
macro_rules! pass_on {
    ($($method:ident($($argument:ident: $of:ty),*))*) => {$(
        fn $method(&mut self, $($argument: $of,)* out: &mut Output<I::Out>) -> Result<()> {
            self.inner.$method($($argument,)* out)
        }
    )*};
}

impl<I: Operator, O: BroadcastOperator<Out = I::Out>, T: Send + 'static> Operator
    for WithRules<I, O, T>
where
    I::In: for<'a> Data<Item<'a> = T>,
{
    type In = Either<O::Rule, T>;
    type Out = I::Out;

    #[inline(always)]
    fn process(&mut self, either: Self::In, out: &mut Output<I::Out>) -> Result<()> {
        match either {
            Either::First(rule) => out.apart(|out| {
                (self.find)(&mut self.inner).process_broadcast(rule, &Broadcasting, out)
            }),
            Either::Second(record) => self.inner.process(record, out),
        }
    }

    fn addressee(&mut self) -> &mut dyn Any {
        &mut self.inner
    }

    fn initialize(&mut self, mut saved: Option<Snapshot>, out: &mut Output<I::Out>) -> Result<()> {
        if let Some(saved) = &mut saved {
            if let Some(copy) = saved.list(LIST)?.pop() {
                (self.find)(&mut self.inner).broadcast_state().0 = copy;
            }
            saved.lists.remove(LIST);
        }
        self.inner.initialize(saved, out)
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, out: &mut Output<I::Out>) -> Result<()> {
        let state = &(self.find)(&mut self.inner).broadcast_state().0;
        writer.list(LIST, Sharing::Broadcast, [state])?;
        self.inner.snapshot(writer, out)
    }

    fn is_settled(&self) -> bool {
        self.inner.is_settled()
    }

    pass_on! {
        open() on_watermark(time: i64) on_idle(idle: bool)
        on_timer(domain: TimeDomain, timer: &KeyedTimer)
        prepare_snapshot(id: u64) checkpoint_complete(id: u64) checkpoint_aborted(id: u64)
        end_input() finish() close()
    }
}

/// What [`Chain::keyed_broadcast_operator`] appends.
type KeyedWithRules<O, T> = WithRules<Keyed<O>, O, (<O as KeyedOperator>::Key, T)>;

impl<P: Prefix> Chain<P> {
    /// Appends an operator that takes rules, after [`Flow::connect`](crate::stream::Flow::connect) or
    /// [`Chain::inputs`]. Mail and checkpoints find it by `name`, which is unique in its job.
    pub fn broadcast_operator<O, T: Send + 'static>(
        self,
        name: &str,
        operator: O,
    ) -> Chain<Then<P, WithRules<O, O, T>>>
    where
        O: Operator<In = T> + BroadcastOperator<Out = <O as Operator>::Out>,
        P: Prefix<Out = Either<O::Rule, T>>,
    {
        self.operator(name, WithRules { inner: operator, find: |it| it, records: PhantomData })
    }

    /// The same for a keyed one, after [`Flow::connect_by_key`](crate::stream::Flow::connect_by_key). Its
    /// mail gets a [`Keyed`].
    pub fn keyed_broadcast_operator<O, T: Send + 'static>(
        self,
        name: &str,
        operator: O,
    ) -> Chain<Then<P, KeyedWithRules<O, T>>>
    where
        O: KeyedOperator<In = T> + BroadcastOperator<Out = <O as KeyedOperator>::Out>,
        P: Prefix<Out = Either<O::Rule, (O::Key, T)>>,
    {
        let inner = Keyed::new(operator);
        self.operator(name, WithRules { inner, find: |it| &mut **it, records: PhantomData })
    }
}
