//! The items of an array that has been imported.

use super::cell::Value;
use super::layout::Layout;

/// Its buffers are the producer's, and last only as long as the batch that holds this.
pub struct Array {
    pub name: String,
    pub format: String,
    pub layout: Layout,
    pub offset: usize,
    pub length: usize,
    /// The bytes of its items, with its children and its dictionary.
    pub size: usize,
    /// Absent if no item is null.
    pub(super) validity: Option<&'static [u8]>,
    pub(super) data: Vec<&'static [u8]>,
    pub children: Vec<Array>,
    pub dictionary: Option<Box<Array>>,
}

impl Array {
    #[inline(always)]
    pub fn is_null(&self, index: usize) -> bool {
        self.validity.is_some_and(|bits| !bit(bits, self.offset + index))
    }

    /// The items, if they are 64-bit integers and none is null.
    pub fn plain_integers(&self) -> Option<&[[u8; 8]]> {
        let is_plain = self.validity.is_none() && self.dictionary.is_none();
        let bytes = self.data.first().filter(|_| is_plain && self.layout == Layout::Signed(8))?;
        Some(&bytes.as_chunks().0[self.offset..])
    }

    /// The item at an index below the length. It is `None` if it is damaged, or only carried.
    #[inline(always)]
    pub fn value(&self, index: usize) -> Option<Value<'_>> {
        match (self.stored(index)?, &self.dictionary) {
            (Value::Integer(entry), Some(dictionary)) => dictionary.entry(entry),
            (value, _) => Some(value),
        }
    }

    #[inline(never)]
    fn entry(&self, index: i128) -> Option<Value<'_>> {
        self.value(index.try_into().ok().filter(|&index| index < self.length)?)
    }

    #[inline(always)]
    fn stored(&self, index: usize) -> Option<Value<'_>> {
        if self.layout == Layout::Nulls || self.is_null(index) {
            return Some(Value::Null);
        }
        let (at, first) = (self.offset + index, *self.data.first()?);
        let size = |bytes, width, at| usize::try_from(signed(bytes, width, at)?).ok();
        Some(match self.layout {
            Layout::Bits => Value::Integer(bit(first, at).into()),
            Layout::Signed(width) => Value::Integer(signed(first, width, at)?),
            Layout::Unsigned(width) => {
                Value::Integer(signed(first, width, at)? & ((1 << (8 * width)) - 1))
            }
            Layout::Float(4) => Value::Real(f32::from_ne_bytes(item(first, at)?).into()),
            Layout::Float(8) => Value::Real(f64::from_ne_bytes(item(first, at)?)),
            Layout::Decimal { width, scale } => Value::Decimal(signed(first, width, at)?, scale),
            Layout::FixedBytes(width) => Value::Bytes(&first[at * width..][..width]),
            Layout::Bytes(width) => Value::Bytes(
                self.data[1].get(size(first, width, at)?..size(first, width, at + 1)?)?,
            ),
            Layout::Views => {
                // A length, and then a few bytes, or else a prefix, a buffer's number and an offset.
                let view = &first[16 * at..][..16];
                let (length, field) = (size(view, 4, 0)?, |at| size(view, 4, at));
                Value::Bytes(match length {
                    ..=12 => &view[4..][..length],
                    _ => self.data.get(1 + field(2)?)?.get(field(3)?..)?.get(..length)?,
                })
            }
            _ => return None,
        })
    }
}

#[inline(always)]
fn bit(bits: &[u8], at: usize) -> bool {
    bits[at / 8] >> (at % 8) & 1 == 1
}

#[inline(always)]
fn item<const WIDTH: usize>(bytes: &[u8], at: usize) -> Option<[u8; WIDTH]> {
    bytes.as_chunks().0.get(at).copied()
}

/// One of the integers in `bytes`, which need not be aligned.
#[inline(always)]
pub fn signed(bytes: &[u8], width: usize, at: usize) -> Option<i128> {
    Some(match width {
        1 => i8::from_ne_bytes(item(bytes, at)?).into(),
        2 => i16::from_ne_bytes(item(bytes, at)?).into(),
        4 => i32::from_ne_bytes(item(bytes, at)?).into(),
        8 => i64::from_ne_bytes(item(bytes, at)?).into(),
        16 => i128::from_ne_bytes(item(bytes, at)?),
        _ => return None,
    })
}
