//! Codecs for the standard library's types.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::{Codec, corrupt, mismatched, take_bytes};
use crate::stream::memory::{try_collect, try_copy_text, try_push};
use crate::{ErrorKind, Result};

/// Seven bits to a byte, lowest first. The top bit says that another byte follows.
pub fn encode_length(mut length: usize, bytes: &mut Vec<u8>) -> Result<()> {
    while length > 127 {
        bytes.push(length as u8 | 128);
        length >>= 7;
    }
    (length as u8).encode(bytes)
}

/// Takes such a length off the front.
pub fn decode_length(bytes: &mut &[u8]) -> Result<usize> {
    let mut length = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = u8::decode(bytes)?;
        length |= usize::from(byte & 127) << shift;
        if byte < 128 {
            return Ok(length);
        }
    }
    Err(corrupt("a stored length does not end"))
}

/// A length and then that many items. Memory follows the items, whatever the length claims.
pub fn decode_many<T>(
    bytes: &mut &[u8],
    mut decode: impl FnMut(&mut &[u8]) -> Result<T>,
) -> Result<Vec<T>> {
    let length = decode_length(bytes)?;
    let mut items = Vec::with_capacity(length.min(64));
    (0..length).try_for_each(|_| try_push(&mut items, decode(bytes)?))?;
    Ok(items)
}

/// A part of a container, whose stored format may or may not have changed.
fn read_part<T: Codec>(format: &str, bytes: &mut &[u8]) -> Option<Result<T>> {
    if format == T::format() { Some(T::decode(bytes)) } else { T::migrate(format, bytes) }
}

/// The formats between the brackets of `name<first,second>`.
fn parts_of<'a>(format: &'a str, name: &str) -> Option<Vec<&'a str>> {
    let (inner, mut depth) = (format.strip_prefix(name)?.strip_prefix('<')?.strip_suffix('>')?, 0);
    let parts = inner.split(|letter| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        letter == ',' && depth == 0
    });
    Some(parts.collect())
}

macro_rules! numbers {
    ($($number:ident)*) => {$(
        impl Codec for $number {
            fn format() -> String {
                stringify!($number).into()
            }

            #[inline]
            fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
                bytes.extend_from_slice(&self.to_le_bytes());
                Ok(())
            }

            #[inline]
            fn decode(bytes: &mut &[u8]) -> Result<Self> {
                let own = take_bytes(bytes, size_of::<Self>())?;
                Ok(Self::from_le_bytes(own.try_into().expect("that many were taken")))
            }
        }
    )*};
}

numbers!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64);

/// Each is stored as a number whose size is the same on every machine.
macro_rules! stored_as {
    ($($own:ty => $stored:ty),*) => {$(
        impl Codec for $own {
            fn format() -> String {
                <$stored>::format()
            }

            fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
                (*self as $stored).encode(bytes)
            }

            fn decode(bytes: &mut &[u8]) -> Result<Self> {
                <$stored>::decode(bytes)?.try_into().map_err(corrupt)
            }
        }
    )*};
}

stored_as!(usize => u64, isize => i64, char => u32);

impl Codec for bool {
    fn format() -> String {
        "bool".into()
    }

    #[inline]
    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        u8::from(*self).encode(bytes)
    }

    #[inline]
    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        match u8::decode(bytes)? {
            byte @ (0 | 1) => Ok(byte == 1),
            other => Err(corrupt(format!("{other} is neither true nor false"))),
        }
    }
}

impl Codec for String {
    fn format() -> String {
        "string".into()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        encode_length(self.len(), bytes).map(|()| bytes.extend_from_slice(self.as_bytes()))
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let length = decode_length(bytes)?;
        try_copy_text(str::from_utf8(take_bytes(bytes, length)?).map_err(corrupt)?)
    }

    fn clone_or_refuse(&self) -> Result<Self> {
        try_copy_text(self)
    }
}

impl<T: Codec> Codec for Option<T> {
    fn format() -> String {
        format!("option<{}>", T::format())
    }

    fn clone_or_refuse(&self) -> Result<Self> {
        self.as_ref().map(T::clone_or_refuse).transpose()
    }

