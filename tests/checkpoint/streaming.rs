//! Checkpoints that go to a host's writer, and come from its reader.

use std::io::{self, Read, Write};
use std::time::Duration;

use corepost::stream::checkpoint::{Checkpoint, PendingCheckpoint, Sharing, SnapshotWriter};
use corepost::stream::{Chain, Meta, Operator, Output, TimeDomain};
use corepost::{ErrorKind, Result};

use crate::cause;

const VERSION_1: &[u8] = include_bytes!("version-1.checkpoint");
/// What `pending(3)` wrote, which every release must open. Never rewrite it: add another beside it.
const STREAMED_1: &[u8] = include_bytes!("streamed-1.checkpoint");

/// Sets two timers for each record, and saves something of each kind.
struct Saver;

impl Operator for Saver {
    type In = i64;
    type Out = ();

    fn process(&mut self, time: i64, out: &mut Output<()>) -> Result<()> {
        out.register_timer(TimeDomain::Event, &time.to_le_bytes(), time)?;
        out.register_timer(TimeDomain::Processing, b"never", i64::MAX - time).map(drop)
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<()>) -> Result<()> {
        writer.append(b"plain")?;
        writer.append_keyed(7, b"seven")?;
        writer.append_keyed(8, b"")?;
        writer.list("offsets", Sharing::Union, &[1_u64, 2])?;
        writer.finish();
        Ok(())
    }
}

fn pending(timers: i64) -> PendingCheckpoint {
    let mut chain =
        Chain::input::<i64>().operator("saver", Saver).build().unwrap().start().unwrap();
    (1..=timers).for_each(|time| chain.push::<i64>(time, Meta::NONE).unwrap());
    chain.watermark(0).unwrap();
    chain.snapshot(9).unwrap()
}

fn streamed(timers: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    pending(timers).write_to(&mut bytes, Duration::MAX).unwrap();
    bytes
}

/// Gives a few bytes at a time, is interrupted now and then, and at its end may fail.
struct Trickle<'a>(&'a [u8], fastrand::Rng, Option<io::ErrorKind>);

impl Read for Trickle<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match (self.1.usize(..8), self.2) {
            (0, _) => Err(io::ErrorKind::Interrupted.into()),
            (_, Some(failure)) if self.0.is_empty() => Err(failure.into()),
            (most, _) => (&mut self.0).take(most as u64).read(into),
        }
    }
}

fn trickle(bytes: &[u8], failure: Option<io::ErrorKind>) -> Result<Checkpoint> {
    Checkpoint::read_from(Trickle(bytes, fastrand::Rng::with_seed(1), failure))
}

#[test]
fn a_whole_checkpoint_streams_as_its_bytes() {
    let (read, mut written) = (trickle(VERSION_1, None).unwrap(), Vec::new());
    read.write_to(&mut written).unwrap();
    assert_eq!(written, VERSION_1);
}

#[test]
fn the_pieces_add_up_to_the_checkpoint() {
    let whole = pending(10_000).wait(Duration::MAX).unwrap();
    assert_eq!(whole.snapshots("saver").unwrap()[0].event_timers.len(), 10_000);
    assert_eq!(trickle(&streamed(10_000), None).unwrap(), whole);
}

#[test]
fn the_stored_stream_opens() {
    let expected = pending(3).wait(Duration::MAX).unwrap();
    assert_eq!(Checkpoint::from_bytes(STREAMED_1).unwrap(), expected);
}

#[test]
fn a_stream_that_is_cut_changed_or_continued_is_refused() {
    let stored = streamed(3);
    for length in 0..stored.len() {
        assert!(cause(trickle(&stored[..length], None)).starts_with("truncated"), "{length}");
    }
    for bit in 0..stored.len() * 8 {
        let mut bytes = stored.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let cause = cause(Checkpoint::read_from(&bytes[..]));
        assert!(cause.starts_with("truncated") || cause.starts_with("corrupt"), "{cause}");
    }
    assert!(cause(trickle(&[&stored[..], b"\n"].concat(), None)).starts_with("corrupt"));
}

/// The content of each frame.
fn frames(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    bytes = &bytes[12..];
    let next = || {
        let length = u64::from_le_bytes(bytes.split_off(..8)?.try_into().unwrap()) as usize;
        Some(bytes.split_off(..length + 4)?[..length].to_vec())
    };
    std::iter::from_fn(next).collect()
}

fn sealed(version: u32, frames: &[Vec<u8>]) -> Result<Checkpoint> {
    let mut bytes = [&b"CPSTSTRM"[..], &version.to_le_bytes()].concat();
    for frame in frames {
        bytes.extend((frame.len() as u64).to_le_bytes());
        bytes.extend(frame);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    }
    Checkpoint::read_from(&bytes[..])
}

#[test]
fn a_sealed_fault_in_a_stream_is_named() {
    let [outline, own, event, processing, end] = &frames(&streamed(3))[..] else { panic!() };
    let of = |all: &[&Vec<u8>]| Vec::from_iter(all.iter().copied().cloned());
    let stray = [&[0, 0, 0, 0, 1], &event[5..]].concat();
    sealed(1, &of(&[outline, own, event, processing, end])).unwrap();
    for (version, frames, expected) in [
        (2, of(&[outline, own, end]), "newer: its format version is 2"),
        (1, of(&[outline, end]), "corrupt: a subtask of operator \"saver\" has no piece"),
        (1, of(&[outline, own, own, end]), "corrupt: two pieces hold one list or position"),
        (1, of(&[outline, &stray, end]), "corrupt: there is no subtask 1 of operator 0"),
    ] {
        let cause = cause(sealed(version, &frames));
        assert!(cause.starts_with(expected), "{cause}");
    }
}

/// A reader that trusted a length or a count would abort here.
#[test]
fn fuzzed_frames_are_refused_or_survive_a_round_trip() {
    let (mut random, sound, mut opened) = (fastrand::Rng::with_seed(4), frames(&streamed(3)), 0);
    for _ in 0..5_000 {
        let mut frames = sound.clone();
        let frame = &mut frames[random.usize(..sound.len() - 1)];
        let at = random.usize(..frame.len());
        frame[at] = if random.bool() { random.u8(..9) } else { 0x7F };
        match sealed(1, &frames) {
            Ok(read) => {
                opened += 1;
                assert_eq!(Checkpoint::from_bytes(&read.to_bytes()).unwrap(), read);
            }
            refused => assert!(!cause(refused).is_empty()),
        }
    }
    assert!(opened > 500, "only {opened} inputs got past the checks");
}

/// Takes so many bytes, fails once, and must then be left alone.
struct Disk(Option<usize>);

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.expect("it has failed already").checked_sub(bytes.len());
        self.0.map(|_| bytes.len()).ok_or_else(|| io::Error::other("no room"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn the_failure_of_a_writer_or_reader_is_passed_on() {
    let whole = pending(5_000).wait(Duration::MAX).unwrap();
    for room in [0, 100_000, whole.to_bytes().len() - 1] {
        let in_pieces = pending(5_000).write_to(Disk(Some(room)), Duration::MAX);
        for error in [whole.write_to(Disk(Some(room))), in_pieces] {
            assert_eq!(error.unwrap_err().to_string(), "system error: no room");
        }
    }
    for length in [0, 30, VERSION_1.len()] {
        let failed = trickle(&VERSION_1[..length], Some(io::ErrorKind::ConnectionReset));
        assert_eq!(failed.unwrap_err().kind(), ErrorKind::System);
    }
}
