//! Keyed state and timers, in records, timers and mail.

use std::time::Duration;

use allocation_counter::measure;
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::scripted::*;
use crate::support::*;

const EVENT: TimeDomain = TimeDomain::Event;

#[test]
fn each_key_has_its_own_value_list_and_map() {
    let mut task = Driven::<u64>::start(States::new());
    for (key, number) in [(1, 10), (2, 20), (1, 5)] {
        task.with(key, move |states, key, _| states.add(key, number));
    }
    assert_eq!(task.contents(1), Contents::of(&[10, 5]));
    assert_eq!(task.contents(2), Contents::of(&[20]));
    assert_eq!(task.contents(3), Contents::default());

    task.with(1, |states, key, _| states.clear(key));
    assert_eq!(task.contents(1), Contents::default());
    assert_eq!(task.contents(2), Contents::of(&[20]));
}

#[test]
fn state_is_changed_in_place_and_gives_back_what_is_removed() {
    let mut task = Driven::<u64>::start(States::new());
    task.with(1, |States { sum, list, map }, key, _| {
        assert_eq!(sum.get_mut(key)?, None);
        assert_eq!((sum.remove(key)?, map.remove(key, &1)?), (None, None));
        sum.insert(key, 1)?;
        sum.insert(key, 2)?;
        *sum.get_mut(key)?.unwrap() += 1;
        assert_eq!(*sum.get_or_insert_with(key, || unreachable!())?, 3);
        assert_eq!((sum.remove(key)?, sum.get(key)), (Some(3), None));

        (1..=4).try_for_each(|item| list.push(key, item))?;
        list.retain(key, |item| {
            *item *= 10;
            *item != 20
        })?;
        assert_eq!(Vec::from_iter(list.take(key)?), [10, 30, 40]);
        assert_eq!(list.iter(key).count(), 0);

        [(9, 1), (3, 2), (9, 3)]
            .into_iter()
            .try_for_each(|(field, it)| map.insert(key, field, it))?;
        assert_eq!(Vec::from_iter(map.iter(key)), [(&3, &2), (&9, &3)]);
        assert_eq!((map.remove(key, &9)?, map.get(key, &9)), (Some(3), None));
        assert_eq!(map.get(key, &3), Some(&2));
        Ok(())
    });
}

#[test]
fn a_timer_has_the_state_of_its_key_in_either_kind_of_time() {
    let mut task = Driven::<String>::start(States::new());
    for (key, number, domain) in [("a", 1, EVENT), ("b", 2, TimeDomain::Processing)] {
        task.with(key.into(), move |states, key, out| {
            let time = if domain == EVENT { 100 } else { out.processing_time() + 50 };
            assert!(key.register_timer(domain, time, out)?);
            assert!(!key.register_timer(domain, time, out)?);
            assert!(key.register_timer(domain, time - 1, out)?);
            assert!(key.delete_timer(domain, time - 1, out)?);
            assert!(!key.delete_timer(domain, time - 1, out)?);
            states.add(key, number)
        });
    }
    assert_eq!(task.fired_by(99), []);
    assert_eq!(task.fired_by(100), [(100, "a".into(), Contents::of(&[1]))]);
    task.advance(50);
    let fired = Vec::from_iter(task.fired.take().into_iter().map(|(_, key, it)| (key, it)));
    assert_eq!(fired, [("b".into(), Contents::of(&[2]))]);
}

/// Two keys stay apart in state and timers, through a checkpoint too.
fn check_apart<K: Key + Ord + std::fmt::Debug>(low: K, high: K) {
    assert_eq!(low.key_hash(), high.key_hash());
    let mut task = Driven::<K>::start(States::new());
    for (key, number) in [(&low, 1), (&high, 2)] {
        task.with(key.clone(), move |states, key, out| {
            assert!(key.register_timer(EVENT, 5, out)?);
            states.add(key, number)
        });
    }
    let fired = Driven::restore(States::new(), task.checkpoint()).unwrap().fired_by(5);
    assert_eq!(sorted(fired), [(5, low, Contents::of(&[1])), (5, high, Contents::of(&[2]))]);
}

