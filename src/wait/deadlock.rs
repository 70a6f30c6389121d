//! Finding threads that wait for each other's mailboxes in a circle.
//!
//! A thread that has owned a mailbox, and is about to sleep with no deadline on another, writes down
//! whose thread it waits for. It then follows those notes, and fails if they lead back to itself.
//! Whoever wakes a sleeper first strikes out its note, so a note never stands for a wait that is
//! over. No post or call waits here for another thread.
//!
//! A wait for a task to read is for the thread at the end of a line of [`Hold`]s. Nobody strikes that
//! out. Instead a circle counts only if each of those holds still stands once all its threads sleep.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use super::party::{Hold, Party, Queue};
use super::seats::{Seat, Seats};
use crate::sync::unreported::{AtomicU64, AtomicUsize};
use crate::sync::{Mutex, Ordering, Owner, fence, lock, per_thread};
use crate::{Error, ErrorKind};

/// How often a sleeper writes its note anew. That finds a circle which closed with no new wait,
/// because a mailbox changed hands, and one whose last wait may not fail.
pub(crate) const RECHECK: Duration = Duration::from_millis(50);

/// [`Note::state`] is one of these, above which is a serial number that no other note ever has.
const STRUCK_OUT: u64 = 0;
const PREPARED: u64 = 1;
const ASLEEP: u64 = 2;
const PHASES: u64 = 4;

type Mailbox = (Arc<Party>, Option<Arc<dyn Queue>>);

#[derive(Default)]
struct Note {
    state: AtomicU64,
    /// The numbers of the thread that waits, and of the one that it waits for.
    waiter: AtomicU64,
    awaited: AtomicU64,
    /// The address of the event, which is only ever compared.
    event: AtomicUsize,
    /// Its highest state that a thread has claimed, in order to report a circle.
    reported: AtomicU64,
    /// As in [`Awaited`]. The lock is only ever tried, never waited for.
    mailbox: Mutex<Option<Mailbox>>,
    /// Those that lead to the awaited thread, if the wait is for a task to read.
    holds: Mutex<Vec<Hold>>,
}

impl Note {
    fn set_mailbox(&self, mailbox: Option<Mailbox>) {
        let _earlier = self.mailbox.try_lock().map(|mut it| std::mem::replace(&mut *it, mailbox));
    }

    fn mailbox(&self) -> Option<Mailbox> {
        self.mailbox.try_lock().ok()?.clone()
    }

    /// If another thread is looking at them, it is left to that one.
    fn holds_stand(&self) -> bool {
        self.holds.try_lock().is_ok_and(|holds| holds.iter().all(Hold::stands))
    }

    /// Follows `first` past each reader that is held up too, and returns the last reader's thread.
    fn follow(&self, first: &Hold) -> u64 {
        let thread = |hold: &Hold| hold.intake.reader().owner.thread();
        let next = |hold: &Hold| {
            let next = hold.behind().filter(|next| next.is_firm && next.stands())?;
            (!hold.intake.is_starved() && note_of(thread(hold)).is_none()).then_some(next)
        };
        let mut holds = lock(&self.holds);
        holds.clear();
        holds.extend(std::iter::successors(Some(first.clone()), next));
        thread(holds.last().unwrap_or(first))
    }

    fn wake_if_it_has_room(&self) -> Option<bool> {
        Some(self.mailbox()?.1.is_some_and(|queue| queue.wake_if_it_has_room()))
    }
}

#[derive(Default)]
struct Notes {
    seats: Seats<Note>,
    serial: std::sync::atomic::AtomicU64,
}

#[cfg(not(corepost_loom))]
static NOTES: std::sync::LazyLock<Notes> = std::sync::LazyLock::new(Notes::default);
#[cfg(corepost_loom)]
loom::lazy_static!(static ref NOTES: Notes = Notes::default(););

per_thread!(static HAS_OWNED: Cell<bool> = false);

/// The calling thread now owns a mailbox, so others may wait for it.
pub(crate) fn on_adopt() {
    if crate::sync::finds_deadlocks() {
        std::hint::black_box(&*NOTES);
        HAS_OWNED.with(|has_owned| has_owned.set(true));
    }
}

