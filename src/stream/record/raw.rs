//! The one record type of chains that are put together at run time, such as those of C hosts.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use super::data::{Data, reserve_one, wipe};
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
    /// The length of each record and then its bytes, or [`OBJECT`].
    bytes: Vec<u8>,
    taken: usize,
    objects: VecDeque<Share<dyn Object>>,
    /// The object taken last, kept alive for its reader.
    lent: Option<Share<dyn Object>>,
}

const HEADER: usize = size_of::<usize>();
/// A length that no bytes have, which stands for the next object.
const OBJECT: usize = usize::MAX;

impl RawBatch {
    #[cold]
    #[inline(never)]
    fn grow(&mut self, item: Record<'_>) -> bool {
        match item {
            Record::Bytes(bytes) => self.bytes.try_reserve(HEADER + bytes.len()).is_ok(),
            Record::Object(_) => {
                self.bytes.try_reserve(HEADER).is_ok() && reserve_one(&mut self.objects)
            }
        }
    }

    #[inline(never)]
    fn store_object(&mut self, object: &Arc<dyn Object>) -> usize {
        self.bytes.extend_from_slice(&OBJECT.to_ne_bytes());
        self.objects.push_back(Share(Arc::clone(object)));
        Raw::weigh(&Record::Object(object))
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
    fn reserve(batch: &mut RawBatch, item: &Record<'_>) -> bool {
        let room = batch.bytes.capacity() - batch.bytes.len();
        matches!(item, Record::Bytes(bytes) if HEADER + bytes.len() <= room) || batch.grow(*item)
    }

    #[inline(always)]
    fn store(batch: &mut RawBatch, item: Record<'_>) -> usize {
        match item {
            Record::Bytes(bytes) => {
                batch.bytes.extend_from_slice(&bytes.len().to_ne_bytes());
                batch.bytes.extend_from_slice(bytes);
                HEADER + bytes.len()
            }
            Record::Object(object) => batch.store_object(object),
        }
    }

    #[inline(always)]
    fn take(batch: &mut RawBatch) -> Option<Record<'_>> {
        let (length, rest) = batch.bytes.get(batch.taken..)?.split_first_chunk()?;
        match rest.get(..usize::from_ne_bytes(*length)) {
            Some(bytes) => {
                batch.taken += HEADER + bytes.len();
                Some(Record::Bytes(bytes))
            }
            None => {
                batch.taken += HEADER;
                take_object(&mut batch.objects, &mut batch.lent).map(Record::Object)
            }
        }
    }

    #[inline(always)]
    fn clear(batch: &mut RawBatch) {
        batch.bytes.clear();
        batch.taken = 0;
        if batch.objects.capacity() > 0 {
            batch.drop_objects();
        }
    }

    fn recycle(batch: &mut RawBatch, _: usize) {
        let used = batch.bytes.len();
        wipe(&mut batch.bytes, used);
        Self::clear(batch);
    }

    #[inline(always)]
    fn weigh(item: &Record<'_>) -> usize {
        match item {
            Record::Bytes(bytes) => HEADER + bytes.len(),
            Record::Object(object) => object.size().saturating_add(HEADER),
        }
    }

    #[inline(always)]
    fn trim(batch: &mut RawBatch, bytes: usize) {
        if batch.bytes.capacity() > bytes {
            batch.bytes = Vec::new();
        }
    }
}
