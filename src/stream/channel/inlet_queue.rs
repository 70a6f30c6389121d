//! What an inlet's pushers share with its task: a lock-free ring of pushes, bounded by their
//! number and by their bytes.
//!
//! A push is *admitted* by one update of a word that holds both totals and the end of input. It
//! then fills its place in its own time, and the task reads past it meanwhile.

use std::time::Duration;

use super::allowance::DrainAllowance;
use super::meter::{Gauge, Usage};
use super::pushed::{self, FAILED, Pushed, RECORD};
use super::wake_request::WakeRequest;
use crate::metrics::Level;
use crate::os::Deadline;
use crate::ring::mpsc::{self, Load, Note};
use crate::stream::control::TaskHandle;
use crate::stream::record::Data;
use crate::sync::{Arc, AtomicBool, OnceLock, Ordering, SPINS};
use crate::wait::{Hold, Intake, Line, Party, WaitingRoom, spin_until};
use crate::{ErrorKind, Result};

/// The pushes that an inlet may hold however slow its task is.
const LEAST_ALLOWANCE: usize = if cfg!(corepost_loom) { 1 } else { 16 };

/// A queue for `capacity` pushes, or for as many as first reach `bytes` (at most 1 GiB) together.
pub fn queue<T: ?Sized + Data>(
    capacity: usize,
    bytes: usize,
    drain_time: Duration,
) -> Result<QueueReader<T>> {
    let allowance = DrainAllowance::new(LEAST_ALLOWANCE, capacity, drain_time);
    let (pushes, consumer) = mpsc::ring(capacity, bytes, capacity - allowance.current())?;
    let (load, withheld, is_starved) = (pushes.load().clone(), Level::default(), Level::default());
    withheld.set(consumer.withheld());
    let queue = Queue {
        pushes,
        is_abandoned: AtomicBool::new(false),
        task: OnceLock::new(),
        room: WaitingRoom::default(),
        wants_data: WakeRequest::default(),
    };
    Ok(QueueReader {
        queue: Arc::new(queue),
        consumer,
        shown: Shown { load, withheld, is_starved }.into(),
        line: Line::EMPTY,
        unannounced: 0,
        allowance,
        is_shrinking: false,
        uncounted: 0,
        bytes_to_keep: (2 * bytes / capacity).max(256),
    })
}

/// How full a queue is. The metrics keep this after the queue has gone.
struct Shown {
    load: std::sync::Arc<Load>,
    withheld: Level,
    /// 1 while the task finds it empty.
    is_starved: Level,
}

struct Reader {
    task: TaskHandle,
    shown: std::sync::Arc<Shown>,
}

impl Intake for Reader {
    fn reader(&self) -> &std::sync::Arc<Party> {
        self.task.control().party()
    }

    fn records_read(&self) -> u64 {
        self.task.counters().records_in
    }

    fn has_room(&self, _: u64) -> bool {
        // The task's note or hold has published the room that it has given back.
        let fill = self.shown.load.fill();
        fill.is_closed() || self.shown.load.free_places(fill) > 0
    }

    fn is_starved(&self) -> bool {
        let is_starved = self.shown.is_starved.get() != 0;
        // Ordering: pairs with the fence in `QueueReader::receive`, so that its room is seen too.
        std::sync::atomic::fence(Ordering::Acquire);
        is_starved
    }
}

impl Gauge for Shown {
    fn read(&self) -> [Usage; 2] {
        let (fill, withheld, capacity) =
            (self.load.fill(), self.withheld.get(), self.load.capacity);
        let pushes = fill.places().min(capacity).saturating_sub(withheld);
        [
            Usage { used: pushes, limit: capacity - withheld },
            Usage { used: fill.bytes(), limit: self.load.bytes },
        ]
    }
}