/// The calling thread has given a mailbox up, so a note may name it wrongly.
pub(crate) fn on_disown() {
    if crate::sync::finds_deadlocks() {
        // Ordering: pairs with the fence before a sleep, so either that sleeper sees that the owner
        // has gone, or this sees its note.
        fence(Ordering::SeqCst);
        strike_out(|_| true);
    }
}

/// The sleepers on the event at this address are about to be woken.
pub(crate) fn on_wake(event: usize) {
    // Ordering: a sleeper has published it by arming the event.
    strike_out(|note| note.event.load(Ordering::Relaxed) == event);
}

fn strike_out(is_chosen: impl Fn(&Note) -> bool) {
    for note in NOTES.seats.taken() {
        // Ordering: pairs with `Wait::prepare`, so the address is no older than this state.
        let seen = note.state.load(Ordering::Acquire);
        if is_chosen(note) {
            let same_note = |state| (state / PHASES == seen / PHASES).then_some(STRUCK_OUT);
            // Ordering: a circle runs through this thread's own later note, which publishes it.
            let _ = note.state.fetch_update(Ordering::Relaxed, Ordering::Relaxed, same_note);
        }
    }
}

/// The mailbox whose owner must act to end a wait.
#[derive(Clone, Copy)]
pub(crate) struct Awaited<'a> {
    pub(crate) mailbox: &'a Arc<Party>,
    /// The queue in which the wait is for room, if it is.
    pub(crate) queue: Option<&'a Arc<dyn Queue>>,
    /// If not, another wait of the circle has to.
    pub(crate) may_fail: bool,
    /// Set if the wait is for its task to read.
    pub(crate) hold: Option<&'a Hold>,
}

impl<'a> From<&'a Arc<Party>> for Awaited<'a> {
    fn from(mailbox: &'a Arc<Party>) -> Self {
        Self { mailbox, queue: None, may_fail: true, hold: None }
    }
}

impl<'a> From<&'a Hold> for Awaited<'a> {
    fn from(hold: &'a Hold) -> Self {
        Self { hold: Some(hold), ..hold.intake.reader().into() }
    }
}

/// A wait that could be part of a circle.
pub(crate) struct Wait<'a> {
    note: Seat<'static, Note>,
    awaited: Awaited<'a>,
    prepared: Cell<u64>,
}

impl<'a> Wait<'a> {
    /// `None` if nobody can be waiting for this thread, or there is no memory for a note.
    pub(crate) fn begin(awaited: Awaited<'a>, event: usize) -> Option<Self> {
        let note = HAS_OWNED.with(Cell::get).then(|| NOTES.seats.take().ok())??;
        // Ordering: pairs with `next_after`, which then finds that the last note has gone.
        note.waiter.store(Owner::this_thread(), Ordering::Release);
        // Ordering: published by `prepare`.
        note.event.store(event, Ordering::Relaxed);
        Some(Self { note, awaited, prepared: Cell::new(STRUCK_OUT) })
    }

    /// Comes before the event is armed, so that any wake-up from then on strikes the note out.
    pub(crate) fn prepare(&self) {
        self.note.set_mailbox(Some((self.awaited.mailbox.clone(), self.awaited.queue.cloned())));
        // Ordering: only uniqueness matters.
        let serial = NOTES.serial.fetch_add(1, Ordering::Relaxed) + 1;
        self.prepared.set(serial * PHASES + PREPARED);
        // Ordering: pairs with `strike_out`, against which loom would not order a plain store.
        self.note.state.swap(self.prepared.get(), Ordering::Release);
    }

