//! The items of an Arrow batch's columns, as C reads them.

use std::borrow::Cow;
use std::ffi::c_char;

use corepost::Result;
use corepost::internal::stream::{
    ArrowBatchExt, ColumnValue, decode_length, encode_length, take_bytes, try_extend,
};
use corepost::stream::key_groups::{KeyHash, hash_utf8};
use corepost::stream::{ArrowBatch, Cell, Codec};

use super::keyed::corepost_key;
use crate::arguments::{self, bytes, invalid, required};
use crate::status::{corepost_status, guard};

/// What a column is read as. An integer takes any that fits, a boolean, a time in its column's unit, or
/// the digits of a decimal.
pub type corepost_cell_type = u32;
/// As a key it hashes as itself.
pub const COREPOST_CELL_INT32: corepost_cell_type = 1;
/// As a key it hashes by corepost_hash_int64().
pub const COREPOST_CELL_INT64: corepost_cell_type = 2;
/// The same.
pub const COREPOST_CELL_UINT64: corepost_cell_type = 3;
/// It takes any number, and cannot be a key.
pub const COREPOST_CELL_DOUBLE: corepost_cell_type = 4;
/// It takes text or binary of less than 4 GiB. As a key it hashes by corepost_hash_utf8().
pub const COREPOST_CELL_TEXT: corepost_cell_type = 5;
/// Add this to a type to have it take a null, which is otherwise an error.
pub const COREPOST_CELL_OR_NULL: corepost_cell_type = 256;

/// A column of a batch, and what to read it as.
#[repr(C)]
pub struct corepost_column {
    /// Its name in the schema: UTF-8, and copied.
    pub name: *const c_char,
    /// Its type.
    pub cell_type: corepost_cell_type,
}

/// The member that a cell's type names.
#[derive(Clone, Copy)]
#[repr(C)]
pub union corepost_cell_value {
    /// For both signed types.
    pub integer: i64,
    /// For COREPOST_CELL_UINT64.
    pub natural: u64,
    /// For COREPOST_CELL_DOUBLE.
    pub real: f64,
    /// It does not end in a zero.
    pub text: *const c_char,
}

/// One item of a column.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct corepost_cell {
    /// Zero for a null.
    pub value: corepost_cell_value,
    /// The bytes of a text.
    pub size: u32,
    /// 1 or 0.
    pub is_null: u32,
}

impl Default for corepost_cell {
    fn default() -> Self {
        Self::of_bits(0)
    }
}

impl corepost_cell {
    fn null() -> Self {
        Self { is_null: 1, ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn of_bits(integer: i64) -> Self {
        Self { value: corepost_cell_value { integer }, size: 0, is_null: 0 }
    }

    #[inline(always)]
    fn of_text(text: &[u8]) -> Option<Self> {
        let mut cell = Self { size: text.len().try_into().ok()?, ..Self::default() };
        cell.value.text = text.as_ptr().cast();
        Some(cell)
    }
}

/// A column that has been checked.
pub(crate) struct CellColumn {
    name: String,
    /// Without `COREPOST_CELL_OR_NULL`.
    plain_type: corepost_cell_type,
    takes_null: bool,
}

/// A key in a column, which hashes and is stored as the Rust type of that name.
#[derive(Clone, Copy, Default)]
pub(crate) enum CellKey<'a> {
    #[default]
    Null,
    I32(i32),
    I64(i64),
    Text(&'a [u8]),
}

impl KeyHash for CellKey<'_> {
    #[inline(always)]
    fn key_hash(&self) -> i32 {
        match *self {
            Self::Null => None::<i32>.key_hash(),
            Self::I32(key) => key.key_hash(),
            Self::I64(key) => key.key_hash(),
            Self::Text(key) => hash_utf8(key),
        }
    }
}

/// The type without `COREPOST_CELL_OR_NULL`, and whether it had that.
fn parts_of(cell_type: corepost_cell_type) -> Result<(corepost_cell_type, bool)> {
    match cell_type & !COREPOST_CELL_OR_NULL {
        plain @ COREPOST_CELL_INT32..=COREPOST_CELL_TEXT => Ok((plain, plain != cell_type)),
        _ => Err(invalid(format_args!("{cell_type} is no type of cell"))),
    }
}

fn no_key() -> corepost::Error {
    invalid("a key cannot be a double")
}

impl CellColumn {
    /// # Safety
    /// The name is null or a C string.
    pub unsafe fn new(column: &corepost_column) -> Result<Self> {
        // SAFETY: the caller's promise.
        let name = required(unsafe { arguments::name(column.name) }?, "a column's name")?;
        let (plain_type, takes_null) = parts_of(column.cell_type)?;
        Ok(Self { name: arguments::copy_text(name)?, plain_type, takes_null })
    }

    /// # Safety
    /// As for [`new`](Self::new).
    pub unsafe fn key(column: &corepost_column) -> Result<Self> {
        // SAFETY: the caller's promise.
        let key = unsafe { Self::new(column) }?;
        if key.plain_type == COREPOST_CELL_DOUBLE { Err(no_key()) } else { Ok(key) }
    }

    #[inline(always)]
    fn read_as<'a, T: Default>(
        &self,
        batch: &'a ArrowBatch,
        null: impl Fn() -> T,
        convert: impl Fn(ColumnValue<'a>) -> Option<T>,
    ) -> Result<Vec<T>> {
        let kind = ["int32", "int64", "uint64", "double", "text"][self.plain_type as usize - 1];
        batch.read(&self.name, kind, |value| match value {
            ColumnValue::Null => self.takes_null.then(&null),
            value => convert(value),
        })
    }