    #[inline]
    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.is_some().encode(bytes)?;
        self.iter().try_for_each(|value| value.encode(bytes))
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        bool::decode(bytes)?.then(|| T::decode(bytes)).transpose()
    }

    fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
        let [part] = parts_of(format, "option")?[..] else { return None };
        match bool::decode(bytes) {
            Ok(true) => Some(read_part(part, bytes)?.map(Some)),
            absent => Some(absent.map(|_| None)),
        }
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, non_snake_case)]
        impl<$($part: Codec),*> Codec for ($($part,)*) {
            fn format() -> String {
                format!("tuple<{}>", <[String]>::join(&[$($part::format()),*], ","))
            }

            fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
                $(self.$index.encode(bytes)?;)*
                Ok(())
            }

            fn decode(bytes: &mut &[u8]) -> Result<Self> {
                Ok(($($part::decode(bytes)?,)*))
            }

            fn clone_or_refuse(&self) -> Result<Self> {
                Ok(($(self.$index.clone_or_refuse()?,)*))
            }

            fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
                let [$($part),*] = parts_of(format, "tuple")?[..] else { return None };
                Some(Ok(($(match read_part($part, bytes)? {
                    Ok(value) => value,
                    Err(error) => return Some(Err(error)),
                },)*)))
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// Every collection is stored as a list of its items, so one can be restored as another.
macro_rules! collections {
    ($([$($bounds:tt)*] $collection:ty, $item:ty, |$($part:ident),+| $({$more:item})?;)*) => {$(
        impl<$($bounds)*> Codec for $collection {
            fn format() -> String {
                format!("list<{}>", <$item>::format())
            }

            #[allow(unused_parens)]
            fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
                encode_length(self.len(), bytes)?;
                for ($($part),+) in self {
                    $($part.encode(bytes)?;)+
                }
                Ok(())
            }

            fn decode(bytes: &mut &[u8]) -> Result<Self> {
                decode_many(bytes, <$item>::decode).map(Self::from_iter)
            }

            fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
                migrate_list::<$item>(format, bytes).map(|items| items.map(Self::from_iter))
            }

            $($more)?
        }
    )*};
}

fn migrate_list<T: Codec>(format: &str, bytes: &mut &[u8]) -> Option<Result<Vec<T>>> {
    let ([part], mut is_known) = (<[&str; 1]>::try_from(parts_of(format, "list")?).ok()?, true);
    let items = decode_many(bytes, |bytes| {
        let item = read_part(part, bytes);
        is_known = item.is_some();
        item.unwrap_or(Err(ErrorKind::BadCheckpoint.into()))
    });
    is_known.then_some(items)
}

collections! {
    [T: Codec] Vec<T>, T, |item| {fn clone_or_refuse(&self) -> Result<Self> {
        try_collect(self.iter().map(T::clone_or_refuse))
    }};
    [T: Codec] VecDeque<T>, T, |item| {fn clone_or_refuse(&self) -> Result<Self> {
        try_collect(self.iter().map(T::clone_or_refuse)).map(Self::from)
    }};
    [T: Codec + Ord] BTreeSet<T>, T, |item|;
    [K: Codec + Ord, V: Codec] BTreeMap<K, V>, (K, V), |key, value|;
    [T: Codec + Eq + Hash, S: BuildHasher + Clone + Default + Send + Sync + 'static]
        HashSet<T, S>, T, |item|;
    [K: Codec + Eq + Hash, V: Codec, S: BuildHasher + Clone + Default + Send + Sync + 'static]
        HashMap<K, V, S>, (K, V), |key, value|;
}

/// It is a list too, whose length must be right.
impl<T: Codec, const N: usize> Codec for [T; N] {
    fn format() -> String {
        Vec::<T>::format()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        encode_length(N, bytes)?;
        self.iter().try_for_each(|item| item.encode(bytes))
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        Vec::decode(bytes).and_then(into_array)
    }

    fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
        migrate_list(format, bytes).map(|items| items.and_then(into_array))
    }
}

fn into_array<T, const N: usize>(items: Vec<T>) -> Result<[T; N]> {
    let count = items.len();
    items.try_into().map_err(|_| mismatched(format!("{count} items are no array of {N}")))
}
