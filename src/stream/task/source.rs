//! The input of a chain that starts with a source.

use std::marker::PhantomData;

use crate::Result;
use crate::stream::chain::stage::{Push, Stage};
use crate::stream::chain::{ChainState, Cx, Polled, Pull};

/// [`SourceInput::poll`] for one type of chain.
pub type PollSource = fn(usize, &mut dyn Stage, &mut ChainState, &mut Cx) -> Result<Polled>;

/// Pulls the source at the head of a chain of type `N`.
pub struct SourceInput<N>(PhantomData<fn(&mut N)>);

impl<N: Push<Pull>> SourceInput<N> {
    /// The loop that a whole chain inlines into. It is a function of its own so that the compiler
    /// knows that its arguments do not overlap, and keeps their fields in registers.
    #[inline(never)]
    fn pull(budget: usize, stages: &mut N, chain: &mut ChainState, cx: &mut Cx) -> Result<usize> {
        if chain.is_interrupted() {
            return Ok(0);
        }
        if let Some(done) = stages.pull_many(budget, chain, cx) {
            return done;
        }
        Self::repeat(
            budget,
            chain,
            #[inline(always)]
            |chain| stages.push_as(false, Pull, chain, cx),
        )
    }

    #[inline(never)]
    fn pull_traced(
        budget: usize,
        stages: &mut dyn Push<Pull>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<usize> {
        if chain.is_interrupted() {
            return Ok(0);
        }
        Self::repeat(budget, chain, |chain| stages.push_as(true, Pull, chain, cx))
    }

    /// Pulls up to `budget` times, and counts the record that each pull is taken to bring.
    #[inline(always)]
    fn repeat(
        budget: usize,
        chain: &mut ChainState,
        mut pull: impl FnMut(&mut ChainState) -> Result<()>,
    ) -> Result<usize> {
        let (mut left, mut outcome) = (budget, Ok(()));
        // An operator that falls behind interrupts too. But this shows the compiler that no second emit
        // has timers to fire, so it can keep the chain's state in registers.
        while left > 0 && !chain.is_behind_after(0) {
            left -= 1;
            if let Err(error) = pull(chain) {
                outcome = Err(error);
                break;
            }
            // Tested after the push, the flag costs nothing on the paths that cannot set it.
            if chain.is_interrupted() {
                break;
            }
        }
        chain.records_in += (budget - left) as u64 - std::mem::take(&mut chain.empty_pulls);
        outcome.map(|()| budget - left)
    }

    /// Pulls it up to `budget` times, and says what came of that.
    pub fn poll(
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<Polled> {
        if chain.is_source_idle() && !chain.is_interrupted() {
            return stages
                .downcast::<N>()
                .push_while_idle(Pull, chain, cx)
                .map(|()| Polled::Read(1));
        }
        let done = match chain.is_traced() {
            true => Self::pull_traced(budget, stages.downcast::<N>(), chain, cx)?,
            false => Self::pull(budget, stages.downcast(), chain, cx)?,
        };
        Ok(match done {
            0 if chain.has_source_ended() => Polled::End,
            0 => Polled::Nothing,
            done => Polled::Read(done),
        })
    }
}