    /// Comes after the last look. The error is `Deadlock`.
    pub(crate) fn fall_asleep(&self) -> Result<(), ErrorKind> {
        let (note, prepared) = (&*self.note, self.prepared.get());
        let asleep = prepared - PREPARED + ASLEEP;
        let Awaited { mailbox, hold, .. } = self.awaited;
        let thread = hold.map_or_else(|| mailbox.owner.thread(), |hold| note.follow(hold));
        // Ordering: pairs with `next_after`, which then finds that the last note has gone.
        note.awaited.store(thread, Ordering::Release);
        // Ordering: pairs with `next_after`.
        let stands =
            note.state.compare_exchange(prepared, asleep, Ordering::Release, Ordering::Relaxed);
        // Ordering: pairs with itself, so the last thread to close a circle sees all of its notes.
        fence(Ordering::SeqCst);
        if stands.is_err() || !self.awaited.may_fail {
            return Ok(());
        }
        let start = (note, asleep);
        // Most waits close no circle, and finding that out allocates nothing.
        if !way_from(start).any(|(next, _)| std::ptr::eq(next, note)) {
            return Ok(());
        }
        let Some(circle) = circle_from(start) else { return Ok(()) };
        // A note that cannot be read is over, or is being read by a thread that has found the same
        // circle. It is left to that thread.
        if circle.iter().any(|link| link.0.wake_if_it_has_room() != Some(false)) {
            return Ok(());
        }
        match describe(&circle) {
            Some(text) if is_first_to_report(&circle) => Err(Error::explain_deadlock(text)),
            _ => Ok(()),
        }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        // Ordering: published by this thread's next note, or by the seat's next user. A swap, as in
        // `prepare`.
        self.note.state.swap(STRUCK_OUT, Ordering::Relaxed);
        self.note.set_mailbox(None);
        self.awaited.hold.inspect(|_| lock(&self.note.holds).clear());
    }
}

/// A note, and the state in which it was read.
type Link = (&'static Note, u64);

/// The note of the thread that `note` waits for, if that is asleep.
fn next_after(note: &Note) -> Option<Link> {
    // Ordering: pairs with `Wait::fall_asleep`.
    note_of(note.awaited.load(Ordering::Acquire))
}

fn note_of(thread: u64) -> Option<Link> {
    NOTES.seats.taken().find_map(|next| {
        // Ordering: these pair with `Wait::fall_asleep` and `Wait::begin`.
        let state = next.state.load(Ordering::Acquire);
        (state % PHASES == ASLEEP && next.waiter.load(Ordering::Acquire) == thread)
            .then_some((next, state))
    })
}

/// The notes that follow `start`. It ends even if it runs into a circle of other threads.
fn way_from(start: (&Note, u64)) -> impl Iterator<Item = Link> {
    let way = std::iter::successors(next_after(start.0), |link| next_after(link.0));
    way.take(NOTES.seats.taken().count())
}

/// The circle that ends with `start`, if all of its threads are asleep at the same moment.
fn circle_from(start: (&Note, u64)) -> Option<Vec<Link>> {
    let mut circle = Vec::from_iter(way_from(start));
    circle.truncate(circle.iter().position(|link| link.1 == start.1)? + 1);
    // The loads in `next_after` have made all that these threads have read from an intake visible.
    circle.iter().all(|link| link.0.holds_stand()).then_some(())?;
    // Ordering: those loads, and the locks of the holds, have made any change to these visible.
    circle
        .iter()
        .all(|(note, state)| note.state.load(Ordering::Relaxed) == *state)
        .then_some(circle)
}

/// Two threads may close a circle together, and one failure is enough to open it. Either may have
/// written its note anew meanwhile, so they race for each note, in the same order.
fn is_first_to_report(circle: &[Link]) -> bool {
    let mut in_order = circle.to_vec();
    in_order.sort_unstable_by_key(|link| std::ptr::from_ref(link.0));
    // Ordering: this only picks a winner.
    in_order.iter().all(|(note, state)| note.reported.fetch_max(*state, Ordering::Relaxed) < *state)
}

fn describe(circle: &[Link]) -> Option<String> {
    let name = |mailbox: &Party| {
        let name = mailbox.name.get();
        name.map_or("a mailbox that has no task".into(), |name| format!("task {name:?}"))
    };
    // Each note names the next thread, and this thread's own note is the last.
    let (others, own) = circle.split_at(circle.len() - 1);
    let mut awaited = Vec::<String>::new();
    for (note, _) in own.iter().chain(others) {
        match note.holds.try_lock().ok()?.as_slice() {
            [] => awaited.push(name(&note.mailbox()?.0)),
            holds => awaited.extend(holds.iter().map(|hold| name(hold.intake.reader()))),
        }
    }
    Some(format!("{} would wait for {}", awaited.last()?, awaited.join(", which waits for ")))
}
