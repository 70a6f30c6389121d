//! Codecs: their bytes, their versions, and what a restore refuses.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Debug;

use corepost::stream::checkpoint::{Checkpoint, Snapshot};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::scripted::*;
use crate::support::*;

/// Stored checkpoints depend on both the format's name and the bytes.
#[track_caller]
fn check<T: Codec + Debug + PartialEq>(value: T, format: &str, expected: &str) {
    let mut bytes = Vec::new();
    value.encode(&mut bytes).unwrap();
    assert_eq!((T::format(), hex::encode(&bytes)), (format.into(), expected.replace(' ', "")));
    for length in 0..bytes.len() {
        assert_error(T::decode(&mut &bytes[..length]), ErrorKind::BadCheckpoint, "corrupt");
    }
    bytes.push(0xAA);
    let rest = &mut &bytes[..];
    assert_eq!((T::decode(rest).unwrap(), *rest), (value, &[0xAA][..]));
}

/// The C++ tests check their codecs against the same file.
#[test]
fn the_standard_codecs_agree_with_the_vectors() {
    for line in include_str!("../codec-vectors.txt").lines().filter(|it| !it.starts_with('#')) {
        let words = Vec::from_iter(line.split_whitespace());
        let (format, bytes) = (words[1], &words[2..].concat());
        match words[0] {
            "true" => check(true, format, bytes),
            "i8" => check(-2_i8, format, bytes),
            "i16" => check(-2_i16, format, bytes),
            "i32" => check(-2_i32, format, bytes),
            "i64" => check(-2_i64, format, bytes),
            "u8" => check(1_u8, format, bytes),
            "u16" => check(0x0201_u16, format, bytes),
            "u32" => check(0x0403_0201_u32, format, bytes),
            "u64" => check(0x0807_0605_0403_0201_u64, format, bytes),
            "f32" => check(1.5_f32, format, bytes),
            "f64" => check(1.5_f64, format, bytes),
            "no-text" => check(String::new(), format, bytes),
            "text" => check(String::from("é"), format, bytes),
            "long" => check("a".repeat(300), format, bytes),
            "none" => check(None::<u8>, format, bytes),
            "some" => check(Some(7_u8), format, bytes),
            "unit" => check((), format, bytes),
            "pair" => check((7_u8, String::from("a")), format, bytes),
            "no-items" => {
                check(Vec::<u8>::new(), format, bytes);
                check([0_u8; 0], format, bytes);
            }
            "array" => check([[1_u8, 2, 3], [4, 5, 6]], format, bytes),
            "items" => {
                check(vec![7_u8, 8], format, bytes);
                check([7_u8, 8], format, bytes);
                check(VecDeque::from([7_u8, 8]), format, bytes);
                check(BTreeSet::from([8_u8, 7]), format, bytes);
            }
            "item" => check(HashSet::from([7_u8]), format, bytes),
            "map" => {
                check(BTreeMap::from([(7_u8, 8_i8)]), format, bytes);
                check(HashMap::from([(7_u8, 8_i8)]), format, bytes);
            }
            "nested" => {
                let map = BTreeMap::from([(String::from("a"), vec![8_u8])]);
                check((false, vec![Some(7_u8), None], map), format, bytes);
            }
            other => panic!("there is no value for the vector {other}"),
        }
    }
}

#[test]
fn the_codecs_that_only_rust_has_keep_their_names_and_bytes() {
    check(1_u128, "u128", "01000000 00000000 00000000 00000000");
    check((1_usize, -1_isize), "tuple<u64,i64>", "01000000 00000000 ffffffff ffffffff");
    check('é', "u32", "e9000000");
}

#[test]
fn bytes_that_no_value_has_are_corrupt() {
    fn refused<T: Codec>(mut bytes: &[u8]) {
        assert_error(T::decode(&mut bytes), ErrorKind::BadCheckpoint, "corrupt");
    }
    refused::<bool>(&[2]);
    refused::<char>(&[0, 0xD8, 0, 0]);
    refused::<String>(&[1, 0xFF]);
    refused::<String>(&[0xFF; 12]);
    refused::<Vec<u128>>(&[0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x7F, 0]);
}

#[test]
fn an_array_reads_a_list_of_its_own_length_and_migrates_its_items() {
    let three = <[u8; 2]>::decode(&mut &[3, 7, 7, 7][..]);
    assert_error(three, ErrorKind::BadCheckpoint, "3 items are no array of 2");
    let migrated = <[Price<2>; 1]>::migrate("list<price/1>", &mut &[1, 7, 0, 0, 0][..]);
    assert_eq!(migrated.unwrap().unwrap(), [Price(700)]);
}

/// Version 1 is in euros, and version 2 is in cents and can read version 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Price<const VERSION: u8>(pub u32);

impl<const VERSION: u8> Codec for Price<VERSION> {
    fn format() -> String {
        format!("price/{VERSION}")
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.encode(bytes)
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        u32::decode(bytes).map(Self)
    }

    fn migrate(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
        (format == "price/1").then(|| u32::decode(bytes).map(|euros| Self(100 * euros)))
    }
}

