//! A codec for whatever serde can write, in MessagePack with the names of fields and variants.
//!
//! Bytes without the [`MARK`] are postcard's. They are in older checkpoints, and hold the few values
//! that MessagePack would not give back.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::survey::Survey;
use super::{Codec, corrupt, mismatched};
use crate::{Error, Result};

/// The mark is in the bytes and not in the format, as a value may lie in plain state, or inside a
/// host's own codec. From any of its bytes on it is an overlong number, which postcard never writes:
/// only a value that starts with these very bytes, as `u8`s or floats, could pass for it.
const MARK: &[u8] = b"\xC7\x9E\xB3\xE5\x8D\xF1\xA6\x00";

/// Gives a [`Codec`] to a type that has `Serialize` and `Deserialize`:
/// `impl SerdeCodec for Order { const FORMAT: &str = "order/1"; }`.
///
/// Give the type a new format whenever its fields change. A value that cannot be read back fails
/// the checkpoint, and not the restore.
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
        let start = bytes.len();
        write_message_pack(self, bytes).or_else(|cause| {
            bytes.truncate(start);
            let refusal = || format!("a value of {:?} could not be restored: {cause}", T::FORMAT);
            bytes.extend(to_postcard(self).ok_or_else(|| Error::failed(refusal()))?);
            Ok(())
        })
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let Some(rest) = bytes.strip_prefix(MARK) else { return read_postcard(bytes) };
        *bytes = rest;
        read_message_pack(bytes).map_err(corrupt)
    }

    fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
        T::from_format(format, bytes)
    }
}

/// Types take their readable form, as that is what serde asks for inside a tagged enum.
fn write_message_pack<T: SerdeCodec>(
    value: &T,
    bytes: &mut Vec<u8>,
) -> Result<(), Box<dyn std::error::Error>> {
    if Survey::of(value)?.has_nested_none {
        return Err("it holds Some(None) or Some(())".into());
    }
    bytes.extend_from_slice(MARK);
    let start = bytes.len();
    let mut writer =
        rmp_serde::Serializer::new(&mut *bytes).with_struct_map().with_human_readable();
    value.serialize(&mut writer)?;
    let written = &mut &bytes[start..];
    read_message_pack::<T>(written)?;
    if written.is_empty() { Ok(()) } else { Err("it reads less than it writes".into()) }
}

fn read_message_pack<T: SerdeCodec>(bytes: &mut &[u8]) -> Result<T, rmp_serde::decode::Error> {
    T::deserialize(&mut rmp_serde::Deserializer::new(bytes).with_human_readable())
}

/// Its bytes, if what they give back has the same ones. A hash map may have them in another order.
fn to_postcard<T: SerdeCodec>(value: &T) -> Option<Vec<u8>> {
    let bytes = postcard::to_stdvec(value).ok().filter(|it| !it.starts_with(MARK))?;
    let again = postcard::to_stdvec(&read_postcard::<T>(&mut &bytes[..]).ok()?).ok()?;
    let mut both = [bytes.clone(), again];
    both.iter_mut().for_each(|it| it.sort_unstable());
    (both[0] == both[1]).then_some(bytes)
}

/// Variants are stored by number, and serde counts a skipped one only when it writes. A value that
/// has been shifted by that would shift again on a second trip.
fn read_postcard<T: SerdeCodec>(bytes: &mut &[u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes::<T>(bytes).map_err(corrupt)?;
    let variants = |value: &T| Survey::of(value).ok().map(|it| it.variants);
    let again = || postcard::from_bytes::<T>(&postcard::to_stdvec(&value).ok()?).ok();
    if variants(&value)
        .is_some_and(|sum| sum > 0 && again().and_then(|it| variants(&it)) != Some(sum))
    {
        return Err(mismatched(format!(
            "{:?} is stored with numbers for variants, so restore it once without serde(skip) on any",
            T::FORMAT
        )));
    }
    *bytes = rest;
    Ok(value)
}
