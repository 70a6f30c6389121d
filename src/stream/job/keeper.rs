//! Who gets a job's periodic, triggered and final checkpoints: a listener, or a store.

use std::time::Duration;

use super::Checkpoints;
use super::coordinator::Taker;
use crate::os::Deadline;
use crate::stream::state::{Checkpoint, PendingCheckpoint};
use crate::{Error, ErrorKind, Result};

/// A store that fails the final checkpoint this often fails the job, which could not end otherwise.
const FINAL_ATTEMPTS: u32 = 10;

pub type Listener = Box<dyn FnMut(&Checkpoints, Result<Checkpoint>) -> Result<()> + Send>;
pub type Store = Box<dyn FnMut(&mut PendingCheckpoint) -> Result<()> + Send>;
pub type StoreListener = Box<dyn FnMut(Result<&PendingCheckpoint>) -> Result<()> + Send>;

/// It has a listener or a store, or neither, but never both.
#[derive(Default)]
pub struct Keeper {
    pub listener: Option<Listener>,
    pub store: Option<Store>,
    pub on_stored: Option<StoreListener>,
    failed_finals: u32,
    /// The size of the last checkpoint stored.
    last_size: Option<u64>,
}

pub enum Taken {
    Whole(Checkpoint),
    Stored(PendingCheckpoint),
}

impl Keeper {
    pub fn exists(&self) -> bool {
        self.listener.is_some() || self.store.is_some()
    }

    pub fn check(&self) -> Result<()> {
        let fault = match (&self.listener, &self.store, &self.on_stored) {
            (Some(_), Some(_), _) => "a job cannot have both a checkpoint listener and a store",
            (_, None, Some(_)) => "on_stored needs a store",
            _ => return Ok(()),
        };
        Err(Error::invalid(fault))
    }

    /// Takes a checkpoint. If there is a store, it is stored and confirmed.
    pub fn take(&mut self, job: &Checkpoints, timeout: Duration) -> Result<Taken> {
        let Some(store) = &mut self.store else {
            return job.take_for(Taker::Listener, timeout).map(Taken::Whole);
        };
        let stored = job.collect(
            Taker::Store { likely_size: self.last_size.unwrap_or(u64::MAX) },
            Deadline::after(timeout),
            |mut pending| {
                store(&mut pending)?;
                let unread =
                    || Error::new(ErrorKind::WrongState, "the store did not take all of it");
                pending.is_handed_out.then_some(pending).ok_or_else(unread)
            },
        )?;
        self.last_size = Some(stored.collector.size.get());
        // This is refused only if the host has given an answer of its own, which then stands.
        let _ = job.confirm(stored.id());
        Ok(Taken::Stored(stored))
    }

    /// Passes on what came of that. An error fails the job.
    pub fn tell(&mut self, job: &Checkpoints, taken: Result<Taken>, is_final: bool) -> Result<()> {
        match (taken, &mut self.listener) {
            (Ok(Taken::Whole(checkpoint)), Some(listener)) => listener(job, Ok(checkpoint)),
            (Err(error), Some(listener)) => listener(job, Err(error)),
            (Ok(Taken::Whole(_)), None) => unreachable!("it was taken for the listener"),
            (Ok(Taken::Stored(stored)), _) => self.report(Ok(&stored)),
            (Err(error), None) => {
                self.report(Err(error.clone()))?;
                self.failed_finals += u32::from(is_final);
                if self.failed_finals < FINAL_ATTEMPTS { Ok(()) } else { Err(error.for_waiter()) }
            }
        }
    }

    fn report(&mut self, stored: Result<&PendingCheckpoint>) -> Result<()> {
        self.on_stored.as_mut().map_or(Ok(()), |on_stored| on_stored(stored))
    }
}
