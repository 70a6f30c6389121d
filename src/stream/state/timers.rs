//! The keys of a keyed operator's timers, on their way into a checkpoint and back.
//!
//! A timer holds only its key's bytes. Their format is in a table with no entries, in each key group
//! that has timers, so it goes wherever they go.

use std::collections::BTreeSet;
use std::mem::take;

use super::Key;
use crate::Result;
use crate::stream::chain::{Output, TimeDomain};
use crate::stream::checkpoint::{Snapshot, Table};
use crate::stream::codec::{check_fields, format_name, mismatched};
use crate::stream::record::{Data, Subtask};

/// The name of that table.
pub const TIMERS: &str = "corepost.timers";

/// Wraps `send`, so that the pieces of a snapshot say which format their timers' keys have, if any.
pub fn with_key_format(
    key_format: Option<String>,
    subtask: Subtask,
    mut send: impl FnMut(Snapshot) -> Result<()>,
) -> impl FnMut(Snapshot) -> Result<()> {
    let (owned, mut groups) = (subtask.owned(), BTreeSet::new());
    move |mut piece| {
        let Some(key_format) = &key_format else { return send(piece) };
        for timer in piece.event_timers.iter().chain(piece.processing_timers.iter()) {
            // A host may share keys out by its own rule, and a table in another's group cannot move.
            let group = subtask.key_groups().group_of(timer.key_hash);
            let group = group.clamp(owned.start, owned.end - 1);
            if groups.insert(group) {
                let formats = vec!["timers".into(), key_format.clone()];
                piece.tables.insert((group, TIMERS.into()), Table { formats, entries: Vec::new() });
            }
        }
        send(piece)
    }
}

/// Refuses timers that were saved with another format, and has checkpoints store this one.
pub fn open<T: ?Sized + Data>(key_format: &str, out: &mut Output<T>) -> Result<()> {
    for (_, table) in out.saved_tables().iter().filter(|((_, name), _)| name == TIMERS) {
        let stored = table.formats.get(1).map_or("", String::as_str);
        let (before, now) = (format_name(stored), format_name(key_format));
        if before != now {
            return Err(mismatched(format!(
                "a timer's key is not stored as {now:?}, but as {before:?}"
            )));
        }
        check_fields(stored, key_format)?;
    }
    out.saved_tables().retain(|(_, name), _| name != TIMERS);
    out.keyed_timers().key_format = Some(key_format.into());
    Ok(())
}

/// A timer is found by the bytes of its key, so restored ones get those that `K` writes today.
pub fn renew_keys<K: Key, T: ?Sized + Data>(out: &mut Output<T>) -> Result<()> {
    let mut renewed = Vec::new();
    for domain in [TimeDomain::Event, TimeDomain::Processing] {
        let (timers, mut are_current) = (out.keyed_timers().queue(domain), true);
        for (hash, stored) in timers.keys() {
            renew::<K>(hash, stored, &mut renewed)?;
            are_current &= renewed == stored;
        }
        if are_current {
            continue;
        }
        let runs = take(timers).lend()?;
        for run in runs {
            for timer in run?.iter() {
                renew::<K>(timer.key_hash, timer.key, &mut renewed)?;
                timers.try_register(&renewed, timer.key_hash, timer.time)?;
            }
        }
    }
    Ok(())
}

/// An older checkpoint has no format for its timers, but the hash gives another one away.
fn renew<K: Key>(hash: i32, mut stored: &[u8], renewed: &mut Vec<u8>) -> Result<()> {
    renewed.clear();
    match K::decode(&mut stored) {
        Ok(key) if key.key_hash() == hash && stored.is_empty() => key.encode(renewed),
        _ => Err(mismatched(format!("a timer's key is not stored as {:?}", K::format()))),
    }
}
