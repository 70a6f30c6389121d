//! One named table of keyed state, on its way into a checkpoint and back.

use std::mem::take;

use super::Key;
use super::table::KeyTable;
use crate::stream::checkpoint::{Snapshot, SnapshotWriter, Table, Tables, about_state};
use crate::stream::codec::{Coding, check_fields, corrupt, format_name, mismatched};
use crate::stream::memory::{consume_bytes, try_extend, try_with_capacity};
use crate::stream::record::Subtask;
use crate::{Error, ErrorKind, Result};

/// How many keys a restore reads before it sizes its table.
const SAMPLE: usize = 2000;

/// What one key has in a store.
pub trait Cell: Clone + Send + Sync + 'static {
    /// The codings of the user's types that it holds.
    type Codings: Codings;

    /// A copy for the task to change, while a checkpoint has this one.
    fn try_clone(&self, _: &Self::Codings) -> Result<Self> {
        Ok(self.clone())
    }

    fn encode(&self, codings: &Self::Codings, bytes: &mut Vec<u8>) -> Result<()>;

    /// The same for a cell that may be large, which lets `flush` take the bytes so far now and then.
    #[inline(always)]
    fn encode_in_pieces(
        &self,
        codings: &Self::Codings,
        bytes: &mut Vec<u8>,
        _: &mut Flush,
    ) -> Result<()> {
        self.encode(codings, bytes)
    }

    /// `stored` has as many formats as the codings have.
    fn decode(codings: &Self::Codings, stored: &[String], bytes: &mut &[u8]) -> Result<Self>;
}

pub type Flush<'a> = dyn FnMut(&mut Vec<u8>) -> Result<()> + 'a;

/// One [`Coding`], or two.
pub trait Codings: Clone + Send + Sync + 'static {
    fn formats(&self) -> Vec<&str>;
}

impl<T: Clone + 'static> Codings for Coding<T> {
    fn formats(&self) -> Vec<&str> {
        vec![self.format()]
    }
}

impl<A: Codings, B: Codings> Codings for (A, B) {
    fn formats(&self) -> Vec<&str> {
        [self.0.formats(), self.1.formats()].concat()
    }
}

pub struct StateStore<K, C: Cell> {
    pub table: KeyTable<K, C>,
    name: String,
    /// The kind of state, which a checkpoint must agree with.
    kind: String,
    pub codings: C::Codings,
    place: Home,
}

/// A store's subtask and the format of its keys, which are known once it has been opened.
type Home = Option<(Subtask, String)>;

/// Fails unless the store called `name` is where the key's state would be.
#[inline(always)]
fn check_belongs<K: Key>(key: &K, place: &Home, name: &str) -> Result<()> {
    place.as_ref().ok_or_else(|| unlisted(name))?.0.check_owns(key.key_hash())
}

/// Only a miss can mislead, so a key that was found pays for no check.
#[inline(always)]
fn admit<K: Key, T>(found: Option<T>, key: &K, place: &Home, name: &str) -> Result<Option<T>> {
    if found.is_none() { check_belongs(key, place, name).map(|()| None) } else { Ok(found) }
}

#[cold]
fn unlisted(name: &str) -> Error {
    let cause = format!("the state {name:?} is not among those that its operator lists");
    Error::new(ErrorKind::WrongState, cause)
}

