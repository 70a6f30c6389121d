//! What an inlet's pushers share with its task: a lock-free ring of pushes, bounded by their
//! number and by their bytes.
//!
//! A push is *admitted* by one update of a word that holds both totals and the end of input. It
//! then fills its place in its own time, and the task reads past it meanwhile.
//!
//! The task shrinks the queue by *withholding* places, which count in that word as pushes do.

use std::time::Duration;

use super::allowance::DrainAllowance;
use super::meter::{Gauge, Usage};
use super::wake_request::WakeRequest;
use crate::metrics::Level;
use crate::os::Deadline;
use crate::ring::mpsc;
use crate::stream::control::TaskHandle;
use crate::stream::record::{Data, Mark};
use crate::sync::{Arc, AtomicBool, AtomicU64, OnceLock, Ordering};
use crate::wait::{Hold, Intake, Line, Party, WaitingRoom, spin_until};
use crate::{ErrorKind, Result};

/// The parts of [`Load::word`]: the bytes, above them the pushes, and whether it is closed.
const ONE_PUSH: u64 = 1 << 46;
const CLOSED: u64 = 1 << 63;
/// A push's tag is the bytes that it is charged, with this bit if its push has failed.
const FAILED: u32 = 1 << 31;
/// The pushes that an inlet may hold however slow its task is.
const LEAST_ALLOWANCE: usize = if cfg!(corepost_loom) { 1 } else { 16 };

/// One record, or else marks.
pub struct Pushed<T: ?Sized + Data> {
    pub record: T::Batch,
    pub timestamp: i64,
    pub key_hash: i32,
    pub position: Option<u64>,
    /// The first is the next to be read.
    pub marks: [Option<Mark>; 2],
}

impl<T: ?Sized + Data> Default for Pushed<T> {
    fn default() -> Self {
        let record = T::Batch::default();
        Self { record, timestamp: 0, key_hash: 0, position: None, marks: [None; 2] }
    }
}

/// A queue for `capacity` pushes, or for as many as first reach `bytes` (at most 1 GiB) together.
pub fn queue<T: ?Sized + Data>(
    capacity: usize,
    bytes: usize,
    drain_time: Duration,
) -> Result<QueueReader<T>> {
    let allowance = DrainAllowance::new(LEAST_ALLOWANCE, capacity, drain_time);
    let withheld = (capacity - allowance.current()) as u64;
    let (pushes, consumer) = mpsc::ring(capacity + 1)?;
    let bytes_to_keep = (2 * bytes / capacity).max(256);
    let (word, capacity, bytes) =
        (AtomicU64::new(withheld * ONE_PUSH), capacity as u64, bytes as u64);
    let load =
        Load { word, withheld: Level::default(), is_starved: Level::default(), capacity, bytes };
    load.withheld.set(withheld);
    let queue = Queue {
        pushes,
        load: load.into(),
        is_abandoned: AtomicBool::new(false),
        capacity,
        bytes,
        task: OnceLock::new(),
        wants_data: WakeRequest::new(),
        room: WaitingRoom::new(),
    };
    Ok(QueueReader {
        queue: Arc::new(queue),
        consumer,
        line: Line::EMPTY,
        allowance,
        withheld,
        is_shrinking: false,
        uncounted: 0,
        bytes_to_keep,
    })
}

/// How full a queue is. The metrics keep this after the queue has gone.
struct Load {
    /// What has been admitted and not yet received, and the places withheld.
    word: AtomicU64,
    /// Copies for the metrics.
    withheld: Level,
    /// 1 while the task finds it empty.
    is_starved: Level,
    capacity: u64,
    bytes: u64,
}

impl Load {
    #[inline(always)]
    fn free_places(&self, load: u64) -> u64 {
        if load % ONE_PUSH < self.bytes { self.capacity.saturating_sub(load / ONE_PUSH) } else { 0 }
    }
}

struct Reader {
    task: TaskHandle,
    load: std::sync::Arc<Load>,
}

impl Intake for Reader {
    fn reader(&self) -> &std::sync::Arc<Party> {
        self.task.control().party()
    }

    fn records_read(&self) -> u64 {
        self.task.counters().records_in
    }

