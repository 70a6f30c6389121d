//! The bytes of keyed state and lists in a checkpoint, whole and damaged.

use corepost::ErrorKind;
use corepost::stream::checkpoint::{Checkpoint, Sharing};

use crate::lists::snapshot_of;
use crate::scripted::*;
use crate::support::*;

const KEY: u32 = 1;
const KEY_GROUP: u32 = 86;

fn block(content: impl AsRef<[u8]>) -> Vec<u8> {
    [&(content.as_ref().len() as u64).to_le_bytes(), content.as_ref()].concat()
}

fn blocks(items: &[&str]) -> Vec<u8> {
    block(Vec::from_iter(items.iter().flat_map(block)))
}

/// A table whose `entries` are given in hexadecimal.
fn table(group: u32, name: &str, formats: &[&str], entries: &str) -> Vec<u8> {
    let entries = block(hex::decode(entries.replace(' ', "")).unwrap());
    [group.to_le_bytes().into(), block(name), blocks(formats), entries].concat()
}

fn list(name: &str, sharing: u8, format: &str, items: &[&str]) -> Vec<u8> {
    [block(name), vec![sharing], block(format), blocks(items)].concat()
}

/// Checkpoint 1, in which the operator "keyed" has one section, made as docs/checkpoint-format.md says.
fn file(tag: u32, section: &[u8]) -> Vec<u8> {
    let subtask = block([&tag.to_le_bytes()[..], &block(section)].concat());
    let operator = [block("keyed"), 1_u32.to_le_bytes().into(), subtask].concat();
    let body = block([&1_u64.to_le_bytes()[..], &128_u32.to_le_bytes(), &operator].concat());
    let covered = [&b"CPSTCKPT"[..], &1_u32.to_le_bytes(), &body].concat();
    [&covered[..], &crc32fast::hash(&covered).to_le_bytes()].concat()
}

const SUM: &[&str] = &["value", "u32", "u64"];
const SUM_OF_9: &str = "01000000 00 0900000000000000";

/// The states of a key that has had the number 9.
fn tables() -> Vec<u8> {
    let (list, map) = (["list", "u32", "u64"], ["map", "u32", "u64", "u64"]);
    [
        table(KEY_GROUP, "list", &list, "01000000 01 00 0900000000000000"),
        table(KEY_GROUP, "map", &map, "01000000 01 0900000000000000 00 0100000000000000"),
        table(KEY_GROUP, "sum", SUM, SUM_OF_9),
    ]
    .concat()
}

fn restore(tables: &[u8]) -> corepost::Result<Driven<u32>> {
    Driven::restore(States::new(), Checkpoint::from_bytes(&file(7, tables))?)
}

#[test]
fn keyed_state_is_written_and_read_as_the_manual_says() {
    let mut task = Driven::start(States::new());
    task.with(KEY, |states, key, _| states.add(key, 9));
    assert_eq!(task.checkpoint().to_bytes(), file(7, &tables()));
    assert_eq!(restore(&tables()).unwrap().contents(KEY), Contents::of(&[9]));

    for (expiry, sum) in [("01 0100000000000000", None), ("01 0000000000000070", Some(9))] {
        let expiring = table(KEY_GROUP, "sum", SUM, &format!("01000000 {expiry} 0900000000000000"));
        assert_eq!(restore(&expiring).unwrap().contents(KEY).sum, sum);
    }
}

#[test]
fn lists_are_written_and_read_as_the_manual_says() {
    let saved = snapshot_of(|writer| {
        writer.list("a", Sharing::Split, b"xy")?;
        writer.list("b", Sharing::Union, b"z")
    });
    let mut checkpoint = Checkpoint::new(1, 128).unwrap();
    checkpoint.insert("keyed", vec![saved.unwrap()]).unwrap();
    let bytes = file(8, &[list("a", 0, "u8", &["x", "y"]), list("b", 1, "u8", &["z"])].concat());
    assert_eq!(checkpoint.to_bytes(), bytes);
    assert_eq!(Checkpoint::from_bytes(&bytes).unwrap(), checkpoint);
}

#[test]
fn a_damaged_table_is_named() {
    let sum = |entries: &str| table(KEY_GROUP, "sum", SUM, entries);
    for (tables, cause) in [
        (sum(SUM_OF_9).repeat(2), "corrupt: the state \"sum\" is repeated"),
        (table(128, "sum", SUM, SUM_OF_9), "has key group 128"),
        (table(0, "sum", SUM, SUM_OF_9), "mismatched: a key has another hash"),
        (table(KEY_GROUP, "sum", &[], SUM_OF_9), "mismatched: it is stored as []"),
        (sum("01000000 00 09"), "corrupt: a stored value ends too soon, in the state \"sum\""),
        (sum("01000000 05 0900000000000000"), "corrupt: 5 is neither true nor false"),
        (sum(&SUM_OF_9.repeat(2)), "corrupt: a key is repeated, in the state \"sum\""),
        (sum(&format!("{SUM_OF_9} 01000000 01 0100000000000000 0900000000000000")), "is repeated"),
    ] {
        assert_error(restore(&tables), ErrorKind::BadCheckpoint, cause);
    }
}

#[test]
fn a_damaged_list_is_named() {
    for (lists, cause) in [
        (list("a", 0, "u8", &["x"]).repeat(2), "corrupt: the list \"a\" is repeated"),
        (list("a", 3, "u8", &["x"]), "newer: this release has no sharing 3"),
        (list("a", 0, "u8", &[""]), "corrupt: a stored value ends too soon, in the state \"a\""),
        (list("a", 0, "u8", &["xy"]), "corrupt: a stored value is too long, in the state \"a\""),
    ] {
        let read = Checkpoint::from_bytes(&file(8, &lists));
        let items = read.and_then(|read| read.snapshots("keyed").unwrap()[0].list::<u8>("a"));
        assert_error(items, ErrorKind::BadCheckpoint, cause);
    }
}

/// A reader that trusted a length would run out of memory here, and a panic would be another error.
#[test]
fn fuzzed_tables_are_refused_or_restored() {
    let (mut random, mut restored) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..2000 {
        let mut bytes = tables();
        let at = random.usize(..bytes.len() - 8);
        let span = at..at + random.usize(1..=8);
        match random.u8(..4) {
            0 => bytes[at] = random.u8(..4),
            1 => random.fill(&mut bytes[span]),
            2 => bytes[span].fill(0xFF),
            _ => drop(bytes.drain(span)),
        }
        match restore(&bytes) {
            Ok(_) => restored += 1,
            refused => assert_error(refused, ErrorKind::BadCheckpoint, ""),
        }
    }
    assert!((50..1000).contains(&restored), "{restored} were restored");
}
