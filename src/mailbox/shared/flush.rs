//! Waiting until everything posted so far has run. A flush is no mail, so it needs no room.
//!
//! Flushers draw numbers. The owner notes the highest number and each ring's tail, and answers
//! that number once no mail from before those tails is waiting or running.

use std::time::Duration;

use super::control::{Control, request};
use crate::os::Deadline;
use crate::sync::{AtomicU64, Ordering};
use crate::wait::{Broadcast, give_way};
use crate::{ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Flushes {
    pub(crate) asked: AtomicU64,
    pub(crate) done: AtomicU64,
    pub(crate) answered: Broadcast,
}

impl Control {
    /// Waits until every mail posted before this call, in any class, has run.
    ///
    /// # Errors
    /// `TimedOut`; `Closed` if the mailbox closes first; `WrongThread` on the owner thread;
    /// `Cancelled` and `Deadlock` as for a [`Sender`](crate::mailbox::Sender).
    pub fn flush(&self, timeout: Duration) -> Result<()> {
        self.0.refuse_owner()?;
        let (number, answered) = (self.ask_for_flush(), &self.0.flushes.answered.threads);
        let look = || self.outcome_of_flush(number);
        answered.wait_for(Some(self.party().into()), Deadline::after(timeout), look)?
    }

    /// The same as a future, which covers the mail posted before this call. The owner may await it.
    pub fn flush_async(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let (control, number) = (self.clone(), self.ask_for_flush());
        async move {
            give_way().await;
            control.0.flushes.answered.until(|| control.outcome_of_flush(number)).await?
        }
    }

    fn ask_for_flush(&self) -> u64 {
        // Ordering: pairs with `Flusher::answer`, so the owner sees the earlier posts.
        let number = self.0.flushes.asked.fetch_add(1, Ordering::Release) + 1;
        self.0.request(request::WAITING);
        number
    }

    fn outcome_of_flush(&self, number: u64) -> Option<Result<()>> {
        let closed = self.0.is_emptied();
        // Ordering: pairs with `Flusher::complete`, so the caller sees what the mail did.
        if self.0.flushes.done.load(Ordering::Acquire) >= number {
            return Some(Ok(()));
        }
        closed.then(|| Err(ErrorKind::Closed.into()))
    }
}
