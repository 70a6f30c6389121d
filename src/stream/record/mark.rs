//! Marks: what travels in line with the records.

/// Whatever travels in a channel that is not a record.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mark {
    Watermark(i64),
    Idle(bool),
    Barrier(u64),
    End,
}

/// How many marks can wait in a row, with no record between them, before they are condensed.
pub const CROWD: usize = 32;

/// What becomes of a mark that joins a queue right behind another.
pub enum Joined {
    /// Both stay.
    Behind,
    /// This takes the place of both.
    Instead(Mark),
    /// It undoes the other, and neither stays.
    Neither,
}

impl Mark {
    /// Only the higher of two watermarks matters. In a [`CROWD`], a change of idleness and its
    /// reversal go too, so that no run of marks outgrows that number by much.
    pub fn join(self, last: Self, is_crowded: bool) -> Joined {
        match (last, self) {
            (Self::Watermark(a), Self::Watermark(b)) => Joined::Instead(Self::Watermark(a.max(b))),
            (Self::Idle(was), Self::Idle(is)) if is_crowded && was != is => Joined::Neither,
            _ => Joined::Behind,
        }
    }
}