#[test]
fn keys_with_one_hash_stay_apart() {
    check_apart(String::from("Aa"), String::from("BB"));
    check_apart(0_u64, 1 << 32 | 1);
    check_apart((0_i32, 31_i32), (1, 0));
    let long = |end: &str| (7_u8, format!("a key that is too long to lie in a timer: {end}"));
    check_apart(long("Aa"), long("BB"));
}

/// A key whose hashes both leave everything out.
#[derive(Clone, Debug, Eq, PartialEq)]
struct Colliding(u32);

impl std::hash::Hash for Colliding {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl KeyHash for Colliding {
    fn key_hash(&self) -> i32 {
        0
    }
}

impl Codec for Colliding {
    fn format() -> String {
        u32::format()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.encode(bytes)
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        u32::decode(bytes).map(Self)
    }
}

#[test]
fn a_hash_that_is_always_the_same_loses_nothing() {
    let mut task = Driven::<Colliding>::start(States::new());
    (0..100).for_each(|n| task.with(Colliding(n), move |it, key, _| it.add(key, n.into())));
    let mut task = Driven::restore(States::new(), task.checkpoint()).unwrap();
    (0..100).for_each(|n| assert_eq!(task.contents(Colliding(n)), Contents::of(&[n.into()])));
}

#[test]
fn a_key_whose_hash_has_changed_is_refused() {
    let mut task = Driven::<u32>::start(States::new());
    task.with(1, |states, key, _| states.add(key, 1));
    let restored = Driven::<Colliding>::restore(States::new(), task.checkpoint());
    assert_error(restored, ErrorKind::BadCheckpoint, "mismatched: a key has another hash");
}

#[test]
fn mail_reaches_the_state_of_any_key() {
    let mut task = scripted::<u64>(States::new(), &Log::new()).build().unwrap();
    let sender = task.operator::<Keyed<Scripted<u64>>>("keyed").unwrap();
    let (mut task, seen) = (task.start().unwrap(), Log::new());
    task.push::<Action<u64>>(action(4, |states, key, _| states.add(key, 9)), Meta::NONE).unwrap();
    let mut report = seen.adder();
    let posted = sender.post(move |keyed, out| {
        keyed.with_key(&4, out, |operator, key, _| report(operator.0.contents(key)))
    });
    posted.unwrap();
    let _ = settle(&mut task);
    assert_eq!(seen.take(), [Contents::of(&[9])]);
}

#[test]
fn a_key_of_another_subtask_fails_the_task() {
    let subtask = Subtask::new(0, 2, 128).unwrap();
    let key = (0_u64..).find(|key| subtask.key_groups().subtask_of(key.key_hash()) == 1).unwrap();
    for action in [
        action(key, |states, key, _| states.add(key, 1)),
        action(key, |_, key, out| key.register_timer(EVENT, 1, out).map(drop)),
    ] {
        let mut task = scripted::<u64>(States::new(), &Log::new()).build().unwrap();
        task.set_subtask(subtask).unwrap();
        let pushed = task.start().unwrap().push::<Action<u64>>(action, Meta::NONE);
        assert_error(
            pushed,
            ErrorKind::InvalidArgument,
            "a key of subtask 1 has come to subtask 0",
        );
    }
}

#[test]
fn a_state_that_is_not_listed_or_shares_its_name_is_an_error() {
    let unlisted = action(1, |_, key, _| ValueState::new("stray").insert(key, 1));
    let pushed = Driven::<u64>::start(States::new()).task.push::<Action<u64>>(unlisted, Meta::NONE);
    assert_error(pushed, ErrorKind::WrongState, "\"stray\" is not among");

    let states = States { list: ListState::new("sum"), ..States::new() };
    let started = scripted::<u64>(states, &Log::new()).build().unwrap().start();
    assert_error(started, ErrorKind::InvalidArgument, "\"sum\" is used twice");
}

#[test]
fn a_warm_value_and_a_timer_with_a_short_key_allocate_nothing() {
    let mut task = Driven::<(u64, u64)>::start(States::new());
    task.with((1, 2), |states, key, out| {
        let mut round = |time| {
            *states.sum.get_or_insert_with(key, || 0).unwrap() += 1;
            assert!(key.register_timer(EVENT, time, out).unwrap());
            assert!(key.delete_timer(EVENT, time, out).unwrap());
        };
        round(0);
        assert_eq!(measure(|| (1..1000).for_each(round)).count_total, 0);
        Ok(())
    });
}

fn short_lived() -> States<u64> {
    States::living(Duration::from_millis(100))
}

#[test]
fn a_value_lives_from_its_last_change_and_each_item_from_its_own() {
    let mut task = Driven::start(short_lived());
    task.with(1, |states, key, _| states.add(key, 1));
    task.clock.advance(60);
    task.with(1, |states, key, _| states.add(key, 2));
    task.clock.advance(39);
    assert_eq!(task.contents(1), Contents::of(&[1, 2]));
    // Reading has renewed nothing, and no sweep has run.
    task.clock.advance(1);
    assert_eq!(task.contents(1), Contents { sum: Some(3), ..Contents::of(&[2]) });
    task.clock.advance(60);
    assert_eq!(task.contents(1), Contents::default());

    task.with(1, |states, key, _| states.add(key, 2));
    assert_eq!(task.contents(1), Contents::of(&[2]));
    task.clock.advance(100);
    task.with(1, |States { sum, list, map }, key, _| {
        assert_eq!((sum.get_mut(key)?, map.remove(key, &2)?), (None, None));
        assert_eq!((sum.remove(key)?, list.take(key)?.count()), (None, 0));
        Ok(())
    });
}

#[test]
fn what_has_expired_is_freed_though_its_key_never_comes_again() {
    let (mut task, mut random) = (Driven::start(short_lived()), fastrand::Rng::with_seed(8));
    (0..3000).for_each(|_| task.with(random.u64(..), |states, key, _| states.add(key, 1)));
    let mut is_empty_after = |millis| {
        (0..millis).for_each(|_| task.advance(1));
        task.checkpoint().snapshots("keyed").unwrap()[0].is_empty()
    };
    assert!(!is_empty_after(99));
    assert!(is_empty_after(10));
}

#[test]
fn a_restore_may_add_shorten_or_remove_the_time_to_live() {
    let hours = |count: u64| Duration::from_secs(3600 * count);
    let saved = |states| {
        let mut task = Driven::<u64>::start(states);
        task.with(1, |states, key, _| states.add(key, 1));
        task.checkpoint()
    };
    for (before, after, is_kept) in [
        (States::new(), States::living(hours(1)), false),
        (States::living(hours(3)), States::living(hours(1)), false),
        (States::living(hours(1)), States::living(hours(3)), false),
        (States::living(hours(3)), States::living(hours(3)), true),
        (States::living(hours(1)), States::new(), true),
    ] {
        let mut task = Driven::<u64>::restore(after, saved(before)).unwrap();
        assert_eq!(task.contents(1), Contents::of(&[1]));
        task.advance(2 * 3_600_000);
        assert_eq!(task.contents(1) != Contents::default(), is_kept);
    }
}

#[test]
fn what_has_expired_stays_gone_when_the_time_to_live_is_removed() {
    let mut task = Driven::<u64>::start(States::living(Duration::from_millis(1)));
    task.with(1, |states, key, _| states.add(key, 1));
    // A restored task reads the calendar anew.
    let written = std::time::SystemTime::now();
    eventually(|| written.elapsed().is_ok_and(|time| time.as_millis() > 2));
    let mut task = Driven::<u64>::restore(States::new(), task.checkpoint()).unwrap();
    assert_eq!(task.contents(1), Contents::default());
}
