//! Operators that work on the columns of Arrow batches.

mod split;
mod time;

use std::any::Any;
use std::sync::Arc;

pub use split::Split;
pub use time::ColumnTime;

use crate::stream::arrow::ArrowBatch;
use crate::stream::chain::Output;
use crate::stream::record::{Data, Item, Meta, Object, Raw, Record};
use crate::sync::observer::Share;
use crate::{Error, Result};

/// A type of record that carries batches, so that Rust's chains and C's share these operators.
pub trait Batched: Data {
    /// The batch that a record is.
    fn batch<'a>(record: &'a Item<'_, Self>) -> Result<&'a ArrowBatch>;

    /// Emits a batch as a record.
    fn emit(batch: ArrowBatch, meta: Meta, out: &mut Output<Self>) -> Result<()>;
}

impl Batched for ArrowBatch {
    fn batch(record: &ArrowBatch) -> Result<&ArrowBatch> {
        Ok(record)
    }

    fn emit(batch: ArrowBatch, meta: Meta, out: &mut Output<Self>) -> Result<()> {
        out.emit_with(batch, meta)
    }
}

impl Batched for Raw {
    fn batch<'a>(record: &'a Item<'_, Self>) -> Result<&'a ArrowBatch> {
        let batch = match *record {
            Record::Object(object) => (&**object as &dyn Any).downcast_ref(),
            Record::Bytes(_) => None,
        };
        batch.ok_or_else(|| Error::invalid("a stage that takes Arrow batches got another record"))
    }

    fn emit(batch: ArrowBatch, meta: Meta, out: &mut Output<Self>) -> Result<()> {
        out.emit_with(Record::Object(&Share(Arc::new(batch) as Arc<dyn Object>)), meta)
    }
}
