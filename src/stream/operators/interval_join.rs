//! Flink's interval join: pairs of records that have one key and are close in time.

use std::ops::RangeInclusive;

use super::timeline::Timeline;
use super::{Chain, Prefix};
use crate::stream::chain::{Operator, Output, TimeDomain};
use crate::stream::checkpoint::{Snapshot, SnapshotWriter};
use crate::stream::codec::{Codec, Coding, decode_many, encode_length};
use crate::stream::record::{Data, Either, Meta, WithKey};
use crate::stream::state::{Cell, Flush, Key, Scheduled, repeated_key};
use crate::stream::time::timer_queue::KeyedTimer;
use crate::{Error, Outcome, Result};

type Copier<T> = fn(&T) -> Result<T>;

fn timed<T>(copy: Copier<T>) -> impl Fn(&(i64, T)) -> Result<(i64, T)> {
    move |(time, it)| Ok((*time, copy(it)?))
}

/// One input's records for one key, with their timestamps, in the order of those.
#[derive(Clone)]
struct Side<T>(Timeline<(i64, T)>);

impl<T: Clone> Side<T> {
    /// Those from `time + lower` to `time + upper`.
    #[inline(always)]
    fn around(&self, time: i64, (lower, upper): (i128, i128)) -> impl Iterator<Item = &(i64, T)> {
        let distance = move |it: &(i64, T)| i128::from(it.0) - i128::from(time);
        self.0
            .iter_from(self.0.find(|it| distance(it) < lower))
            .take_while(move |it| distance(it) <= upper)
    }

    fn insert(&mut self, time: i64, record: T, copy: Copier<T>) -> Result<()> {
        self.0.insert(|it| it.0 <= time, (time, record), timed(copy))
    }

    /// When the oldest is dropped, if each is kept for `reach`.
    #[inline(always)]
    fn next_time(&self, reach: u64) -> Option<i64> {
        self.0.first().map(|it| it.0.saturating_add_unsigned(reach))
    }

    #[inline(always)]
    fn drop_through(&mut self, now: i64, reach: u64, copy: Copier<T>) -> Result<()> {
        self.0.remove_front(|it| it.0.saturating_add_unsigned(reach) <= now, timed(copy))
    }

    fn encode(&self, coding: &Coding<T>, bytes: &mut Vec<u8>, flush: &mut Flush) -> Result<()> {
        encode_length(self.0.iter().count(), bytes)?;
        self.0.iter().try_for_each(|(time, it)| {
            time.encode(bytes).and_then(|()| coding.encode(it, bytes)).and_then(|()| flush(bytes))
        })
    }

    fn decode(coding: &Coding<T>, stored: &str, bytes: &mut &[u8]) -> Result<Self> {
        let mut side = Timeline::new();
        decode_many(bytes, |bytes| {
            side.push((i64::decode(bytes)?, coding.decode(stored, bytes)?))
        })?;
        Ok(Self(side))
    }
}

#[derive(Clone)]
struct Sides<A, B>(Side<A>, Side<B>);

impl<A: Clone, B: Clone> Sides<A, B> {
    #[inline(always)]
    fn next_time(&self, reaches: (u64, u64)) -> Option<i64> {
        match (self.0.next_time(reaches.0), self.1.next_time(reaches.1)) {
            (Some(first), Some(second)) => Some(first.min(second)),
            (first, second) => first.or(second),
        }
    }
}

impl<A: Clone + Send + Sync + 'static, B: Clone + Send + Sync + 'static> Cell for Sides<A, B> {
    type Codings = (Coding<A>, Coding<B>);

    fn try_clone(&self, (first, second): &Self::Codings) -> Result<Self> {
        let first = self.0.0.try_clone(timed(first.copy))?;
        Ok(Self(Side(first), Side(self.1.0.try_clone(timed(second.copy))?)))
    }

    fn encode(&self, codings: &Self::Codings, bytes: &mut Vec<u8>) -> Result<()> {
        self.encode_in_pieces(codings, bytes, &mut |_| Ok(()))
    }

    fn encode_in_pieces(
        &self,
        (first, second): &Self::Codings,
        bytes: &mut Vec<u8>,
        flush: &mut Flush,
    ) -> Result<()> {
        self.0.encode(first, bytes, flush).and_then(|()| self.1.encode(second, bytes, flush))
    }

    fn decode((first, second): &Self::Codings, stored: &[&str], bytes: &mut &[u8]) -> Result<Self> {
        Ok(Self(Side::decode(first, stored[0], bytes)?, Side::decode(second, stored[1], bytes)?))
    }
}

type OnLate<A, B, U> = Box<dyn FnMut(Either<A, B>, &mut Output<U>) -> Result<()> + Send>;

/// The operator of [`Chain::interval_join`], for a chain that needs more than that method sets.
pub struct IntervalJoin<
    K,
    A: Clone + Send + Sync + 'static,
    B: Clone + Send + Sync + 'static,
    U: ?Sized + Data,
    F,
> {
    bounds: (i128, i128),
    /// How long after its own time a record of each input can still find a partner.
    reaches: (u64, u64),
    state: Scheduled<K, Sides<A, B>>,
    copiers: (Copier<A>, Copier<B>),
    emit: F,
    on_late: Option<OnLate<A, B, U>>,
}

