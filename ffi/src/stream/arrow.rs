//! Arrow batches as objects, and the stages that work on their columns.

use std::any::Any;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::{ColumnTime, Split};
use corepost::stream::{ArrowArray, ArrowBatch, ArrowSchema, Object, Raw};

use super::cell::{CellColumn, corepost_cell, corepost_column};
use super::event_time::corepost_watermark_options;
use super::handle::{corepost_chain, with_chain};
use super::record::{corepost_object, corepost_record, object_of};
use crate::arguments::{self, Versioned, hand_out, invalid, items, required};
use crate::status::{corepost_status, create, guard, guard_value};

/// An Arrow array, or some of its rows: what an object from corepost_arrow_import() holds. A struct
/// array is a table, and any other is one column. It is borrowed from an object or a record, and
/// several threads may read it at once.
#[cfg_attr(all(), repr(transparent))] // cbindgen keeps it opaque only if it cannot see this.
pub struct corepost_arrow(ArrowBatch);

fn show(object: &Arc<dyn Object>) -> *const corepost_arrow {
    let batch = (&**object as &dyn Any).downcast_ref::<ArrowBatch>();
    batch.map_or(ptr::null(), |batch| ptr::from_ref(batch).cast())
}

/// Takes an array and its schema over, marks the structs as released, and makes an object that counts
/// for the bytes of the array's items. Whichever thread lets go of it last releases both. Any thread.
///
/// Errors: INVALID_ARGUMENT if they do not fit together; TOO_LARGE for 2^32 rows or more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_arrow_import(
    array: *mut ArrowArray,
    schema: *mut ArrowSchema,
    object: Option<&mut MaybeUninit<*mut corepost_object>>,
) -> corepost_status {
    // SAFETY: the caller gives both up.
    create(object, || unsafe { ArrowBatch::import(array, schema) }.map(Into::into))
}

/// The batch that an object holds, or NULL if it is none. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_object_arrow(object: Option<&corepost_object>) -> *const corepost_arrow {
    guard_value(|| Ok(show(&required(object, "object")?.0)))
}

/// The batch that a record is, or NULL. Only in the callback that was lent the record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_record_arrow(
    record: Option<&corepost_record>,
) -> *const corepost_arrow {
    guard_value(|| {
        // SAFETY: the caller passes on what it was lent.
        Ok(unsafe { object_of(required(record, "record")?) }.map_or(ptr::null(), show))
    })
}

/// How many rows it has. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_arrow_rows(batch: Option<&corepost_arrow>) -> usize {
    guard_value(|| Ok(required(batch, "batch")?.0.len()))
}

/// Which rows of the array are a part's, in rising order, or NULL if the batch has them all. It lasts
/// as long as the batch. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_arrow_selection(batch: Option<&corepost_arrow>) -> *const u32 {
    guard_value(|| Ok(required(batch, "batch")?.0.selection().map_or(ptr::null(), <[_]>::as_ptr)))
}

/// Fills in the array and its schema for another consumer, which must release each. Nothing is copied,
/// so a part gives the whole array: see corepost_arrow_selection(). Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_arrow_export(
    batch: Option<&corepost_arrow>,
    array: Option<&mut MaybeUninit<ArrowArray>>,
    schema: Option<&mut MaybeUninit<ArrowSchema>>,
) -> corepost_status {
    guard(|| {
        let (array, schema) = (required(array, "array")?, required(schema, "schema")?);
        let views = required(batch, "batch")?.0.export();
        array.write(views.0);
        schema.write(views.1);
        Ok(())
    })
}

fn check_count(batch: &ArrowBatch, count: usize) -> Result<()> {
    match batch.len() {
        rows if rows == count => Ok(()),
        rows => Err(invalid(format_args!("count is {count}, but the batch has {rows} rows"))),
    }
}

/// Reads a column into `count` cells, one for each row. Their text lasts as long as the batch. Any thread.
///
/// Errors: NOT_FOUND; INVALID_ARGUMENT at an item that is not of the type; OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_arrow_read(
    batch: Option<&corepost_arrow>,
    column: corepost_column,
    cells: *mut corepost_cell,
    count: usize,
) -> corepost_status {
    // SAFETY: the caller lends the name and room for the cells.
    guard(|| unsafe {
        let (batch, column) = (&required(batch, "batch")?.0, CellColumn::new(&column)?);
        check_count(batch, count)?;
        items(cells.cast_const().cast::<MaybeUninit<corepost_cell>>(), count, "cells")?;
        column.read(batch)?.into_iter().enumerate().for_each(|(row, it)| cells.add(row).write(it));
        Ok(())
    })
}

/// Makes the part that has the rows for which `keep` is not 0. That has `count` bytes, one for each
/// row. Any thread.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_arrow_filter(
    batch: Option<&corepost_arrow>,
    keep: *const u8,
    count: usize,
    part: Option<&mut MaybeUninit<*mut corepost_object>>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the bytes.
        let (batch, keep) = (&required(batch, "batch")?.0, unsafe { items(keep, count, "keep")? });
        check_count(batch, count)?;
        hand_out(part, || batch.filter(|row| keep[row] != 0).map(Into::into))
    })
}

/// As corepost_chain_add_event_time(), for batches and the times in their `column`. Each row counts as a
/// record, but a watermark comes only between batches. An Arrow timestamp or date is rounded down to
/// milliseconds, and an integer is taken to be in them. A null fails the task. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_column_time(
    chain: Option<&corepost_chain>,
    options: *const corepost_watermark_options,
    column: *const c_char,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the struct and the name.
        let (options, column) =
            unsafe { (corepost_watermark_options::read(options)?, arguments::name(column)?) };
        let stage = ColumnTime::<Raw>::new(options.to_rust()?, required(column, "column")?);
        with_chain(chain, |inner| inner.draft(1).map(|it| it.grow(1, |chain| chain.then(stage))))
    })
}

/// Appends a stage that replaces each batch with a part for each of `parallelism` subtasks that owns any
/// of its rows, for COREPOST_EDGE_BY_KEY to take there. A row goes where a record with its key would,
/// and a null hashes as 0. No column is copied. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_split(
    chain: Option<&corepost_chain>,
    key: corepost_column,
    parallelism: usize,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the name.
        let key = unsafe { CellColumn::key(&key) }?;
        let stage = Split::<Raw, _>::new(parallelism, move |batch: &ArrowBatch| key.hashes(batch));
        with_chain(chain, |inner| inner.draft(1).map(|it| it.grow(1, |chain| chain.then(stage))))
    })
}
