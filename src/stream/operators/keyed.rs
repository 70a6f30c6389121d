//! Operators that keep state and timers for each key.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{Chain, Prefix, Then};
use crate::Result;
use crate::mailbox::Timer;
use crate::stream::chain::{Operator, Output, TimeDomain};
use crate::stream::checkpoint::{Snapshot, SnapshotWriter};
use crate::stream::codec::{Codec, mismatched};
use crate::stream::record::key_groups::KeyHash;
use crate::stream::record::{Data, Either, Item, WithKey};
use crate::stream::state::{CurrentKey, Key, KeyedState, Keying, live_keys, renew_keys};
use crate::stream::time::timer_queue::KeyedTimer;

/// An operator whose state and timers belong to the current key: Flink's `KeyedProcessFunction`.
/// Checkpoints save both, and they move with their keys to any other parallelism.
///
/// ```
/// use corepost::stream::{Chain, CurrentKey, KeyedOperator, KeyedState, Output, ValueState};
///
/// struct Count(ValueState<String, u64>);
///
/// impl KeyedOperator for Count {
///     type Key = String;
///     type In = &'static str;
///     type Out = u64;
///
///     fn states(&mut self) -> Vec<&mut dyn KeyedState<String>> {
///         vec![&mut self.0]
///     }
///
///     fn process(&mut self, _: &str, key: &CurrentKey<String>, out: &mut Output<u64>) -> corepost::Result<()> {
///         let count = self.0.get_or_insert_with(key, || 0)?;
///         *count += 1;
///         out.emit(*count)
///     }
/// }
///
/// let mut expected = [1, 1, 2].into_iter();
/// Chain::iter(["to", "be", "to"])
///     .keyed(|word| word.to_string())
///     .keyed_operator("count", Count(ValueState::new("count")))
///     .sink(move |count| assert_eq!(Some(count), expected.next()))
///     .build()?
///     .run()?;
/// # Ok::<(), corepost::Error>(())
/// ```
#[allow(unused_variables)]
pub trait KeyedOperator: Send + 'static {
    /// The type of its keys.
    type Key: Key;
    /// The type of record that it takes.
    type In: ?Sized + Data;
    /// The type of record that it emits.
    type Out: ?Sized + Data;

    /// Every state that it has, always the same ones.
    fn states(&mut self) -> Vec<&mut dyn KeyedState<Self::Key>>;

    /// Handles one record.
    fn process(
        &mut self,
        record: Item<'_, Self::In>,
        key: &CurrentKey<Self::Key>,
        out: &mut Output<Self::Out>,
    ) -> Result<()>;

    /// A timer from [`CurrentKey::register_timer`] is due.
    fn on_timer(
        &mut self,
        domain: TimeDomain,
        time: i64,
        key: &CurrentKey<Self::Key>,
        out: &mut Output<Self::Out>,
    ) -> Result<()> {
        Ok(())
    }

    /// Calls `visit` once for each key of this subtask that has state now, in no order, until that fails.
    ///
    /// It may emit, and change any state: the keys are copied first, and nothing expires meanwhile. The
    /// task does nothing else until this returns.
    fn each_key(
        &mut self,
        out: &mut Output<Self::Out>,
        mut visit: impl FnMut(&mut Self, &CurrentKey<Self::Key>, &mut Output<Self::Out>) -> Result<()>,
    ) -> Result<()>
    where
        Self: Sized,
    {
        let (keying, now) = (Keying::timed(), out.processing_time());
        live_keys(self.states(), now)?.try_for_each(|key| {
            let (meta, key) = (out.meta().keyed(key.key_hash()), keying.current(&key, || now));
            let visited = out.with_meta(meta, |out| visit(self, &key, out));
            Keying::check_reads(key).and(visited)
        })
    }
}

/// A [`KeyedOperator`] with a callback for each of two inputs: Flink's `KeyedCoProcessFunction`. It
/// takes the records of [`Chain::inputs`], or any other [`Either`].
#[allow(unused_variables)]
pub trait TwoInputOperator: Send + 'static {
    /// The type of its keys.
    type Key: Key;
    /// The type of record from the first input.
    type First: Send + 'static;
    /// The type of record from the second.
    type Second: Send + 'static;
    /// The type of record that it emits.
    type Out: ?Sized + Data;

    /// As [`KeyedOperator::states`].
    fn states(&mut self) -> Vec<&mut dyn KeyedState<Self::Key>>;

    /// Handles a record from the first input.
    fn process_first(
        &mut self,
        record: Self::First,
        key: &CurrentKey<Self::Key>,
        out: &mut Output<Self::Out>,
    ) -> Result<()>;

    /// Handles one from the second.
    fn process_second(
        &mut self,
        record: Self::Second,
        key: &CurrentKey<Self::Key>,
        out: &mut Output<Self::Out>,
    ) -> Result<()>;

    /// As [`KeyedOperator::on_timer`].
    fn on_timer(
        &mut self,
        domain: TimeDomain,
        time: i64,
        key: &CurrentKey<Self::Key>,
        out: &mut Output<Self::Out>,
    ) -> Result<()> {
        Ok(())
    }
}

impl<O: TwoInputOperator> KeyedOperator for O {
    type Key = O::Key;
    type In = Either<O::First, O::Second>;
    type Out = O::Out;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<O::Key>> {
        TwoInputOperator::states(self)
    }