    fn has_room(&self, _: u64) -> bool {
        // Ordering: the task's note or hold has published the room that it has given back.
        let load = self.load.word.load(Ordering::Relaxed);
        load & CLOSED != 0 || self.load.free_places(load) > 0
    }

    fn is_starved(&self) -> bool {
        let is_starved = self.load.is_starved.get() != 0;
        // Ordering: pairs with the fence in `QueueReader::receive`, so that its room is seen too.
        std::sync::atomic::fence(Ordering::Acquire);
        is_starved
    }
}

impl Gauge for Load {
    fn read(&self) -> [Usage; 2] {
        // Ordering: it is only shown.
        let (load, withheld) = (self.word.load(Ordering::Relaxed) & !CLOSED, self.withheld.get());
        let pushes = (load / ONE_PUSH).saturating_sub(withheld);
        [
            Usage { used: pushes, limit: self.capacity - withheld },
            Usage { used: load % ONE_PUSH, limit: self.bytes },
        ]
    }
}

pub struct Queue<T: ?Sized + Data> {
    pushes: mpsc::Producer<Pushed<T>>,
    load: std::sync::Arc<Load>,
    is_abandoned: AtomicBool,
    capacity: u64,
    bytes: u64,
    /// Set before the first attempt to receive.
    task: OnceLock<std::sync::Arc<Reader>>,
    wants_data: WakeRequest,
    room: WaitingRoom,
}

impl<T: ?Sized + Data> Queue<T> {
    /// Waits up to `timeout` for room for a push that will weigh at least `weight`. The caller wakes
    /// the task once it has done with the push.
    #[inline(always)]
    pub fn admit(&self, weight: usize, timeout: Duration) -> Result<Admitted<'_, T>, ErrorKind> {
        let charge = self.charge_for(weight);
        if self.try_admit(charge) != Some(Ok(())) {
            self.admit_slowly(charge, timeout)?;
        }
        let filling = self.pushes.claim().expect("an admitted push has room");
        Ok(Admitted { queue: self, filling: Some(filling), charge })
    }

    #[inline(always)]
    fn try_admit(&self, charge: u64) -> Option<Result<(), ErrorKind>> {
        let has_room = |load| load % ONE_PUSH < self.bytes && load / ONE_PUSH < self.capacity;
        let add = |load| has_room(load).then(|| load + ONE_PUSH + charge);
        // Ordering: pairs with `QueueReader::give_back`, so the ring has room for every push admitted.
        match self.load.word.fetch_update(Ordering::Acquire, Ordering::Relaxed, add) {
            Ok(_) => Some(Ok(())),
            Err(load) => (load & CLOSED != 0).then_some(Err(ErrorKind::Closed)),
        }
    }

    #[cold]
    #[inline(never)]
    fn admit_slowly(&self, charge: u64, timeout: Duration) -> Result<(), ErrorKind> {
        let attempt = || self.try_admit(charge);
        match attempt() {
            Some(admitted) => admitted,
            None if timeout.is_zero() => Err(ErrorKind::Full),
            None if self.task.get().is_some_and(|it| it.task.is_own_thread()) => {
                Err(ErrorKind::WrongThread)
            }
            None => {
                // It may not have heard of the earlier records of a push of many.
                self.wake_task();
                let deadline = Deadline::after(timeout);
                // Spinning behind other waiters would take their room.
                let spun = self.room.is_empty().then(|| spin_until(deadline, attempt)).flatten();
                spun.map_or_else(|| self.wait(deadline, attempt), Ok)?
            }
        }
    }

    /// Waits in line. The wait can be part of a deadlock from the moment that the task starts.
    fn wait<R>(&self, deadline: Deadline, attempt: impl Fn() -> Option<R>) -> Result<R, ErrorKind> {
        let has_started = || self.task.get().map(|_| None);
        if self.task.get().is_none()
            && let Some(admitted) = self.room.wait(
                None,
                deadline,
                || attempt().map(Some).or_else(has_started),
                || (),
            )?
        {
            return Ok(admitted);
        }
        let hold = self.task.get().map(|it| Hold { intake: it.clone(), taken: 0, is_firm: true });
        self.room.wait(hold.as_ref().map(Into::into), deadline, attempt, || ())
    }

    /// No push need count for more than the limit, which keeps the sum within its bits.
    fn charge_for(&self, weight: usize) -> u64 {
        self.bytes.min(weight as u64)
    }

    /// Refuses pushes from now on, those blocked included.
    pub fn close(&self) {
        // Ordering: admissions are writes to the same word, so each falls before this or fails.
        self.load.word.fetch_or(CLOSED, Ordering::Relaxed);
        self.room.wake_all();
        self.wake_task();
    }

    /// The last pusher has failed. Unless the input has ended already, that cancels the task.
    pub fn abandon(&self) {
        // Ordering: the first carries no data, and the fence in `wake_task` publishes the second.
        self.is_abandoned
            .store(self.load.word.load(Ordering::Relaxed) & CLOSED == 0, Ordering::Relaxed);
        self.wake_task();
    }

    #[inline(always)]
    pub fn wake_task(&self) {
        if self.wants_data.take() {
            self.resume_task();
        }
    }

    #[inline(never)]
    fn resume_task(&self) {
        self.task.get().expect("the task is named before it asks").task.control().resume();
    }
}

