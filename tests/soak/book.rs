//! What becomes of each mail of a round. Every access is relaxed, so the book orders nothing.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

/// The most mails in one round.
pub const MAILS: usize = 1 << 20;

// An entry counts a mail's runs in its low half, and its drops in its high half.
const RAN: u8 = 1;
const DROPPED: u8 = 1 << 4;

static ENTRIES: [AtomicU8; MAILS] = [const { AtomicU8::new(0) }; MAILS];
static REORDERED: AtomicU64 = AtomicU64::new(0);

/// A mail's number in its round.
pub type Id = u32;

pub fn has_run(id: Id) -> bool {
    !ENTRIES[id as usize].load(Relaxed).is_multiple_of(DROPPED)
}

/// Counts a reordering unless the mail has run.
pub fn expect_run(id: Id) {
    if !has_run(id) {
        REORDERED.fetch_add(1, Relaxed);
    }
}

/// Runs a feed's value, which is a bare id. It must be higher than the feed's `previous` one.
pub fn run_value(id: Id, previous: &mut Option<Id>) {
    if previous.replace(id).is_some_and(|previous| previous >= id) {
        REORDERED.fetch_add(1, Relaxed);
    }
    ENTRIES[id as usize].fetch_add(RAN, Relaxed);
}

/// A value has no destructor, so one that has not run by the end of its round counts as dropped.
pub fn end_value(id: Id) {
    let _ = ENTRIES[id as usize].compare_exchange(0, DROPPED, Relaxed, Relaxed);
}

/// What each mail and record carries. No round has a reason to clone one, so a clone is a duplicate.
#[derive(Clone)]
pub struct Token {
    pub id: Id,
    /// Mails whose posts happened before this one's, in its class.
    pub after: [Option<Id>; 2],
}

impl Token {
    pub fn run(self) {
        self.after.into_iter().flatten().for_each(expect_run);
        ENTRIES[self.id as usize].fetch_add(RAN, Relaxed);
        std::mem::forget(self);
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        ENTRIES[self.id as usize].fetch_add(DROPPED, Relaxed);
    }
}

/// The accounts of any number of rounds.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub mails: u64,
    pub ran: u64,
    pub released: u64,
    pub refused: u64,
    lost: u64,
    duplicated: u64,
    reordered: u64,
}

impl Tally {
    /// Reads and clears the entries of `posts`, each with whether it was accepted. After a
    /// `graceful` end, an accepted mail that has not run is lost.
    pub fn settle(posts: impl Iterator<Item = (Id, bool)>, graceful: bool) -> Self {
        let mut tally = Self { reordered: REORDERED.swap(0, Relaxed), ..Self::default() };
        for (id, accepted) in posts {
            tally.mails += 1;
            *match (ENTRIES[id as usize].swap(0, Relaxed), accepted) {
                (RAN, true) => &mut tally.ran,
                (DROPPED, true) if !graceful => &mut tally.released,
                (DROPPED, false) => &mut tally.refused,
                (0, _) | (DROPPED, true) => &mut tally.lost,
                _ => &mut tally.duplicated,
            } += 1;
        }
        tally
    }

    pub fn is_clean(&self) -> bool {
        self.lost + self.duplicated + self.reordered == 0
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.mails += other.mails;
        self.ran += other.ran;
        self.released += other.released;
        self.refused += other.refused;
        self.lost += other.lost;
        self.duplicated += other.duplicated;
        self.reordered += other.reordered;
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { mails, lost, duplicated, reordered, .. } = self;
        write!(f, "{mails} mails, {lost} lost, {duplicated} duplicated, {reordered} reordered")
    }
}
