//! Columnar batches, by way of Arrow's C Data Interface.

mod abi;
mod array;
mod cell;
mod import;
mod layout;

use std::any::type_name;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use abi::Owned;
pub use abi::{ArrowArray, ArrowSchema};
use array::Array;
pub use cell::{Cell, Cells, Value};
use layout::{Layout, to_milliseconds};

use crate::stream::memory::{try_push, try_with_capacity};
use crate::sync::observer::{self, Share};
use crate::{Error, ErrorKind, Result};

/// An Arrow array as a record, or some of its rows. A struct array is a table, and any other is one
/// column.
///
/// Clones and parts share the array. It is released once, by whichever thread drops the last of them.
#[derive(Clone)]
pub struct ArrowBatch {
    whole: Arc<Array>,
    /// The rows of a part.
    selection: Option<Arc<Vec<u32>>>,
    owner: Share<Owned>,
}

impl ArrowBatch {
    /// Takes an array and its schema over, and marks the structs as released. After an error they are
    /// still the caller's. It is `InvalidArgument` if they do not fit together, and `TooLarge` for
    /// 2^32 rows or more.
    ///
    /// # Safety
    /// Each pointer is null or follows Arrow's C Data Interface, and any thread may release both.
    #[allow(unsafe_code)]
    pub unsafe fn import(array: *mut ArrowArray, schema: *mut ArrowSchema) -> Result<Self> {
        // SAFETY: the caller's promise, and every holder of the result holds the owner too.
        let whole = Arc::new(unsafe { import::describe(array, schema, 0) }?);
        if u32::try_from(whole.length).is_err() {
            return Err(Error::new(ErrorKind::TooLarge, "an Arrow array has 2^32 rows or more"));
        }
        // SAFETY: the caller's promise, and neither is null.
        let owner = Share(Arc::new(unsafe { Owned::take(&mut *array, &mut *schema) }));
        Ok(Self { whole, selection: None, owner })
    }

    /// The array and its schema for another consumer, which must release each. Nothing is copied, so
    /// a part gives the whole array: see [`selection`](Self::selection).
    #[must_use]
    pub fn export(&self) -> (ArrowArray, ArrowSchema) {
        Owned::export(&self.owner)
    }

    /// Which rows of the array are a part's, in rising order. It is `None` if the batch has them all.
    pub fn selection(&self) -> Option<&[u32]> {
        self.selection.as_deref().map(Vec::as_slice)
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.selection().map_or(self.whole.length, <[_]>::len)
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that it counts for in back-pressure. A part counts for the whole array, which it keeps.
    pub fn size(&self) -> usize {
        self.whole.size.saturating_add(self.selection().map_or(0, size_of_val))
    }

    /// The part that has the rows for whose numbers `keep` is true.
    pub fn filter(&self, mut keep: impl FnMut(usize) -> bool) -> Result<Self> {
        let mut rows = Vec::new();
        (0..self.len())
            .filter(|&row| keep(row))
            .try_for_each(|it| try_push(&mut rows, it as u32))?;
        Ok(self.part(rows))
    }

    /// The part that has these of its rows, which are in rising order.
    pub(crate) fn part(&self, mut rows: Vec<u32>) -> Self {
        let mut part = self.clone();
        if rows.len() < self.len() {
            if let Some(own) = self.selection() {
                rows.iter_mut().for_each(|row| *row = own[*row as usize]);
            }
            part.selection = Some(Arc::new(rows));
        }
        part
    }

    /// Copies the column of this name, with an item for each row. The error is `NotFound` if there is
    /// none, and `InvalidArgument` at an item that is no `T`.
    pub fn column<T: Cell>(&self, name: &str) -> Result<Vec<T>> {
        self.read(name, type_name::<T>(), T::of)
    }

    /// The same for a column of event times, as the bytes of milliseconds. A finer time is rounded down.
    pub(crate) fn times(&self, name: &str) -> Result<Cow<'_, [[u8; 8]]>> {
        let ((column, _), kind) = (self.find(name)?, "an event time");
        let time = |value| if let Value::Integer(_) = value { i64::of(value) } else { None };
        let unit = to_milliseconds(&column.dictionary.as_deref().unwrap_or(column).format);
        match (unit, self.in_place(name)) {
            ((1, 1), Some(all)) => return Ok(all.into()),
            ((1, 1), ..) => self.read(name, kind, |it| time(it).map(i64::to_ne_bytes)),
            ((factor, divisor), ..) => self.read(name, kind, |it| {
                time(it)?.checked_mul(factor)?.checked_div_euclid(divisor).map(i64::to_ne_bytes)
            }),
        }
        .map(Cow::Owned)
    }

