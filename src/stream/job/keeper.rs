//! Who gets a job's periodic, triggered and final checkpoints: a listener, or a store.

use std::time::Duration;

use super::Checkpoints;
use super::coordinator::Taker;
use super::store_thread::{Store, StoreListener, StoreThread};
use crate::os::Deadline;
use crate::stream::checkpoint::Checkpoint;
use crate::task::Deployment;
use crate::{Error, Result};

/// A store that fails the final checkpoint this often fails the job, which could not end otherwise.
const FINAL_ATTEMPTS: u32 = 10;

pub type Listener = Box<dyn FnMut(&Checkpoints, Result<Checkpoint>) -> Result<()> + Send>;

/// It has a listener or a store, or neither, but never both.
#[derive(Default)]
pub struct Keeper {
    pub listener: Option<Listener>,
    pub store: Option<Store>,
    pub on_stored: Option<StoreListener>,
    /// Has the store and its listener, once the job runs.
    store_thread: Option<StoreThread>,
    failed_finals: u32,
    /// The size of the last checkpoint stored.
    last_size: Option<u64>,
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

    /// Moves the store to its thread.
    pub fn start_store(&mut self, thread: Option<Deployment>, job: &Checkpoints) {
        let start = |(thread, store)| StoreThread::start(thread, job, store, self.on_stored.take());
        self.store_thread = thread.zip(self.store.take()).map(start);
    }

    /// Waits until the store, if there is one, can take a checkpoint. See [`StoreThread::wait_until_free`].
    pub fn wait_until_free(&self, is_pressed: impl Fn() -> bool) -> Result<()> {
        self.store_thread.as_ref().map_or(Ok(()), |store| store.wait_until_free(is_pressed))
    }

    /// Takes a checkpoint for the listener. If there is a store instead, it is stored, confirmed and reported.
    pub fn take(&mut self, job: &Checkpoints, timeout: Duration) -> Result<Option<Checkpoint>> {
        let Some(store) = &self.store_thread else {
            return job.take_for(Taker::Listener, timeout).map(Some);
        };
        let taker = Taker::Store { likely_size: self.last_size.unwrap_or(u64::MAX) };
        let deadline = Deadline::after(timeout);
        let (collector, stored) = job.collect(taker, deadline, |pending| {
            let collector = pending.collector.clone();
            match store.store(pending, deadline).transpose()? {
                None if !collector.withdraw(collector.store_is_late()) => {
                    Err(collector.store_is_late())
                }
                stored => Ok((collector, stored)),
            }
        })?;
        let Some(stored) = stored else {
            // It may yet be stored, and a job may start from it, so no operator hears of an abort.
            job.leave_open(collector.id, collector.store_is_late());
            return Err(collector.store_is_late());
        };
        self.last_size = Some(collector.size.get());
        // This is refused only if the host has given an answer of its own, which then stands.
        let _ = job.confirm(stored.id());
        store.report(Ok(stored));
        Ok(None)
    }

    /// Gives the listener a checkpoint, or tells whoever listens why there is none. An error fails the job.
    pub fn tell(
        &mut self,
        job: &Checkpoints,
        taken: Result<Checkpoint>,
        is_final: bool,
    ) -> Result<()> {
        let (Some(store), Err(error)) = (&self.store_thread, &taken) else {
            return self.listener.as_mut().map_or(Ok(()), |listener| listener(job, taken));
        };
        store.report(Err(error.clone()));
        self.failed_finals += u32::from(is_final);
        if self.failed_finals < FINAL_ATTEMPTS { Ok(()) } else { Err(error.clone().for_waiter()) }
    }
}
