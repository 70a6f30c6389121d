//! A codec for whatever serde can write, in the postcard format.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Codec, corrupt};
use crate::{Error, Result};

/// Gives a [`Codec`] to a type that has `Serialize` and `Deserialize`:
/// `impl SerdeCodec for Order { const FORMAT: &str = "order/1"; }`.
///
/// The bytes have no field names, so give the type a new format whenever its fields change.
pub trait SerdeCodec: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// As [`Codec::format`].
    const FORMAT: &str;

    /// As [`Codec::migrate`]. Keep the old type, and convert what its `decode` gives.
    fn from_format(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
        let _ = (format, bytes);
        None
    }
}

impl<T: SerdeCodec> Codec for T {
    fn format() -> String {
        T::FORMAT.into()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        *bytes = postcard::to_extend(self, std::mem::take(bytes)).map_err(Error::failed)?;
        Ok(())
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let (value, rest) = postcard::take_from_bytes(bytes).map_err(corrupt)?;
        *bytes = rest;
        Ok(value)
    }

    fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
        T::from_format(format, bytes)
    }
}
