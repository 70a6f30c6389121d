//! A codec as a value, so that one which a C host describes at run time serves too.

use std::sync::Arc;

use super::{Codec, check_fields, corrupt, format_name, mismatched};
use crate::Result;

type Encode<V> = dyn Fn(&V, &mut Vec<u8>) -> Result<()> + Send + Sync;
type Decode<V> = dyn Fn(Option<&str>, &mut &[u8]) -> Option<Result<V>> + Send + Sync;

/// The functions of a [`Codec`].
#[derive(Clone)]
pub struct Coding<V> {
    format: String,
    encode: Arc<Encode<V>>,
    decode: Arc<Decode<V>>,
    /// Copies a value, or refuses for want of memory.
    pub copy: fn(&V) -> Result<V>,
}

impl<V: Codec> Coding<V> {
    /// The codec of `V`, by another name and with no migration.
    pub fn named(format: String) -> Self {
        let own =
            Self::new(format, V::encode, |other, bytes| other.is_none().then(|| V::decode(bytes)));
        Self { copy: V::clone_or_refuse, ..own }
    }

    pub(crate) fn of() -> Self {
        let own = Self::new(V::format(), V::encode, |other, bytes| match other {
            None => Some(V::decode(bytes)),
            Some(format) => V::migrate(format, bytes),
        });
        Self { copy: V::clone_or_refuse, ..own }
    }
}

impl<V> Coding<V> {
    /// `decode` gets the name of the stored format only if that is another, and then does as `migrate` does.
    pub fn new(
        format: String,
        encode: impl Fn(&V, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static,
        decode: impl Fn(Option<&str>, &mut &[u8]) -> Option<Result<V>> + Send + Sync + 'static,
    ) -> Self
    where
        V: Clone,
    {
        Self {
            format,
            encode: Arc::new(encode),
            decode: Arc::new(decode),
            copy: |it| Ok(it.clone()),
        }
    }

    pub(crate) fn format(&self) -> &str {
        &self.format
    }

    #[inline]
    pub(crate) fn encode(&self, value: &V, bytes: &mut Vec<u8>) -> Result<()> {
        (self.encode)(value, bytes)
    }

    /// Takes a value that was stored in the format `stored` off the front of `bytes`.
    /// Given its own [`format`](Self::format), it compares no text.
    #[inline(always)]
    pub fn decode(&self, stored: &str, bytes: &mut &[u8]) -> Result<V> {
        let other = if std::ptr::eq(stored, self.format()) { None } else { self.other(stored)? };
        (self.decode)(other, bytes).unwrap_or_else(|| Err(self.cannot_read(stored)))
    }

    /// The name of a stored format that is not its own.
    fn other<'a>(&self, stored: &'a str) -> Result<Option<&'a str>> {
        if stored == self.format {
            return Ok(None);
        }
        check_fields(stored, &self.format)?;
        Ok(Some(format_name(stored)).filter(|&name| name != format_name(&self.format)))
    }

    #[cold]
    fn cannot_read(&self, stored: &str) -> crate::Error {
        let (stored, own) = (format_name(stored), format_name(&self.format));
        mismatched(format!("it is stored as {stored:?}, which {own:?} cannot read"))
    }

    /// The same for a value that is all of `bytes`.
    pub fn decode_all(&self, stored: &str, mut bytes: &[u8]) -> Result<V> {
        let value = self.decode(stored, &mut bytes)?;
        bytes.is_empty().then_some(value).ok_or_else(|| corrupt("a stored value is too long"))
    }
}
