//! The types that columns are read as.

use super::ArrowBatch;
use crate::stream::memory::try_with_capacity;
use crate::{Error, Result};

/// An item of any column that can be read.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// No item.
    Null,
    /// Also a boolean, or a time in its column's unit.
    Integer(i128),
    /// Its digits, and how many of them follow the point.
    Decimal(i128, i32),
    /// A floating-point number.
    Real(f64),
    /// Text or binary.
    Bytes(&'a [u8]),
}

/// A type that a column of an [`ArrowBatch`] can be read as: `i32`, `i64`, `u64`, `f64`, `String`, or
/// an `Option` of one, which alone takes a null.
///
/// An integer takes any that fits, a boolean, a time in its column's unit, or the digits of a decimal.
/// `f64` takes any number.
pub trait Cell: Default + Send + 'static {
    #[doc(hidden)]
    fn of(value: Value<'_>) -> Option<Self>;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Cell for $integer {
            #[inline(always)]
            fn of(value: Value<'_>) -> Option<Self> {
                let (Value::Integer(it) | Value::Decimal(it, _)) = value else { return None };
                it.try_into().ok()
            }
        }
    )*};
}

integers!(i32, i64, u64);

impl Cell for f64 {
    #[inline(always)]
    fn of(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Real(it) => Some(it),
            Value::Integer(it) => Some(it as f64),
            Value::Decimal(digits, scale @ ..0) => {
                Some(digits as f64 * 10_f64.powi(scale.saturating_neg()))
            }
            Value::Decimal(digits, scale) => Some(digits as f64 / 10_f64.powi(scale)),
            _ => None,
        }
    }
}

impl Cell for String {
    fn of(value: Value<'_>) -> Option<Self> {
        let Value::Bytes(bytes) = value else { return None };
        str::from_utf8(bytes).ok().map(Into::into)
    }
}

impl<T: Cell> Cell for Option<T> {
    #[inline(always)]
    fn of(value: Value<'_>) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::of(value).map(Some) }
    }
}

/// What a row gives of some columns: a [`Cell`] of one, or a tuple of up to four.
pub trait Cells: Default + Send + 'static {
    #[doc(hidden)]
    fn read(batch: &ArrowBatch, names: &[String]) -> Result<Vec<Self>>;
}

fn exactly<const COUNT: usize>(names: &[String]) -> Result<&[String; COUNT]> {
    let refuse = |_| Error::invalid(format!("the columns {names:?} cannot fill {COUNT} values"));
    names.try_into().map_err(refuse)
}

impl<T: Cell> Cells for T {
    fn read(batch: &ArrowBatch, names: &[String]) -> Result<Vec<Self>> {
        exactly(names).and_then(|[name]| batch.column(name))
    }
}

macro_rules! tuples {
    ($(($($part:ident $column:ident),*))*) => {$(
        impl<$($part: Cell),*> Cells for ($($part,)*) {
            fn read(batch: &ArrowBatch, names: &[String]) -> Result<Vec<Self>> {
                let [$($column),*] = exactly(names)?;
                $(let mut $column = batch.column::<$part>($column)?.into_iter();)*
                let mut rows = try_with_capacity(batch.len())?;
                rows.extend((0..batch.len()).map(|_| ($($column.next().unwrap_or_default(),)*)));
                Ok(rows)
            }
        }
    )*};
}

tuples!(() (A a, B b) (A a, B b, C c) (A a, B b, C c, D d));
