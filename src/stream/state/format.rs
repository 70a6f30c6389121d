//! A checkpoint as one byte string. docs/checkpoint-format.md gives the layout.

use std::cmp::Ordering;

use super::sections::{List, Sharing, Table};
use super::{Checkpoint, NO_MEMORY, Snapshot, refusal};
use crate::stream::memory::{
    HEADROOM, check_available, try_copy, try_copy_text, try_push, try_with_capacity,
};
use crate::stream::time::timer_queue::KeyedTimer;
use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8; 8] = b"CPSTCKPT";
const VERSION: u32 = 1;
/// Magic, version, the body's length and the checksum: the same in every version.
const ENVELOPE: usize = 8 + 4 + 8 + 4;

// The tags of a snapshot's sections.
const STATE: u32 = 1;
const KEY_GROUPS: u32 = 2;
const EVENT_TIMERS: u32 = 3;
const PROCESSING_TIMERS: u32 = 4;
const POSITION: u32 = 5;
const WATERMARK: u32 = 6;
const TABLES: u32 = 7;
const LISTS: u32 = 8;

impl Checkpoint {
    /// The byte string for the host to store. Every later release can read it.
    ///
    /// It panics if there is no memory for it, where [`try_to_bytes`](Self::try_to_bytes) gives an
    /// error.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.try_to_bytes().expect(NO_MEMORY)
    }

    /// The same bytes, or `OutOfMemory`.
    pub fn try_to_bytes(&self) -> Result<Vec<u8>> {
        let mut counter = Writer { size: 0, bytes: None };
        counter.checkpoint(self);
        let mut bytes = try_with_capacity(counter.size + size_of::<u32>())?;
        Writer { size: 0, bytes: Some(&mut bytes) }.checkpoint(self);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    ///
    /// Anything else is a [`BadCheckpoint`](crate::ErrorKind::BadCheckpoint) whose cause begins
    /// with `truncated`, `corrupt` or `newer`. Memory follows the size of `bytes`, whatever lengths
    /// they claim, and the error is `OutOfMemory` if it runs out.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut body = open_envelope(bytes)?;
        let id = u64::from_le_bytes(body.take()?);
        let mut checkpoint = Self::new(id, body.u32()?).map_err(out_of_range)?;
        while !body.0.is_empty() {
            let name = str::from_utf8(body.block()?.0)
                .map_err(|_| corrupt("an operator's name is not UTF-8"))?;
            let count = body.u32()? as usize;
            checkpoint.check_new_operator(name, count).map_err(out_of_range)?;
            let mut subtasks = Vec::new();
            for _ in 0..count {
                try_push(&mut subtasks, body.block()?.snapshot()?)?;
            }
            checkpoint.insert(try_copy_text(name)?, subtasks).map_err(out_of_range)?;
        }
        Ok(checkpoint)
    }
}

/// Checks everything around the body, and returns the body.
fn open_envelope(bytes: &[u8]) -> Result<Reader<'_>> {
    let size = bytes.len();
    if !bytes.starts_with(&MAGIC[..size.min(MAGIC.len())]) {
        return Err(corrupt("it does not begin as a corepost checkpoint does"));
    }
    let Some((covered, checksum)) = bytes.split_last_chunk().filter(|_| size >= ENVELOPE) else {
        return Err(refusal("truncated", format!("it has only {size} bytes")));
    };
    let mut reader = Reader(&covered[MAGIC.len()..]);
    let version = reader.u32()?;
    let stated = u64::from_le_bytes(reader.take()?).saturating_add(ENVELOPE as u64);
    match (size as u64).cmp(&stated) {
        Ordering::Less => Err(refusal("truncated", format!("it has {size} of {stated} bytes"))),
        Ordering::Greater => Err(corrupt(format!("it has {size} bytes but ends after {stated}"))),
        Ordering::Equal if crc32fast::hash(covered) != u32::from_le_bytes(*checksum) => {
            Err(corrupt("its checksum does not match"))
        }
        Ordering::Equal => match version {
            VERSION => Ok(reader),
            0 => Err(corrupt("there is no format version 0")),
            _ => Err(refusal(
                "newer",
                format!("its format version is {version}, and this release reads up to {VERSION}"),
            )),
        },
    }
}

