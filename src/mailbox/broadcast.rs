//! An event for any number of threads and futures at once.

use super::Event;
use super::seats::Seats;
use crate::ErrorKind;
use crate::os::try_box;
use crate::sync::OnceLock;

#[derive(Default)]
pub(super) struct Broadcast {
    /// Threads share one event.
    pub(super) threads: Event,
    /// An event holds one waker, so each future takes its own.
    futures: OnceLock<Box<Seats<Event>>>,
}

impl Broadcast {
    #[inline]
    pub(super) fn notify_all(&self) {
        // Its fence pairs with that of a future's wait too, so either that future sees the news or
        // this sees its seat.
        self.threads.notify_all();
        if let Some(futures) = self.futures.get() {
            futures.taken().for_each(Event::notify_all);
        }
    }

    /// Waits, as a future, until `look` finds something. The error is `OutOfMemory`.
    pub(super) async fn until<T>(
        &self,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, ErrorKind> {
        if let Some(found) = look() {
            return Ok(found);
        }
        let futures = match self.futures.get() {
            Some(futures) => futures,
            None => {
                let futures = try_box(Seats::default()).map_err(|refused| refused.kind)?;
                self.futures.get_or_init(|| futures)
            }
        };
        Ok(futures.take()?.until(look).await)
    }
}
