//! State and timers are refused to a key of another subtask, or of another format.

use corepost::mailbox::Budget;
use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::scripted::*;
use crate::support::*;

const EVENT: TimeDomain = TimeDomain::Event;
const STRAY: &str = "a key of subtask 1 has come to subtask 0";

type Use = fn(&mut States<u64>, &CurrentKey<u64>, &mut Output<Fired<u64>>) -> Result<()>;

fn found_none<T>(found: Option<T>) -> Result<()> {
    assert!(found.is_none());
    Ok(())
}

/// The reads, which cannot give an error.
const READS: [Use; 4] = [
    |it, key, _| found_none(it.sum.get(key)),
    |it, key, _| found_none(it.list.iter(key).next()),
    |it, key, _| found_none(it.map.get(key, &1)),
    |it, key, _| found_none(it.map.iter(key).next()),
];

const CHANGES: [Use; 14] = [
    |it, key, _| it.sum.get_mut(key).map(drop),
    |it, key, _| it.sum.get_or_insert_with(key, || 1).map(drop),
    |it, key, _| it.sum.insert(key, 1),
    |it, key, _| it.sum.remove(key).map(drop),
    |it, key, _| it.list.push(key, 1),
    |it, key, _| it.list.retain(key, |_| true),
    |it, key, _| it.list.take(key).map(drop),
    |it, key, _| it.map.get_or_insert_with(key, 1, || 1).map(drop),
    |it, key, _| it.map.insert(key, 1, 1),
    |it, key, _| it.map.remove(key, &1).map(drop),
    |it, key, _| it.map.clear(key),
    |_, key, out| key.register_timer(EVENT, 1, out).map(drop),
    |_, key, out| key.delete_timer(EVENT, 1, out).map(drop),
    |_, key, out| out.register_timer(EVENT, &key.to_le_bytes(), 1).map(drop),
];

/// The first subtask of two, and a key of subtask `owner`.
fn first_of_two(owner: usize) -> (StreamTask, u64) {
    let subtask = Subtask::new(0, 2, 128).unwrap();
    let mut task = scripted::<u64>(States::new(), &Log::new()).build().unwrap();
    task.set_subtask(subtask).unwrap();
    let key = (0_u64..).find(|key| subtask.key_groups().subtask_of(key.key_hash()) == owner);
    (task, key.unwrap())
}

fn push_for(owner: usize, body: Use) -> Result<()> {
    let (task, key) = first_of_two(owner);
    task.start()?.push::<Action<u64>>(action(key, body), Meta::NONE).map(drop)
}

#[test]
fn every_use_of_another_subtasks_key_fails() {
    for body in READS.into_iter().chain(CHANGES) {
        push_for(0, body).unwrap();
        assert_error(push_for(1, body), ErrorKind::InvalidArgument, STRAY);
    }
}

#[test]
fn a_record_that_uses_no_state_may_have_any_key() {
    push_for(1, |_, _, _| Ok(())).unwrap();
}

#[test]
fn mail_that_reads_another_subtasks_key_fails_the_task() {
    for read in READS {
        let (mut task, key) = first_of_two(1);
        let mail = move |keyed: &mut Keyed<Scripted<u64>>, out: &mut Output<Fired<u64>>| {
            keyed.with_key(&key, out, |it, key, out| read(&mut it.0, key, out))
        };
        let sender = task.operator::<Keyed<Scripted<u64>>>("keyed").unwrap();
        let mut task = task.start().unwrap();
        sender.post(mail).unwrap();
        assert_error(task.step(Budget::UNLIMITED), ErrorKind::InvalidArgument, STRAY);
    }
}

#[test]
fn a_read_of_a_state_that_is_not_listed_fails() {
    let read: Use = |_, key, _| found_none(ValueState::<_, u8>::new("stray").get(key));
    assert_error(push_for(0, read), ErrorKind::WrongState, "\"stray\" is not among");
}

/// Small keys of either sign have the same bytes and the same hash.
fn with_timers(keys: std::ops::Range<u64>) -> Driven<u64> {
    let mut task = Driven::<u64>::start(States::new());
    for key in keys {
        task.with(key, |_, key, out| key.register_timer(EVENT, 1, out).map(drop));
    }
    task
}

#[test]
fn the_format_of_timers_keys_goes_with_each_key_group() {
    let (parts, _) = with_timers(0..20).checkpoint().try_split().unwrap();
    let mut fired = 0;
    for part in parts.into_values() {
        let other = Driven::<i64>::restore(States::new(), part.clone());
        assert_error(other, ErrorKind::BadCheckpoint, r#"not stored as "i64", but as "u64""#);
        fired += Driven::<u64>::restore(States::new(), part).unwrap().fired_by(1).len();
    }
    assert_eq!(fired, 20);
}

#[test]
fn each_subtask_checks_its_timers_at_another_parallelism() {
    let mut fitted = with_timers(0..20).checkpoint().fit(128, [("keyed", 3)]).unwrap();
    let mut fired = 0;
    for (index, share) in fitted.remove("keyed").unwrap().into_iter().enumerate() {
        let (subtask, mut own) =
            (Subtask::new(index, 3, 128).unwrap(), Checkpoint::new(1, 128).unwrap());
        own.insert("keyed", vec![share]).unwrap();
        let other = Driven::<i64>::restore_as(subtask, States::new(), own.clone());
        assert_error(other, ErrorKind::BadCheckpoint, "a timer's key");
        fired += Driven::<u64>::restore_as(subtask, States::new(), own).unwrap().fired_by(1).len();
    }
    assert_eq!(fired, 20);
}

#[test]
fn timers_that_have_fired_leave_nothing_behind() {
    let mut task = with_timers(0..20);
    assert_eq!(task.fired_by(1).len(), 20);
    assert!(task.checkpoint().snapshots("keyed").unwrap()[0].is_empty());
}
