//! State that serde writes: every shape comes back as it was, and so does what postcard wrote.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::net::IpAddr;

use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;
use corepost::{ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::scripted::*;
use crate::support::*;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(transparent)]
struct Any<T>(T);

trait Shape: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static> Shape
    for T
{
}

impl<T: Shape> SerdeCodec for Any<T> {
    const FORMAT: &str = "any/1";
}

fn saved<V: Codec>(value: V) -> Result<Checkpoint> {
    let mut task = keeper::<u8, V>("kept").build()?.start()?;
    task.push::<(u8, Option<V>)>((1, Some(value)), Meta::NONE)?;
    Checkpoint::from_bytes(&task.snapshot(1)?.wait(PATIENCE)?.to_bytes())
}

fn restored<V: Codec>(checkpoint: Checkpoint) -> Result<V> {
    let values = Log::new();
    let mut task = keeper::<u8, V>("kept").sink(values.adder()).build()?;
    task.restore(checkpoint)?;
    task.start()?.push::<(u8, Option<V>)>((1, None), Meta::NONE)?;
    Ok(values.take().remove(0).expect("the key has a value"))
}

/// It lies between two other values, so it must also take just its own bytes.
#[track_caller]
fn comes_back<T: Shape>(value: T) {
    let value = (7_u8, Any(value), 9_u8);
    assert_eq!(saved(value.clone()).and_then(restored).ok(), Some(value));
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
enum Light {
    Red,
    #[serde(skip)]
    #[allow(dead_code)]
    Broken,
    Amber,
    Green(u8, u8),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "kind")]
enum Inside<T> {
    Nothing,
    Holds { it: T },
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "kind", content = "it")]
enum Beside {
    Nothing,
    Pair(i8, String),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(untagged)]
enum Bare {
    Whole(i64),
    Real(f64),
    Text(String),
    Point { x: u8 },
    Nothing,
}

#[test]
fn enums_come_back_however_they_are_tagged() {
    comes_back([Light::Red, Light::Amber, Light::Green(1, 2)]);
    comes_back([Inside::Nothing, Inside::Holds { it: Light::Amber }]);
    comes_back(Inside::Holds { it: IpAddr::from([192, 0, 2, 1]) });
    comes_back([Beside::Nothing, Beside::Pair(-1, "one".into())]);
    comes_back([Bare::Whole(-2), Bare::Real(2.0), Bare::Text("2".into()), Bare::Point { x: 2 }]);
    comes_back(Bare::Nothing);
}

#[test]
fn skipped_and_flattened_fields_come_back() {
    #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
    struct Sparse {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        first: Option<u8>,
        #[serde(skip_deserializing)]
        derived: u8,
        #[serde(default, skip_serializing)]
        cached: u8,
        last: u8,
    }
    #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
    struct Flat {
        #[serde(flatten)]
        sparse: Sparse,
        #[serde(flatten)]
        rest: BTreeMap<String, Bare>,
    }
    for first in [None, Some(1)] {
        let sparse = Sparse { first, derived: 0, cached: 0, last: 2 };
        comes_back(sparse.clone());
        let rest = [("derived", 0), ("more", 3)].map(|(name, it)| (name.into(), Bare::Whole(it)));
        comes_back(Flat { sparse, rest: rest.into() });
    }
}

#[test]
fn wide_numbers_and_keys_of_any_type_come_back() {
    comes_back((i128::MIN, u128::MAX, -1_i128, u64::MAX, f32::MIN_POSITIVE, 'é', ()));
    comes_back(HashMap::from([((1_u8, -2_i128), "a".repeat(70_000)), ((3, 4), String::new())]));
    comes_back(Inside::Holds { it: BTreeMap::from([(5_u64, true)]) });
}

#[test]
fn options_in_options_stay_apart() {
    comes_back([None, Some(None), Some(Some(1_u8))]);
    comes_back(HashMap::<u8, _>::from_iter((0..50).map(|key| (key, Some(())))));
    comes_back(Inside::Holds { it: Some(Some(1_u8)) });
}

