//! What all threads share, and the requests that need no room.

use std::sync::atomic::AtomicU64 as PlainU64;

use crossbeam_utils::CachePadded;

use super::flush::Flushes;
use super::group::Membership;
use super::hub::Hub;
use super::pool::Pool;
use super::signal::Flags;
use crate::mailbox::{MailboxOptions, Meters};
use crate::metrics::Level;
use crate::os::{Interrupt, Stopwatch};
use crate::ring::{Need, Ring};
use crate::sync::{Arc, AtomicBool, AtomicU32, AtomicUsize, OnceLock, Ordering, SPINS, fence};
use crate::wait::{Event, Party, Queue, WaitingRoom};
use crate::{Error, ErrorKind, Result};

/// Bits of [`Shared::requests`]. Requests of one kind coalesce.
pub(crate) mod request {
    pub const WAKE: u32 = 1;
    pub const SIGNAL: u32 = 1 << 1;
    pub const RESUME: u32 = 1 << 2;
    pub const FINISH: u32 = 1 << 3;
    pub const QUIESCE: u32 = 1 << 4;
    pub const CLOSE: u32 = 1 << 5;
    /// A thread has begun to wait for room or for a flush.
    pub const WAITING: u32 = 1 << 6;
    /// As `FINISH`, but the accepted mail runs first.
    pub const STOP: u32 = 1 << 15;
    /// A feed has something to announce.
    pub const FEEDS: u32 = 1 << 7;
    /// The mailbox has joined a group that is winding down.
    pub const GROUP: u32 = 1 << 8;
    /// A watchdog has begun to read what the owner runs.
    pub const WATCH: u32 = 1 << 9;
    /// The owner has told its own loop to return.
    pub const EXIT: u32 = 1 << 10;
    /// Those that bring no work of their own, and only make the loop look up from its mail.
    pub const INTERRUPTS: u32 = WAITING | FEEDS | WATCH | EXIT;
}

/// What all threads share of one class.
pub(crate) struct Class {
    pub(crate) ring: std::sync::Arc<Ring>,
    /// The bytes of a slot that a mail may use.
    pub(crate) body_size: usize,
    pub(crate) room: CachePadded<WaitingRoom>,
    pub(crate) refused: CachePadded<PlainU64>,
}

impl Queue for Class {
    fn wake_if_it_has_room(&self) -> bool {
        let has_room = self.ring.check_room(Need::RoomPastTheGate).is_ok();
        if has_room {
            self.room.wake_all();
        }
        has_room
    }
}

#[derive(Default)]
pub(crate) struct Shared {
    /// The owner sleeps here.
    pub(crate) owner_wakeup: CachePadded<Event>,
    requests: CachePadded<AtomicU32>,
    /// Runs while the mailbox is busy.
    pub(crate) stopwatch: CachePadded<Stopwatch>,
    pub(crate) meters: std::sync::Arc<Meters>,
    /// 1 once a watchdog reads the activity in `meters`.
    pub(crate) is_watched: Level,
    pub(crate) flushes: Flushes,
    pub(crate) signals: CachePadded<Flags>,
    pub(crate) feeds: Hub,
    pub(crate) classes: Box<[std::sync::Arc<Class>]>,
    pub(crate) pool: CachePadded<Pool>,
    pub(crate) refuse_large: bool,
    /// Raised by a close, to end what the owner is waiting for elsewhere.
    pub(crate) interrupt: CachePadded<Interrupt>,
    /// No mail is left to run, though one may still be running.
    emptied: AtomicBool,
    pub(crate) party: std::sync::Arc<Party>,
    pub(crate) membership: OnceLock<Membership>,
    /// An [`Admission`](crate::mailbox::Admission).
    pub(crate) admission: AtomicU32,
    pub(crate) has_reprieve: std::sync::atomic::AtomicBool,
    /// The [`Promise`](crate::mailbox::Promise)s that have yet to be answered or dropped.
    open_promises: CachePadded<AtomicUsize>,
    closed: AtomicBool,
    pub(crate) dropped_with_mail: std::sync::atomic::AtomicBool,
}

