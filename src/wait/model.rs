//! The pieces of waiting on their own, which a model can search with no bound.

use std::sync::Arc;
use std::time::Duration;

use super::seats::Seats;
use super::{Broadcast, Line, Party, Wait, WaitingRoom, deadlock};
use crate::os::Deadline;
use crate::sync::{Ordering, fence};

/// A line for room. What counts as room is the model's business.
#[derive(Default)]
pub struct ModelRoom(WaitingRoom);

impl ModelRoom {
    /// Says whether it has found room in time.
    pub fn wait(&self, timeout: Duration, has_room: impl Fn() -> bool) -> bool {
        self.0.wait(None, Deadline::after(timeout), || has_room().then_some(()), || ()).is_ok()
    }

    /// The same as a future.
    pub async fn until(&self, has_room: impl Fn() -> bool) {
        self.0.until(1, || has_room().then_some(()), || ()).await.expect("there is a node");
    }

    /// The owner has given one place back, which stays unclaimed.
    pub fn offer(&self) {
        let mut line = Line::EMPTY;
        [1, 0].into_iter().for_each(|returned| line.call(&self.0, returned, || 1));
    }

    /// Says whether the owner has found a waiter to call.
    pub fn call_one(&self) -> bool {
        { Line::EMPTY }.call_one(&self.0).is_some()
    }

    /// The queue has been closed.
    pub fn wake_all(&self) {
        self.0.wake_all();
    }
}

/// News for every future that waits.
#[derive(Default)]
pub struct ModelBroadcast(Broadcast);

impl ModelBroadcast {
    /// Waits for the news.
    pub async fn until(&self, has_come: impl Fn() -> bool) {
        self.0.until(|| has_come().then_some(())).await.expect("there is a node");
    }

    /// It has come.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// The places of waiters and of their notes.
#[derive(Default)]
pub struct ModelSeats<T: Default>(Seats<T>);

impl<T: Default> ModelSeats<T> {
    /// Takes a seat for as long as `body` runs.
    pub fn sit<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        body(&self.0.take().expect("there is a seat"))
    }
}

/// A mailbox, as the search for deadlock sees it.
#[derive(Default)]
pub struct ModelParty(Arc<Party>);

/// A wait for one of those, up to its sleep.
pub struct ModelWait<'a>(Wait<'a>);

impl ModelParty {
    /// This thread owns it from now on.
    pub fn adopt(&self) {
        self.0.owner.take_over();
        deadlock::on_adopt();
    }

    /// Nobody does.
    pub fn disown(&self) {
        self.0.owner.release();
        deadlock::on_disown();
    }

    /// This thread, which has owned a mailbox, arms the event with this number.
    pub fn wait(&self, event: usize) -> ModelWait<'_> {
        let wait = Wait::begin((&self.0).into(), event).expect("there is a note");
        wait.prepare();
        // Ordering: as in `Event::arm`.
        fence(Ordering::SeqCst);
        ModelWait(wait)
    }
}

impl ModelWait<'_> {
    /// Whether it fails, as part of a circle, where it would sleep.
    pub fn fails(&self) -> bool {
        self.0.fall_asleep().is_err()
    }

    /// Ends the waits on the event with this number.
    pub fn wake(event: usize) {
        deadlock::on_wake(event);
    }
}
