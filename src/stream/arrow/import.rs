//! Checks an array against its schema, and finds the extent of each buffer.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};

use super::abi::{ArrowArray, ArrowSchema};
use super::array::{Array, signed};
use super::layout::Layout;
use crate::{Error, Result};

/// How deep arrays may be nested.
const MAX_DEPTH: usize = 64;

/// `depth` is how many arrays it is nested in.
///
/// # Safety
/// Each pointer is null, or valid for what the specification says, for as long as the result is used.
pub unsafe fn describe(
    array: *const ArrowArray,
    schema: *const ArrowSchema,
    depth: usize,
) -> Result<Array> {
    // SAFETY: the caller's promise, here and below.
    let (array, schema) = unsafe { array.as_ref().zip(schema.as_ref()) }
        .filter(|(array, schema)| array.release.is_some() && schema.release.is_some())
        .ok_or_else(|| Error::invalid("an Arrow array or schema is null, or has been released"))?;
    // SAFETY: as above.
    let (name, format) = unsafe { (text(schema.name), text(schema.format)) };
    let refuse = |fault| Error::invalid(format!("the Arrow array {name:?} ({format:?}) {fault}"));
    let layout = Layout::of(&format).ok_or_else(|| refuse("has an unknown format"))?;
    let (Ok(offset), Ok(length), Some(_)) =
        (array.offset.try_into(), array.length.try_into(), array.offset.checked_add(array.length))
    else {
        return Err(refuse("has an offset or a length that is out of range"));
    };
    let count = usize::try_from(array.n_children).ok().filter(|&count| {
        array.n_children == schema.n_children
            && (count == 0 || !array.children.is_null() && !schema.children.is_null())
            && array.dictionary.is_null() == schema.dictionary.is_null()
    });
    let count = count.ok_or_else(|| refuse("differs from its schema in children or dictionary"))?;
    if depth == MAX_DEPTH {
        return Err(refuse("is nested more than 64 deep"));
    }

    // SAFETY: as above, and both have so many children.
    let (children, dictionary, buffers) = unsafe {
        let child = |it| describe(*array.children.add(it), *schema.children.add(it), depth + 1);
        let dictionary = || describe(array.dictionary, schema.dictionary, depth + 1);
        (
            (0..count).map(child).collect::<Result<Vec<_>>>()?,
            (!array.dictionary.is_null()).then(dictionary).transpose()?.map(Box::new),
            Buffers::of(array, layout, offset, length),
        )
    };
    let Buffers { validity, data, size, .. } =
        buffers.ok_or_else(|| refuse("lacks a buffer, or has one of an impossible size"))?;
    if layout == Layout::Struct && children.iter().any(|child| child.length < offset + length) {
        return Err(refuse("is longer than one of its columns"));
    }
    // A slice of a table has whole columns, of which it uses its share.
    let share = |child: &Array| match layout == Layout::Struct && length < child.length {
        true => (child.size as u128 * length as u128 / child.length as u128) as usize,
        false => child.size,
    };
    let parts = children.iter().map(share).chain(dictionary.as_deref().map(|it| it.size));
    let size = parts.fold(size.saturating_add(size_of::<ArrowArray>()), usize::saturating_add);
    Ok(Array { name, format, layout, offset, length, size, validity, data, children, dictionary })
}

/// # Safety
/// The pointer is null or a C string.
unsafe fn text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    text.to_string_lossy().into_owned()
}

/// The buffers of one array, each from its start to the array's last item.
struct Buffers {
    pointers: &'static [*const u8],
    validity: Option<&'static [u8]>,
    data: Vec<&'static [u8]>,
    /// The bytes of the array's own items.
    size: usize,
}

impl Buffers {
    /// # Safety
    /// As for [`describe`].
    unsafe fn of(array: &ArrowArray, layout: Layout, offset: usize, length: usize) -> Option<Self> {
        let count = array.n_buffers.try_into().ok()?;
        // SAFETY: the caller's promise, and each size below is the least that the specification allows.
        unsafe {
            let pointers = slice(array.buffers.cast_const().cast(), count)?;
            let mut all = Self { pointers, validity: None, data: Vec::new(), size: 0 };
            if length == 0 {
                return Some(all);
            }
            let (end, first) = (offset + length, usize::from(layout.has_validity()));
            // Some producers give no bitmap, and leave the count of nulls unknown.
            let has_bitmap = first == 1 && !pointers.first()?.is_null();
            if first == 1 && (array.null_count > 0 || array.null_count < 0 && has_bitmap) {
                all.validity = Some(slice(pointers[0], end.div_ceil(8))?);
                all.size = length.div_ceil(8);
            }
            match layout {
                Layout::Nulls | Layout::Struct => {}
                Layout::Bits => _ = all.add(1, offset / 8, end.div_ceil(8), 1)?,
                Layout::Signed(width)
                | Layout::Unsigned(width)
                | Layout::Float(width)
                | Layout::Decimal { width, .. }
                | Layout::FixedBytes(width) => _ = all.add(1, offset, end, width)?,
                Layout::Bytes(width) => {
                    let offsets = all.add(1, offset, end + 1, width)?;
                    let at = |index| usize::try_from(signed(offsets, width, index)?).ok();
                    all.add(2, at(offset)?, at(end)?, 1)?;
                }
                Layout::Views => {
                    all.add(1, offset, end, 16)?;
                    let more = count.checked_sub(3)?;
                    let sizes = slice(pointers[count - 1], more * 8)?;
                    for index in 0..more {
                        all.add(2 + index, 0, signed(sizes, 8, index)?.try_into().ok()?, 1)?;
                    }
                }
                Layout::Carried { widths, .. } => {
                    for (index, &width) in widths.iter().enumerate() {
                        all.add(first + index, offset, end, width)?;
                    }
                }
            }
            Some(all)
        }
    }

    /// Adds a buffer of which the array uses the items from `start` to `end`.
    ///
    /// # Safety
    /// The buffer is null, or has `end` items of this width.
    unsafe fn add(
        &mut self,
        index: usize,
        start: usize,
        end: usize,
        width: usize,
    ) -> Option<&'static [u8]> {
        // SAFETY: the caller's promise.
        let buffer = unsafe { slice(*self.pointers.get(index)?, end.checked_mul(width)?) }?;
        self.size = self.size.saturating_add(end.checked_sub(start)? * width);
        self.data.push(buffer);
        Some(buffer)
    }
}

/// # Safety
/// The pointer is null, or valid for so many items.
unsafe fn slice<T>(first: *const T, count: usize) -> Option<&'static [T]> {
    if count == 0 {
        return Some(&[]);
    }
    let is_possible = !first.is_null() && count <= isize::MAX as usize / size_of::<T>();
    // SAFETY: the caller's promise, and the check above.
    is_possible.then(|| unsafe { std::slice::from_raw_parts(first, count) })
}
