//! The thread that calls a job's store and its listener. The job never waits for the store without
//! bound, and ends without this thread if it must.

use std::collections::VecDeque;
use std::time::Duration;

use super::Checkpoints;
use super::coordinator::Taker;
use crate::os::Deadline;
use crate::stream::checkpoint::PendingCheckpoint;
use crate::sync::{self, Arc, Mutex};
use crate::task::{self, Deployment, Task};
use crate::wait::Event;
use crate::{Error, ErrorKind, Result};

/// How long a store whose time is up still gets to return, before the job acts without it.
const GRACE: Duration = Duration::from_secs(1);
/// A store that fails the final checkpoint this often fails the job, which could not end otherwise.
const FINAL_ATTEMPTS: u32 = 10;

pub type Store = Box<dyn FnMut(&mut PendingCheckpoint) -> Result<()> + Send>;
pub type StoreListener = Box<dyn FnMut(Result<&PendingCheckpoint>) -> Result<()> + Send>;

enum Order {
    Store(PendingCheckpoint),
    Report(Result<PendingCheckpoint>),
    End,
}

#[derive(Default)]
struct Desk {
    orders: VecDeque<Order>,
    /// How many orders have yet to be carried out.
    open: usize,
    /// Until the store returns: the checkpoint that it has been given, and its deadline.
    storing: Option<(u64, Deadline)>,
    stored: Option<Result<PendingCheckpoint>>,
}

/// The thread's news is announced by the job's coordinator.
pub struct StoreThread {
    desk: Arc<(Mutex<Desk>, Event)>,
    job: Checkpoints,
    task: Task,
    has_listener: bool,
    /// The size of the last checkpoint stored, or `u64::MAX`.
    last_size: u64,
    failed_finals: u32,
}

impl StoreThread {
    pub fn start(
        thread: Deployment,
        job: &Checkpoints,
        mut store: Store,
        mut on_stored: Option<StoreListener>,
    ) -> Self {
        let desk = Arc::new((Mutex::new(Desk::default()), Event::default()));
        let (shared, coordinator, has_listener) = (desk.clone(), job.clone(), on_stored.is_some());
        let task = thread.start(task::from_fn(move |_| -> Result<()> {
            let (desk, ordered) = &*shared;
            loop {
                let next = || sync::lock(desk).orders.pop_front();
                let stored = match ordered.wait_until(Deadline::NEVER, next)? {
                    Order::Store(pending) => Some(call(&mut store, pending)),
                    Order::Report(stored) => {
                        let stored = stored.as_ref().map_err(Error::clone);
                        on_stored.as_mut().map_or(Ok(()), |on_stored| on_stored(stored))?;
                        None
                    }
                    Order::End => return Ok(()),
                };
                let mut desk = sync::lock(desk);
                (desk.open, desk.storing, desk.stored) = (desk.open - 1, None, stored);
                drop(desk);
                coordinator.notify();
            }
        }));
        Self { desk, job: job.clone(), task, has_listener, last_size: u64::MAX, failed_finals: 0 }
    }

    /// Waits until it can be given a checkpoint. That takes as long as it takes, unless the job
    /// `is_pressed`. The error is then `TimedOut` if the store is overdue, or `Closed` if the job is over.
    pub fn wait_until_free(&self, is_pressed: impl Fn() -> bool) -> Result<()> {
        let is_free = || self.desk().open == 0;
        self.job.wait_until(Deadline::NEVER, || is_free() || is_pressed() || self.job.is_over());
        if !is_free() && !self.job.is_over() {
            self.wait_for_return()?;
            // A listener that fails ends the job instead.
            self.job.wait_until(Deadline::NEVER, || is_free() || self.job.is_over());
        }
        is_free().then_some(()).ok_or_else(|| ErrorKind::Closed.into())
    }

    fn wait_for_return(&self) -> Result<()> {
        let Some((id, deadline)) = self.desk().storing else { return Ok(()) };
        let deadline = Deadline::after(deadline.remaining().saturating_add(GRACE));
        let has_returned = self.job.wait_until(deadline, || self.desk().storing.is_none());
        let cause = || format!("the job's store has not returned from checkpoint {id}");
        has_returned.then_some(()).ok_or_else(|| Error::new(ErrorKind::TimedOut, cause()))
    }

    /// Takes a checkpoint and has the store write it. It is then confirmed and reported.
    pub fn keep(&mut self, timeout: Duration) -> Result<()> {
        let (taker, deadline) =
            (Taker::Store { likely_size: self.last_size }, Deadline::after(timeout));
        let (collector, stored) = self.job.collect(taker, deadline, |pending| {
            let collector = pending.collector.clone();
            self.desk().storing = Some((collector.id, deadline));
            self.order(Order::Store(pending));
            collector.send_all()?;
            let has_returned = self.job.wait_until(deadline, || self.desk().storing.is_none());
            let stored = self.desk().stored.take().filter(|_| has_returned).transpose()?;
            if stored.is_none() && !collector.withdraw(collector.store_is_late()) {
                return Err(collector.store_is_late());
            }
            Ok((collector, stored))
        })?;
        let Some(stored) = stored else {
            // It may yet be stored, and a job may start from it, so no operator hears of an abort.
            self.job.leave_open(collector.id, collector.store_is_late());
            return Err(collector.store_is_late());
        };
        self.last_size = collector.size.get();
        // This is refused only if the host has given an answer of its own, which then stands.
        let _ = self.job.confirm(stored.id());
        self.report(Ok(stored));
        Ok(())
    }

    /// Reports why a checkpoint was not stored. An error fails the job.
    pub fn report_failure(&mut self, error: Error, is_final: bool) -> Result<()> {
        self.report(Err(error.clone()));
        self.failed_finals += u32::from(is_final);
        if self.failed_finals < FINAL_ATTEMPTS { Ok(()) } else { Err(error.for_waiter()) }
    }

    /// Tells the listener, once the store has returned.
    fn report(&self, stored: Result<PendingCheckpoint>) {
        if self.has_listener {
            self.order(Order::Report(stored));
        }
    }

    fn order(&self, order: Order) {
        let mut desk = self.desk();
        desk.orders.push_back(order);
        desk.open += 1;
        drop(desk);
        self.desk.1.notify_all();
    }

    fn desk(&self) -> sync::MutexGuard<'_, Desk> {
        sync::lock(&self.desk.0)
    }
}

fn call(store: &mut Store, mut pending: PendingCheckpoint) -> Result<PendingCheckpoint> {
    let unread = || Error::new(ErrorKind::WrongState, "the store did not take all of it");
    Error::catch(|| store(&mut pending))
        .and_then(|()| pending.is_handed_out.then_some(()).ok_or_else(unread))
        // Others may be waiting to send it more.
        .inspect_err(|error| pending.collector.fail(error.clone()))
        .map(|()| pending)
}

impl Drop for StoreThread {
    fn drop(&mut self) {
        self.order(Order::End);
        if self.wait_for_return().is_ok() {
            // Its failure is the job's, by way of their group.
            let _ = self.task.join(Duration::MAX);
        } else {
            // Nobody is left to hear of it when the store comes back.
            self.desk().orders.retain(|order| matches!(order, Order::End));
        }
    }
}
