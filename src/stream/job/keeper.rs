//! Who gets a job's periodic, triggered and final checkpoints: a listener, or a store.

use std::time::Duration;

use super::Checkpoints;
use super::coordinator::Taker;
use super::store_thread::{Store, StoreListener, StoreThread};
use crate::stream::checkpoint::Checkpoint;
use crate::task::Deployment;
use crate::{Error, Result};

pub type Listener = Box<dyn FnMut(&Checkpoints, Result<Checkpoint>) -> Result<()> + Send>;

/// It has a listener or a store, or neither, but never both.
#[derive(Default)]
pub struct Keeper {
    pub listener: Option<Listener>,
    pub store: Option<Store>,
    pub on_stored: Option<StoreListener>,
    /// Has the store and its listener, once the job runs.
    store_thread: Option<StoreThread>,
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
        match &mut self.store_thread {
            Some(store) => store.keep(timeout).map(|()| None),
            None => job.take_for(Taker::Listener, timeout).map(Some),
        }
    }

    /// Gives the listener a checkpoint, or tells whoever listens why there is none. An error fails the job.
    pub fn tell(
        &mut self,
        job: &Checkpoints,
        taken: Result<Checkpoint>,
        is_final: bool,
    ) -> Result<()> {
        match (&mut self.store_thread, taken) {
            (Some(store), Err(error)) => store.report_failure(error, is_final),
            (_, taken) => self.listener.as_mut().map_or(Ok(()), |listener| listener(job, taken)),
        }
    }
}