fn saved<V: Codec>(value: V) -> Checkpoint {
    let mut task = keeper::<u8, V>("price").build().unwrap().start().unwrap();
    task.push::<(u8, Option<V>)>((1, Some(value)), Meta::NONE).unwrap();
    stored(task.snapshot(1).unwrap())
}

fn restored<V: Codec>(checkpoint: Checkpoint) -> Result<V> {
    let values = Log::new();
    let mut task = keeper::<u8, V>("price").sink(values.adder()).build()?;
    task.restore(checkpoint)?;
    task.start()?.push::<(u8, Option<V>)>((1, None), Meta::NONE)?;
    Ok(values.take().remove(0).expect("the key has a value"))
}

#[test]
fn an_older_version_is_migrated_wherever_it_lies() {
    assert_eq!(restored::<Price<1>>(saved(Price::<1>(3))).unwrap(), Price(3));
    assert_eq!(restored::<Price<2>>(saved(Price::<1>(3))).unwrap(), Price(300));
    let nested = saved(vec![((1_u8, 2_u8), Some(Price::<1>(3))), ((4, 5), None)]);
    let nested = restored::<BTreeMap<(u8, u8), Option<Price<2>>>>(nested).unwrap();
    assert_eq!(Vec::from_iter(nested), [((1, 2), Some(Price(300))), ((4, 5), None)]);
}

#[track_caller]
fn refusal<T>(outcome: Result<T>) -> String {
    let error = outcome.err().expect("a refusal");
    assert_eq!(error.kind(), ErrorKind::BadCheckpoint, "{error}");
    error.cause().unwrap().to_string()
}

#[test]
fn a_format_that_cannot_be_read_is_refused_by_name() {
    assert_eq!(
        refusal(restored::<Price<1>>(saved(Price::<2>(3)))),
        r#"mismatched: it is stored as "price/2", which "price/1" cannot read, in the state "price""#
    );
    assert!(refusal(restored::<i64>(saved(1_u64))).contains(r#""u64", which "i64""#));
    assert!(refusal(restored::<Vec<i8>>(saved(vec![1_u8]))).contains(r#""list<u8>", which"#));
    assert!(refusal(restored::<(u8,)>(saved((1_u8, 2_u8)))).contains(r#""tuple<u8,u8>", which"#));
}

#[test]
fn another_key_kind_or_name_is_refused() {
    let start = |mut task: StreamTask| task.restore(saved(1_u64)).and_then(|()| task.start());
    let other_key = refusal(start(keeper::<i8, u64>("price").build().unwrap()));
    assert!(other_key.contains(r#"["value", "u8", "u64"], but is now ["value", "i8", "u64"]"#));

    let states = States::<u8> { list: ListState::new("price"), ..States::new() };
    assert!(refusal(Driven::restore(states, saved(1_u64))).contains(r#"is now ["list", "u8""#));

    let other_name = refusal(start(keeper::<u8, u64>("cost").build().unwrap()));
    assert_eq!(other_name, r#"mismatched: the job has no state "price""#);

    let plain = Chain::input::<u64>().operator("keyed", Probe::new("a", &Log::new()));
    assert_eq!(refusal(start(plain.build().unwrap())), other_name);
}

#[test]
fn timers_for_another_key_and_state_that_is_not_keyed_are_refused() {
    let mut task = Driven::<u64>::start(States::new());
    task.with(1, |_, key, out| key.register_timer(TimeDomain::Event, 1, out).map(drop));
    let cause = refusal(Driven::<(u32, u32)>::restore(States::new(), task.checkpoint()));
    assert!(cause.contains(r#"a timer's key is not stored as "tuple<u32,u32>""#), "{cause}");

    let (mut by_hand, mut snapshot) = (Checkpoint::new(1, 128).unwrap(), Snapshot::default());
    snapshot.key_groups.insert(3, b"bytes".into());
    by_hand.insert("keyed", vec![snapshot]).unwrap();
    assert!(refusal(Driven::<u64>::restore(States::new(), by_hand)).contains("not keyed state"));
}

#[cfg(feature = "serde")]
mod with_serde {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::*;

    #[derive(Clone, Debug, PartialEq)]
    struct Order(u64, u8);

    impl Serialize for Order {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            (self.0, self.1).serialize(serializer)
        }
    }

    impl<'de> Deserialize<'de> for Order {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            Deserialize::deserialize(deserializer).map(|(price, count)| Self(price, count))
        }
    }

    impl SerdeCodec for Order {
        const FORMAT: &str = "order/2";

        fn from_format(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
            (format == "u64").then(|| u64::decode(bytes).map(|price| Self(price, 1)))
        }
    }

    #[test]
    fn a_type_that_serde_can_write_is_stored_migrated_and_refused_as_any_other() {
        check((1_u8, Order(300, 2)), "tuple<u8,order/2>", "01 c79eb3e58df1a600 92 cd012c 02");
        assert_eq!(restored::<Order>(saved(Order(300, 2))).unwrap(), Order(300, 2));
        assert_eq!(restored::<Order>(saved(5_u64)).unwrap(), Order(5, 1));
        assert!(refusal(restored::<Order>(saved(5_u8))).contains(r#"which "order/2" cannot"#));
    }
}
