//! Where a task's records come from.

use std::any::Any;
use std::marker::PhantomData;

use crate::Result;
use crate::stream::Pull;
use crate::stream::TaskHandle;
use crate::stream::chain::stage::{Push, Stage};
use crate::stream::chain::{ChainState, Cx};
use crate::stream::record::RecordType;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Origin {
    Source,
    Inlet,
    Channels(RecordType),
}

pub enum Polled {
    /// It did this much work, and there may be more.
    Read(usize),
    /// There is nothing that the chain can take now. The task is resumed when there may be.
    Nothing,
    /// This checkpoint's barrier has come on every channel.
    Barrier(u64),
    /// No more records will come.
    End,
}

pub trait Input: Send {
    fn origin(&self) -> Origin;

    /// Hands the chain up to `budget` records.
    fn poll(
        &mut self,
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<Polled>;

    /// Ends the input early, unless it comes from other tasks, which end it in their turn.
    fn stop(&mut self, chain: &mut ChainState);

    /// Adds the receiving end of a channel, as part of the chain's input number `input`.
    fn connect(&mut self, _input: u32, _receiver: Box<dyn Any>) {}

    fn open(&mut self, _task: &TaskHandle) {}

    /// Releases unread records, and refuses more.
    fn close(&mut self) {}

    /// Waits for the barrier of no checkpoint up to this one.
    fn give_up(&mut self, _checkpoint: u64) {}
}

/// Pulls the source at the head of a chain of type `N`.
pub struct SourceInput<N>(PhantomData<fn(&mut N)>);

impl<N: Push<Pull>> SourceInput<N> {
    pub fn new() -> Self {
        Self(PhantomData)
    }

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
        let mut left = budget;
        while left > 0 {
            stages.push(Pull, chain, cx)?;
            left -= 1;
            // Tested after the push, the flag costs nothing on the paths that cannot set it.
            if chain.is_interrupted() {
                break;
            }
        }
        Ok(budget - left)
    }
}

impl<N: Push<Pull>> Input for SourceInput<N> {
    fn origin(&self) -> Origin {
        Origin::Source
    }

    fn poll(
        &mut self,
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<Polled> {
        Ok(match Self::pull(budget, stages.downcast(), chain, cx)? {
            0 if chain.has_source_ended() => Polled::End,
            0 => Polled::Nothing,
            done => Polled::Read(done),
        })
    }

    fn stop(&mut self, chain: &mut ChainState) {
        chain.end_source().expect("this input is a source");
    }
}
