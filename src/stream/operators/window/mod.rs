//! Windows: the records of each key, gathered by time.

mod aggregate;
mod overlap;
mod pane;
mod panes;
mod shape;

use std::marker::PhantomData;

pub use aggregate::{Aggregate, Collect, Count, fold};
use pane::Folding;
use panes::Panes;
use shape::Assigner;
pub use shape::{Window, Windows};

use super::{Chain, Prefix, Then};
use crate::stream::chain::{Operator, Output, TimeDomain};
use crate::stream::checkpoint::{Snapshot, SnapshotWriter};
use crate::stream::codec::{Codec, Coding};
use crate::stream::record::{Data, Item, Meta, WithKey};
use crate::stream::state::{Key, Scheduled};
use crate::stream::time::timer_queue::KeyedTimer;
use crate::{Outcome, Result};

type OnLate<T, U> = Box<dyn FnMut(Item<'_, T>, &mut Output<U>) -> Result<()> + Send>;

/// The operator of [`Chain::window`], for a chain that needs more than that method sets.
pub struct WindowOperator<K, T: ?Sized + Data, A: Aggregate<T>, U: ?Sized + Data, F> {
    assigner: Result<Assigner>,
    state: Scheduled<K, Panes<A::Accumulator>>,
    folding: Folding<A, A::Accumulator>,
    emit: F,
    on_late: Option<OnLate<T, U>>,
    records: PhantomData<fn(&T)>,
}

impl<K, T, A, U, F, R> WindowOperator<K, T, A, U, F>
where
    K: Key,
    T: ?Sized + Data,
    A: Aggregate<T>,
    U: ?Sized + Data,
    F: FnMut(&K, Window, &A::Accumulator, &mut Output<U>) -> R + Send + 'static,
    R: Outcome,
{
    /// As for [`Chain::window`]. Add it with [`Chain::operator`], after [`Chain::keyed`].
    pub fn new(windows: Windows, aggregate: A, emit: F) -> Self
    where
        A::Accumulator: Codec,
    {
        Self::with_coding(windows, K::format(), Coding::of(), aggregate, emit)
    }

    pub(crate) fn with_coding(
        windows: Windows,
        key_format: String,
        coding: Coding<A::Accumulator>,
        aggregate: A,
        emit: F,
    ) -> Self {
        let folding = Folding { aggregate, copy: coding.copy };
        let state = Scheduled::new("windows", windows.kind(), key_format, coding, windows.domain);
        Self {
            assigner: Assigner::new(windows),
            state,
            folding,
            emit,
            on_late: None,
            records: PhantomData,
        }
    }

    /// Has `on_late` take each record that is too late for all its windows, for instance to emit it to
    /// a [`SideOutput`](crate::stream::SideOutput). Otherwise it is dropped, as in Flink.
    #[must_use]
    pub fn on_late<S: Outcome>(
        self,
        mut on_late: impl FnMut(Item<'_, T>, &mut Output<U>) -> S + Send + 'static,
    ) -> Self {
        Self {
            on_late: Some(Box::new(move |record, out| on_late(record, out).into_result())),
            ..self
        }
    }

    /// Takes any record. It comes in an `Option` so that only this way copies it to memory.
    #[inline(never)]
    fn add(&mut self, key: K, mut unused: Option<Item<'_, T>>, out: &mut Output<U>) -> Result<()> {
        let Self { assigner, state, folding, emit, on_late, .. } = self;
        let assigner = assigner.as_mut().map_err(|error| error.clone())?;
        let (mut now, mut time) = (state.now(out), 0);
        state.change(&key, out, Panes::new, |panes, listed, out| {
            now = panes.now(now);
            time = if assigner.domain == TimeDomain::Event { out.timestamp()? } else { now + 1 };
            let span = assigner.span_of(time)?;
            let fire = &mut |window, all: &_| Self::fire(emit, &key, window, all, out);
            if listed.is_some_and(|time| time <= now) {
                // Its timers wait their turn, and a window that is over must not get this record first.
                panes.advance::<T, A>(now, assigner, folding, fire)?;
            }
            panes.add::<T, A>(&mut unused, span, now, assigner, folding, fire)
        })?;
        let Some(record) = unused.filter(|_| assigner.is_closed(time, now)) else { return Ok(()) };
        out.count_late();
        on_late.as_mut().map_or(Ok(()), |on_late| on_late(record, out))
    }

    #[inline(always)]
    fn fire(
        emit: &mut F,
        key: &K,
        window: Window,
        all: &A::Accumulator,
        out: &mut Output<U>,
    ) -> Result<()> {
        let meta = Meta::NONE.at(window.end - 1).keyed(key.key_hash());
        out.begin_piece();
        out.with_meta(meta, |out| emit(key, window, all, out).into_result())
    }
}

impl<K, T, A, U, F, R> Operator for WindowOperator<K, T, A, U, F>
where
    K: Key,
    T: ?Sized + Data,
    A: Aggregate<T>,
    U: ?Sized + Data,
    F: FnMut(&K, Window, &A::Accumulator, &mut Output<U>) -> R + Send + 'static,
    R: Outcome,
{
    type In = WithKey<K, T>;
    type Out = U;

    #[inline(always)]
    fn process(&mut self, (key, record): Item<'_, Self::In>, out: &mut Output<U>) -> Result<()> {
        // This short way is all that is inlined, so the record can stay in registers.
        let time = out.meta().timestamp;
        if let Ok(assigner) = &mut self.assigner
            && let Some(span) = assigner.known_span(time)
            && let Some(panes) = self.state.get_mut_at_once(&key)
            && let Some(pane) = panes.newest_for(span, panes.now(out.watermark()), assigner)
        {
            return pane.add(record, &mut self.folding.aggregate);
        }
        out.apart(|out| self.add(key, Some(record), out))
    }

    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<U>) -> Result<()> {
        let assigner = self.assigner.as_mut().map_err(|error| error.clone())?;
        let progress = saved.unwrap_or_default().progress;
        assigner.dropped_through = progress.dropped_through.unwrap_or(i64::MIN);
        self.state.open(out, |panes| {
            if progress.is_reset && assigner.domain == TimeDomain::Event {
                panes.forget_watermarks();
            }
            panes.next_time(assigner)
        })
    }

    /// Fires some of the windows that are over.
    fn on_timer(&mut self, _: TimeDomain, _: &KeyedTimer, out: &mut Output<U>) -> Result<()> {
        let Self { assigner, state, folding, emit, .. } = self;
        let assigner = assigner.as_ref().map_err(Clone::clone)?;
        state.attend(state.now(out), out, |key, panes, time, out| {
            let mut has_fired = false;
            let next = panes.attend::<T, A>(time, assigner, folding, &mut |window, all| {
                has_fired = true;
                Self::fire(emit, key, window, all, out)
            })?;
            Ok((next, has_fired))
        })
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<U>) -> Result<()> {
        let (assigner, saved) = (self.assigner.as_ref().map_err(Clone::clone)?, writer.saved());
        saved.progress.dropped_through = saved.watermark.and_then(|it| assigner.dropped_at(it));
        self.state.save(&mut writer);
        writer.finish();
        Ok(())
    }

    /// The last watermark has fired those in event time, which leaves those in processing time.
    fn end_input(&mut self, out: &mut Output<U>) -> Result<()> {
        self.state.end(out)
    }
}

impl<K: Key, T: ?Sized + Data, P: Prefix<Out = WithKey<K, T>>> Chain<P> {
    /// Gathers the records of each key in `windows`, and calls `emit` with each window that is over.
    /// What that emits has the timestamp `end - 1`. Checkpoints keep the windows under `name`.
    ///
    /// A late record is dropped; [`WindowOperator::on_late`] hears of it instead. The task fails at
    /// its start if the windows are out of range, and at a record that has no timestamp.
    ///
    /// ```
    /// use std::time::Duration;
    /// use corepost::stream::{Chain, Count, Output, Watermarks, Windows};
    ///
    /// let mut expected = [(0, 2), (10, 1)].into_iter();
    /// Chain::iter([1_i64, 9, 12])
    ///     .event_time(Watermarks::with_disorder(Duration::ZERO), |&time| time)
    ///     .keyed(|_| ())
    ///     .window("count", Windows::tumbling(Duration::from_millis(10)), Count, |_, window, &count, out: &mut Output<(i64, u64)>| {
    ///         out.emit((window.start, count))
    ///     })
    ///     .sink(move |row| assert_eq!(Some(row), expected.next()))
    ///     .build()?
    ///     .run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    #[allow(clippy::type_complexity)] // The compiler fails on an `impl Prefix` here, in some flows.
    pub fn window<A, U: Send + 'static, F, R: Outcome>(
        self,
        name: &str,
        windows: Windows,
        aggregate: A,
        emit: F,
    ) -> Chain<Then<P, WindowOperator<K, T, A, U, F>>>
    where
        A: Aggregate<T, Accumulator: Codec>,
        F: FnMut(&K, Window, &A::Accumulator, &mut Output<U>) -> R + Send + 'static,
    {
        self.operator(name, WindowOperator::<K, T, A, U, F>::new(windows, aggregate, emit))
    }
}