pub struct Queue<T: ?Sized + Data> {
    pub pushes: mpsc::Producer<Pushed<T::Batch>>,
    is_abandoned: AtomicBool,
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
        let filling = match self.pushes.claim(weight) {
            Ok(filling) => filling,
            Err(_) => self.admit_slowly(weight, timeout)?,
        };
        Ok(Admitted { queue: self, filling: Some(filling) })
    }

    #[cold]
    #[inline(never)]
    fn admit_slowly(&self, weight: usize, timeout: Duration) -> Result<Filling<'_, T>, ErrorKind> {
        let attempt = || match self.pushes.claim(weight) {
            Err(ErrorKind::Full) => None,
            admitted => Some(admitted),
        };
        match attempt() {
            Some(admitted) => admitted,
            None if timeout.is_zero() => Err(ErrorKind::Full),
            None if self.task.get().is_some_and(|it| it.task.control().is_owner()) => {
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

    /// Refuses pushes from now on, those blocked included.
    pub fn close(&self) {
        self.pushes.load().close();
        self.room.wake_all();
        self.wake_task();
    }

    /// The last pusher has failed. Unless the input has ended already, that cancels the task.
    pub fn abandon(&self) {
        // Ordering: the fence in `wake_task` publishes it.
        self.is_abandoned.store(!self.pushes.load().fill().is_closed(), Ordering::Relaxed);
        self.wake_task();
    }

    #[inline(always)]
    pub fn wake_task(&self) {
        if self.wants_data.take() {
            self.resume_task();
        }
    }

    #[cold]
    #[inline(never)]
    fn resume_task(&self) {
        self.task.get().expect("the task is named before it asks").task.control().resume();
    }
}

type Filling<'a, T> = mpsc::Filling<'a, Pushed<<T as Data>::Batch>>;

/// An admitted push. Dropping it unsent gives its room back by way of the task.
pub struct Admitted<'a, T: ?Sized + Data> {
    queue: &'a Queue<T>,
    /// Absent once it is sent.
    filling: Option<Filling<'a, T>>,
}

impl<T: ?Sized + Data> Admitted<'_, T> {
    #[inline(always)]
    pub fn place(&mut self) -> (&mut Note, &mut Pushed<T::Batch>) {
        self.filling.as_mut().expect("it has not been sent").contents()
    }

    /// Hands it to the task, with the `weight` that it has turned out to have.
    #[inline(always)]
    pub fn send(mut self, weight: usize) {
        self.filling.take().expect("it is sent once").publish(weight);
    }
}

impl<T: ?Sized + Data> Drop for Admitted<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(mut filling) = self.filling.take() {
            pushed::set_kind(filling.contents().0, FAILED);
            filling.publish(0);
            self.queue.wake_task();
        }
    }
}

/// The task's end.
pub struct QueueReader<T: ?Sized + Data> {
    pub queue: Arc<Queue<T>>,
    consumer: mpsc::Consumer<Pushed<T::Batch>>,
    shown: std::sync::Arc<Shown>,
    line: Line,
    /// The places that have come back since blocked pushers were last called.
    unannounced: u64,
    allowance: DrainAllowance,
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
    pub fn in_hand(&mut self) -> Option<(&Note, &mut Pushed<T::Batch>)> {
        self.consumer.in_hand()
    }

    #[inline(always)]
    pub fn note(&self) -> Option<&Note> {
        self.consumer.note()
    }

    /// Empties the push in hand, if there is one.
    #[inline(always)]
    fn empty(&mut self) {
        if let Some((note, push)) = self.consumer.in_hand()
            && matches!(pushed::kind(note), RECORD | FAILED)
        {
            T::trim(&mut push.record, self.bytes_to_keep);
            T::clear(&mut push.record);
        }
    }

    /// The same, and frees its place in the ring.
    pub fn let_go(&mut self) {
        self.empty();
        self.consumer.let_go();
    }

    /// Lets go, and takes the oldest push that has been sent in hand. That counts as room at once.
    /// [`announce_room`](Self::announce_room) must follow before the task turns to other work.
    #[inline(always)]
    pub fn take(&mut self) -> bool {
        self.empty();
        self.go_on() && !self.has_failed_push() || self.search()
    }

    /// The same for a push in hand that needs no emptying, if the next lies right after it. That may be
    /// one that has failed.
    #[inline(always)]
    pub fn go_on(&mut self) -> bool {
        let has_taken = self.consumer.go_on();
        if has_taken {
            self.unannounced += 1;
            // This only brings the call forward, in case the record blocks, so the models leave it out.
            if SPINS && self.queue.room.has_waiters_now() {
                self.announce_room();
            }
        }
        has_taken
    }

