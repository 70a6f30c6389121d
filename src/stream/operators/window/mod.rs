//! Windows: the records of each key, gathered by time.

mod aggregate;
mod columns;
mod overlap;
mod pane;
mod panes;
mod shape;
mod slices;

use std::marker::PhantomData;

pub use aggregate::{Aggregate, Collect, Count, fold};
pub use columns::ColumnWindow;
use pane::{Folding, Pane, merge_afresh};
use panes::Panes;
use shape::Assigner;
pub use shape::{Window, Windows};
use slices::Slices;

use super::{Chain, Prefix, Then};
use crate::stream::chain::{Operator, Output, TimeDomain};
use crate::stream::checkpoint::{Snapshot, SnapshotWriter};
use crate::stream::codec::{Codec, Coding};
use crate::stream::record::{Data, Item, Meta, WithKey};
use crate::stream::state::{Key, Scheduled, Turn, repeated_key};
use crate::stream::time::progress::Lead;
use crate::stream::time::timer_queue::KeyedTimer;
use crate::{Error, Outcome, Result};

/// How many panes are handed to their keys in one go. Their entries are fetched first.
const KEYS_TO_SHARE_OUT: usize = 256;

/// An accumulator, and what adds to it.
type Found<'a, T, A> = Option<(&'a mut <A as Aggregate<T>>::Accumulator, &'a mut A)>;
type OnLate<T, U> = Box<dyn FnMut(Item<'_, T>, &mut Output<U>) -> Result<()> + Send>;

/// The operator of [`Chain::window`], for a chain that needs more than that method sets.
pub struct WindowOperator<K, T: ?Sized + Data, A: Aggregate<T>, U: ?Sized + Data, F> {
    assigner: Result<Assigner>,
    slices: Slices<K, A::Accumulator>,
    /// Sessions, and the panes that are in no slice.
    state: Scheduled<K, Panes<A::Accumulator>>,
    /// The watermark, as of when its windows had fired.
    watermark: i64,
    /// Those that the watermark has yet to reach.
    leads: Vec<Lead>,
    /// Why [`accumulator_at_once`](Self::accumulator_at_once) has failed, for the long way to report.
    failure: Option<Error>,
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
            slices: Slices::new(folding.copy),
            state,
            watermark: i64::MIN,
            leads: Vec::new(),
            failure: None,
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

    /// The accumulator for a record, if it is on time and nothing else is to be done, as is so for most.
    /// Any other must go to `process`. Only this much is inlined, so the record can stay in registers.
    #[inline(always)]
    fn accumulator_at_once(&mut self, key: &K, time: i64) -> Found<'_, T, A> {
        match self.slices.current(time).and_then(|slice| slice.panes.find_at_once(key)) {
            Some(place) => {
                let pane = self.slices.current(time)?.panes.own_value(place);
                Some((pane.accumulator(&self.folding.aggregate)?, &mut self.folding.aggregate))
            }
            None => self.accumulator_elsewhere(key, time),
        }
    }

    /// The same with no call, for most records of sessions, or else of other windows.
    #[inline(always)]
    pub(crate) fn usual_accumulator(
        &mut self,
        of_session: bool,
        key: &K,
        time: i64,
    ) -> Option<&mut A::Accumulator> {
        match of_session {
            true => self.accumulator_of_session(key, time).map(|found| found.0),
            false => self
                .slices
                .current(time)?
                .panes
                .get_mut_at_once(key)?
                .accumulator(&self.folding.aggregate),
        }
    }

    /// The same for a key that is not found at once in the last record's slice.
    #[inline(always)]
    fn accumulator_elsewhere(&mut self, key: &K, time: i64) -> Found<'_, T, A> {
        match self.slices.is_empty() {
            true => self.accumulator_of_session(key, time),
            false => self.accumulator_in_any_slice(key, time),
        }
    }

    #[inline(always)]
    fn accumulator_of_session(&mut self, key: &K, time: i64) -> Found<'_, T, A> {
        let span = self.assigner.as_ref().ok()?.session_of(time)?;
        let panes = self.state.get_mut_at_once(key)?;
        let pane = panes.newest_session(span, panes.now(self.watermark))?;
        Some((pane.accumulator(&self.folding.aggregate)?, &mut self.folding.aggregate))
    }

    /// For another slice than the last record's, or a key that is new in it.
    #[inline(never)]
    pub(crate) fn accumulator_in_any_slice(&mut self, key: &K, time: i64) -> Found<'_, T, A> {
        if self.failure.is_some() {
            return None;
        }
        let (slice, aggregate) = (self.slices.find(time)?, &mut self.folding.aggregate);
        let place = slice.panes.find_or_insert(
            key,
            #[inline(always)]
            || {
                self.state.store.check_belongs(key)?;
                Ok(Pane::new((), aggregate.create()?))
            },
        );
        let pane = slice.panes.own_value(place.map_err(|error| self.failure = Some(error)).ok()?);
        Some((pane.accumulator(aggregate)?, aggregate))
    }

    /// Takes any record. It comes in an `Option` so that only this way copies it to memory.
    #[inline(never)]
    fn add(&mut self, key: K, mut unused: Option<Item<'_, T>>, out: &mut Output<U>) -> Result<()> {
        let Self { assigner, slices, state, folding, emit, on_late, leads, failure, .. } = self;
        let assigner = assigner.as_mut().map_err(|error| error.clone())?;
        failure.take().map_or(Ok(()), Err)?;
        if assigner.slide.is_some() && assigner.domain == TimeDomain::Event {
            let (span, aggregate) = (assigner.span_of(out.timestamp()?)?, &mut folding.aggregate);
            state.store.check_belongs(&key)?;
            if let Some(slice) = slices.find_or_make(span, out.watermark(), assigner)? {
                state.ring_by(span.0 - 1, &key, out)?;
                let place =
                    slice.panes.find_or_insert(&key, || Ok(Pane::new((), aggregate.create()?)))?;
                return unused.map_or(Ok(()), |it| slice.panes.own_value(place).add(it, aggregate));
            }
        }
        let (mut now, mut time) = (state.now(out), 0);
        for lead in leads {
            if lead.groups.contains(&out.subtask().key_groups().group_of(key.key_hash())) {
                now = now.max(lead.watermark);
            }
        }
        state.change(&key, out, Panes::new, |panes, listed, out| {
            now = panes.now(now);
            time = if assigner.domain == TimeDomain::Event { out.timestamp()? } else { now + 1 };
            let span = assigner.span_of(time)?;
            let fire = &mut |window, all: &_| {
                out.with_meta(out.meta(), |out| Self::fire(emit, &key, window, all, out))
            };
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

    /// Fires some of the first slice's windows, if each is one pane that is then done with.
    fn fire_slice(&mut self, size: i64, out: &mut Output<U>) -> Result<()> {
        let (Self { slices, folding, emit, .. }, mut turn) = (self, Turn::begin());
        slices.sweep(|(end, _), slot| {
            let Some((key, pane)) = slot.entry() else { return Ok(true) };
            let (window, mut all) = (Window { start: end - size, end }, None);
            let all = merge_afresh(std::iter::once(pane), &mut folding.merger::<T>(), &mut all)?;
            Self::fire(emit, key, window, all, out).map(|()| turn.goes_on(true, out))
        })
    }

    /// Hands some of the first slice's panes to their keys.
    fn share_out_slice(&mut self, out: &mut Output<U>) -> Result<()> {
        let (Self { slices, state, folding, .. }, mut turn) = (self, Turn::of(KEYS_TO_SHARE_OUT));
        state.store.table.prefetch_keys(slices.next_to_sweep().take(KEYS_TO_SHARE_OUT));
        slices.sweep(|span, slot| {
            let Some((key, pane)) = slot.take() else { return Ok(true) };
            let insert = |panes: &mut Panes<_>, _, _: &mut Output<U>| {
                panes.insert(pane.with_span(span), folding.copy).map(|()| Some(span.0 - 1))
            };
            state.change(&key, out, Panes::new, insert).map(|()| turn.goes_on(false, out))
        })
    }

    /// It leaves `out` with the window's meta.
    #[inline(always)]
    fn fire(
        emit: &mut F,
        key: &K,
        window: Window,
        all: &A::Accumulator,
        out: &mut Output<U>,
    ) -> Result<()> {
        out.set_meta(Meta::NONE.at(window.end - 1).keyed(key.key_hash()));
        out.begin_piece();
        emit(key, window, all, out).into_result()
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
        match self.accumulator_at_once(&key, out.meta().timestamp) {
            Some((all, aggregate)) => aggregate.add(all, record),
            None => out.apart(|out| self.add(key, Some(record), out)),
        }
    }

    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<U>) -> Result<()> {
        let Self { assigner, slices, state, folding: Folding { copy, .. }, .. } = self;
        let assigner = assigner.as_mut().map_err(|error| error.clone())?;
        let (progress, now) = (saved.unwrap_or_default().progress, out.watermark());
        assigner.dropped_through = progress.dropped_through.unwrap_or(i64::MIN);
        slices.refuse_through(assigner.dropped_through);
        out.report_keys(slices.keys());
        if assigner.domain == TimeDomain::Event {
            self.leads = progress.leads;
        }
        let mut fired_through = self.leads.iter().map(|it| it.watermark).max().unwrap_or(i64::MIN);
        let keep = |key: &K, panes: &mut Panes<_>| {
            if progress.is_reset && assigner.domain == TimeDomain::Event {
                panes.forget_watermarks();
            }
            fired_through = panes.now(fired_through);
            let has_panes = panes.give_away(*copy, |pane| {
                match slices.find_or_make(pane.span, now, assigner)? {
                    Some(slice) => {
                        match slice.panes.insert(key.clone_or_refuse()?, pane.with_span(()))?.1 {
                            Some(_) => Err(repeated_key()),
                            None => Ok(None),
                        }
                    }
                    None => Ok(Some(pane)),
                }
            })?;
            // After a rescale a key may be ahead of the watermark, and must remember that until it is not.
            Ok(has_panes || panes.now(now) > now)
        };
        let next_time = |it: &Panes<_>| it.next_time(assigner).or(Some(it.now(now)));
        state.open(out, keep, |own, more| own.unite(more, *copy), next_time)?;
        slices.refuse_through(fired_through);
        while self.slices.next_time().is_some_and(|time| time <= fired_through) {
            self.share_out_slice(out)?;
        }
        self.state.set_alarm(self.slices.next_time(), out)
    }

    /// Fires some of the windows that are over, in the order of their ends.
    fn on_timer(&mut self, _: TimeDomain, _: &KeyedTimer, out: &mut Output<U>) -> Result<()> {
        let Self { assigner, slices, state, folding, emit, .. } = self;
        let (assigner, now) = (assigner.as_ref().map_err(Clone::clone)?, state.now(out));
        match slices.next_time().filter(|&time| time <= now) {
            Some(time) if state.next_time().is_none_or(|by_key| time <= by_key) => {
                let size = assigner.size;
                match assigner.keeps_apart() && assigner.fires_once() {
                    true => self.fire_slice(size, out)?,
                    false => self.share_out_slice(out)?,
                }
            }
            slice => {
                state.attend(slice.map_or(now, |time| time - 1), out, |key, panes, time, out| {
                    let mut has_fired = false;
                    let next =
                        panes.attend::<T, A>(time, assigner, folding, &mut |window, all| {
                            has_fired = true;
                            Self::fire(emit, key, window, all, out)
                        })?;
                    Ok((next, has_fired))
                })?
            }
        }
        self.state.set_alarm(self.slices.next_time(), out)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<U>) -> Result<()> {
        self.watermark = time;
        self.leads.retain(|it| it.watermark > time);
        out.emit_watermark(time)
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<U>) -> Result<()> {
        let (assigner, saved) = (self.assigner.as_ref().map_err(Clone::clone)?, writer.saved());
        saved.progress.dropped_through = saved.watermark.and_then(|it| assigner.dropped_at(it));
        saved.progress.leads.clone_from(&self.leads);
        self.state.store.save(&mut writer);
        self.slices.save(&self.state, self.watermark, &mut writer);
        writer.finish();
        Ok(())
    }

    /// Fires those in processing time, and any that the last watermark has not reached.
    fn end_input(&mut self, out: &mut Output<U>) -> Result<()> {
        self.state.end(self.slices.next_time(), out)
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