/// An admitted push. Dropping it unsent gives its room back by way of the task.
pub struct Admitted<'a, T: ?Sized + Data> {
    queue: &'a Queue<T>,
    /// Absent once it is sent.
    filling: Option<mpsc::Filling<'a, Pushed<T>>>,
    charge: u64,
}

impl<T: ?Sized + Data> Admitted<'_, T> {
    #[inline(always)]
    pub fn place(&mut self) -> &mut Pushed<T> {
        self.filling.as_mut().expect("it has not been sent").value()
    }

    /// Hands it to the task, with the `weight` that it has turned out to have.
    #[inline(always)]
    pub fn send(mut self, weight: usize) {
        let unforeseen = self.queue.charge_for(weight).saturating_sub(self.charge);
        if unforeseen > 0 {
            // Ordering: the push is published after this, and only then is the charge taken off.
            self.queue.load.word.fetch_add(unforeseen, Ordering::Relaxed);
        }
        self.filling.take().expect("it is sent once").publish((self.charge + unforeseen) as u32);
        std::mem::forget(self);
    }
}

impl<T: ?Sized + Data> Drop for Admitted<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(filling) = self.filling.take() {
            filling.publish(self.charge as u32 | FAILED);
            self.queue.wake_task();
        }
    }
}

/// The task's end.
pub struct QueueReader<T: ?Sized + Data> {
    pub queue: Arc<Queue<T>>,
    consumer: mpsc::Consumer<Pushed<T>>,
    line: Line,
    allowance: DrainAllowance,
    withheld: u64,
    /// Whether the place of the last push taken was withheld.
    is_shrinking: bool,
    /// The pushes taken that have yet to add to the allowance.
    uncounted: usize,
    /// The most memory that a place keeps for its next push.
    bytes_to_keep: usize,
}

impl<T: ?Sized + Data> QueueReader<T> {
    /// The push that is being read.
    #[inline(always)]
    pub fn in_hand(&mut self) -> Option<&mut Pushed<T>> {
        self.consumer.in_hand()
    }

    /// Empties the push in hand, if there is one, and frees its place in the ring.
    #[inline(always)]
    pub fn let_go(&mut self) {
        if let Some(push) = self.consumer.in_hand() {
            T::trim(&mut push.record, self.bytes_to_keep);
            T::clear(&mut push.record);
            self.consumer.let_go();
        }
    }

    /// Lets go, and takes the oldest push that has been sent in hand. That counts as room at once.
    #[inline(always)]
    pub fn take(&mut self) -> bool {
        loop {
            self.let_go();
            let Some(tag) = self.consumer.take() else { return false };
            let bytes = u64::from(tag & !FAILED);
            if self.allowance.is_fixed() {
                self.give_back(1, bytes);
            } else {
                self.give_back_by_allowance(bytes);
            }
            if tag & FAILED == 0 {
                return true;
            }
        }
    }