    #[inline(always)]
    pub fn has_failed_push(&self) -> bool {
        self.note().is_some_and(|note| pushed::kind(note) == FAILED)
    }

    #[inline(never)]
    fn search(&mut self) -> bool {
        loop {
            self.empty();
            if !self.consumer.take() {
                return false;
            }
            if self.allowance.is_fixed() {
                self.consumer.begin_run();
                self.give_back(1);
            } else {
                self.give_back_by_allowance();
            }
            if !self.has_failed_push() {
                return true;
            }
        }
    }

    fn give_back_by_allowance(&mut self) {
        self.uncounted += 1;
        // Reading the clock for every push would slow a fast task.
        if self.uncounted > self.allowance.current() / 8 {
            self.allowance.earn(std::mem::take(&mut self.uncounted));
        }
        let (capacity, was_shrinking) = (self.shown.load.capacity, self.is_shrinking);
        let usable = capacity + 1 - self.consumer.withheld();
        // While it shrinks it stays full, whether or not anyone pushes.
        if self.consumer.fill().places() == capacity && !was_shrinking {
            self.allowance.use_up(usable as usize);
        }
        self.give_back_spare();
    }

    /// The places withheld that the allowance covers. That is never 0, so an empty queue has room.
    fn spare_places(&self) -> u64 {
        let lacking = self.shown.load.capacity - self.allowance.current() as u64;
        self.consumer.withheld().saturating_sub(lacking)
    }

    fn give_back_spare(&mut self) {
        let places = self.spare_places();
        self.is_shrinking = places == 0;
        self.shown.withheld.set(self.consumer.withheld() - places);
        self.give_back(places);
    }

    fn give_back(&mut self, places: u64) {
        self.consumer.give_back(places);
        // With no place given back, the bytes may still be what a pusher waits for.
        self.unannounced += places.max(1);
        self.announce_room();
    }

    /// Calls the pushers that wait for the room that has come back, or that others have left unclaimed.
    #[cold]
    #[inline(never)]
    pub fn announce_room(&mut self) {
        let free = || self.shown.load.free_places(self.consumer.fill());
        self.line.call(&self.queue.room, std::mem::take(&mut self.unannounced), free);
    }

    /// Names the task to resume, before the first attempt to receive.
    pub fn open(&mut self, task: &TaskHandle) {
        let reader = || Reader { task: task.clone(), shown: self.shown.clone() }.into();
        self.queue.task.get_or_init(reader);
        self.queue.room.wake_all();
    }

    /// As [`take`](Self::take). If there is nothing, the task is resumed when that may change.
    pub fn receive(&mut self) -> bool {
        let received = self.search() || {
            self.allowance.go_on(true);
            if self.spare_places() > 0 {
                self.give_back_spare();
            }
            self.queue.wants_data.ask();
            self.search()
        };
        if self.shown.is_starved.get() == u64::from(received) {
            // Ordering: pairs with the fence in `Reader::is_starved`.
            std::sync::atomic::fence(Ordering::Release);
            self.shown.is_starved.set((!received).into());
        }
        received
    }

    pub fn gauge(&self) -> std::sync::Arc<dyn Gauge> {
        self.shown.clone()
    }

    pub fn has_ended(&mut self) -> bool {
        // Ordering: it carries no data, and the fence in `ask` has made it and the load fresh.
        if self.queue.is_abandoned.load(Ordering::Relaxed) {
            self.queue.task.get().expect("it has been opened").task.control().close();
            return false;
        }
        let fill = self.consumer.fill();
        fill.is_closed() && fill.places() == self.consumer.withheld()
    }

    pub fn serve_blocked_pushers(&mut self) -> Option<Duration> {
        self.announce_room();
        self.line.next_call()
    }

    /// A push has at most two marks.
    pub fn backlog(&self) -> u64 {
        // The coordinator's lock orders the pushes that matter before this.
        let places = self.consumer.fill().places() - self.consumer.withheld();
        2 * (places + u64::from(self.note().is_some()))
    }
}

impl<T: ?Sized + Data> Drop for QueueReader<T> {
    /// Releases the unread records now, as the pushers' handles may live much longer.
    fn drop(&mut self) {
        self.queue.close();
        self.bytes_to_keep = 0;
        self.let_go();
        while self.consumer.take() {
            self.let_go();
        }
    }
}