fn corrupt(detail: impl std::fmt::Display) -> Error {
    refusal("corrupt", detail)
}

fn out_of_range(error: Error) -> Error {
    match error.kind() {
        ErrorKind::OutOfMemory => error,
        _ => corrupt(error.cause().unwrap_or(&error)),
    }
}

/// Writes `bytes` or, in a first pass that has none, only counts them.
struct Writer<'a> {
    size: usize,
    bytes: Option<&'a mut Vec<u8>>,
}

impl Writer<'_> {
    /// Writes all but the checksum.
    fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.put(MAGIC);
        self.put(VERSION.to_le_bytes());
        self.block(|body| {
            body.put(checkpoint.id.to_le_bytes());
            body.put(checkpoint.max_parallelism.to_le_bytes());
            for (name, subtasks) in &checkpoint.operators {
                body.bytes(name.as_bytes());
                body.put((subtasks.len() as u32).to_le_bytes());
                subtasks.iter().for_each(|snapshot| body.block(|out| out.snapshot(snapshot)));
            }
        });
    }

    fn put(&mut self, more: impl AsRef<[u8]>) {
        self.size += more.as_ref().len();
        if let Some(bytes) = &mut self.bytes {
            bytes.extend_from_slice(more.as_ref());
        }
    }

    /// Writes what `content` writes, behind its length.
    fn block(&mut self, content: impl FnOnce(&mut Self)) {
        self.put(0_u64.to_le_bytes());
        let start = self.size;
        content(self);
        if let Some(bytes) = &mut self.bytes {
            bytes[start - 8..start].copy_from_slice(&((self.size - start) as u64).to_le_bytes());
        }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.block(|out| out.put(bytes));
    }

    /// Writes a section with each of `items` in it, or nothing if there are none.
    fn section<T>(&mut self, tag: u32, items: impl IntoIterator<Item = T>, put: fn(&mut Self, T)) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.put(tag.to_le_bytes());
            self.block(|out| items.for_each(|item| put(out, item)));
        }
    }

    fn snapshot(&mut self, snapshot: &Snapshot) {
        let Snapshot {
            state,
            key_groups,
            event_timers,
            processing_timers,
            position,
            watermark,
            tables,
            lists,
        } = snapshot;
        self.section(STATE, (!state.is_empty()).then_some(state), Self::put);
        self.section(KEY_GROUPS, key_groups, |out, (group, state)| {
            out.put(group.to_le_bytes());
            out.bytes(state);
        });
        self.section(EVENT_TIMERS, event_timers, Self::timer);
        self.section(PROCESSING_TIMERS, processing_timers, Self::timer);
        self.section(POSITION, position.map(u64::to_le_bytes), Self::put);
        self.section(WATERMARK, watermark.map(i64::to_le_bytes), Self::put);
        self.section(TABLES, tables, |out, ((group, name), Table { formats, entries })| {
            out.put(group.to_le_bytes());
            out.bytes(name.as_bytes());
            out.block(|out| formats.iter().for_each(|format| out.bytes(format.as_bytes())));
            out.bytes(entries);
        });
        self.section(LISTS, lists, |out, (name, List { sharing, format, items })| {
            out.bytes(name.as_bytes());
            out.put([u8::from(*sharing == Sharing::Union)]);
            out.bytes(format.as_bytes());
            out.block(|out| items.iter().for_each(|item| out.bytes(item)));
        });
    }

    fn timer(&mut self, KeyedTimer { time, key_hash, key }: &KeyedTimer) {
        self.put(time.to_le_bytes());
        self.put(key_hash.to_le_bytes());
        self.bytes(key);
    }
}

