//! A C host's values: memory that the library keeps, and functions that know what is in it.

use std::alloc::{self, Layout};
use std::ffi::{CString, c_char, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use corepost::internal::ErrorExt;
use corepost::internal::stream::{Coding, Value, format_name, take_bytes, try_extend};
use corepost::{Error, ErrorKind, Result};

use crate::arguments::{self, Versioned, bytes, invalid, required};
use crate::mailbox::corepost_bytes;
use crate::status::{COREPOST_NOT_FOUND, COREPOST_OK, corepost_status, outcome, report};

/// Where an `encode` function puts a value's bytes. It is borrowed.
#[cfg_attr(all(), repr(transparent))] // cbindgen keeps it opaque only if it cannot see this.
pub struct corepost_encoder(Vec<u8>);

/// Appends bytes. One caller.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_encoder_append(
    encoder: Option<&mut corepost_encoder>,
    data: *const c_void,
    size: usize,
) -> corepost_status {
    #[inline(never)]
    fn append(
        encoder: Option<&mut corepost_encoder>,
        data: *const c_void,
        size: usize,
    ) -> corepost_status {
        // SAFETY: the export's caller lends the data.
        let more = unsafe { bytes(data, size, "data") };
        let appended = more.and_then(|more| try_extend(&mut required(encoder, "encoder")?.0, more));
        appended.map_or_else(report, |()| COREPOST_OK)
    }
    match encoder {
        // A number, the usual case, needs no call and no stack.
        Some(corepost_encoder(to))
            if size == 8 && !data.is_null() && to.capacity() - to.len() >= 8 =>
        {
            // SAFETY: the caller lends the data.
            to.extend_from_slice(unsafe { &*data.cast::<[u8; 8]>() });
            COREPOST_OK
        }
        encoder => append(encoder, data, size),
    }
}

/// A type of value that state can hold. Zero it, and set `size`, `format` and `value_size`. That is
/// all for a plain struct, which starts as zeros and is copied and stored byte for byte.
///
/// A value that owns memory needs `copy`, `destroy`, `encode` and `decode`. They may run on any thread,
/// and for as long as a checkpoint of the job exists. Two threads may read one value at once.
#[derive(Default)]
#[repr(C)]
pub struct corepost_type {
    /// The size of this struct.
    pub size: usize,
    /// The name and version of its bytes, such as "order/2": UTF-8, and copied. A checkpoint stores it,
    /// so change it whenever the bytes change. Further lines, such as "order/2 = u64,string", may say
    /// what each struct in it holds. A checkpoint in which one held something else is refused.
    pub format: *const c_char,
    /// The sizeof a value.
    pub value_size: usize,
    /// Its alignment, or 0 if that is at most 8.
    pub alignment: usize,
    /// Makes a new value in memory that has been zeroed.
    pub create: Option<extern "C" fn(value: *mut c_void) -> corepost_status>,
    /// Makes a copy in such memory. State is copied if it changes while a checkpoint reads it.
    pub copy: Option<extern "C" fn(to: *mut c_void, from: *const c_void) -> corepost_status>,
    /// Frees what a value owns.
    pub destroy: Option<extern "C" fn(value: *mut c_void)>,
    /// Appends a value's bytes, for a checkpoint.
    pub encode: Option<
        extern "C" fn(value: *const c_void, encoder: &mut corepost_encoder) -> corepost_status,
    >,
    /// Fills a new value from the front of `bytes`, and moves `bytes` past what it has read.
    pub decode:
        Option<extern "C" fn(value: *mut c_void, bytes: &mut corepost_bytes) -> corepost_status>,
    /// The same for a value that was stored in another `format`. If it answers COREPOST_NOT_FOUND, or
    /// is NULL, the checkpoint is refused.
    pub migrate: Option<
        extern "C" fn(
            value: *mut c_void,
            bytes: &mut corepost_bytes,
            format: *const c_char,
        ) -> corepost_status,
    >,
}

