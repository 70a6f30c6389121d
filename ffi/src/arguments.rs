//! The one place where C's pointers, sizes and sized structs are checked and cast.

use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::ptr;
use std::time::Duration;

use corepost::internal::stream::try_copy_text;
use corepost::{Error, ErrorKind, Result};

/// No struct will ever be this long, so a larger size is one that was never set.
const MAX_STRUCT_SIZE: usize = 4096;

#[cold]
pub fn invalid(text: impl Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, text.to_string())
}

#[cold]
pub fn wrong_state(text: &'static str) -> Error {
    Error::new(ErrorKind::WrongState, text)
}

#[cold]
#[inline(never)]
fn null(name: &str) -> Error {
    invalid(format_args!("{name} is null"))
}

/// A handle, output or callback that may not be null.
#[inline(always)]
pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| null(name))
}

/// Writes an output that the caller may have left out.
pub fn optional_output<T>(output: Option<&mut MaybeUninit<T>>, value: T) {
    if let Some(output) = output {
        output.write(value);
    }
}

/// Makes a handle and hands it to the caller. A null output is refused before anything is made.
pub fn hand_out<T>(
    output: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T>,
) -> Result<()> {
    let output = required(output, "the output")?;
    output.write(Box::into_raw(Box::new(make()?)));
    Ok(())
}

/// Frees a handle, unless it is null or `check` objects.
///
/// # Safety
/// The handle is null or live; if `check` accepts it, it came from a `Box` and is not used again.
pub unsafe fn free_if<T>(handle: *mut T, check: impl FnOnce(&T) -> Result<()>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(live) = handle.as_ref() {
            check(live)?;
            drop(Box::from_raw(handle));
        }
    }
    Ok(())
}

pub fn refuse_borrowed(is_borrowed: bool) -> Result<()> {
    if is_borrowed { Err(wrong_state("a handle that is borrowed cannot be freed")) } else { Ok(()) }
}

/// Writes where some of the library's bytes are.
pub fn lend_bytes(
    bytes: &[u8],
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> Result<()> {
    let (data, size) = (required(data, "data")?, required(size, "size")?);
    data.write(bytes.as_ptr().cast());
    size.write(bytes.len());
    Ok(())
}

/// `count` items, whose pointer may be null if there are none.
///
/// # Safety
/// A pointer that is not null is valid for that many items, for `'a`.
#[inline(always)]
pub unsafe fn items<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if first.is_null() {
        return if count == 0 { Ok(&[]) } else { Err(null(name)) };
    }
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(ErrorKind::TooLarge.into());
    }
    // SAFETY: the caller's promise, and the checks above.
    Ok(unsafe { std::slice::from_raw_parts(first, count) })
}

/// # Safety
/// As for [`items`].
#[inline(always)]
pub unsafe fn bytes<'a>(data: *const c_void, size: usize, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { items(data.cast(), size, name) }
}

/// A name, which has to be UTF-8, or `None` for null.
///
/// # Safety
/// The pointer is null, or a C string that lives for `'a`.
pub unsafe fn name<'a>(text: *const c_char) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    let start = |text: &CStr| {
        CString::new(&text.to_bytes()[..text.count_bytes().min(256)]).unwrap_or_default()
    };
    let utf8 = |text: &'a CStr| {
        text.to_str().map_err(|_| invalid(format!("{:?} is not UTF-8", start(text))))
    };
    text.map(utf8).transpose()
}

/// The same for one that may not be null, which the error calls `what`.
///
/// # Safety
/// As for [`name`].
pub unsafe fn required_name<'a>(text: *const c_char, what: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    required(unsafe { name(text)? }, what)
}

/// A message in any encoding, or `None` for null.
///
/// # Safety
/// The pointer is null or a C string.
pub unsafe fn lossy_text(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// Copies a text of any length.
pub fn copy_text(text: &str) -> Result<String> {
    let copy = try_copy_text(text)?;
    if text.len() > 1024 {
        // It must not have taken the last of the memory from the small allocations that follow.
        corepost::internal::check_available(corepost::internal::MEMORY_MARGIN)?;
    }
    Ok(copy)
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Nanoseconds from C, where the largest value means for ever.
#[inline(always)]
pub fn duration(nanoseconds: u64) -> Duration {
    if nanoseconds == u64::MAX { Duration::MAX } else { Duration::from_nanos(nanoseconds) }
}

pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub fn floor(floor: u32) -> Result<u16> {
    floor.try_into().map_err(|_| invalid(format_args!("floor {floor} is above {}", u16::MAX)))
}

/// A field that is 0 or 1.
pub fn flag(value: impl Into<u64>, name: &str) -> Result<bool> {
    let value = value.into();
    match value {
        0 | 1 => Ok(value == 1),
        _ => Err(invalid(format_args!("{name} is {value}, but must be 0 or 1"))),
    }
}

/// A C struct whose first field is its size, so that later versions can append to it.
///
/// # Safety
/// The type is `repr(C)`, starts with a `usize`, has no padding, and any bytes are a valid value.
pub unsafe trait Versioned: Default {
    /// One with its size, and otherwise zeros and nulls, for a default to build on.
    fn zeroed() -> Self {
        let mut value = MaybeUninit::<Self>::zeroed();
        // SAFETY: it starts with a `usize`, and any bytes are a valid value.
        unsafe {
            value.as_mut_ptr().cast::<usize>().write(size_of::<Self>());
            value.assume_init()
        }
    }

    /// Reads the caller's struct, with defaults for what it is too short to have, or for null.
    ///
    /// # Safety
    /// The pointer is null, or valid for the size that it starts with.
    unsafe fn read(from: *const Self) -> Result<Self> {
        let mut value = Self::default();
        if !from.is_null() {
            // SAFETY: the caller's promise. Padding-free, `value` takes any prefix of whole fields.
            unsafe {
                let size = check_size(from.cast::<usize>().read())?;
                let given = std::slice::from_raw_parts(from.cast::<u8>(), size);
                let (known, unknown) = given.split_at(size.min(size_of::<Self>()));
                if unknown.iter().any(|&byte| byte != 0) {
                    return Err(invalid("a struct sets fields that this library is too old for"));
                }
                ptr::from_mut(&mut value).cast::<u8>().copy_from(known.as_ptr(), known.len());
            }
        }
        Ok(value)
    }

    /// The same for a struct that may not be null.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    unsafe fn read_required(from: *const Self, name: &str) -> Result<Self> {
        // SAFETY: the caller's promise.
        if from.is_null() { Err(null(name)) } else { unsafe { Self::read(from) } }
    }

    /// Fills the caller's struct, whose size is `size`, with zeros for fields that came later.
    ///
    /// # Safety
    /// The pointer is null, or valid for writing `size` bytes.
    unsafe fn write(self, to: *mut Self, size: usize) -> Result<()> {
        let to = required(ptr::NonNull::new(to), "the struct")?.cast::<u8>();
        // SAFETY: the caller's promise, and the size covers the first field.
        unsafe {
            to.write_bytes(0, check_size(size)?);
            to.copy_from(ptr::NonNull::from(&self).cast(), size.min(size_of::<Self>()));
            to.cast().write(size);
        }
        Ok(())
    }
}

fn check_size(size: usize) -> Result<usize> {
    if (1..=MAX_STRUCT_SIZE).contains(&size) && size.is_multiple_of(size_of::<usize>()) {
        return Ok(size);
    }
    Err(invalid(format_args!("a struct's size is {size}: set it to the struct's sizeof")))
}