#[test]
fn a_value_that_would_not_come_back_fails_its_checkpoint() {
    #[track_caller]
    fn refused<T: Shape>(value: T, cause: &str) {
        let error = saved(Any(value)).expect_err("a refusal").to_string();
        assert!(error.contains(r#""any/1" could not be restored"#), "{error}");
        assert!(error.contains(cause) && error.contains(r#"in the state "kept""#), "{error}");
    }
    refused(Inside::Holds { it: Some(None::<u8>) }, "Some(None)");
    refused((Light::Amber, Some(())), "Some(())");
    refused(Inside::Holds { it: 1_i128 }, "i128");
}

#[test]
fn a_field_of_another_type_is_not_misread() {
    let outcome = restored::<Any<(u64,)>>(saved(Any((1.5_f64,))).unwrap());
    assert_error(outcome, ErrorKind::BadCheckpoint, "floating point");
    assert_eq!(restored::<Any<(f64,)>>(saved(Any((100_u64,))).unwrap()).unwrap(), Any((100.0,)));
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
struct Seat {
    row: u32,
    hall: String,
}

impl SerdeCodec for Seat {
    const FORMAT: &str = "seat/1";
}

impl KeyHash for Seat {
    fn key_hash(&self) -> i32 {
        self.row.key_hash()
    }
}

fn seat(row: u32) -> Seat {
    Seat { row, hall: "main".into() }
}

/// Keeps the old type, as the manual says.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Label(String);

impl SerdeCodec for Label {
    const FORMAT: &str = "label/1";

    fn from_format(format: &str, bytes: &mut &[u8]) -> Option<Result<Self>> {
        let label = |Seat { row, hall }| Self(format!("{hall} {row}"));
        (format == Seat::FORMAT).then(|| Seat::decode(bytes).map(label))
    }
}

type Values = (Vec<Seat>, Any<(Option<Option<u8>>, i128, f64)>);

fn values() -> Values {
    (vec![seat(1), seat(300)], Any((Some(None), -5, 0.5)))
}

fn keys() -> Checkpoint {
    let mut task = Driven::<Seat>::start(States::new());
    for row in 1..=3 {
        task.with(seat(row), move |states, key, out| {
            key.register_timer(TimeDomain::Event, 10, out)?;
            key.register_timer(TimeDomain::Processing, i64::MAX - 1, out)?;
            states.add(key, row.into())
        });
    }
    task.checkpoint()
}

/// What `saved(values())`, [`keys`] and `saved(Any(Light::Amber))` gave at commit a25b17f. Never rewrite them.
const RELEASED_VALUES: &[u8] = include_bytes!("postcard-values.checkpoint");
const RELEASED_KEYS: &[u8] = include_bytes!("postcard-keys.checkpoint");
const RELEASED_AMBER: &[u8] = include_bytes!("postcard-variant.checkpoint");

#[test]
fn a_number_that_a_skipped_variant_would_shift_is_refused_until_that_is_counted() {
    #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
    enum Lamp {
        Red,
        Broken,
        Amber,
    }
    #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
    enum Skipping {
        Red,
        #[serde(skip)]
        #[allow(dead_code)]
        Broken,
        Amber,
        Green,
        Off,
    }
    let saved = || Checkpoint::from_bytes(RELEASED_AMBER).unwrap();
    assert_error(
        restored::<Any<Skipping>>(saved()),
        ErrorKind::BadCheckpoint,
        "without serde(skip)",
    );
    assert_eq!(restored::<Any<Lamp>>(saved()).unwrap(), Any(Lamp::Amber));
}

#[test]
fn values_are_restored_and_migrated_from_either_kind_of_bytes() {
    for checkpoint in [Checkpoint::from_bytes(RELEASED_VALUES), saved(values())] {
        let checkpoint = checkpoint.unwrap();
        assert_eq!(restored::<Values>(checkpoint.clone()).unwrap(), values());
        let labels = ["main 1", "main 300"].map(|it| Label(it.into())).to_vec();
        assert_eq!(restored(checkpoint).ok(), Some((labels, values().1)));
    }
}

#[test]
fn keys_find_their_state_and_timers_in_either_kind_of_bytes() {
    for checkpoint in [Checkpoint::from_bytes(RELEASED_KEYS).unwrap(), keys()] {
        let mut task = Driven::<Seat>::restore(States::new(), checkpoint).unwrap();
        task.with(seat(1), |_, key, out| {
            assert!(key.delete_timer(TimeDomain::Event, 10, out)?);
            assert!(key.delete_timer(TimeDomain::Processing, i64::MAX - 1, out)?);
            Ok(())
        });
        task.with(seat(2), |_, key, out| {
            assert!(!key.register_timer(TimeDomain::Event, 10, out)?);
            Ok(())
        });
        let mut task = Driven::<Seat>::restore(States::new(), task.checkpoint()).unwrap();
        let expected = [2, 3].map(|row| (10, seat(row), Contents::of(&[row.into()])));
        assert_eq!(task.fired_by(10), expected);
    }
}