// SAFETY: sizes and nullable pointers only.
unsafe impl Versioned for corepost_type {}

/// cbindgen:ignore
type Words = [u64; 3];

/// A [`corepost_type`] that has been checked.
pub(crate) struct HostType {
    functions: corepost_type,
    format: String,
    layout: Layout,
    /// Whether its values may be moved by copying their bytes, and fit in [`Words`].
    is_inline: bool,
}

// SAFETY: the pointer to the format is not used after `read`, and the rest is constant.
unsafe impl Send for HostType {}
// SAFETY: as above.
unsafe impl Sync for HostType {}

impl HostType {
    /// # Safety
    /// The pointer is null, or valid for the size that it starts with, as is its format.
    pub unsafe fn read(from: *const corepost_type, name: &str) -> Result<Arc<Self>> {
        // SAFETY: the caller's promise.
        let functions = unsafe { corepost_type::read_required(from, name) }?;
        // SAFETY: as above.
        let format = required(unsafe { arguments::name(functions.format) }?, "a type's format")?;
        let corepost_type { value_size, alignment, copy, destroy, encode, decode, .. } = functions;
        let refuse = |fault| invalid(format_args!("the type {:?} {fault}", format_name(format)));
        let layout =
            Layout::from_size_align(value_size, if alignment == 0 { 8 } else { alignment });
        let layout = layout.ok().filter(|it| it.size() > 0);
        let layout = layout.ok_or_else(|| refuse("has a value_size or alignment out of range"))?;
        if encode.is_some() != decode.is_some() {
            return Err(refuse("needs both encode and decode, or neither"));
        }
        if destroy.is_some() && (copy.is_none() || encode.is_none()) {
            return Err(refuse("has destroy, and so needs copy, encode and decode"));
        }
        let fits = layout.size() <= size_of::<Words>() && layout.align() <= align_of::<Words>();
        let is_inline = fits && copy.is_none();
        let format = match encode {
            Some(_) => format.into(),
            None => format!("{format}\n{} = {value_size} bytes", format_name(format)),
        };
        Ok(Arc::new(Self { functions, format, layout, is_inline }))
    }

    pub fn value_size(&self) -> usize {
        self.layout.size()
    }

    /// Whether a value is no more than its bytes.
    pub fn is_plain(&self) -> bool {
        self.functions.copy.is_none()
    }

    #[inline]
    pub fn create(self: &Arc<Self>) -> Result<HostValue> {
        HostValue::create(self)
    }

    /// # Safety
    /// As for [`Stored::copy`].
    #[inline]
    pub unsafe fn copy(self: &Arc<Self>, from: *const c_void) -> Result<HostValue> {
        // SAFETY: the caller's promise.
        unsafe { HostValue::copy(self, from) }
    }

    pub fn coding(self: &Arc<Self>) -> Coding<HostValue> {
        HostValue::coding(self)
    }

    /// # Safety
    /// Both have room for a value, and are apart.
    #[inline(always)]
    unsafe fn copy_bytes(&self, from: *const c_void, to: *mut c_void) {
        // SAFETY: the caller's promise. A number needs no call to copy it.
        unsafe {
            match self.value_size() {
                8 => to.cast::<[u8; 8]>().write(from.cast::<[u8; 8]>().read()),
                size => to.copy_from_nonoverlapping(from, size),
            }
        }
    }

    #[inline(always)]
    fn encode(&self, value: &impl Stored, to: &mut Vec<u8>) -> Result<()> {
        let Some(encode) = self.functions.encode else {
            // SAFETY: a value has that many bytes, which were zeroed before the host wrote them.
            return try_extend(to, unsafe { bytes(value.address(), self.value_size(), "value") }?);
        };
        // SAFETY: the encoder is a transparent wrapper.
        outcome(encode(value.address(), unsafe { &mut *ptr::from_mut(to).cast() }))
    }

