//! Threads and futures that wait for room in a class, an inlet or a feed, in order of arrival.
//!
//! A waiter takes a *node*, joins the line and sleeps on its node's event. The owner *calls* one
//! waiter for each place that comes free. A call promises no room, as a waiter may stall: room that
//! stays unclaimed calls the next ones, and a waiter that finds its room taken goes back to the
//! front. Nothing here takes a lock.

use std::sync::atomic::AtomicU32 as PlainU32;
use std::time::Duration;

use super::deadlock::Awaited;
use super::event::Event;
use super::seats::{Seat, Seats};
use crate::ErrorKind;
use crate::os::{Deadline, try_box};
use crate::sync::unreported::{AtomicU8, AtomicU32};
use crate::sync::{OnceLock, Ordering, SPINS, Witness, fence};

/// How long called waiters get to claim their room. A model must not depend on the time.
const TIME_TO_ANSWER: Duration = Duration::from_millis(if SPINS { 1 } else { 0 });

/// The number of no node.
const NOBODY: u32 = u32::MAX;

/// The values of [`WaitNode::state`]. A node that was left stays in line, and its next waiter inherits
/// that place, so timeouts cannot make the line grow.
const OUT_OF_LINE: u8 = 0;
const WAITING: u8 = 1;
const LEFT: u8 = 2;

#[derive(Default)]
struct WaitNode {
    state: AtomicU8,
    /// The node after this one, in whichever list holds it.
    next: AtomicU32,
    /// Shows a model that the waiter and the owner take turns with `next`.
    link: Witness,
    /// How many places its waiter wants. It is a hint, which orders nothing.
    places: PlainU32,
    called: Event,
}

/// What the waiters share with the owner.
pub(crate) struct WaitingRoom {
    /// A hint, which orders nothing.
    waiters: PlainU32,
    /// The nodes that have joined the line since the owner last looked, newest first.
    newcomers: AtomicU32,
    /// The same for those that were called and found no room.
    returning: AtomicU32,
    nodes: Seats<WaitNode>,
}

impl Default for WaitingRoom {
    fn default() -> Self {
        Self {
            waiters: PlainU32::new(0),
            newcomers: AtomicU32::new(NOBODY),
            returning: AtomicU32::new(NOBODY),
            nodes: Seats::default(),
        }
    }
}

impl WaitingRoom {
    /// Whether nobody seems to be waiting. A wrong answer only moves a call in time.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.waiters.load(Ordering::Relaxed) == 0
    }

    /// The opposite, for certain: anyone who is not yet waiting will see the room that has come back.
    #[cfg(feature = "stream")]
    #[inline(always)]
    pub(crate) fn has_waiters_now(&self) -> bool {
        // Ordering: pairs with the fence before a waiter's sleep, as in `Line::call`.
        fence(Ordering::SeqCst);
        !self.is_empty()
    }

    /// Waits in line until `claim` gives something. It calls `tell_owner` whenever it has joined.
    ///
    /// # Errors
    /// Those of [`Event::wait_for`]; `OutOfMemory` if there is no node.
    pub(crate) fn wait<T>(
        &self,
        owner: Option<Awaited<'_>>,
        deadline: Deadline,
        mut claim: impl FnMut() -> Option<T>,
        tell_owner: impl Fn(),
    ) -> Result<T, ErrorKind> {
        let waiter = self.take_node(1)?;
        let mut list = &self.newcomers;
        let ending = loop {
            waiter.join(list);
            tell_owner();
            let look = || waiter.look(&mut claim);
            match waiter.node.called.sleep_for(owner, deadline, look) {
                Ok(Some(claimed)) => return Ok(claimed),
                Ok(None) => list = &self.returning,
                Err(kind) => break kind,
            }
        };
        // A call that came just before it left must not go to waste.
        drop(waiter);
        claim().ok_or(ending)
    }

    /// The same as a future. If that is dropped after a call, the room calls the next in line.
    pub(crate) async fn until<T>(
        &self,
        places: u32,
        mut claim: impl FnMut() -> Option<T>,
        tell_owner: impl Fn(),
    ) -> Result<T, ErrorKind> {
        let waiter = self.take_node(places)?;
        let mut list = &self.newcomers;
        loop {
            waiter.join(list);
            tell_owner();
            match waiter.node.called.until(|| waiter.look(&mut claim)).await {
                Some(claimed) => return Ok(claimed),
                None => list = &self.returning,
            }
        }
    }

    /// Has every waiter look again, after the queue has been closed.
    pub(crate) fn wake_all(&self) {
        // Ordering: pairs with the fence before a waiter's sleep, so either that waiter sees the
        // close or this sees its node.
        fence(Ordering::SeqCst);
        self.nodes.taken().for_each(|node| node.called.notify_all());
    }

    /// Calls all that are in line, at no cost for those called before. Any thread may, if the room
    /// has no [`Line`].
    pub(crate) fn call_all(&self) {
        let mut line = Line::EMPTY;
        line.put_in_front(self, &self.newcomers);
        line.put_in_front(self, &self.returning);
        while line.front != NOBODY {
            line.call_front(self);
        }
    }

    fn take_node(&self, places: u32) -> Result<Waiter<'_>, ErrorKind> {
        let node = self.nodes.take()?;
        node.places.store(places.max(1), Ordering::Relaxed);
        self.waiters.fetch_add(1, Ordering::Relaxed);
        Ok(Waiter { room: self, node })
    }
}

