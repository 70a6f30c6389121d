//! An event for any number of threads and futures at once.

use super::event::Event;
use super::room::{LazyRoom, WaitingRoom};
use crate::ErrorKind;

/// For news that ends every wait. Where only some can go on, a [`Line`](super::Line) calls those.
#[derive(Default)]
pub(crate) struct Broadcast {
    /// Threads share one event.
    pub(crate) threads: Event,
    /// An event holds one waker, so each future takes its own.
    futures: LazyRoom,
}

impl Broadcast {
    #[inline]
    pub(crate) fn notify_all(&self) {
        // Its fence pairs with that of a future's wait too, so either that future sees the news or
        // this finds it in line.
        self.threads.notify_all();
        self.futures.get().map(WaitingRoom::call_all);
    }

    /// Waits, as a future, until `look` finds something. The error is `OutOfMemory`.
    pub(crate) async fn until<T>(&self, look: impl FnMut() -> Option<T>) -> Result<T, ErrorKind> {
        self.futures.until(1, look).await
    }
}