    #[inline(never)]
    fn give_back_by_allowance(&mut self, bytes: u64) {
        self.count_push();
        let (usable, was_shrinking) = (self.queue.capacity - self.withheld, self.is_shrinking);
        self.withheld += 1;
        let load = self.give_back_spare(bytes);
        // While it shrinks it stays full, whether or not anyone pushes.
        if load / ONE_PUSH == self.queue.capacity && !was_shrinking {
            self.allowance.use_up(usable as usize);
        }
    }

    fn count_push(&mut self) {
        self.uncounted += 1;
        // Reading the clock for every push would slow a fast task.
        if self.uncounted > self.allowance.current() / 8 {
            self.allowance.earn(std::mem::take(&mut self.uncounted));
        }
    }

    /// The places withheld that the allowance covers. That is never 0, so an empty queue has room.
    fn spare_places(&self) -> u64 {
        self.withheld.saturating_sub(self.queue.capacity - self.allowance.current() as u64)
    }

    /// Gives the pushers the spare places and so many bytes, and returns the load before that.
    fn give_back_spare(&mut self, bytes: u64) -> u64 {
        let places = self.spare_places();
        (self.withheld, self.is_shrinking) = (self.withheld - places, places == 0);
        self.queue.load.withheld.set(self.withheld);
        self.give_back(places, bytes)
    }

    #[inline(always)]
    fn give_back(&mut self, places: u64, bytes: u64) -> u64 {
        // Ordering: pairs with `Queue::try_admit`.
        let load = self.queue.load.word.fetch_sub(places * ONE_PUSH + bytes, Ordering::Release);
        // With no place given back, the bytes may still be what a pusher waits for.
        self.call_pushers(places.max(1));
        load
    }

    #[inline(always)]
    fn call_pushers(&mut self, returned: u64) {
        let queue = &*self.queue;
        // Ordering: a stale load has this thread's own changes, and so shows no less room.
        let free = || queue.load.free_places(queue.load.word.load(Ordering::Relaxed));
        self.line.call(&queue.room, returned, free);
    }

    /// Names the task to resume, before the first attempt to receive.
    pub fn open(&mut self, task: &TaskHandle) {
        let reader = || Reader { task: task.clone(), load: self.queue.load.clone() }.into();
        self.queue.task.get_or_init(reader);
        self.queue.room.wake_all();
    }

    /// As [`take`](Self::take). If there is nothing, the task is resumed when that may change.
    pub fn receive(&mut self) -> bool {
        let received = self.take() || {
            self.allowance.go_on(true);
            if self.spare_places() > 0 {
                self.give_back_spare(0);
            }
            self.queue.wants_data.ask();
            self.take()
        };
        if self.queue.load.is_starved.get() == u64::from(received) {
            // Ordering: pairs with the fence in `Reader::is_starved`.
            std::sync::atomic::fence(Ordering::Release);
            self.queue.load.is_starved.set((!received).into());
        }
        received
    }

    pub fn gauge(&self) -> std::sync::Arc<dyn Gauge> {
        self.queue.load.clone()
    }

    pub fn has_ended(&mut self) -> bool {
        // Ordering: neither carries data, and the fence in `ask` has made them fresh.
        if self.queue.is_abandoned.load(Ordering::Relaxed) {
            self.queue.task.get().expect("it has been opened").task.control().close();
            return false;
        }
        self.queue.load.word.load(Ordering::Relaxed) == CLOSED + self.withheld * ONE_PUSH
    }

    pub fn serve_blocked_pushers(&mut self) -> Option<Duration> {
        self.call_pushers(0);
        self.line.next_call()
    }

    /// A push has at most two marks.
    pub fn backlog(&self) -> u64 {
        // Ordering: the coordinator's lock orders the pushes that matter before this.
        let places = (self.queue.load.word.load(Ordering::Relaxed) & !CLOSED) / ONE_PUSH;
        2 * (places - self.withheld + u64::from(self.consumer.has_one_in_hand()))
    }
}

impl<T: ?Sized + Data> Drop for QueueReader<T> {
    /// Releases the unread records now, as the pushers' handles may live much longer.
    fn drop(&mut self) {
        self.queue.close();
        self.bytes_to_keep = 0;
        self.let_go();
        while self.consumer.take().is_some() {
            self.let_go();
        }
    }
}
