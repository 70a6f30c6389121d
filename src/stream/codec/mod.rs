//! How state becomes the bytes of a checkpoint. docs/checkpoint-format.md gives the layouts.

mod coding;
mod format;
#[cfg(feature = "serde")]
mod serde;
mod standard;
#[cfg(feature = "serde")]
mod survey;

#[cfg(feature = "serde")]
pub use self::serde::SerdeCodec;
pub use coding::Coding;
pub use format::{check_fields, format_name};
pub(super) use standard::decode_many;
pub use standard::{decode_length, encode_length};

use crate::{Error, ErrorKind, Result};

/// A type that state can hold. Numbers, `bool`, `String`, tuples, arrays, `Option`, `Vec` and the
/// standard maps and sets have codecs. So does any `SerdeCodec`, with the cargo feature `serde`.
///
/// State is used in place, and encoded only for a checkpoint, on the thread that waits for that.
///
/// ```
/// use corepost::Result;
/// use corepost::stream::Codec;
///
/// #[derive(Clone)]
/// struct Order {
///     price: u64,
///     currency: String,
/// }
///
/// impl Codec for Order {
///     fn format() -> String {
///         "order/2".into()
///     }
///
///     fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
///         self.price.encode(bytes)?;
///         self.currency.encode(bytes)
///     }
///
///     fn decode(bytes: &mut &[u8]) -> Result<Self> {
///         Ok(Self { price: u64::decode(bytes)?, currency: String::decode(bytes)? })
///     }
///
///     fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
///         let in_euros = |price| Self { price, currency: "EUR".into() };
///         (format == "order/1").then(|| u64::decode(bytes).map(in_euros))
///     }
/// }
/// ```
pub trait Codec: Clone + Send + Sync + 'static {
    /// The name and version of its bytes, such as "order/2". A checkpoint stores it, so change it
    /// whenever the bytes change.
    fn format() -> String;

    /// Appends its bytes.
    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()>;

    /// Takes one value off the front of `bytes`.
    fn decode(bytes: &mut &[u8]) -> Result<Self>;

    /// The same for a value that was stored in another `format`. With `None`, which is the default,
    /// the checkpoint is refused.
    fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
        let _ = (format, bytes);
        None
    }

    /// `clone`, for a type that can answer `OutOfMemory` where that would abort.
    #[doc(hidden)]
    #[inline(always)]
    fn clone_or_refuse(&self) -> Result<Self> {
        Ok(self.clone())
    }
}

/// Takes `count` bytes off the front.
#[inline]
pub fn take_bytes<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).ok_or_else(|| corrupt("a stored value ends too soon"))
}

/// The refusal of a checkpoint: `verdict` is truncated, corrupt, newer or mismatched.
#[cold]
pub(super) fn refusal(verdict: &str, detail: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::BadCheckpoint, format!("{verdict}: {detail}"))
}

pub(super) fn corrupt(detail: impl std::fmt::Display) -> Error {
    refusal("corrupt", detail)
}

pub(super) fn mismatched(detail: impl std::fmt::Display) -> Error {
    refusal("mismatched", detail)
}