impl<K, A, B, U, F, R> IntervalJoin<K, A, B, U, F>
where
    K: Key,
    A: Clone + Send + Sync + 'static,
    B: Clone + Send + Sync + 'static,
    U: ?Sized + Data,
    F: FnMut(&A, &B, &mut Output<U>) -> R + Send + 'static,
    R: Outcome,
{
    /// As for [`Chain::interval_join`]. Add it with [`Chain::operator`], after [`Chain::keyed`].
    pub fn new(between: RangeInclusive<i64>, emit: F) -> Self
    where
        A: Codec,
        B: Codec,
    {
        Self::with_coding(between, K::format(), (Coding::of(), Coding::of()), emit)
    }

    pub(crate) fn with_coding(
        between: RangeInclusive<i64>,
        key_format: String,
        codings: (Coding<A>, Coding<B>),
        emit: F,
    ) -> Self {
        let copiers = (codings.0.copy, codings.1.copy);
        let state =
            Scheduled::new("join", "interval join".into(), key_format, codings, TimeDomain::Event);
        Self {
            bounds: ((*between.start()).into(), (*between.end()).into()),
            reaches: (between.end().max(&0).unsigned_abs(), between.start().min(&0).unsigned_abs()),
            state,
            copiers,
            emit,
            on_late: None,
        }
    }

    /// Has `on_late` take each record whose timestamp is below the watermark. Otherwise it is dropped,
    /// as in Flink.
    #[must_use]
    pub fn on_late<S: Outcome>(
        self,
        mut on_late: impl FnMut(Either<A, B>, &mut Output<U>) -> S + Send + 'static,
    ) -> Self {
        Self {
            on_late: Some(Box::new(move |record, out| on_late(record, out).into_result())),
            ..self
        }
    }

    /// The error is `InvalidArgument` if no two times are within the bounds.
    pub(crate) fn check(&self) -> Result<()> {
        let (lower, upper) = self.bounds;
        if lower > upper {
            let text = format!("a join's lower bound, {lower}, is above its upper bound, {upper}");
            return Err(Error::invalid(text));
        }
        Ok(())
    }
}

impl<K, A, B, U, F, R> Operator for IntervalJoin<K, A, B, U, F>
where
    K: Key,
    A: Clone + Send + Sync + 'static,
    B: Clone + Send + Sync + 'static,
    U: ?Sized + Data,
    F: FnMut(&A, &B, &mut Output<U>) -> R + Send + 'static,
    R: Outcome,
{
    type In = WithKey<K, Either<A, B>>;
    type Out = U;

    fn process(&mut self, (key, record): (K, Either<A, B>), out: &mut Output<U>) -> Result<()> {
        let (time, bounds @ (lower, upper)) = (out.timestamp()?, self.bounds);
        if time < out.watermark() {
            out.count_late();
            return self.on_late.as_mut().map_or(Ok(()), |on_late| on_late(record, out));
        }
        let empty = || Sides(Side(Timeline::new()), Side(Timeline::new()));
        self.state.change(&key, out, empty, |held, _, out| {
            let mut pair = |first: &A, second: &B, other_time: i64| {
                let meta = Meta::NONE.at(time.max(other_time)).keyed(key.key_hash());
                out.begin_piece();
                out.with_meta(meta, |out| (self.emit)(first, second, out).into_result())
            };
            match record {
                Either::First(own) => {
                    held.1.around(time, bounds).try_for_each(|it| pair(&own, &it.1, it.0))?;
                    held.0.insert(time, own, self.copiers.0)?;
                }
                Either::Second(own) => {
                    held.0
                        .around(time, (-upper, -lower))
                        .try_for_each(|it| pair(&it.1, &own, it.0))?;
                    held.1.insert(time, own, self.copiers.1)?;
                }
            }
            Ok(held.next_time(self.reaches))
        })
    }

    fn initialize(&mut self, _: Option<Snapshot>, out: &mut Output<U>) -> Result<()> {
        self.check()?;
        let next_time = |held: &Sides<A, B>| held.next_time(self.reaches);
        self.state.open(out, |_, _| Ok(true), |_, _| Err(repeated_key()), next_time)?;
        self.state.set_alarm(None, out)
    }

    fn on_timer(&mut self, _: TimeDomain, _: &KeyedTimer, out: &mut Output<U>) -> Result<()> {
        let (now, reaches) = (out.watermark(), self.reaches);
        let drop_old = |_: &K, held: &mut Sides<A, B>, _, _: &mut Output<U>| {
            held.0.drop_through(now, reaches.0, self.copiers.0)?;
            held.1.drop_through(now, reaches.1, self.copiers.1)?;
            Ok((held.next_time(reaches), false))
        };
        self.state.attend(now, out, drop_old)?;
        self.state.set_alarm(None, out)
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<U>) -> Result<()> {
        self.state.store.save(&mut writer);
        writer.finish();
        Ok(())
    }
}

impl<K: Key, A: Codec, B: Codec, P: Prefix<Out = WithKey<K, Either<A, B>>>> Chain<P> {
    /// Calls `emit` for each first and second record of one key for which the second's timestamp,
    /// less the first's, is in `between`. What that emits has the later timestamp of the two.
    /// Checkpoints keep the records that may still find a partner under `name`.
    ///
    /// A record whose timestamp is below the watermark is dropped; [`IntervalJoin::on_late`] hears of it
    /// instead. The task fails at its start if `between` is empty, and at a record with no timestamp.
    pub fn interval_join<U: Send + 'static, F, R: Outcome>(
        self,
        name: &str,
        between: RangeInclusive<i64>,
        emit: F,
    ) -> Chain<impl Prefix<Out = U> + use<K, A, B, P, U, F, R>>
    where
        F: FnMut(&A, &B, &mut Output<U>) -> R + Send + 'static,
    {
        self.operator(name, IntervalJoin::<K, A, B, U, F>::new(between, emit))
    }
}
