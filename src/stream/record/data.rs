//! What flows down a chain: the types of record, and what travels beside each one.

use std::any::{Any, TypeId, type_name};
use std::collections::VecDeque;
use std::mem::MaybeUninit;

use crate::ring::rows::Rows;
use crate::stream::arrow::ArrowBatch;

/// What a record counts for in a channel or an inlet, beside what [`Data::store`] says.
pub const RECORD_OVERHEAD: usize = 4;

/// What an object of unknown size counts for, so that a channel holds some dozens of them.
pub const UNKNOWN_SIZE: usize = 4 << 10;

/// A type of record, and how it is packed into a channel's recycled buffers.
///
/// Every sized type is one, and is handed on by value. `str`, `[T]` and [`Raw`](super::Raw) are
/// handed on by reference and copied only into a buffer. To pass a borrowed type of your own,
/// implement this for an unsized marker, as `Raw` does.
///
/// In back-pressure an [`ArrowBatch`] counts for its real size, and an owning pointer such as a `Box`
/// or an `Arc` for 4 KiB. Any other sized type counts for its `size_of`.
pub trait Data: 'static {
    /// One record, as an operator gets it.
    type Item<'a>;
    /// Records in a buffer, first in and first out.
    type Batch: Default + Send + 'static;

    /// Makes room for a record ahead of [`store`](Self::store). Returns false if the allocator
    /// refuses.
    #[inline]
    fn reserve(_batch: &mut Self::Batch, _item: &Self::Item<'_>) -> bool {
        true
    }

    /// Appends a record, and returns the bytes that it counts for in back-pressure.
    fn store(batch: &mut Self::Batch, item: Self::Item<'_>) -> usize;

    /// Takes the oldest record not yet taken.
    fn take(batch: &mut Self::Batch) -> Option<Self::Item<'_>>;

    /// Drops the records and keeps the memory.
    fn clear(batch: &mut Self::Batch);

    /// Clears a batch of so many `records` that another thread is to fill next.
    ///
    /// The library's types also write to the memory that the records took. A cache line that two
    /// cores have read can cost its next writer a round trip between them, one line after another,
    /// while a line that the reader has written moves back ahead of need.
    fn recycle(batch: &mut Self::Batch, records: usize) {
        let _ = records;
        Self::clear(batch);
    }

    /// At most what [`store`](Self::store) will return for a record.
    #[doc(hidden)]
    fn weigh(_item: &Self::Item<'_>) -> usize {
        0
    }

    /// A record is about to go to several readers.
    #[doc(hidden)]
    fn share(_item: &Self::Item<'_>) {}

    /// Frees the memory of a batch that is about to be cleared, if it has more than `bytes`.
    #[doc(hidden)]
    fn trim(_batch: &mut Self::Batch, _bytes: usize) {}

    /// The rows of a batch that has one for each record. Those keep the timestamp and the key hash, by
    /// the next two methods.
    #[doc(hidden)]
    #[inline(always)]
    fn rows(_batch: &Self::Batch) -> Option<&Rows> {
        None
    }

    #[doc(hidden)]
    #[inline(always)]
    fn rows_mut(_batch: &mut Self::Batch) -> Option<&mut Rows> {
        None
    }

    /// As [`store`](Self::store).
    #[doc(hidden)]
    #[inline(always)]
    fn store_with(batch: &mut Self::Batch, item: Self::Item<'_>, _meta: &Meta) -> usize {
        Self::store(batch, item)
    }

    /// As [`take`](Self::take).
    #[doc(hidden)]
    #[inline(always)]
    fn take_with<'a>(
        batch: &'a mut Self::Batch,
        _timestamp: &mut i64,
        _key_hash: &mut i32,
    ) -> Option<Self::Item<'a>> {
        Self::take(batch)
    }

    /// A record's bytes, if [`from_bytes`](Self::from_bytes) can make it of a copy of them.
    #[doc(hidden)]
    #[inline(always)]
    fn as_bytes<'a>(_item: &'a Self::Item<'_>) -> Option<&'a [u8]> {
        None
    }

    #[doc(hidden)]
    #[inline(always)]
    fn from_bytes(_bytes: &[u8]) -> Option<Self::Item<'_>> {
        None
    }
}

/// One record of type `T`: `T` itself if it is sized, and otherwise a borrow.
pub type Item<'a, T> = <T as Data>::Item<'a>;

/// Records that are next in line in a channel or an inlet.
pub trait Run<T: ?Sized + Data>: Any {
    /// Takes one, and sets the parts of the [`Meta`] that have crossed with it.
    fn next(&mut self, timestamp: &mut i64, key_hash: &mut i32) -> Option<Item<'_, T>>;
}

impl<T: Send + 'static> Data for T {
    type Item<'a> = T;
    type Batch = VecDeque<T>;

    #[inline]
    fn reserve(batch: &mut VecDeque<T>, _: &T) -> bool {
        reserve_one(batch)
    }

    #[inline]
    fn store(batch: &mut VecDeque<T>, item: T) -> usize {
        let weight = Self::weigh(&item);
        batch.push_back(item);
        weight
    }

    #[inline]
    fn take(batch: &mut VecDeque<T>) -> Option<T> {
        batch.pop_front()
    }

    fn clear(batch: &mut VecDeque<T>) {
        batch.clear();
    }

    fn recycle(batch: &mut VecDeque<T>, records: usize) {
        batch.clear();
        let mut items = Vec::from(std::mem::take(batch));
        wipe(&mut items, records);
        *batch = items.into();
    }

    #[inline(always)]
    fn weigh(item: &T) -> usize {
        let is_pointer = std::mem::needs_drop::<T>() && size_of::<T>() <= size_of::<Box<dyn Any>>();
        match (item as &dyn Any).downcast_ref::<ArrowBatch>() {
            Some(batch) => batch.size(),
            None if is_pointer => UNKNOWN_SIZE,
            None => size_of::<T>(),
        }
    }

    fn trim(batch: &mut VecDeque<T>, bytes: usize) {
        // A growing batch starts with room for four.
        if batch.capacity() > 4 && batch.capacity().saturating_mul(size_of::<T>()) > bytes {
            *batch = VecDeque::new();
        }
    }
}

