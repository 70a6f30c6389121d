//! The one record type of chains that are put together at run time, such as those of C hosts.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use super::data::{Data, Meta, RECORD_OVERHEAD, reserve_one};
use crate::ring::rows::{ROW_HEADER, Rows};
use crate::stream::arrow::ArrowBatch;
use crate::sync::observer::Share;

/// A record that moves by pointer, such as a columnar batch. It is dropped after its last reader.
pub trait Object: Any + Send + Sync {
    /// The bytes that it counts for in back-pressure.
    fn size(&self) -> usize;

    /// It is about to go to several readers.
    #[doc(hidden)]
    fn share(&self) {}
}

impl Object for ArrowBatch {
    fn size(&self) -> usize {
        self.size()
    }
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
    /// Each record's bytes, or a row that stands for the next object.
    rows: Rows,
    objects: VecDeque<Share<dyn Object>>,
    /// The object taken last, kept alive for its reader.
    lent: Option<Share<dyn Object>>,
}

/// So a record of bytes counts for exactly its row.
const HEADER: usize = ROW_HEADER - RECORD_OVERHEAD;

impl RawBatch {
    #[inline(never)]
    fn reserve_object(&mut self) -> bool {
        self.rows.reserve(0) && reserve_one(&mut self.objects)
    }

    #[inline(never)]
    fn store_object(&mut self, object: &Arc<dyn Object>, meta: &Meta) {
        self.rows.push(None, meta.timestamp, meta.key_hash);
        self.objects.push_back(Share(Arc::clone(object)));
    }

    #[cold]
    #[inline(never)]
    fn drop_objects(&mut self) {
        self.lent = None;
        self.objects.clear();
    }
}

#[cold]
#[inline(never)]
fn take_object<'a>(
    objects: &mut VecDeque<Share<dyn Object>>,
    lent: &'a mut Option<Share<dyn Object>>,
) -> Option<&'a Arc<dyn Object>> {
    *lent = objects.pop_front();
    lent.as_deref()
}

impl Data for Raw {
    type Item<'a> = Record<'a>;
    type Batch = RawBatch;

    #[inline(always)]
    fn rows(batch: &RawBatch) -> Option<&Rows> {
        Some(&batch.rows)
    }

    #[inline(always)]
    fn rows_mut(batch: &mut RawBatch) -> Option<&mut Rows> {
        Some(&mut batch.rows)
    }

    #[inline(always)]
    fn reserve(batch: &mut RawBatch, item: &Record<'_>) -> bool {
        match item {
            Record::Bytes(bytes) => batch.rows.reserve(bytes.len()),
            Record::Object(_) => batch.reserve_object(),
        }
    }

    #[inline(always)]
    fn store(batch: &mut RawBatch, item: Record<'_>) -> usize {
        Self::store_with(batch, item, &Meta::NONE)
    }

    #[inline(always)]
    fn store_with(batch: &mut RawBatch, item: Record<'_>, meta: &Meta) -> usize {
        match item {
            Record::Bytes(bytes) => batch.rows.push(Some(bytes), meta.timestamp, meta.key_hash),
            Record::Object(object) => batch.store_object(object, meta),
        }
        Self::weigh(&item)
    }

    #[inline(always)]
    fn take(batch: &mut RawBatch) -> Option<Record<'_>> {
        Self::take_with(batch, &mut 0, &mut 0)
    }

    #[inline(always)]
    fn take_with<'a>(
        batch: &'a mut RawBatch,
        timestamp: &mut i64,
        key_hash: &mut i32,
    ) -> Option<Record<'a>> {
        let bytes;
        (bytes, *timestamp, *key_hash) = batch.rows.take()?;
        match bytes {
            Some(bytes) => Some(Record::Bytes(bytes)),
            None => take_object(&mut batch.objects, &mut batch.lent).map(Record::Object),
        }
    }

    #[inline(always)]
    fn as_bytes<'a>(item: &'a Record<'_>) -> Option<&'a [u8]> {
        if let Record::Bytes(bytes) = item { Some(bytes) } else { None }
    }

    #[inline(always)]
    fn from_bytes(bytes: &[u8]) -> Option<Record<'_>> {
        Some(Record::Bytes(bytes))
    }

    #[inline(always)]
    fn clear(batch: &mut RawBatch) {
        batch.rows.clear();
        if batch.objects.capacity() > 0 {
            batch.drop_objects();
        }
    }

    fn recycle(batch: &mut RawBatch, _: usize) {
        batch.rows.wipe();
        Self::clear(batch);
    }

    #[inline(always)]
    fn weigh(item: &Record<'_>) -> usize {
        match item {
            Record::Bytes(bytes) => HEADER + bytes.len(),
            Record::Object(object) => object.size().saturating_add(HEADER),
        }
    }

    fn share(item: &Record<'_>) {
        if let Record::Object(object) = item {
            object.share();
        }
    }

    #[inline(always)]
    fn trim(batch: &mut RawBatch, bytes: usize) {
        batch.rows.trim(bytes);
    }
}