    #[inline(always)]
    fn decode<V: Stored>(self: &Arc<Self>, bytes: &mut &[u8]) -> Result<V> {
        let mut value = V::create(self)?;
        match self.functions.decode {
            Some(decode) => {
                outcome(read_front(bytes, |front| decode(value.address_mut(), front))?)?
            }
            None => {
                let own = take_bytes(bytes, self.value_size())?;
                // SAFETY: the value has that many bytes, and owns nothing as it has no `destroy`.
                unsafe { self.copy_bytes(own.as_ptr().cast(), value.address_mut()) };
            }
        }
        Ok(value)
    }

    #[cold]
    fn migrate<V: Stored>(self: &Arc<Self>, format: &str, bytes: &mut &[u8]) -> Result<Option<V>> {
        let (Some(migrate), Ok(format)) = (self.functions.migrate, CString::new(format)) else {
            return Ok(None);
        };
        let mut value = V::create(self)?;
        match read_front(bytes, |front| migrate(value.address_mut(), front, format.as_ptr()))? {
            COREPOST_NOT_FOUND => Ok(None),
            status => outcome(status).map(|()| Some(value)),
        }
    }
}

/// The memory of one value of a [`HostType`].
pub(crate) trait Stored: Value {
    /// Has `fill` make a value in zeroed memory.
    fn make(of: &Arc<HostType>, fill: impl FnOnce(*mut c_void) -> Result<()>) -> Result<Self>;

    fn address(&self) -> *const c_void;

    fn address_mut(&mut self) -> *mut c_void;

    fn try_clone(&self) -> Result<Self> {
        Ok(self.clone())
    }

    #[inline(always)]
    fn create(of: &Arc<HostType>) -> Result<Self> {
        Self::make(of, |value| of.functions.create.map_or(Ok(()), |create| outcome(create(value))))
    }

    /// # Safety
    /// `from` is a value of this type, or if that is plain, as many bytes.
    #[inline(always)]
    unsafe fn copy(of: &Arc<HostType>, from: *const c_void) -> Result<Self> {
        Self::make(of, |to| match of.functions.copy {
            Some(copy) => outcome(copy(to, from)),
            None => {
                // SAFETY: the caller's promise, and `to` is new.
                unsafe { of.copy_bytes(from, to) };
                Ok(())
            }
        })
    }

    fn coding(of: &Arc<HostType>) -> Coding<Self> {
        let (encoder, decoder) = (Arc::clone(of), Arc::clone(of));
        let mut coding = Coding::new(
            of.format.clone(),
            move |value, bytes| encoder.encode(value, bytes),
            move |stored, bytes| match stored {
                None => Some(decoder.decode(bytes)),
                Some(format) => decoder.migrate(format, bytes).transpose(),
            },
        );
        coding.copy = Self::try_clone;
        coding
    }
}

/// A plain value of at most so many words.
#[derive(Clone)]
pub(crate) struct Flat<const WORDS: usize, Word = u64>([Word; WORDS]);

impl<const WORDS: usize, Word> Flat<WORDS, Word> {
    /// Whether a value of this type may lie in it, and be moved with it.
    pub fn holds(of: &HostType) -> bool {
        // No type needs an alignment above its size.
        let alignment =
            if of.functions.alignment == 0 { of.value_size().min(8) } else { of.layout.align() };
        of.is_plain() && of.value_size() <= size_of::<Self>() && alignment <= align_of::<Self>()
    }
}

impl<const WORDS: usize, Word: Value + Copy + Default> Stored for Flat<WORDS, Word> {
    #[inline(always)]
    fn make(of: &Arc<HostType>, fill: impl FnOnce(*mut c_void) -> Result<()>) -> Result<Self> {
        assert!(of.value_size() <= size_of::<Self>());
        let mut value = Self([Word::default(); WORDS]);
        fill(value.address_mut()).map(|()| value)
    }