/// Makes room for one more item, or returns false.
#[inline(always)]
pub(super) fn reserve_one<T>(items: &mut VecDeque<T>) -> bool {
    #[cold]
    fn grow<T>(items: &mut VecDeque<T>) -> bool {
        items.try_reserve(1).is_ok()
    }
    items.len() != items.capacity() || grow(items)
}

/// Empties `items`, and writes to each cache line of the first `count`; see [`Data::recycle`].
fn wipe<T>(items: &mut Vec<T>, count: usize) {
    items.clear();
    let (used, in_a_line) = (count.min(items.capacity()), (64 / size_of::<T>().max(1)).max(1));
    let lines = items.spare_capacity_mut()[..used].iter_mut().step_by(in_a_line);
    lines.for_each(|item| *item = MaybeUninit::zeroed());
}

/// Records of varying length, laid end to end in `C`.
#[derive(Debug, Default)]
pub struct Packed<C> {
    contents: C,
    lengths: VecDeque<usize>,
    taken: usize,
}

/// A `$slice` of `$unit`s is packed into a `$contents`, by its method `$append`.
macro_rules! packed {
    ([$($bounds:tt)*] $slice:ty, $unit:ty, $contents:ty, $append:ident) => {
        impl<$($bounds)*> Data for $slice {
            type Item<'a> = &'a $slice;
            type Batch = Packed<$contents>;

            #[inline]
            fn reserve(batch: &mut Self::Batch, item: &&$slice) -> bool {
                batch.contents.try_reserve(item.len()).is_ok() && reserve_one(&mut batch.lengths)
            }

            #[inline]
            fn store(batch: &mut Self::Batch, item: &$slice) -> usize {
                batch.contents.$append(item);
                batch.lengths.push_back(item.len());
                Self::weigh(&item)
            }

            #[inline]
            fn take(batch: &mut Self::Batch) -> Option<&$slice> {
                let start = batch.taken;
                batch.taken += batch.lengths.pop_front()?;
                Some(&batch.contents[start..batch.taken])
            }

            fn clear(batch: &mut Self::Batch) {
                batch.contents.clear();
                batch.lengths.clear();
                batch.taken = 0;
            }

            fn recycle(batch: &mut Self::Batch, records: usize) {
                usize::recycle(&mut batch.lengths, records);
                let mut units = Vec::<$unit>::from(std::mem::take(&mut batch.contents));
                let used = units.len();
                wipe(&mut units, used);
                (batch.contents, batch.taken) = (units.try_into().expect("it is empty"), 0);
            }

            #[inline]
            fn weigh(item: &&$slice) -> usize {
                size_of_val(*item) + size_of::<usize>()
            }

            fn trim(batch: &mut Self::Batch, bytes: usize) {
                usize::trim(&mut batch.lengths, bytes);
                if batch.contents.capacity().saturating_mul(size_of::<$unit>()) > bytes {
                    batch.contents = <$contents>::new();
                }
            }
        }
    };
}

packed!([T: Clone + Send + 'static] [T], T, Vec<T>, extend_from_slice);
packed!([] str, u8, String, push_str);

/// The type of record in a channel, for a job to check its edges by.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct RecordType {
    id: TypeId,
    pub name: &'static str,
}

impl RecordType {
    pub fn of<T: ?Sized + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>() }
    }
}

/// What travels beside a record. A record that an operator emits inherits that of its cause.
///
/// The timestamp and key hash cross channels; the other fields stay in their task.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Meta {
    /// The event time, or [`Meta::NO_TIMESTAMP`].
    pub timestamp: i64,
    /// The hash of the key, which [`Edge::ByKey`](crate::stream::Edge::ByKey) and keyed timers go by.
    pub key_hash: i32,
    /// Which of the chain's inputs it came from, in the order in which they were connected.
    pub input: u32,
    /// Which of the chain's outputs it goes to, in the same order, or [`Meta::ALL_OUTPUTS`].
    pub output: u32,
    /// The subtask that [`Edge::Chosen`](crate::stream::Edge::Chosen) sends it to.
    pub subtask: u32,
}

impl Meta {
    /// The timestamp of a record that has none.
    pub const NO_TIMESTAMP: i64 = i64::MIN;
    /// The output of a record that goes to every output.
    pub const ALL_OUTPUTS: u32 = u32::MAX;
    /// No timestamp, a key hash of 0, and every output.
    pub const NONE: Self = Self {
        timestamp: Self::NO_TIMESTAMP,
        key_hash: 0,
        input: 0,
        output: Self::ALL_OUTPUTS,
        subtask: 0,
    };

    /// The same with another timestamp.
    pub const fn at(self, timestamp: i64) -> Self {
        Self { timestamp, ..self }
    }

    /// The same with another key hash.
    pub const fn keyed(self, key_hash: i32) -> Self {
        Self { key_hash, ..self }
    }

    /// The same, bound for one output only.
    pub const fn to_output(self, output: u32) -> Self {
        Self { output, ..self }
    }

    /// The same, bound for a chosen subtask.
    pub const fn to_subtask(self, subtask: u32) -> Self {
        Self { subtask, ..self }
    }
}

impl Default for Meta {
    fn default() -> Self {
        Self::NONE
    }
}
