//! What a mailbox's feeds share with it: how they get the owner's attention, and wait for room.

#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize as PlainUsize;

use crossbeam_utils::CachePadded;

use crate::sync::unreported::{AtomicBool, AtomicUsize};
use crate::sync::{self, Mutex, OnceLock, Ordering, SPINS, Witness, fence, lock};
use crate::wait::{Broadcast, Event, LazyRoom};

/// Blocked writers are spread over this many events. A slice then wakes few besides its own
/// writer, and a close can still wake them all without a list that it would have to lock.
const ROOM_EVENTS: usize = if SPINS { 64 } else { 2 };

/// The values of [`Hub::newest`] that are no address. It starts as the first.
const NONE: usize = 0;
const SEALED: usize = 1;

/// A feed's entry in the list of those that have something to tell the owner.
#[derive(Default)]
pub(crate) struct Notice {
    /// It is in the list, or its writer is about to put it there.
    listed: sync::AtomicBool,
    next: AtomicUsize,
    /// Shows a model that the writer and the owner take turns with `next`.
    link: Witness,
    /// A new feed's reader and handler, until the owner takes them.
    newcomer: Mutex<Option<Box<dyn Any + Send>>>,
    /// The feed's place in the owner's table. Only the owner uses it.
    pub(crate) index: PlainUsize,
    /// The futures that wait for room in the feed. A place is a byte.
    pub(crate) futures: LazyRoom,
}

impl Notice {
    pub(crate) fn new(newcomer: Box<dyn Any + Send>) -> Arc<Self> {
        let (newcomer, index) = (Mutex::new(Some(newcomer)), PlainUsize::new(usize::MAX));
        Arc::new(Self { newcomer, index, ..Self::default() })
    }

    /// Never waits: once the notice has been listed, only the owner takes this lock.
    pub(crate) fn take_newcomer(&self) -> Option<Box<dyn Any + Send>> {
        lock(&self.newcomer).take()
    }
}

#[derive(Default)]
pub(crate) struct Hub {
    /// The list of notices, each of which it holds a count of.
    newest: CachePadded<sync::AtomicUsize>,
    /// Every push reads this first.
    pub(crate) refusing: AtomicBool,
    /// It refuses every thread, for good.
    refusing_all: AtomicBool,
    room: OnceLock<Box<[Event]>>,
    /// Reaches the futures of all feeds when pushes are refused.
    pub(crate) refused: Broadcast,
    feeds_opened: PlainUsize,
}

impl Hub {
    /// A number for a new feed.
    pub(crate) fn enrol(&self) -> usize {
        self.room.get_or_init(|| (0..ROOM_EVENTS).map(|_| Event::default()).collect());
        // Ordering: it only spreads the feeds.
        self.feeds_opened.fetch_add(1, Ordering::Relaxed)
    }

    /// Where the writer of feed `number` sleeps while its ring is full.
    pub(crate) fn room(&self, number: usize) -> &Event {
        &self.room.get().expect("the feed has been enrolled")[number % ROOM_EVENTS]
    }

    /// Refuses pushes from now on, those blocked included.
    pub(crate) fn refuse_pushes(&self) {
        // Ordering: it carries no data.
        self.refusing_all.store(true, Ordering::Relaxed);
        self.refuse_outsiders();
    }

    /// The same, except for those that the mailbox admits.
    pub(crate) fn refuse_outsiders(&self) {
        // Ordering: pairs with the fence in `Shared::admission`. loom would not order a plain store
        // against `accept_pushes`.
        self.refusing.swap(true, Ordering::Release);
        self.wake_writers();
    }

    /// Undoes that. The caller then fences, and looks whether another thread was refusing them too.
    pub(crate) fn accept_pushes(&self) {
        // Ordering: it carries no data. As a write that reads, it sees the refusal that it undoes.
        self.refusing.swap(false, Ordering::Relaxed);
    }

    pub(crate) fn is_refusing_all(&self) -> bool {
        // Ordering: the caller's fence makes it fresh.
        self.refusing_all.load(Ordering::Relaxed)
    }

    pub(crate) fn wake_writers(&self) {
        // Ordering: pairs with the fence before a writer's sleep, so either that writer sees the
        // refusal or this sees its event.
        fence(Ordering::SeqCst);
        self.room.get().into_iter().flatten().for_each(Event::notify_all);
        self.refused.notify_all();
    }

    /// Lists `notice` unless it is listed. Returns false if the list has been sealed.
    pub(crate) fn list(&self, notice: &Arc<Notice>) -> bool {
        // Ordering: pairs with `take_notices`, so the owner has read `next`. If the notice is still
        // listed, the caller's fence and the one in `ServedFeed::rest` have the owner see the values.
        if notice.listed.swap(true, Ordering::Acquire) {
            return true;
        }
        let held = Arc::into_raw(Arc::clone(notice));
        let link = |newest| {
            // Ordering: published by the update.
            notice.next.store(newest, Ordering::Relaxed);
            notice.link.touch();
            (newest != SEALED).then(|| held.expose_provenance())
        };
        // Ordering: pairs with `take_notices`.
        let listed = self.newest.fetch_update(Ordering::Release, Ordering::Relaxed, link).is_ok();
        if !listed {
            // SAFETY: the count was taken above, and given to nobody.
            drop(unsafe { Arc::from_raw(held) });
        }
        listed
    }

    #[inline]
    pub(crate) fn has_notices(&self) -> bool {
        // Ordering: `take_notices` acquires.
        self.newest.load(Ordering::Relaxed) > SEALED
    }

    /// Empties the list, for good if `seal`. Only the owner calls it, and never after sealing.
    pub(crate) fn take_notices(&self, seal: bool) -> impl Iterator<Item = Arc<Notice>> + use<> {
        // Ordering: pairs with `list`.
        let mut address = self.newest.swap(if seal { SEALED } else { NONE }, Ordering::Acquire);
        std::iter::from_fn(move || {
            let held = (address > SEALED).then(|| std::ptr::with_exposed_provenance(address))?;
            // SAFETY: `list` gave the list a count of it, and the swap has passed that on.
            let notice: Arc<Notice> = unsafe { Arc::from_raw(held) };
            // Ordering: acquired above.
            address = notice.next.load(Ordering::Relaxed);
            notice.link.touch();
            // Ordering: pairs with `list`.
            notice.listed.swap(false, Ordering::Release);
            Some(notice)
        })
    }
}
