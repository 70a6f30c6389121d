//! The one record type of chains that are put together at run time, such as those of C hosts.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use super::data::{Data, Packed, reserve_one};
use crate::sync::observer::Share;

/// A record that moves by pointer, such as a columnar batch. It is dropped after its last reader.
pub trait Object: Any + Send + Sync {
    /// The bytes that it counts for in back-pressure.
    fn size(&self) -> usize;
}

/// A record of type [`Raw`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Record<'a> {
    /// Borrowed bytes, which a channel copies.
    Bytes(&'a [u8]),
    /// A shared object. A channel, or an operator that wants to keep it, clones the pointer.
    Object(&'a Arc<dyn Object>),
}

/// The [`Data`] type whose records are [`Record`]s.
pub struct Raw {
    _unsized: [()],
}

/// [`Record`]s in a buffer.
#[derive(Default)]
pub struct RawBatch {
    /// One entry for each record, empty for an object.
    bytes: Packed<Vec<u8>>,
    /// The objects, each with its place among the records.
    objects: VecDeque<(usize, Share<dyn Object>)>,
    /// The object taken last, kept alive for its reader.
    lent: Option<Share<dyn Object>>,
    stored: usize,
    taken: usize,
}

impl Data for Raw {
    type Item<'a> = Record<'a>;
    type Batch = RawBatch;

    #[inline]
    fn reserve(batch: &mut RawBatch, item: &Record<'_>) -> bool {
        match item {
            Record::Bytes(bytes) => <[u8]>::reserve(&mut batch.bytes, bytes),
            Record::Object(_) => {
                <[u8]>::reserve(&mut batch.bytes, &&[][..]) && reserve_one(&mut batch.objects)
            }
        }
    }

    #[inline]
    fn store(batch: &mut RawBatch, item: Record<'_>) -> usize {
        batch.stored += 1;
        match item {
            Record::Bytes(bytes) => <[u8]>::store(&mut batch.bytes, bytes),
            Record::Object(object) => {
                batch.objects.push_back((batch.stored, Share(Arc::clone(object))));
                <[u8]>::store(&mut batch.bytes, &[]).saturating_add(object.size())
            }
        }
    }

    #[inline]
    fn take(batch: &mut RawBatch) -> Option<Record<'_>> {
        let bytes = <[u8]>::take(&mut batch.bytes)?;
        batch.taken += 1;
        batch.lent = match batch.objects.front() {
            Some(&(place, _)) if place == batch.taken => batch.objects.pop_front().map(|it| it.1),
            _ => None,
        };
        Some(batch.lent.as_deref().map_or(Record::Bytes(bytes), Record::Object))
    }

    fn clear(batch: &mut RawBatch) {
        <[u8]>::clear(&mut batch.bytes);
        (batch.stored, batch.taken, batch.lent) = (0, 0, None);
        batch.objects.clear();
    }

    fn recycle(batch: &mut RawBatch, records: usize) {
        <[u8]>::recycle(&mut batch.bytes, records);
        Self::clear(batch);
    }

    fn weigh(item: &Record<'_>) -> usize {
        match item {
            Record::Bytes(bytes) => <[u8]>::weigh(bytes),
            Record::Object(object) => object.size().saturating_add(<[u8]>::weigh(&&[][..])),
        }
    }

    fn trim(batch: &mut RawBatch, bytes: usize) {
        <[u8]>::trim(&mut batch.bytes, bytes);
    }
}
