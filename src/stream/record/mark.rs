//! Marks: what travels in line with the records.

/// Whatever travels in a channel that is not a record.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mark {
    Watermark(i64),
    Idle(bool),
    Barrier(u64),
    End,
}