/// The unread part of a block.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (field, rest) =
            self.0.split_first_chunk().ok_or_else(|| corrupt("a block ends inside a number"))?;
        self.0 = rest;
        Ok(*field)
    }

    fn u32(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn block(&mut self) -> Result<Self> {
        let length = usize::try_from(u64::from_le_bytes(self.take()?)).unwrap_or(usize::MAX);
        let block = self.0.split_off(..length);
        block.map(Reader).ok_or_else(|| corrupt("a block is longer than the one around it"))
    }

    fn snapshot(mut self) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        let mut last_tag = 0;
        while !self.0.is_empty() {
            let (tag, mut section) = (self.u32()?, self.block()?);
            if tag <= std::mem::replace(&mut last_tag, tag) {
                return Err(corrupt(format!("section {tag} is repeated or out of order")));
            }
            match tag {
                STATE => snapshot.state = try_copy(section.0)?,
                KEY_GROUPS => {
                    while !section.0.is_empty() {
                        let (group, state) = (section.u32()?, section.block()?.0);
                        if snapshot.key_groups.contains_key(&group) {
                            return Err(corrupt(format!("key group {group} is repeated")));
                        }
                        *snapshot.key_group_mut(group)? = try_copy(state)?;
                    }
                }
                EVENT_TIMERS => snapshot.event_timers = section.timers()?,
                PROCESSING_TIMERS => snapshot.processing_timers = section.timers()?,
                POSITION => {
                    snapshot.position = Some(u64::from_le_bytes(section.only_number("a position")?))
                }
                WATERMARK => {
                    snapshot.watermark =
                        Some(i64::from_le_bytes(section.only_number("a watermark")?))
                }
                TABLES => section.tables(&mut snapshot)?,
                LISTS => section.lists(&mut snapshot)?,
                _ => return Err(refusal("newer", format!("this release has no section {tag}"))),
            }
        }
        Ok(snapshot)
    }

    fn text(&mut self) -> Result<String> {
        try_copy_text(str::from_utf8(self.block()?.0).map_err(|_| corrupt("a name is not UTF-8"))?)
    }

    /// What `read` makes of each item of the next block.
    fn each_in_block<T>(&mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (mut block, mut items) = (self.block()?, Vec::new());
        while !block.0.is_empty() {
            try_push(&mut items, read(&mut block)?)?;
        }
        Ok(items)
    }

    fn tables(mut self, into: &mut Snapshot) -> Result<()> {
        while !self.0.is_empty() {
            let (place, formats) = ((self.u32()?, self.text()?), self.each_in_block(Self::text)?);
            if into.tables.contains_key(&place) {
                return Err(corrupt(format!("the state {:?} is repeated", place.1)));
            }
            into.put_table(
                place.0,
                place.1,
                Table { formats, entries: try_copy(self.block()?.0)? },
            )?;
        }
        Ok(())
    }

    fn lists(mut self, into: &mut Snapshot) -> Result<()> {
        while !self.0.is_empty() {
            let name = self.text()?;
            let sharing = match self.take()? {
                _ if into.lists.contains_key(&name) => {
                    return Err(corrupt(format!("the list {name:?} is repeated")));
                }
                [0] => Sharing::Split,
                [1] => Sharing::Union,
                [other] => {
                    return Err(refusal("newer", format!("this release has no sharing {other}")));
                }
            };
            let (format, items) = (self.text()?, self.each_in_block(|it| try_copy(it.block()?.0))?);
            check_available(HEADROOM)?;
            into.lists.insert(name, List { sharing, format, items });
        }
        Ok(())
    }

    /// The content of a section that holds one number.
    fn only_number(self, what: &str) -> Result<[u8; 8]> {
        self.0.try_into().map_err(|_| corrupt(format!("{what} is not 8 bytes")))
    }

    fn timers(mut self) -> Result<Vec<KeyedTimer>> {
        let mut timers = Vec::new();
        while !self.0.is_empty() {
            let (time, hash) = (i64::from_le_bytes(self.take()?), i32::from_le_bytes(self.take()?));
            try_push(&mut timers, KeyedTimer::new(try_copy(self.block()?.0)?, hash, time))?;
        }
        Ok(timers)
    }
}
