//! Walks through a serde value, for the things that MessagePack or postcard would not give back.

use serde::de::value::Error;
use serde::ser::{self, Serialize, Serializer};

type Outcome<T = ()> = Result<T, Error>;
type Name = &'static str;

#[derive(Default)]
pub struct Survey {
    /// It holds a `Some(None)` or a `Some(())`. MessagePack, like JSON and CBOR, makes that a `None`.
    pub has_nested_none: bool,
    /// The sum of the numbers of its enums' variants.
    pub variants: u64,
}

impl Survey {
    pub fn of<T: Serialize>(value: &T) -> Outcome<Self> {
        let mut survey = Self::default();
        value.serialize(Walk { survey: &mut survey, is_in_some: false }).map(|()| survey)
    }
}

struct Walk<'a> {
    survey: &'a mut Survey,
    is_in_some: bool,
}

impl Walk<'_> {
    fn part<T: Serialize + ?Sized>(&mut self, part: &T) -> Outcome {
        part.serialize(Walk { survey: self.survey, is_in_some: false })
    }

    fn variant(self, number: u32) -> Outcome<Self> {
        self.survey.variants += u64::from(number);
        Ok(self)
    }
}

/// Methods whose arguments do not matter.
macro_rules! ignore {
    ($answer:ty, $make:expr; $($method:ident($($argument:ty),*))*) => {$(
        fn $method(self, $(_: $argument),*) -> Outcome<$answer> {
            Ok($make(self))
        }
    )*};
}

impl Serializer for Walk<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    ignore! { (), |_| ();
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_bool(bool) serialize_f32(f32) serialize_f64(f64) serialize_char(char)
        serialize_str(&str) serialize_bytes(&[u8]) serialize_unit_struct(Name)
    }

    ignore! { Self, std::convert::identity;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_struct(Name, usize) serialize_tuple_struct(Name, usize)
    }

    fn serialize_none(self) -> Outcome {
        self.serialize_unit()
    }

    fn serialize_unit(self) -> Outcome {
        self.survey.has_nested_none |= self.is_in_some;
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Outcome {
        value.serialize(Self { is_in_some: true, ..self })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Outcome {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: Name, number: u32, _: Name) -> Outcome {
        self.variant(number).map(drop)
    }

    fn serialize_newtype_variant<T>(self, _: Name, number: u32, _: Name, value: &T) -> Outcome
    where
        T: Serialize + ?Sized,
    {
        self.variant(number)?.part(value)
    }

    fn serialize_tuple_variant(self, _: Name, number: u32, _: Name, _: usize) -> Outcome<Self> {
        self.variant(number)
    }

    fn serialize_struct_variant(self, _: Name, number: u32, _: Name, _: usize) -> Outcome<Self> {
        self.variant(number)
    }
}

macro_rules! compounds {
    ($($compound:ident: $($method:ident($($name:ty)?))+;)*) => {$(
        impl ser::$compound for Walk<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Outcome {
                self.part(part)
            })+

            ignore! { (), |_| (); end() }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key() serialize_value();
    SerializeStruct: serialize_field(Name);
    SerializeStructVariant: serialize_field(Name);
}