    pub fn read(&self, batch: &ArrowBatch) -> Result<Vec<corepost_cell>> {
        let (null, cell) = (corepost_cell::null, corepost_cell::of_bits);
        match self.plain_type {
            COREPOST_CELL_INT32 => self.read_as(batch, null, |it| Some(cell(i32::of(it)?.into()))),
            COREPOST_CELL_INT64 => self.read_as(batch, null, |it| i64::of(it).map(cell)),
            COREPOST_CELL_UINT64 => self.read_as(batch, null, |it| Some(cell(u64::of(it)? as i64))),
            COREPOST_CELL_DOUBLE => {
                self.read_as(batch, null, |it| Some(cell(f64::of(it)?.to_bits() as i64)))
            }
            _ => self.read_as(batch, null, |it| corepost_cell::of_text(text_of(it)?)),
        }
    }

    /// What `make` makes of each row's key.
    #[inline(always)]
    pub fn keys<'a, T: Default>(
        &self,
        batch: &'a ArrowBatch,
        make: impl Fn(CellKey<'a>) -> T,
    ) -> Result<Vec<T>> {
        let (null, wide) = (|| make(CellKey::Null), |it| make(CellKey::I64(it)));
        match self.plain_type {
            COREPOST_CELL_INT32 => {
                self.read_as(batch, null, |it| Some(make(CellKey::I32(i32::of(it)?))))
            }
            COREPOST_CELL_INT64 => self.read_as(batch, null, |it| i64::of(it).map(wide)),
            COREPOST_CELL_UINT64 => self.read_as(batch, null, |it| Some(wide(u64::of(it)? as i64))),
            _ => self.read_as(batch, null, |it| Some(make(CellKey::Text(text_of(it)?)))),
        }
    }

    pub fn hashes(&self, batch: &ArrowBatch) -> Result<Vec<i32>> {
        self.keys(batch, |key| key.key_hash())
    }

    /// The bytes of each row's item, if it is read as a 64-bit number that is never null.
    pub fn words<'a>(&self, batch: &'a ArrowBatch) -> Result<Option<Cow<'a, [[u8; 8]]>>> {
        let null = <[u8; 8]>::default;
        let copy = match self.plain_type {
            _ if self.takes_null => return Ok(None),
            COREPOST_CELL_INT64 => match batch.in_place(&self.name) {
                Some(words) => return Ok(Some(words.into())),
                None => self.read_as(batch, null, |it| i64::of(it).map(i64::to_ne_bytes)),
            },
            COREPOST_CELL_UINT64 => {
                self.read_as(batch, null, |it| u64::of(it).map(u64::to_ne_bytes))
            }
            COREPOST_CELL_DOUBLE => {
                self.read_as(batch, null, |it| f64::of(it).map(f64::to_ne_bytes))
            }
            _ => return Ok(None),
        };
        copy.map(|words| Some(words.into()))
    }

    /// Appends a key's bytes, which are those that the C++ header gives the same key of a record.
    pub fn encode(&self, key: CellKey<'_>, bytes: &mut Vec<u8>) -> Result<()> {
        if self.takes_null {
            (!matches!(key, CellKey::Null)).encode(bytes)?;
        }
        match key {
            CellKey::Null => Ok(()),
            CellKey::I32(key) => key.encode(bytes),
            CellKey::I64(key) => key.encode(bytes),
            CellKey::Text(key) => {
                encode_length(key.len(), bytes).and_then(|()| try_extend(bytes, key))
            }
        }
    }
}

#[inline(always)]
fn text_of(value: ColumnValue<'_>) -> Option<&[u8]> {
    if let ColumnValue::Bytes(bytes) = value { Some(bytes) } else { None }
}

fn decode(cell_type: corepost_cell_type, bytes: &mut &[u8]) -> Result<Option<corepost_cell>> {
    let (plain_type, takes_null) = parts_of(cell_type)?;
    let is_there = if takes_null { bool::decode(bytes).ok() } else { Some(true) };
    Ok(match (is_there, plain_type) {
        (_, COREPOST_CELL_DOUBLE) => return Err(no_key()),
        (None, _) => None,
        (Some(false), _) => Some(corepost_cell::null()),
        (_, COREPOST_CELL_INT32) => {
            i32::decode(bytes).ok().map(|it| corepost_cell::of_bits(it.into()))
        }
        (_, COREPOST_CELL_TEXT) => {
            let text = decode_length(bytes).and_then(|size| take_bytes(bytes, size));
            text.ok().and_then(corepost_cell::of_text)
        }
        _ => i64::decode(bytes).ok().map(corepost_cell::of_bits),
    })
}

/// Reads the key of a window from corepost_chain_add_column_window(), given the type of its column. A
/// text lasts as long as the key. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_key_cell(
    key: Option<&corepost_key>,
    cell_type: corepost_cell_type,
    cell: Option<&mut std::mem::MaybeUninit<corepost_cell>>,
) -> corepost_status {
    guard(|| {
        let (key, cell) = (required(key, "key")?, required(cell, "cell")?);
        // SAFETY: the caller lends the key's bytes.
        let mut rest = unsafe { bytes(key.data, key.size, "the key") }?;
        let read = decode(cell_type, &mut rest)?.filter(|_| rest.is_empty());
        cell.write(read.ok_or_else(|| invalid("the key is not of that type"))?);
        Ok(())
    })
}