impl Shared {
    pub(crate) fn new(
        classes: Box<[std::sync::Arc<Class>]>,
        options: &MailboxOptions,
    ) -> Result<Self> {
        let (meters, pool) = (Meters::new(options)?.into(), Pool::new()?.into());
        Ok(Self { classes, meters, pool, refuse_large: options.refuse_large, ..Self::default() })
    }

    pub(crate) fn request(&self, request: u32) {
        // Ordering: pairs with `take_requests`, so the owner sees what the request is about.
        self.requests.fetch_or(request, Ordering::Release);
        self.owner_wakeup.notify_all();
    }

    /// Has a busy owner notice, after its current mail, that a producer is going to sleep. An idle
    /// one has no room to tell of, and is left to sleep.
    pub(crate) fn report_waiting(&self) {
        if SPINS {
            // Ordering: only a hint, as the end of the batch wakes the producer in any case.
            self.requests.fetch_or(request::WAITING, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn has_requests(&self) -> bool {
        self.requests() != 0
    }

    #[inline(always)]
    pub(crate) fn requests(&self) -> u32 {
        // Ordering: `take_requests` acquires; before a sleep, the event's fence makes this fresh.
        self.requests.load(Ordering::Relaxed)
    }

    pub(crate) fn take_requests(&self) -> u32 {
        // Ordering: pairs with `request`.
        self.requests.swap(0, Ordering::Acquire)
    }

    /// Refuses posts and pushes from now on, those blocked included.
    pub(crate) fn refuse_posts(&self) {
        self.feeds.refuse_pushes();
        for class in &self.classes {
            class.ring.close();
            class.room.wake_all();
        }
    }

    /// The same, except for those that [`admission`](Self::admission) lets pass.
    pub(crate) fn refuse_outsiders(&self) {
        self.feeds.refuse_outsiders();
        for class in &self.classes {
            class.ring.shut_gate();
            class.room.wake_all();
        }
    }

    /// Has the blocked posts and pushes ask again.
    pub(crate) fn wake_producers(&self) {
        self.feeds.wake_writers();
        self.classes.iter().for_each(|class| class.room.wake_all());
    }

    /// Says whether it may. An outsider's promises, however brief, would keep a group from ending.
    pub(crate) fn open_promise(&self) -> bool {
        if self.membership.get().is_some_and(|group| !group.admits_this_thread()) {
            return false;
        }
        // Ordering: the mail that brings the promise to the owner publishes it.
        self.open_promises.fetch_add(1, Ordering::Relaxed);
        true
    }

    /// Comes after the asker has been woken.
    pub(crate) fn close_promise(&self) {
        // Ordering: pairs with `has_open_promises`, so the group sees that wake-up.
        if self.open_promises.fetch_sub(1, Ordering::Release) == 1 {
            // Ordering: pairs with the fences in `refuse_outsiders`, so either this sees the group or
            // the owner, which hears of the group later, sees the count.
            fence(Ordering::SeqCst);
            self.membership.get().inspect(|_| self.request(request::WAITING));
        }
    }

    pub(crate) fn has_open_promises(&self) -> bool {
        // Ordering: pairs with `close_promise`.
        self.open_promises.load(Ordering::Acquire) > 0
    }

    /// The owner has started or released every mail.
    pub(crate) fn set_emptied(&self) {
        // Ordering: pairs with `is_emptied`.
        self.emptied.store(true, Ordering::Release);
        self.flushes.answered.notify_all();
        self.membership.get().map(Membership::leave);
    }

    pub(crate) fn is_emptied(&self) -> bool {
        // Ordering: pairs with `set_emptied`, so a flush sees the last answer.
        self.emptied.load(Ordering::Acquire)
    }

    /// Nothing of the host's runs in the mailbox any more.
    pub(crate) fn set_closed(&self) {
        self.stopwatch.end();
        // Ordering: pairs with `is_closed`.
        self.closed.store(true, Ordering::Release);
    }

    pub(crate) fn is_closed(&self) -> bool {
        // Ordering: pairs with `set_closed`, so whoever sees it sees all that the mail did.
        self.closed.load(Ordering::Acquire)
    }

    pub(crate) fn refuse_owner(&self) -> Result<()> {
        if self.party.owner.is_this_thread() && !self.is_emptied() {
            let cause = "the owner thread would wait for mail that only it can run";
            return Err(Error::new(ErrorKind::WrongThread, cause));
        }
        Ok(())
    }
}

/// How far a mailbox is on its way to closing.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Lifecycle {
    /// Posts are accepted.
    Open,
    /// Posts are refused, and queued mail can still run.
    Quiesced,
    /// Every mail has been run or released, and no mail, signal, timer or default action is still
    /// running.
    Closed,
}

/// Steers a mailbox from any thread. Nothing here needs room, waits or fails.
#[derive(Clone)]
pub struct Control(pub(in crate::mailbox) Arc<Shared>);

impl Control {
    /// Resumes the default action. If this races with the action suspending itself, it counts.
    pub fn resume(&self) {
        self.0.request(request::RESUME);
    }

    /// Ends the loop for good, with [`Exit::Finished`](crate::mailbox::Exit::Finished). Mail stays queued.
    pub fn finish(&self) {
        self.0.request(request::FINISH);
    }

    /// Has the loop end its default action, refuse posts, and run every accepted mail and any raised
    /// signals. It then returns [`Exit::Finished`](crate::mailbox::Exit::Finished), with the mailbox quiesced.
    pub(crate) fn stop(&self) {
        self.0.request(request::STOP);
    }

    /// Whether the mailbox was dropped, not closed, while it held accepted mail.
    pub(crate) fn was_dropped_with_mail(&self) -> bool {
        // Ordering: the answer matters only to the thread that dropped it.
        self.0.dropped_with_mail.load(Ordering::Relaxed)
    }

    /// Refuses posts from now on. A loop with no default action then runs what is queued, closes
    /// the mailbox and ends with [`Exit::Drained`](crate::mailbox::Exit::Drained).
    pub fn quiesce(&self) {
        self.0.refuse_posts();
        self.0.request(request::QUIESCE);
    }

    /// Refuses posts from now on, ends any yield or wait of the owner, and has the owner release
    /// the queued mail unrun.
    ///
    /// If what the owner is running waits on another mailbox, for room, a reply or a flush, that
    /// wait ends with `Cancelled`. Destructors of the released mail may still wait.
    pub fn close(&self) {
        self.0.refuse_posts();
        self.0.request(request::CLOSE);
        self.0.interrupt.raise();
    }

    /// Has the owner look again at its clock, or at the condition that it is waiting for.
    pub fn wake(&self) {
        self.0.request(request::WAKE);
    }

    /// Open, quiesced or closed.
    pub fn lifecycle(&self) -> Lifecycle {
        if self.0.is_closed() {
            Lifecycle::Closed
        } else if self.0.classes[0].ring.is_closed() {
            Lifecycle::Quiesced
        } else {
            Lifecycle::Open
        }
    }

    /// Whether the calling thread owns the mailbox.
    pub fn is_owner(&self) -> bool {
        self.party().owner.is_this_thread()
    }

    pub(crate) fn party(&self) -> &std::sync::Arc<Party> {
        &self.0.party
    }

    /// Names the mailbox after its first task.
    pub(crate) fn name_after(&self, task: &str) {
        self.0.party.name.get_or_init(|| task.into());
    }
}

impl std::fmt::Debug for Control {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Control").field(&self.lifecycle()).finish()
    }
}
