//! How the records of an input port get into the first stage of a chain, whose type is `N`.

use std::marker::PhantomData;

use crate::Result;
use crate::stream::chain::stage::{Push, Stage};
use crate::stream::chain::{ChainState, Cx};
use crate::stream::record::{Data, Either, Item, Run};

pub trait Entrance<T: ?Sized + Data>: 'static {
    type Stages: Stage;

    fn push(
        stages: &mut Self::Stages,
        record: Item<'_, T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()>;

    /// As [`Push::push_run`].
    #[inline(always)]
    fn push_run(
        _: &mut Self::Stages,
        _: &mut dyn Run<T>,
        _: &mut ChainState,
        _: &mut Cx,
    ) -> Option<Result<()>> {
        None
    }

    /// Pushes records down the chain until `run` ends or the task is interrupted.
    #[inline(always)]
    fn push_all(
        stages: &mut Self::Stages,
        run: &mut impl Run<T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        if !chain.is_traced()
            && let Some(outcome) = Self::push_run(stages, run, chain, cx)
        {
            return outcome;
        }
        while !chain.is_interrupted()
            && let Some(record) = run.next(&mut chain.meta.timestamp, &mut chain.meta.key_hash)
        {
            Self::push(stages, record, chain, cx)?;
        }
        Ok(())
    }
}

/// As they are.
pub struct Only<N>(PhantomData<N>);
/// As one of two inputs, where the other's type is `Other`.
pub struct AsFirst<N, Other>(PhantomData<(N, Other)>);
pub struct AsSecond<N, Other>(PhantomData<(N, Other)>);

impl<T: ?Sized + Data, N: Push<T>> Entrance<T> for Only<N> {
    type Stages = N;

    #[inline(always)]
    fn push(
        stages: &mut N,
        record: Item<'_, T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        stages.push(record, chain, cx)
    }

    #[inline(always)]
    fn push_run(
        stages: &mut N,
        run: &mut dyn Run<T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Option<Result<()>> {
        stages.push_run(run, chain, cx)
    }
}

impl<A: Send + 'static, B: Send + 'static, N: Push<Either<A, B>>> Entrance<A> for AsFirst<N, B> {
    type Stages = N;

    #[inline(always)]
    fn push(stages: &mut N, record: A, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        stages.push(Either::First(record), chain, cx)
    }
}

impl<A: Send + 'static, B: Send + 'static, N: Push<Either<A, B>>> Entrance<B> for AsSecond<N, A> {
    type Stages = N;

    #[inline(always)]
    fn push(stages: &mut N, record: B, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        stages.push(Either::Second(record), chain, cx)
    }
}
