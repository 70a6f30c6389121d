//! A growing set of numbered places, which any thread takes and leaves without a lock.

use std::ops::Deref;
use std::sync::atomic::AtomicU32 as PlainU32;

use crate::ErrorKind;
use crate::sync::unreported::AtomicU32;
use crate::sync::{OnceLock, Ordering, SPINS};

/// The first row needs no allocation.
const SEATS_PER_ROW: u32 = if SPINS { u32::BITS } else { 2 };
/// Each extension doubles the number of rows.
const EXTENSIONS: usize = if SPINS { 24 } else { 1 };

#[derive(Default)]
struct Row<T> {
    /// A bit for each seat.
    taken: AtomicU32,
    seats: [T; SEATS_PER_ROW as usize],
}

impl<T> Row<T> {
    /// Takes a seat of this row, which is the one at `index`.
    fn take(&self, index: u32) -> Option<Seat<'_, T>> {
        let with_one_more =
            |taken: u32| (taken.trailing_ones() < SEATS_PER_ROW).then(|| taken | (taken + 1));
        // Ordering: pairs with `Seat::drop`, so the seat's last user has finished with it.
        let taken = self.taken.fetch_update(Ordering::Acquire, Ordering::Relaxed, with_one_more);
        Some(Seat { row: self, number: index * SEATS_PER_ROW + taken.ok()?.trailing_ones() })
    }
}

/// Each seat has a `T`, which outlasts its users and never moves.
#[derive(Default)]
pub(crate) struct Seats<T: Default> {
    first_row: Row<T>,
    extensions: [OnceLock<Vec<Row<T>>>; EXTENSIONS],
    /// The last row in which a search ended. It is a hint, and orders nothing.
    search_from: PlainU32,
}

impl<T: Default> Seats<T> {
    /// The error is `OutOfMemory`.
    pub(crate) fn take(&self) -> Result<Seat<'_, T>, ErrorKind> {
        loop {
            if let Some(seat) = self.first_row.take(0) {
                return Ok(seat);
            }
            let extensions = self.extensions.iter().map_while(OnceLock::get).count();
            let rows = 1 << extensions;
            let start = self.search_from.load(Ordering::Relaxed).clamp(1, rows);
            if let Some(seat) = (start..rows).chain(1..start).find_map(|at| self.row(at).take(at)) {
                self.search_from.store(seat.number / SEATS_PER_ROW, Ordering::Relaxed);
                return Ok(seat);
            }
            let mut more = Vec::new();
            more.try_reserve_exact(rows as usize).map_err(|_| ErrorKind::OutOfMemory)?;
            more.resize_with(rows as usize, Row::default);
            self.extensions.get(extensions).ok_or(ErrorKind::OutOfMemory)?.get_or_init(|| more);
        }
    }

    /// A seat that has been taken at some time.
    pub(crate) fn get(&self, number: u32) -> &T {
        &self.row(number / SEATS_PER_ROW).seats[(number % SEATS_PER_ROW) as usize]
    }

    /// The seats that are taken. The caller's fence decides how fresh that is.
    pub(crate) fn taken(&self) -> impl Iterator<Item = &T> {
        let extensions = self.extensions.iter().map_while(OnceLock::get).flatten();
        std::iter::once(&self.first_row).chain(extensions).flat_map(|row| {
            // Ordering: the caller's fence orders it.
            let taken = row.taken.load(Ordering::Relaxed);
            let up_to_the_last = &row.seats[..(u32::BITS - taken.leading_zeros()) as usize];
            (0..).zip(up_to_the_last).filter(move |(at, _)| taken & 1 << at != 0).map(|it| it.1)
        })
    }

    fn row(&self, index: u32) -> &Row<T> {
        let Some(extension) = index.checked_ilog2() else { return &self.first_row };
        let rows = self.extensions[extension as usize].get().expect("the row has been made");
        &rows[(index - (1 << extension)) as usize]
    }
}

/// Leaves its seat when dropped.
pub(crate) struct Seat<'a, T> {
    row: &'a Row<T>,
    pub(crate) number: u32,
}

impl<T> Deref for Seat<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.row.seats[(self.number % SEATS_PER_ROW) as usize]
    }
}

impl<T> Drop for Seat<'_, T> {
    fn drop(&mut self) {
        // Ordering: pairs with `Row::take`.
        self.row.taken.fetch_and(!(1 << (self.number % SEATS_PER_ROW)), Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_seat_has_one_user_and_is_used_again() {
        let seats = Seats::<u8>::default();
        let mut held = Vec::from_iter((0..1024).map(|_| seats.take().unwrap()));
        held.retain(|seat| seat.number % 3 == 0);
        assert_eq!(seats.taken().count(), held.len());
        held.resize_with(1024, || seats.take().unwrap());
        held.sort_by_key(|seat| seat.number);
        assert!(held.iter().map(|seat| seat.number).eq(0..1024));
        assert!(held.iter().all(|seat| std::ptr::eq(&**seat, seats.get(seat.number))));
    }
}
