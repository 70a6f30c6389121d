//! One named table of keyed state, on its way into a checkpoint and back.

use std::mem::take;

use super::Key;
use super::table::{KeyTable, LentChunk, Place, Slot};
use crate::stream::checkpoint::{Snapshot, SnapshotWriter, Table, Tables, about_state};
use crate::stream::codec::{Coding, check_fields, corrupt, format_name, mismatched};
use crate::stream::memory::{consume_bytes, try_with_capacity};
use crate::stream::record::Subtask;
use crate::stream::record::key_groups::KeyGroups;
use crate::{Error, ErrorKind, Result};

/// How many keys a restore reads before it sizes its table.
const SAMPLE: usize = 2000;
/// A restore decodes up to so many keys, or about so many bytes, and then looks them up together.
const BLOCK_KEYS: usize = 32;
const BLOCK_BYTES: usize = 4096;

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
    fn decode(codings: &Self::Codings, stored: &[&str], bytes: &mut &[u8]) -> Result<Self>;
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
pub fn repeated_key() -> Error {
    corrupt("a key is repeated")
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

    /// Fails for a key whose state belongs elsewhere.
    #[inline(always)]
    pub fn check_belongs(&self, key: &K) -> Result<()> {
        check_belongs(key, &self.place, &self.name)
    }

    /// As [`KeyTable::find_or_insert`].
    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &K, make: impl FnOnce() -> Result<C>) -> Result<Place> {
        let (place, name) = (&self.place, &self.name);
        self.table.find_or_insert(key, || check_belongs(key, place, name).and_then(|()| make()))
    }

    #[inline(always)]
    pub fn get_or_insert_with(
        &mut self,
        key: &K,
        make: impl FnOnce() -> Result<C>,
    ) -> Result<&mut C> {
        #[inline(never)]
        fn slowly<'a, K: Key, C: Cell>(
            store: &'a mut StateStore<K, C>,
            key: &K,
            make: impl FnOnce() -> Result<C>,
        ) -> Result<&'a mut C> {
            store.find_or_insert(key, make).map(|place| store.table.own_value(place))
        }
        match self.table.find_at_once(key) {
            Some(place) => Ok(self.table.own_value(place)),
            None => slowly(self, key, make),
        }
    }

    fn formats(&self, key_format: &str) -> Vec<String> {
        [&self.kind, key_format].into_iter().chain(self.codings.formats()).map(Into::into).collect()
    }

    /// Takes its own tables out of `saved`, and has `adopt` put each entry in its place.
    pub fn open(
        &mut self,
        subtask: Subtask,
        key_format: &str,
        saved: &mut Tables,
        mut adopt: impl FnMut(&mut KeyTable<K, C>, K, C) -> Result<()>,
    ) -> Result<()> {
        let own = self.formats(key_format);
        let places = Vec::from_iter(saved.keys().filter(|(_, name)| *name == self.name).cloned());
        let size: usize = places.iter().map(|place| saved[place].entries.len()).sum();
        let (mut bytes_read, mut is_sized) = (0, false);
        let tables = places.iter().filter_map(|place| saved.remove_entry(place));
        for (groups_read, (place, table)) in (1..).zip(tables) {
            bytes_read += table.entries.len();
            let restored = self.restore(&own, table, (subtask.key_groups(), place.0), &mut adopt);
            restored.map_err(|error| about_state(&self.name, error))?;
            let keys = self.table.keys.get() as usize;
            if !is_sized && keys >= SAMPLE {
                // The first keys tell how many are to come. Either guess alone may be far too high.
                let by_bytes = size / (bytes_read / keys).max(1);
                self.table.make_room_for(by_bytes.min(keys / groups_read * places.len()))?;
                is_sized = true;
            }
        }
        self.place = Some((subtask, key_format.into()));
        Ok(())
    }

    fn restore(
        &mut self,
        own: &[String],
        Table { formats, entries }: Table,
        (groups, group): (KeyGroups, u32),
        adopt: &mut impl FnMut(&mut KeyTable<K, C>, K, C) -> Result<()>,
    ) -> Result<()> {
        let [before, now] =
            [&formats, own].map(|all| Vec::from_iter(all.iter().map(|it| format_name(it))));
        if before.len() != now.len() || before[..2] != now[..2] {
            return Err(mismatched(format!("it is stored as {before:?}, but is now {now:?}")));
        }
        check_fields(&formats[1], &own[1])?;
        let stored = formats[2..].iter().zip(self.codings.formats());
        let stored =
            Vec::from_iter(stored.map(|(stored, own)| if stored == own { own } else { stored }));
        let mut block = try_with_capacity(BLOCK_KEYS)?;
        consume_bytes(entries, |bytes| {
            let end = bytes.len().saturating_sub(BLOCK_BYTES);
            while bytes.len() > end && block.len() < BLOCK_KEYS {
                let (key, cell) = (K::decode(bytes)?, C::decode(&self.codings, &stored, bytes)?);
                if groups.group_of(key.key_hash()) != group {
                    return Err(mismatched("a key has another hash than it was stored with"));
                }
                block.push((key, cell));
            }
            block.iter().for_each(|(key, _)| self.table.prefetch_index(key));
            block.drain(..).try_for_each(|(key, cell)| adopt(&mut self.table, key, cell))
        })
    }

    /// Lends the table to the checkpoint, which encodes it on another thread.
    pub fn save(&mut self, writer: &mut SnapshotWriter) {
        let mut chunks = Vec::new();
        let lent =
            self.table.lend(&mut chunks).map(|it| writer.limit_copies(self.table.copies(), it));
        self.save_chunks(writer, lent.map(|()| chunks), |(_, cell), codings, bytes, flush| {
            cell.encode_in_pieces(codings, bytes, flush)
        });
    }

    /// The same for the chunks of any table, whose values `encode` writes as cells of this store. It
    /// gets each after the number of its chunk.
    pub fn save_chunks<V: Send + Sync + 'static>(
        &self,
        writer: &mut SnapshotWriter,
        chunks: Result<Vec<LentChunk<K, V>>>,
        encode: impl Fn((usize, &V), &C::Codings, &mut Vec<u8>, &mut Flush) -> Result<()>
        + Send
        + 'static,
    ) {
        let Some((subtask, key_format)) = &self.place else { return };
        let (groups, formats) = (subtask.key_groups(), self.formats(key_format));
        let (name, codings, piece_size) =
            (self.name.clone(), self.codings.clone(), writer.piece_size());
        let share = piece_size / subtask.owned().len();
        writer.defer(move |send| {
            let count = groups.max_parallelism() as usize;
            let mut by_group = try_with_capacity::<Vec<u8>>(count)?;
            by_group.resize(count, Vec::new());
            let mut send_piece = |first_group: u32, by_group: &mut [Vec<u8>]| {
                let mut piece = Snapshot::default();
                for (group, entries) in (first_group..).zip(by_group).filter(|it| !it.1.is_empty())
                {
                    let table = Table { formats: formats.clone(), entries: take(entries) };
                    // Its next piece is likely to be as long, unless this one was more than its share.
                    _ = entries.try_reserve_exact(table.entries.len().min(share) * 9 / 8);
                    piece.put_table(group, name.clone(), table)?;
                }
                send(piece)
            };
            let mut unsent = 0;
            // Each chunk goes back as soon as it is done, which may spare the task its copy.
            for (number, chunk) in chunks?.into_iter().enumerate() {
                for (key, value) in chunk.0.iter().filter_map(Slot::entry) {
                    let (group, mut is_senders_fault) = (groups.group_of(key.key_hash()), false);
                    let bytes = &mut by_group[group as usize];
                    let others = unsent - bytes.len();
                    // A later piece goes on from where this one ends, even inside an entry.
                    let mut flush = |bytes: &mut Vec<u8>| {
                        if bytes.len() < piece_size {
                            return Ok(());
                        }
                        let sent = send_piece(group, std::slice::from_mut(bytes));
                        sent.inspect_err(|_| is_senders_fault = true)
                    };
                    key.encode(bytes)
                        .and_then(|()| encode((number, value), &codings, bytes, &mut flush))
                        .map_err(|it| if is_senders_fault { it } else { about_state(&name, it) })?;
                    unsent = others + bytes.len();
                    if unsent >= piece_size {
                        send_piece(0, &mut by_group).map(|()| unsent = 0)?;
                    }
                }
            }
            send_piece(0, &mut by_group)
        });
    }
}
