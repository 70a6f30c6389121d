//! What an async operator has yet to emit, and in which order it may.
//!
//! Requests that may overtake each other form a *group*. Groups and marks leave strictly in order,
//! and within a group the requests leave as they complete. Every step takes constant time.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Result;
use crate::stream::memory::{out_of_memory, try_with_capacity};
use crate::stream::record::{CROWD, Joined, Mark, Meta};

const NONE: u32 = u32::MAX;

/// Cells, linked through their [`InFlight`]s. A cell is in one list at a time.
#[derive(Clone, Copy)]
struct List {
    first: u32,
    last: u32,
}

#[derive(Clone, Copy, Default)]
struct InFlight {
    meta: Meta,
    deadline: Duration,
    /// The number of its group's entry.
    entry: u64,
    /// How many requests its cell has had, with this one.
    uses: u64,
    previous: u32,
    next: u32,
}

impl List {
    const EMPTY: Self = Self { first: NONE, last: NONE };

    fn first(self) -> Option<usize> {
        (self.first != NONE).then_some(self.first as usize)
    }

    fn push(&mut self, requests: &mut [InFlight], cell: usize) {
        (requests[cell].previous, requests[cell].next) = (self.last, NONE);
        *requests.get_mut(self.last as usize).map_or(&mut self.first, |it| &mut it.next) =
            cell as u32;
        self.last = cell as u32;
    }

    fn remove(&mut self, requests: &mut [InFlight], cell: usize) {
        let InFlight { previous, next, .. } = requests[cell];
        *requests.get_mut(previous as usize).map_or(&mut self.first, |it| &mut it.next) = next;
        *requests.get_mut(next as usize).map_or(&mut self.last, |it| &mut it.previous) = previous;
    }
}

enum InOrder {
    Group { size: usize, completed: List },
    Mark(Mark),
}

/// What may go out next.
pub enum Due {
    Results { cell: usize, meta: Meta },
    Mark(Mark),
}

pub struct Pending {
    /// One for each cell.
    requests: Vec<InFlight>,
    /// It has room for them all.
    free: Vec<u32>,
    /// Those that have not completed, oldest first, if they have deadlines.
    in_flight: Option<List>,
    entries: VecDeque<InOrder>,
    first_entry: u64,
    is_ordered: bool,
}

impl Pending {
    pub fn new(capacity: usize, is_ordered: bool, has_deadlines: bool) -> Result<Self> {
        let (mut requests, mut free) = (try_with_capacity(capacity)?, try_with_capacity(capacity)?);
        requests.resize(capacity, InFlight::default());
        free.extend((0..capacity as u32).rev());
        let in_flight = has_deadlines.then_some(List::EMPTY);
        let entries = try_with_capacity(capacity)?.into();
        Ok(Self { requests, free, in_flight, entries, first_entry: 0, is_ordered })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.free.is_empty()
    }

    /// Adds a request, and returns its cell and how many that has had before. It must not be full.
    pub fn add_request(&mut self, meta: Meta, deadline: Duration) -> Result<(usize, u64)> {
        match self.entries.back_mut() {
            Some(InOrder::Group { size, .. }) if !self.is_ordered => *size += 1,
            _ => self.append(InOrder::Group { size: 1, completed: List::EMPTY })?,
        }
        let cell = self.free.pop().expect("it is not full") as usize;
        let entry = self.first_entry + self.entries.len() as u64 - 1;
        let request = &mut self.requests[cell];
        let earlier = request.uses;
        *request = InFlight { meta, deadline, entry, uses: earlier + 1, ..*request };
        self.in_flight.iter_mut().for_each(|list| list.push(&mut self.requests, cell));
        Ok((cell, earlier))
    }

    /// Adds a mark. Marks with no request between them stay few, however long they wait.
    pub fn add_mark(&mut self, mark: Mark) -> Result<()> {
        let in_a_row = self.entries.iter().rev().take(CROWD + 1);
        let is_crowded = in_a_row.take_while(|it| matches!(it, InOrder::Mark(_))).count() > CROWD;
        let Some(InOrder::Mark(last)) = self.entries.back_mut() else {
            return self.append(InOrder::Mark(mark));
        };
        match mark.join(*last, is_crowded) {
            Joined::Behind => return self.append(InOrder::Mark(mark)),
            Joined::Instead(mark) => *last = mark,
            Joined::Neither => _ = self.entries.pop_back(),
        }
        Ok(())
    }

    #[inline(always)]
    fn append(&mut self, entry: InOrder) -> Result<()> {
        if self.entries.len() == self.entries.capacity() {
            self.entries.try_reserve(1).map_err(out_of_memory)?;
        }
        self.entries.push_back(entry);
        Ok(())
    }

    /// The cell and the deadline of the oldest request that has not completed.
    pub fn oldest_in_flight(&self) -> Option<(usize, Duration)> {
        self.in_flight?.first().map(|cell| (cell, self.requests[cell].deadline))
    }

    /// A request that was in flight has completed.
    pub fn complete(&mut self, cell: usize) {
        self.in_flight.iter_mut().for_each(|list| list.remove(&mut self.requests, cell));
        let index = (self.requests[cell].entry - self.first_entry) as usize;
        if let InOrder::Group { completed, .. } = &mut self.entries[index] {
            completed.push(&mut self.requests, cell);
        }
    }

    pub fn due(&self) -> Option<Due> {
        match *self.entries.front()? {
            InOrder::Mark(mark) => Some(Due::Mark(mark)),
            InOrder::Group { completed, .. } => {
                completed.first().map(|cell| Due::Results { cell, meta: self.requests[cell].meta })
            }
        }
    }

    /// What was [`due`](Self::due) has gone out.
    pub fn pop(&mut self) {
        if let Some(InOrder::Group { size, completed }) = self.entries.front_mut() {
            let cell = completed.first().expect("its results were due");
            completed.remove(&mut self.requests, cell);
            self.free.push(cell as u32);
            *size -= 1;
            if *size > 0 {
                return;
            }
        }
        self.entries.pop_front();
        self.first_entry += 1;
    }
}
