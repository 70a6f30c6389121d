//! The tickets that the reader has passed without taking them, oldest first.
//!
//! A yield asks for the oldest mail whose tag is high enough, and may skip a great many. So the
//! list carries a binary tree in which each node holds the highest rank below it.

use crate::Result;

/// The fewest places, so that a short list is not rebuilt at every step.
const LEAST_WIDTH: usize = 16;

#[derive(Clone, Copy)]
struct Backlogged {
    ticket: u64,
    /// The tag plus one for published mail, and 0 for a hole or a removed entry.
    rank: u32,
    removed: bool,
}

pub(super) struct Backlog {
    /// Removed entries keep their places until the list is rebuilt.
    entries: Vec<Backlogged>,
    /// Node 1 is the root, and the second half has a leaf for each place.
    ranks: Vec<u32>,
    len: usize,
}

impl Backlog {
    /// Sets aside all the memory that `capacity` entries can need.
    pub(super) fn new(capacity: usize) -> Result<Self> {
        let width = Self::width_for(capacity);
        Ok(Self { entries: super::list(width)?, ranks: super::list(2 * width)?, len: 0 })
    }

    fn width_for(len: usize) -> usize {
        (2 * len).next_power_of_two().max(LEAST_WIDTH)
    }

    fn width(&self) -> usize {
        self.ranks.len() / 2
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds a hole that is newer than every entry.
    pub(super) fn push(&mut self, ticket: u64) {
        if self.entries.len() == self.width() {
            self.rebuild();
        }
        self.entries.push(Backlogged { ticket, rank: 0, removed: false });
        self.len += 1;
    }

    /// Turns a hole into published mail.
    pub(super) fn fill(&mut self, ticket: u64, tag: u32) {
        self.set_rank(self.place(ticket), tag + 1);
    }

    pub(super) fn remove(&mut self, ticket: u64) {
        let place = self.place(ticket);
        self.set_rank(place, 0);
        self.entries[place].removed = true;
        self.len -= 1;
    }

    /// The ticket and tag of the oldest mail from ticket `from` on with a tag of at least `least`.
    pub(super) fn first(&self, from: u64, least: u32) -> Option<(u64, u32)> {
        let suits = |node: usize| self.ranks.get(node).is_some_and(|&rank| rank > least);
        if !suits(1) {
            return None;
        }
        let place = Some(self.place(from)).filter(|&place| place < self.entries.len())?;
        // Move right to the next subtree that has one, and then down to it.
        let mut node = self.width() + place;
        while !suits(node) {
            node = Some(node >> node.trailing_ones()).filter(|&node| node != 0)? + 1;
        }
        while node < self.width() {
            node = 2 * node + usize::from(!suits(2 * node));
        }
        let entry = self.entries[node - self.width()];
        Some((entry.ticket, entry.rank - 1))
    }

    pub(super) fn holes(&self) -> impl Iterator<Item = u64> {
        self.entries.iter().filter(|it| !it.removed && it.rank == 0).map(|it| it.ticket)
    }

    fn place(&self, ticket: u64) -> usize {
        self.entries.partition_point(|entry| entry.ticket < ticket)
    }

    fn set_rank(&mut self, place: usize, mut rank: u32) {
        self.entries[place].rank = rank;
        let mut node = self.width() + place;
        while node > 0 && self.ranks[node] != rank {
            self.ranks[node] = rank;
            rank = rank.max(self.ranks[node ^ 1]);
            node /= 2;
        }
    }

    /// Drops the removed entries, and leaves at least half of the places free.
    fn rebuild(&mut self) {
        self.entries.retain(|entry| !entry.removed);
        self.ranks.clear();
        self.ranks.resize(2 * Self::width_for(self.len), 0);
        for place in 0..self.len {
            self.set_rank(place, self.entries[place].rank);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_finds_what_a_scan_finds_and_never_allocates() {
        let mut random = fastrand::Rng::with_seed(1);
        for capacity in [1, 7, 8, 9, 100] {
            let (mut backlog, mut plain) = (Backlog::new(capacity).unwrap(), BTreeMap::new());
            let reserved = (backlog.entries.capacity(), backlog.ranks.capacity());
            for next in 1..5000 {
                let some = random.choice(plain.keys().copied());
                match (random.u8(..5), some) {
                    (0 | 1, _) if plain.len() < capacity => {
                        backlog.push(next);
                        plain.insert(next, None);
                    }
                    (2 | 3, Some(ticket)) => {
                        let tag = random.u32(..6);
                        backlog.fill(ticket, tag);
                        plain.insert(ticket, Some(tag));
                    }
                    (4, Some(ticket)) => {
                        backlog.remove(ticket);
                        plain.remove(&ticket);
                    }
                    _ => {}
                }
                let (from, least) = (next - random.u64(..next.min(400)), random.u32(..7));
                let mut mails =
                    plain.range(from..).filter_map(|(&ticket, &tag)| Some((ticket, tag?)));
                assert_eq!(backlog.first(from, least), mails.find(|mail| mail.1 >= least));
                assert!(
                    backlog.holes().eq(plain.iter().filter(|it| it.1.is_none()).map(|it| *it.0))
                );
                assert_eq!(backlog.is_empty(), plain.is_empty());
            }
            assert_eq!((backlog.entries.capacity(), backlog.ranks.capacity()), reserved);
        }
    }
}
