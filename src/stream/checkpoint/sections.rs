//! The named state in a snapshot: tables of keyed state, and lists that rescale.

use std::collections::BTreeMap;

use super::{Snapshot, SnapshotWriter};
use crate::stream::codec::{Codec, Coding, check_fields, mismatched};
use crate::stream::memory::{HEADROOM, check_available, try_collect, try_copy, try_push};
use crate::{Error, ErrorKind, Result};

/// The entries of one keyed state that are in one key group.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Table {
    /// The kind of state, the format of its keys, and those of what it holds.
    pub formats: Vec<String>,
    pub entries: Vec<u8>,
}

/// By key group, and by the name of the state.
pub type Tables = BTreeMap<(u32, String), Table>;

impl Table {
    pub(super) fn try_clone(&self) -> Result<Self> {
        check_available(HEADROOM)?;
        Ok(Self { formats: self.formats.clone(), entries: try_copy(&self.entries)? })
    }
}

/// Who gets the items of an operator's list at a restore.
// Checkpoints store these numbers.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Sharing {
    /// Each item goes to one subtask: its own at the same parallelism, and otherwise each in turn.
    Split = 0,
    /// Every subtask gets the items of all.
    Union = 1,
    /// Each subtask saves a copy of one list, and gets one copy: its own, or if it is a new subtask, that
    /// of each old one in turn. This is how Flink restores broadcast state.
    Broadcast = 2,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct List {
    pub sharing: Sharing,
    pub format: String,
    pub items: Vec<Vec<u8>>,
}

impl List {
    pub(super) fn try_clone(&self) -> Result<Self> {
        let items = try_collect(self.items.iter().map(|item| try_copy(item)))?;
        check_available(HEADROOM)?;
        Ok(Self { sharing: self.sharing, format: self.format.clone(), items })
    }
}

/// Says which state a stored value's error is about.
pub fn about_state(name: &str, error: Error) -> Error {
    match error.cause() {
        Some(cause) => Error::new(error.kind(), format!("{cause}, in the state {name:?}")),
        None => error,
    }
}

impl SnapshotWriter {
    /// Appends to the list called `name`, which can be restored at any parallelism. It suits a
    /// source's offsets, or a sink's open transactions.
    ///
    /// The error is the codec's, or `InvalidArgument` if the list has another type or sharing.
    pub fn list<'a, T: Codec>(
        &mut self,
        name: &str,
        sharing: Sharing,
        items: impl IntoIterator<Item = &'a T>,
    ) -> Result<()> {
        let format = T::format();
        items.into_iter().try_for_each(|item| {
            let mut bytes = Vec::new();
            item.encode(&mut bytes)?;
            self.list_item(name, sharing, &format, bytes)
        })
    }

    /// The same for one item that is encoded already.
    pub(crate) fn list_item(
        &mut self,
        name: &str,
        sharing: Sharing,
        format: &str,
        item: Vec<u8>,
    ) -> Result<()> {
        push_item(self.saved(), name, sharing, format, item).map_err(|error| match error.kind() {
            ErrorKind::BadCheckpoint => {
                Error::invalid(format!("the list {name:?} has another format or sharing"))
            }
            _ => error,
        })
    }
}

fn push_item(
    to: &mut Snapshot,
    name: &str,
    sharing: Sharing,
    format: &str,
    item: Vec<u8>,
) -> Result<()> {
    if !to.lists.contains_key(name) {
        check_available(HEADROOM)?;
        to.lists.insert(name.into(), List { sharing, format: format.into(), items: Vec::new() });
    }
    match to.lists.get_mut(name).filter(|list| list.sharing == sharing && list.format == format) {
        Some(list) => try_push(&mut list.items, item),
        None => Err(unlike(name)),
    }
}

/// Checks that lists of one name can be joined.
pub(super) fn check_alike(
    ours: &BTreeMap<String, List>,
    theirs: &BTreeMap<String, List>,
) -> Result<()> {
    theirs.iter().try_for_each(|(name, list)| match ours.get(name) {
        Some(own) if own.sharing != list.sharing || own.format != list.format => Err(unlike(name)),
        _ => Ok(()),
    })
}

fn unlike(list: &str) -> Error {
    mismatched(format!("the subtasks have stored the list {list:?} in different ways"))
}

impl Snapshot {
    /// This subtask's share of the list called `name`, which is empty if none was saved.
    ///
    /// The error is `BadCheckpoint` if `T` cannot read the format that the list was stored in.
    pub fn list<T: Codec>(&self, name: &str) -> Result<Vec<T>> {
        let (coding, (format, items)) = (Coding::of(), self.list_items(name));
        try_collect(items.iter().map(|item| coding.decode_all(format, item)))
            .map_err(|error| about_state(name, error))
    }

    /// Refuses that list if a struct in `format` was stored with other fields.
    pub(crate) fn check_list(&self, name: &str, format: &str) -> Result<()> {
        check_fields(self.list_items(name).0, format).map_err(|error| about_state(name, error))
    }

    /// The format of that list, and its items as bytes.
    pub(crate) fn list_items(&self, name: &str) -> (&str, &[Vec<u8>]) {
        self.lists.get(name).map_or(("", &[]), |list| (&list.format, &list.items))
    }
}

/// Deals the lists that each subtask saved out to `shares`. Every list becomes the share's
/// own, so that to fit a checkpoint twice is to fit it once.
pub(super) fn share_lists(
    saved: Vec<BTreeMap<String, List>>,
    shares: &mut [Snapshot],
) -> Result<()> {
    let (before, count) = (saved.len(), shares.len());
    let mut dealt = BTreeMap::<String, usize>::new();
    for (subtask, lists) in saved.into_iter().enumerate() {
        for (name, List { sharing, format, items }) in lists {
            let turn = dealt.entry(name.clone()).or_default();
            for item in items {
                let mut give = |to: usize, item| {
                    push_item(&mut shares[to], &name, Sharing::Split, &format, item)
                };
                match sharing {
                    Sharing::Union => (0..count).try_for_each(|to| give(to, try_copy(&item)?))?,
                    Sharing::Broadcast => (subtask..count)
                        .step_by(before)
                        .try_for_each(|to| give(to, try_copy(&item)?))?,
                    Sharing::Split if before != count => give(*turn % count, item)?,
                    Sharing::Split => give(subtask, item)?,
                }
                *turn += 1;
            }
        }
    }
    Ok(())
}