    #[inline(always)]
    fn process(
        &mut self,
        record: Self::In,
        key: &CurrentKey<O::Key>,
        out: &mut Output<O::Out>,
    ) -> Result<()> {
        match record {
            Either::First(record) => self.process_first(record, key, out),
            Either::Second(record) => self.process_second(record, key, out),
        }
    }

    fn on_timer(
        &mut self,
        domain: TimeDomain,
        time: i64,
        key: &CurrentKey<O::Key>,
        out: &mut Output<O::Out>,
    ) -> Result<()> {
        TwoInputOperator::on_timer(self, domain, time, key, out)
    }
}

/// A [`KeyedOperator`] as its chain knows it, and so as its mail gets it. It dereferences to that.
pub struct Keyed<O> {
    operator: O,
    keying: Keying,
}

impl<O: KeyedOperator> Keyed<O> {
    pub(super) fn new(operator: O) -> Self {
        Self { operator, keying: Keying::default() }
    }

    /// Lets mail use the state and timers of a key.
    #[inline(always)]
    pub fn with_key<R>(
        &mut self,
        key: &O::Key,
        out: &mut Output<O::Out>,
        body: impl FnOnce(&mut O, &CurrentKey<O::Key>, &mut Output<O::Out>) -> R,
    ) -> R {
        let key = self.keying.current(key, || out.processing_time());
        let result = body(&mut self.operator, &key, out);
        Keying::check_reads(key).unwrap_or_else(|error| out.fail(error));
        result
    }

    fn sweep(&mut self, out: &mut Output<O::Out>) -> Result<()> {
        let pause = Keying::sweep(self.operator.states(), out.processing_time())?;
        pause.map(|pause| out.schedule(Timer::after(pause), Self::sweep)).transpose().map(drop)
    }
}

impl<O: KeyedOperator> Operator for Keyed<O> {
    type In = WithKey<O::Key, O::In>;
    type Out = O::Out;

    #[inline(always)]
    fn process(
        &mut self,
        (key, record): Item<'_, Self::In>,
        out: &mut Output<O::Out>,
    ) -> Result<()> {
        let key = self.keying.current(&key, || out.processing_time());
        let result = self.operator.process(record, &key, out);
        Keying::check_reads(key).and(result)
    }

    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<O::Out>) -> Result<()> {
        self.keying.open(self.operator.states(), &O::Key::format(), out)?;
        if saved.is_some_and(|rest| !rest.is_empty()) {
            return Err(mismatched("it holds state that is not keyed state"));
        }
        renew_keys::<O::Key, _>(out)?;
        self.sweep(out)
    }

    fn on_timer(
        &mut self,
        domain: TimeDomain,
        timer: &KeyedTimer,
        out: &mut Output<O::Out>,
    ) -> Result<()> {
        let key = O::Key::decode(&mut &timer.key[..])?;
        self.with_key(&key, out, |operator, key, out| {
            operator.on_timer(domain, timer.time, key, out)
        })
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<O::Out>) -> Result<()> {
        Keying::save(self.operator.states(), &mut writer);
        writer.finish();
        Ok(())
    }
}

impl<O> Deref for Keyed<O> {
    type Target = O;

    fn deref(&self) -> &O {
        &self.operator
    }
}

impl<O> DerefMut for Keyed<O> {
    fn deref_mut(&mut self) -> &mut O {
        &mut self.operator
    }
}

/// The operator of [`Chain::keyed`].
pub struct AddKey<K, T: ?Sized, F>(F, PhantomData<fn(&T) -> K>);

impl<K, T: ?Sized, F> AddKey<K, T, F> {
    pub(crate) fn new(key_of: F) -> Self {
        Self(key_of, PhantomData)
    }
}

impl<K: Key, T: ?Sized + Data, F> Operator for AddKey<K, T, F>
where
    F: FnMut(&Item<'_, T>) -> K + Send + 'static,
{
    type In = T;
    type Out = WithKey<K, T>;

    #[inline(always)]
    fn process(&mut self, record: Item<'_, T>, out: &mut Output<Self::Out>) -> Result<()> {
        let key = (self.0)(&record);
        let hash = key.key_hash();
        out.emit_changing((key, record), |meta| &mut meta.key_hash, hash)
    }
}

impl<P: Prefix> Chain<P> {
    /// Gives each record its key, for a [`keyed_operator`](Self::keyed_operator), a
    /// [`window`](Self::window) or an [`interval_join`](Self::interval_join).
    ///
    /// It moves no record to another subtask: [`Flow::by_key`](crate::stream::Flow::by_key) does. State
    /// for a key that belongs to another subtask fails the task.
    pub fn keyed<K: Key>(
        self,
        key_of: impl FnMut(&Item<'_, P::Out>) -> K + Send + 'static,
    ) -> Chain<impl Prefix<Out = WithKey<K, P::Out>>> {
        self.then(AddKey::<K, P::Out, _>::new(key_of))
    }

    /// Appends a keyed operator. Mail and checkpoints find it by `name`, which is unique in its job.
    pub fn keyed_operator<O: KeyedOperator>(
        self,
        name: &str,
        operator: O,
    ) -> Chain<Then<P, Keyed<O>>>
    where
        P: Prefix<Out = WithKey<O::Key, O::In>>,
    {
        self.operator(name, Keyed::new(operator))
    }
}
