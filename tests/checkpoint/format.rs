use corepost::stream::checkpoint::{Checkpoint, SavedTimer, Snapshot};

use crate::{cause, checkpoint, snapshot};

/// A stored checkpoint that every release must open. Never rewrite it: add another beside it.
const VERSION_1: &[u8] = include_bytes!("version-1.checkpoint");

fn sample() -> Checkpoint {
    let source = snapshot(|saved| (saved.state, saved.position) = (b"plain".into(), Some(1 << 40)));
    let count = snapshot(|saved| {
        saved.key_groups.extend([(64, b"sixty-four".into()), (127, Vec::new())]);
        for time in [i64::MIN, 5] {
            saved.event_timers.push(SavedTimer { time, key_hash: 97, key: b"a" }).unwrap();
        }
        let last = SavedTimer { time: i64::MAX, key_hash: -1, key: &[0xFF, 0] };
        saved.processing_timers.push(last).unwrap();
    });
    checkpoint([("source", vec![source]), ("zählen", vec![Snapshot::default(), count])])
}

/// Makes the length and the checksum right again, so that the reader goes on to the body.
fn reseal(bytes: &mut [u8]) {
    let end = bytes.len() - 4;
    bytes[12..20].copy_from_slice(&(end as u64 - 20).to_le_bytes());
    let checksum = crc32fast::hash(&bytes[..end]);
    bytes[end..].copy_from_slice(&checksum.to_le_bytes());
}

fn cause_after(edit: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut bytes = VERSION_1.to_vec();
    edit(&mut bytes);
    reseal(&mut bytes);
    cause(Checkpoint::from_bytes(&bytes))
}

#[test]
fn the_stored_sample_opens() {
    assert_eq!(Checkpoint::from_bytes(VERSION_1).unwrap(), sample());
}

#[test]
fn the_writer_makes_the_stored_sample() {
    assert_eq!(sample().to_bytes(), VERSION_1);
}

#[test]
fn every_prefix_is_truncated() {
    for length in 0..VERSION_1.len() {
        let cause = cause(Checkpoint::from_bytes(&VERSION_1[..length]));
        assert!(cause.starts_with("truncated"), "{length}: {cause}");
    }
}

#[test]
fn every_flipped_bit_and_any_trailing_byte_is_refused() {
    for bit in 0..VERSION_1.len() * 8 {
        let mut bytes = VERSION_1.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let cause = cause(Checkpoint::from_bytes(&bytes));
        let length_grew = (12..20).contains(&(bit / 8)) && bytes[bit / 8] > VERSION_1[bit / 8];
        assert!(cause.starts_with(if length_grew { "truncated" } else { "corrupt" }), "{cause}");
    }
    assert!(cause(Checkpoint::from_bytes(&[VERSION_1, b"\n"].concat())).starts_with("corrupt"));
}

#[test]
fn a_sealed_fault_is_named() {
    // Where the fields of the sample's first operator lie.
    let (version, max_parallelism, name, first_tag, second_tag) = (8, 28, 40, 58, 75);
    for (offset, byte, expected) in [
        (version, 2, "newer: its format version is 2, and this release reads up to 1"),
        (second_tag, 99, "newer: this release has no section 99"),
        (first_tag, 6, "corrupt: a watermark is not 8 bytes"),
        (second_tag, 1, "corrupt: section 1 is repeated or out of order"),
        (first_tag, 5, "corrupt: a position is not 8 bytes"),
        (name, 0xFF, "corrupt: an operator's name is not UTF-8"),
        (name - 1, 0x7F, "corrupt: a block is longer than the one around it"),
        (max_parallelism, 0, "corrupt: max parallelism 0 is not between 1 and 32768"),
        (
            max_parallelism,
            127,
            "corrupt: operator \"zählen\" has key group 127, but the max parallelism is 127",
        ),
    ] {
        assert_eq!(cause_after(|bytes| bytes[offset] = byte), expected);
    }
}

/// A reader that trusted a length would abort here: the edits plant lengths of up to 2^64.
#[test]
fn fuzzed_bytes_are_refused_or_survive_a_round_trip() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut opened = 0;
    for round in 0..50_000 {
        let mut bytes = VERSION_1.to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(20..bytes.len() - 12);
            let span = at..at + random.usize(1..=8);
            match random.u8(..5) {
                0 => bytes[at] = random.u8(..8),
                1 => random.fill(&mut bytes[span]),
                2 => bytes[span].fill(0xFF),
                3 => drop(bytes.drain(span)),
                _ => drop(bytes.splice(at..at, bytes[span].to_vec())),
            }
        }
        if round % 8 != 0 {
            reseal(&mut bytes);
        }
        match Checkpoint::from_bytes(&bytes) {
            Ok(read) => {
                opened += 1;
                let written = read.to_bytes();
                assert!(written.len() <= bytes.len());
                assert_eq!(Checkpoint::from_bytes(&written).unwrap(), read);
            }
            refused => assert!(!cause(refused).is_empty()),
        }
    }
    assert!(opened > 500, "only {opened} inputs got past the checks");
}
