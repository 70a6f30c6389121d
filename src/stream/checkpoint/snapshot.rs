//! What one subtask of one operator saved: a field for each section of the format.

use std::collections::BTreeMap;
use std::mem::take;

use super::sections::{List, Table, Tables};
use crate::Result;
use crate::stream::codec::corrupt;
use crate::stream::memory::{
    HEADROOM, check_available, consume_bytes, consume_pieces, out_of_memory, try_append, try_copy,
};
use crate::stream::record::key_groups::KeyGroups;
use crate::stream::time::progress::Progress;
use crate::stream::time::saved::SavedTimers;

/// What one subtask of one operator saved.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Plain state, which belongs to this subtask. Empty means none.
    pub state: Vec<u8>,
    /// State by key group, which can move to another subtask.
    pub key_groups: BTreeMap<u32, Vec<u8>>,
    /// The pending event-time timers.
    pub event_timers: SavedTimers,
    /// The pending processing-time timers.
    pub processing_timers: SavedTimers,
    /// The position of the last record processed from an inlet.
    pub position: Option<u64>,
    /// The highest watermark that had reached the operator, other than the `i64::MAX` that ends
    /// the input.
    pub watermark: Option<i64>,
    pub(crate) progress: Progress,
    pub(crate) tables: Tables,
    pub(crate) lists: BTreeMap<String, List>,
}

impl Snapshot {
    /// Whether nothing was saved. A watermark does not count, as nothing is lost with it alone.
    pub fn is_empty(&self) -> bool {
        *self == self.only_watermark()
    }

    /// Moves the plain state and the key groups out, for a restore that must not hold them twice.
    ///
    /// `visit` gets the plain state with `None`, cut anywhere into pieces of at most 1 MiB, and then
    /// each key group whole. The memory of each goes back to the system after its call.
    pub fn drain(&mut self, mut visit: impl FnMut(Option<u32>, &[u8]) -> Result<()>) -> Result<()> {
        consume_pieces(take(&mut self.state), |piece| visit(None, piece))?;
        take(&mut self.key_groups).into_iter().try_for_each(|(group, state)| match state.len() {
            0 => visit(Some(group), &[]),
            _ => consume_bytes(state, |rest| visit(Some(group), take(rest))),
        })
    }

    pub(super) fn only_watermark(&self) -> Self {
        Self { watermark: self.watermark, progress: self.progress.clone(), ..Self::default() }
    }

    /// Whether event time had got anywhere.
    pub(super) fn has_time(&self) -> bool {
        self.watermark.is_some() || self.progress != Progress::default()
    }

    pub(super) fn copy_time(&mut self, from: &Self) {
        self.watermark = from.watermark;
        self.progress.clone_from(&from.progress);
    }

    /// The state of a key group, which starts empty.
    pub(super) fn key_group_mut(&mut self, group: u32) -> Result<&mut Vec<u8>> {
        if !self.key_groups.contains_key(&group) {
            check_available(HEADROOM)?;
        }
        Ok(self.key_groups.entry(group).or_default())
    }

    pub(crate) fn put_table(&mut self, group: u32, name: String, table: Table) -> Result<()> {
        check_available(HEADROOM).map(|()| _ = self.tables.insert((group, name), table))
    }

    /// The highest key group that has state.
    pub(super) fn last_group(&self) -> Option<u32> {
        let with_table = self.tables.keys().next_back().map(|it| it.0);
        self.key_groups.keys().next_back().copied().max(with_table)
    }