impl<K: Key, C: Cell> StateStore<K, C> {
    pub fn new(name: &str, kind: impl Into<String>, codings: C::Codings) -> Self {
        let for_copies = codings.clone();
        let table = KeyTable::new(move |cell: &C| cell.try_clone(&for_copies));
        Self { table, name: name.into(), kind: kind.into(), codings, place: None }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline(always)]
    pub fn get(&self, key: &K) -> Result<Option<&C>> {
        admit(self.table.get(key), key, &self.place, &self.name)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Result<Option<&mut C>> {
        admit(self.table.get_mut(key)?, key, &self.place, &self.name)
    }

    #[inline(always)]
    pub fn remove(&mut self, key: &K) -> Result<Option<C>> {
        admit(self.table.remove(key)?, key, &self.place, &self.name)
    }

    #[inline(always)]
    pub fn get_or_insert_with(
        &mut self,
        key: &K,
        make: impl FnOnce() -> Result<C>,
    ) -> Result<&mut C> {
        let (place, name) = (&self.place, &self.name);
        self.table.get_or_insert_with(key, || check_belongs(key, place, name).and_then(|()| make()))
    }

    fn formats(&self, key_format: &str) -> Vec<String> {
        [&self.kind, key_format].into_iter().chain(self.codings.formats()).map(Into::into).collect()
    }

    /// Takes its own tables out of `saved`, and shows `adopt` each entry as it is restored.
    pub fn open(
        &mut self,
        subtask: Subtask,
        key_format: &str,
        saved: &mut Tables,
        mut adopt: impl FnMut(&K, &mut C) -> Result<()>,
    ) -> Result<()> {
        let own = self.formats(key_format);
        let places = Vec::from_iter(saved.keys().filter(|(_, name)| *name == self.name).cloned());
        let size: usize = places.iter().map(|place| saved[place].entries.len()).sum();
        let (mut bytes_read, mut keys_read, mut is_sized) = (0, 0, false);
        let tables = places.iter().filter_map(|place| saved.remove_entry(place));
        for (groups_read, (place, table)) in (1..).zip(tables) {
            let groups = subtask.key_groups();
            let is_in_group = |key: &K| groups.group_of(key.key_hash()) == place.0;
            bytes_read += table.entries.len();
            let restored = self.restore(&own, table, is_in_group, &mut adopt);
            keys_read += restored.map_err(|error| about_state(&self.name, error))?;
            if !is_sized && keys_read >= SAMPLE {
                // The first keys tell how many are to come. Either guess alone may be far too high.
                let by_bytes = size / bytes_read.div_ceil(keys_read).max(1);
                let keys = by_bytes.min(keys_read / groups_read * places.len());
                // The whole table is then in memory, so the bytes that are left must be few beside it.
                is_sized = size - bytes_read <= keys * size_of::<(K, C)>() / 2;
                if is_sized {
                    self.table.make_room_for(keys)?;
                }
            }
        }
        self.place = Some((subtask, key_format.into()));
        Ok(())
    }

    /// Returns how many keys there were.
    fn restore(
        &mut self,
        own: &[String],
        Table { formats, entries }: Table,
        is_in_group: impl Fn(&K) -> bool,
        mut adopt: impl FnMut(&K, &mut C) -> Result<()>,
    ) -> Result<usize> {
        let [before, now] =
            [&formats, own].map(|all| Vec::from_iter(all.iter().map(|it| format_name(it))));
        if before.len() != now.len() || before[..2] != now[..2] {
            return Err(mismatched(format!("it is stored as {before:?}, but is now {now:?}")));
        }
        check_fields(&formats[1], &own[1])?;
        let mut keys = 0;
        consume_bytes(entries, |bytes| {
            let key = K::decode(bytes)?;
            let mut cell = C::decode(&self.codings, &formats[2..], bytes)?;
            if !is_in_group(&key) {
                return Err(mismatched("a key has another hash than it was stored with"));
            }
            adopt(&key, &mut cell)?;
            keys += 1;
            if self.table.insert_new(key, cell)? {
                Ok(())
            } else {
                Err(corrupt("a key is repeated"))
            }
        })?;
        Ok(keys)
    }

    /// Lends the table to the checkpoint, which encodes it on another thread.
    pub fn save(&mut self, writer: &mut SnapshotWriter) {
        let Some((subtask, key_format)) = &self.place else { return };
        let (groups, formats) = (subtask.key_groups(), self.formats(key_format));
        let (parts, name, codings) = (self.table.lend(), self.name.clone(), self.codings.clone());
        let piece_size = writer.piece_size();
        writer.limit_copies(&self.table.copies, self.table.parts());
        writer.defer(move |send| {
            let count = groups.max_parallelism() as usize;
            let (mut by_group, mut entry) = (try_with_capacity::<Vec<u8>>(count)?, Vec::new());
            by_group.resize(count, Vec::new());
            let mut send_piece = |by_group: &mut [Vec<u8>]| {
                let mut piece = Snapshot::default();
                for (group, entries) in (0..).zip(by_group).filter(|it| !it.1.is_empty()) {
                    let table = Table { formats: formats.clone(), entries: take(entries) };
                    piece.put_table(group, name.clone(), table)?;
                }
                send(piece)
            };
            let mut unsent = 0;
            // Each part goes back as soon as it is done, which may spare the task its copy.
            for part in parts? {
                for (key, cell) in part.0.iter() {
                    let group = groups.group_of(key.key_hash()) as usize;
                    let mut is_senders_fault = false;
                    // A later piece goes on from where this one ends, even inside an entry.
                    let mut flush = |entry: &mut Vec<u8>| {
                        try_extend(&mut by_group[group], entry)?;
                        unsent += entry.len();
                        entry.clear();
                        if unsent >= piece_size {
                            unsent = 0;
                            send_piece(&mut by_group).inspect_err(|_| is_senders_fault = true)?;
                        }
                        Ok(())
                    };
                    key.encode(&mut entry)
                        .and_then(|()| cell.encode_in_pieces(&codings, &mut entry, &mut flush))
                        .and_then(|()| flush(&mut entry))
                        .map_err(|it| if is_senders_fault { it } else { about_state(&name, it) })?;
                }
            }
            send_piece(&mut by_group)
        });
    }
}