/// A room that is made for the first future that has to wait in it.
#[derive(Default)]
pub(crate) struct LazyRoom(OnceLock<Box<WaitingRoom>>);

impl LazyRoom {
    /// After a fence, which pairs with that of a future's wait: either that future sees the news, or
    /// this sees the room.
    #[inline]
    pub(crate) fn get(&self) -> Option<&WaitingRoom> {
        self.0.get().map(|room| &**room)
    }

    /// Waits until `look` finds something. The error is `OutOfMemory`.
    pub(crate) async fn until<T>(
        &self,
        places: u32,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, ErrorKind> {
        if let Some(found) = look() {
            return Ok(found);
        }
        let room = match self.0.get() {
            Some(room) => room,
            None => {
                let room = try_box(WaitingRoom::default()).map_err(|refused| refused.kind)?;
                self.0.get_or_init(|| room)
            }
        };
        room.until(places, look, || ()).await
    }
}

/// Holds a node, and leaves it when dropped.
struct Waiter<'a> {
    room: &'a WaitingRoom,
    node: Seat<'a, WaitNode>,
}

impl Waiter<'_> {
    fn join(&self, list: &AtomicU32) {
        let node = &self.node;
        // Ordering: pairs with `Line::call_front`, so the owner has read `next`.
        if node.state.swap(WAITING, Ordering::Acquire) == OUT_OF_LINE {
            let link = |next| {
                // Ordering: published by the update.
                node.next.store(next, Ordering::Relaxed);
                node.link.touch();
                Some(node.number)
            };
            // Ordering: pairs with `Line::put_in_front`.
            let _ = list.fetch_update(Ordering::Release, Ordering::Relaxed, link);
        }
    }

    /// `Some(None)` if it has been called, and finds no room.
    fn look<T>(&self, claim: impl FnOnce() -> Option<T>) -> Option<Option<T>> {
        // Ordering: if the room that it was called for is not yet visible, it joins again, and the
        // fence before its sleep makes it so.
        let was_called = self.node.state.load(Ordering::Relaxed) == OUT_OF_LINE;
        claim().map(Some).or(was_called.then_some(None))
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let state = &self.node.state;
        // Ordering: a failure pairs with `Line::call_front`, so a last claim sees the room.
        let _ = state.compare_exchange(WAITING, LEFT, Ordering::Relaxed, Ordering::Acquire);
        self.room.waiters.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The owner's end of the line.
pub(crate) struct Line {
    front: u32,
    /// When to call further waiters, if some were left in line.
    call_again: Option<Deadline>,
}

impl Line {
    pub(crate) const EMPTY: Self = Self { front: NOBODY, call_again: None };

    /// How long until [`call`](Self::call) must come again even if no more room is returned.
    #[inline]
    pub(crate) fn next_call(&self) -> Option<Duration> {
        self.call_again.map(Deadline::remaining)
    }

    /// Calls a waiter for each of the `returned` places that is still free. If earlier calls are
    /// overdue, it calls one for every free place.
    #[inline]
    pub(crate) fn call(&mut self, room: &WaitingRoom, returned: u64, free: impl FnOnce() -> u64) {
        let is_overdue = self.call_again.is_some_and(Deadline::passed);
        if returned == 0 && !is_overdue {
            return;
        }
        // Ordering: pairs with the fence before a waiter's sleep, so either that waiter sees the
        // room or this sees it in line.
        fence(Ordering::SeqCst);
        self.call_again = None;
        if self.has_nodes(room) {
            self.call_many(room, if is_overdue { u64::MAX } else { returned }, free());
        }
    }

    /// Whether [`call`](Self::call) may have something to do although no room has come back.
    #[inline(always)]
    pub(crate) fn is_calling(&self) -> bool {
        self.call_again.is_some()
    }

    #[cold]
    fn call_many(&mut self, room: &WaitingRoom, wanted: u64, free: u64) {
        let mut left = wanted.min(free);
        while left > 0 {
            let Some(places) = self.call_one(room) else { return };
            left = left.saturating_sub(places.into());
        }
        if free > 0 && self.has_nodes(room) {
            self.call_again = Some(Deadline::after(TIME_TO_ANSWER));
        }
    }

    #[inline]
    fn has_nodes(&self, room: &WaitingRoom) -> bool {
        // Ordering: `put_in_front` acquires.
        let has_any = |list: &AtomicU32| list.load(Ordering::Relaxed) != NOBODY;
        self.front != NOBODY || has_any(&room.newcomers) || has_any(&room.returning)
    }

    /// Wakes the first waiter in line, if there is one, and returns how many places it wants.
    pub(super) fn call_one(&mut self, room: &WaitingRoom) -> Option<u32> {
        self.put_in_front(room, &room.returning);
        loop {
            if self.front == NOBODY {
                self.put_in_front(room, &room.newcomers);
            }
            if self.front == NOBODY {
                return None;
            }
            if let Some(places) = self.call_front(room) {
                return Some(places);
            }
        }
    }

    /// The same for the node at the front, whose waiter may have left.
    fn call_front(&mut self, room: &WaitingRoom) -> Option<u32> {
        let node = room.nodes.get(self.front);
        // Ordering: this thread's own write.
        self.front = node.next.load(Ordering::Relaxed);
        node.link.touch();
        let places = node.places.load(Ordering::Relaxed);
        // Ordering: pairs with `Waiter::join` and `Waiter::drop`.
        let is_waiting = node.state.swap(OUT_OF_LINE, Ordering::Release) == WAITING;
        is_waiting.then(|| node.called.notify_all()).map(|()| places)
    }

    /// Moves the nodes of `list` to the front of the line, oldest first.
    fn put_in_front(&mut self, room: &WaitingRoom, list: &AtomicU32) {
        // Ordering: pairs with `Waiter::join`.
        let mut number = list.swap(NOBODY, Ordering::Acquire);
        while number != NOBODY {
            let older = &room.nodes.get(number).next;
            // Ordering: acquired above, and the node is this thread's until it is called.
            let next = older.load(Ordering::Relaxed);
            older.store(std::mem::replace(&mut self.front, number), Ordering::Relaxed);
            number = next;
        }
    }
}