    #[inline(always)]
    fn address(&self) -> *const c_void {
        self.0.as_ptr().cast()
    }

    #[inline(always)]
    fn address_mut(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }
}

impl Stored for HostValue {
    #[inline(always)]
    fn make(of: &Arc<HostType>, fill: impl FnOnce(*mut c_void) -> Result<()>) -> Result<Self> {
        if of.is_inline {
            let mut words = Words::default();
            return fill(words.as_mut_ptr().cast()).map(|()| Self::Inline(words));
        }
        // SAFETY: `read` has seen that the size is not zero.
        let memory = NonNull::new(unsafe { alloc::alloc_zeroed(of.layout) });
        let memory = memory.ok_or(ErrorKind::OutOfMemory)?.cast();
        let mut boxed = BoxedValue { memory, of: Arc::clone(of), is_made: false };
        fill(memory.as_ptr())?;
        boxed.is_made = true;
        Ok(Self::Boxed(boxed))
    }

    #[inline(always)]
    fn address(&self) -> *const c_void {
        self.get()
    }

    #[inline(always)]
    fn address_mut(&mut self) -> *mut c_void {
        self.get_mut()
    }

    #[inline]
    fn try_clone(&self) -> Result<Self> {
        match self {
            Self::Inline(words) => Ok(Self::Inline(*words)),
            // SAFETY: it is a value of its own type.
            Self::Boxed(boxed) => unsafe { boxed.of.copy(self.get()) }.map_err(|error| {
                // Words would take memory.
                if error.kind() == ErrorKind::OutOfMemory && !error.has_detail() {
                    return error;
                }
                let name = format_name(&boxed.of.format);
                Error::new(
                    error.kind(),
                    format!("a value of {name:?} could not be copied: {error}"),
                )
            }),
        }
    }
}

/// Lets the host's `read` take what it needs off the front of `bytes`.
#[inline(always)]
fn read_front(
    bytes: &mut &[u8],
    read: impl FnOnce(&mut corepost_bytes) -> corepost_status,
) -> Result<corepost_status> {
    let mut rest = corepost_bytes { data: bytes.as_ptr().cast(), size: bytes.len() };
    let status = read(&mut rest);
    let overrun = || Error::new(ErrorKind::BadCheckpoint, "corrupt: a stored value ends too soon");
    *bytes = &bytes[bytes.len().checked_sub(rest.size).ok_or_else(overrun)?..];
    Ok(status)
}

pub(crate) enum HostValue {
    Inline(Words),
    Boxed(BoxedValue),
}

pub(crate) struct BoxedValue {
    memory: NonNull<c_void>,
    of: Arc<HostType>,
    /// Whether there is anything to destroy.
    is_made: bool,
}

// SAFETY: the header says that a type's functions run on any thread, and that readers may overlap.
unsafe impl Send for BoxedValue {}
// SAFETY: as above.
unsafe impl Sync for BoxedValue {}

impl HostValue {
    #[inline(always)]
    pub fn get(&self) -> *const c_void {
        match self {
            Self::Inline(words) => words.as_ptr().cast(),
            Self::Boxed(boxed) => boxed.memory.as_ptr(),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> *mut c_void {
        match self {
            Self::Inline(words) => words.as_mut_ptr().cast(),
            Self::Boxed(boxed) => boxed.memory.as_ptr(),
        }
    }
}

impl Clone for HostValue {
    /// A copy that fails unwinds to the export or task that needed it, with no message printed.
    #[inline]
    fn clone(&self) -> Self {
        self.try_clone().unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
    }
}

impl Drop for BoxedValue {
    fn drop(&mut self) {
        if let Some(destroy) = self.of.functions.destroy.filter(|_| self.is_made) {
            destroy(self.memory.as_ptr());
        }
        // SAFETY: `make` allocated it with this layout.
        unsafe { alloc::dealloc(self.memory.as_ptr().cast(), self.of.layout) };
    }
}