    /// A column's item for each row, with no copy, if they lie side by side as 64-bit integers.
    pub(crate) fn in_place(&self, name: &str) -> Option<&[[u8; 8]]> {
        let (column, start) = self.find(name).ok().filter(|_| self.selection.is_none())?;
        self.plain_integers(column, start)
    }

    /// A column's item for each of the array's rows, if they are 64-bit integers and none is null.
    fn plain_integers<'a>(&self, column: &'a Array, start: usize) -> Option<&'a [[u8; 8]]> {
        let all = column.plain_integers().filter(|_| self.whole.validity.is_none())?;
        Some(&all[start..][..self.whole.length])
    }

    /// The same for any type, which `convert` makes and errors call `kind`.
    pub(crate) fn read<'a, T: Default>(
        &'a self,
        name: &str,
        kind: &str,
        convert: impl Fn(Value<'a>) -> Option<T>,
    ) -> Result<Vec<T>> {
        let ((column, start), mut items) = (self.find(name)?, try_with_capacity(self.len())?);
        if let Some(all) = self.plain_integers(column, start) {
            // With no early exit, these loops are about as fast as a copy.
            let mut all_fit = true;
            let mut item = |bytes: &[u8; 8]| {
                let item = convert(Value::Integer(i64::from_ne_bytes(*bytes).into()));
                all_fit &= item.is_some();
                item.unwrap_or_default()
            };
            match self.selection() {
                None => items.extend(all.iter().map(item)),
                Some(rows) => items.extend(rows.iter().map(|&row| item(&all[row as usize]))),
            }
            if all_fit {
                return Ok(items);
            }
            items.clear();
        }
        let selection = self.selection();
        for row in (0..self.len()).map(|row| selection.map_or(row, |rows| rows[row] as usize)) {
            let value =
                if self.whole.is_null(row) { Some(Value::Null) } else { column.value(start + row) };
            items.push(value.and_then(&convert).ok_or_else(|| misfit(column, row, value, kind))?);
        }
        Ok(items)
    }

    /// A column, and the index in it of the array's first row.
    fn find(&self, name: &str) -> Result<(&Array, usize)> {
        let (columns, start) = match self.whole.layout {
            Layout::Struct => (&self.whole.children[..], self.whole.offset),
            _ => (std::slice::from_ref(&*self.whole), 0),
        };
        let mut named = columns.iter().filter(|column| column.name == name);
        match (named.next(), named.next()) {
            (Some(column), None) => Ok((column, start)),
            (Some(_), _) => Err(Error::invalid(format!("a batch has two columns named {name:?}"))),
            (None, _) => {
                let names = Vec::from_iter(columns.iter().map(|column| &column.name));
                let text = format!("a batch has no column {name:?}, only {names:?}");
                Err(Error::new(ErrorKind::NotFound, text))
            }
        }
    }
}

#[cold]
fn misfit(column: &Array, row: usize, value: Option<Value<'_>>, kind: &str) -> Error {
    let found = match value {
        None => "damaged, or of a format that is only carried".into(),
        Some(Value::Null) => "null".into(),
        Some(Value::Integer(number) | Value::Decimal(number, _)) => number.to_string(),
        Some(Value::Real(number)) => format!("{number:?}"),
        Some(Value::Bytes(bytes)) => format!("text or binary of {} bytes", bytes.len()),
    };
    let Array { name, format, .. } = column;
    Error::invalid(format!(
        "row {row} of the column {name:?} ({format:?}) cannot be read as {kind}: it is {found}"
    ))
}

impl Drop for ArrowBatch {
    /// Several threads may have read it as an object.
    fn drop(&mut self) {
        observer::acquire(self);
    }
}

impl fmt::Debug for ArrowBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ArrowBatch of {} rows", self.len())
    }
}
