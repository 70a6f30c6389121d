//! Where a task's records come from.

use std::any::Any;
use std::marker::PhantomData;

use crate::Result;
use crate::stream::Pull;
use crate::stream::TaskHandle;
use crate::stream::chain::stage::{Push, Stage};
use crate::stream::chain::{Cx, Runtime};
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
        chain: &mut dyn Stage,
        rt: &mut Runtime,
        cx: &mut Cx,
    ) -> Result<Polled>;

    /// Ends the input early, unless it comes from other tasks, which end it in their turn.
    fn stop(&mut self, rt: &mut Runtime);

    /// Adds the receiving end of a channel, as part of the chain's input number `input`.
    fn connect(&mut self, _input: u32, _receiver: Box<dyn Any>) {}

    fn open(&mut self, _task: &TaskHandle) {}

    /// Releases unread records, and refuses more.
    fn close(&mut self) {}

    /// Waits for the barrier of no checkpoint up to this one.
    fn give_up(&mut self, _checkpoint: u64) {}
}

/// Pulls the source at the head of a chain of type `N`.
pub struct Puller<N>(PhantomData<fn(&mut N)>);

impl<N: Push<Pull>> Puller<N> {
    pub fn new() -> Self {
        Self(PhantomData)
    }

    /// The loop that a whole chain inlines into. It is a function of its own so that the compiler
    /// knows that its arguments do not overlap, and keeps their fields in registers.
    #[inline(never)]
    fn pull(budget: usize, chain: &mut N, rt: &mut Runtime, cx: &mut Cx) -> Result<usize> {
        if rt.interrupted {
            return Ok(0);
        }
        if let Some(done) = chain.pull_many(budget, rt, cx) {
            return done;
        }
        let mut left = budget;
        while left > 0 {
            chain.push(Pull, rt, cx)?;
            left -= 1;
            // Tested after the push, the flag costs nothing on the paths that cannot set it.
            if rt.interrupted {
                break;
            }
        }
        Ok(budget - left)
    }
}

impl<N: Push<Pull>> Input for Puller<N> {
    fn origin(&self) -> Origin {
        Origin::Source
    }

    fn poll(
        &mut self,
        budget: usize,
        chain: &mut dyn Stage,
        rt: &mut Runtime,
        cx: &mut Cx,
    ) -> Result<Polled> {
        Ok(match Self::pull(budget, chain.downcast(), rt, cx)? {
            0 if rt.source_ended => Polled::End,
            0 => Polled::Nothing,
            done => Polled::Read(done),
        })
    }

    fn stop(&mut self, rt: &mut Runtime) {
        rt.source_ended = true;
    }
}