    /// Moves each thing that belongs to a key group into the snapshot that `heir` finds for that group.
    pub(super) fn move_keyed<H>(
        &mut self,
        groups: KeyGroups,
        heirs: &mut H,
        heir: impl Fn(&mut H, u32) -> Result<&mut Self>,
    ) -> Result<()> {
        for (group, state) in take(&mut self.key_groups) {
            *heir(heirs, group)?.key_group_mut(group)? = state;
        }
        for ((group, name), table) in take(&mut self.tables) {
            heir(heirs, group)?.put_table(group, name, table)?;
        }
        take(&mut self.event_timers)
            .consume(|it| heir(heirs, groups.group_of(it.key_hash))?.event_timers.push(it))?;
        take(&mut self.processing_timers)
            .consume(|it| heir(heirs, groups.group_of(it.key_hash))?.processing_timers.push(it))
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            state: try_copy(&self.state)?,
            key_groups: try_copy_map(&self.key_groups, |state| try_copy(state))?,
            event_timers: SavedTimers(try_copy(&self.event_timers.0)?),
            processing_timers: SavedTimers(try_copy(&self.processing_timers.0)?),
            progress: self.progress.clone(),
            tables: try_copy_map(&self.tables, Table::try_clone)?,
            lists: try_copy_map(&self.lists, List::try_clone)?,
            ..*self
        })
    }

    /// Adds a later piece of the same snapshot: each thing in it goes on from where it stood.
    pub(super) fn append(&mut self, mut piece: Self) -> Result<()> {
        let differs = |name: &str| corrupt(format!("the pieces of {name:?} differ"));
        try_append(&mut self.state, take(&mut piece.state))?;
        for (group, state) in take(&mut piece.key_groups) {
            try_append(self.key_group_mut(group)?, state)?;
        }
        for (place, table) in take(&mut piece.tables) {
            match self.tables.get_mut(&place) {
                Some(own) if own.formats != table.formats => return Err(differs(&place.1)),
                Some(own) => try_append(&mut own.entries, table.entries)?,
                None => self.put_table(place.0, place.1, table)?,
            }
        }
        try_append(&mut self.event_timers.0, take(&mut piece.event_timers.0))?;
        try_append(&mut self.processing_timers.0, take(&mut piece.processing_timers.0))?;
        if self.overlaps(&piece) || piece.lists.keys().any(|name| self.lists.contains_key(name)) {
            return Err(corrupt("two pieces hold one list or position"));
        }
        self.reserve_for(&piece)?;
        self.absorb(piece);
        Ok(())
    }

    /// Whether both hold something of which a subtask has only one.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        (!self.state.is_empty() && !other.state.is_empty())
            || (self.position.is_some() && other.position.is_some())
            || other.key_groups.keys().any(|group| self.key_groups.contains_key(group))
            || other.tables.keys().any(|place| self.tables.contains_key(place))
    }

    /// Makes room for the timers and items of `other`, ahead of [`absorb`](Self::absorb).
    pub(super) fn reserve_for(&mut self, other: &Self) -> Result<()> {
        for (name, more) in &other.lists {
            if let Some(own) = self.lists.get_mut(name) {
                own.items.try_reserve(more.items.len()).map_err(out_of_memory)?;
            }
        }
        self.event_timers.0.try_reserve(other.event_timers.0.len()).map_err(out_of_memory)?;
        self.processing_timers.0.try_reserve(other.processing_timers.0.len()).map_err(out_of_memory)
    }

    /// Takes over a snapshot that this one does not overlap. Of two watermarks the lower stays.
    pub(super) fn absorb(&mut self, other: Self) {
        if !other.state.is_empty() {
            self.state = other.state;
        }
        self.key_groups.extend(other.key_groups);
        self.tables.extend(other.tables);
        for (name, list) in other.lists {
            match self.lists.get_mut(&name) {
                Some(own) => own.items.extend(list.items),
                None => _ = self.lists.insert(name, list),
            }
        }
        self.event_timers.0.extend_from_slice(&other.event_timers.0);
        self.processing_timers.0.extend_from_slice(&other.processing_timers.0);
        self.position = self.position.or(other.position);
        self.watermark = self.watermark.into_iter().chain(other.watermark).min();
        if other.progress != Progress::default() {
            let own = Some(take(&mut self.progress)).filter(|own| *own != Progress::default());
            self.progress = own.into_iter().fold(other.progress, Progress::merge);
        }
    }
}

fn try_copy_map<K: Clone + Ord, V>(
    map: &BTreeMap<K, V>,
    copy: impl Fn(&V) -> Result<V>,
) -> Result<BTreeMap<K, V>> {
    let mut copies = BTreeMap::new();
    for (key, value) in map {
        let value = copy(value)?;
        check_available(HEADROOM)?;
        copies.insert(key.clone(), value);
    }
    Ok(copies)
}
