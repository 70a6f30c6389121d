//! Reads a checkpoint, whether it was written whole or piece by piece.

use std::io::{BufReader, Read};

use super::input::Input;
use super::*;
use crate::stream::checkpoint::sections::{List, Sharing, Table};
use crate::stream::checkpoint::{Checkpoint, Snapshot, Subtasks};
use crate::stream::codec::{corrupt, refusal};
use crate::stream::memory::{HEADROOM, check_available, try_push};
use crate::stream::time::progress::Progress;
use crate::stream::time::saved::SavedTimers;
use crate::{ErrorKind, Result};

impl Checkpoint {
    /// Reads what [`to_bytes`](Self::to_bytes) or either `write_to` wrote.
    ///
    /// Anything else is a [`BadCheckpoint`](crate::ErrorKind::BadCheckpoint) whose cause begins
    /// with `truncated`, `corrupt` or `newer`. Memory follows the size of `bytes`, whatever lengths
    /// they claim, and the error is `OutOfMemory` if it runs out.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let size = bytes.len() as u64;
        Input::new(&mut bytes, size).checkpoint()
    }

    /// The same for all that `reader` has, without making a copy of its bytes first.
    ///
    /// The error may also be the reader's, as `System`.
    pub fn read_from(mut reader: impl Read) -> Result<Self> {
        Self::read_sized(&mut reader, 0)
    }

    /// The same for a reader that has about `size` bytes, which spares some copying.
    pub(crate) fn read_sized(reader: &mut dyn Read, size: u64) -> Result<Self> {
        Input::new(&mut BufReader::with_capacity(BUFFER, reader), size).checkpoint()
    }
}

fn out_of_range(error: Error) -> Error {
    match error.kind() {
        ErrorKind::OutOfMemory => error,
        _ => corrupt(error.cause().unwrap_or(&error)),
    }
}

fn check_version(version: u32) -> Result<()> {
    match version {
        VERSION => Ok(()),
        0 => Err(corrupt("there is no format version 0")),
        _ => Err(refusal(
            "newer",
            format!("its format version is {version}, and this release reads up to {VERSION}"),
        )),
    }
}

impl Input<'_> {
    fn checkpoint(mut self) -> Result<Checkpoint> {
        let mut magic = [0; 8];
        let found = self.fill_some(&mut magic)?;
        if ![WHOLE, STREAMED].iter().any(|known| known.starts_with(&magic[..found])) {
            return Err(corrupt("it does not begin as a corepost checkpoint does"));
        }
        let (is_whole, version) = (magic == *WHOLE, self.u32()?);
        let (mut checkpoint, names) = self.frame(|body| {
            check_version(version)?;
            body.operators(is_whole)
        })?;
        if !is_whole {
            while self.frame(|frame| frame.piece(&mut checkpoint, &names))? {}
            // They are added anew, to be checked as those of a whole checkpoint are.
            for name in names {
                let stored = checkpoint.operators.remove(&name).expect("it was added");
                if stored.stored().count() < stored.len() {
                    return Err(corrupt(format!("a subtask of operator {name:?} has no piece")));
                }
                checkpoint.insert(name, stored.into_all()?).map_err(out_of_range)?;
            }
        }
        self.finish().map(|()| checkpoint)
    }

    /// The first frame. If it has no snapshots, this returns the operators' names in their order.
    fn operators(&mut self, has_snapshots: bool) -> Result<(Checkpoint, Vec<String>)> {
        let id = u64::from_le_bytes(self.take()?);
        let mut checkpoint = Checkpoint::new(id, self.u32()?).map_err(out_of_range)?;
        let mut names = Vec::new();
        while self.has_more() {
            let (name, count) = (self.text_of("an operator's name")?, self.u32()? as usize);
            checkpoint.check_new_operator(&name, count).map_err(out_of_range)?;
            if has_snapshots {
                let mut subtasks = Vec::new();
                for _ in 0..count {
                    try_push(&mut subtasks, self.block(Self::snapshot)?)?;
                }
                checkpoint.insert(name, subtasks).map_err(out_of_range)?;
            } else {
                checkpoint.add(&name, Subtasks::empty(count))?;
                try_push(&mut names, name)?;
            }
        }
        Ok((checkpoint, names))
    }

    /// Adds a frame's piece to its snapshot. Returns false for the empty frame at the end.
    fn piece(&mut self, into: &mut Checkpoint, names: &[String]) -> Result<bool> {
        if !self.has_more() {
            return Ok(false);
        }
        let (operator, subtask) = (self.u32()? as usize, self.u32()? as usize);
        let subtasks = names.get(operator).and_then(|name| into.operators.get_mut(name));
        let Some(subtasks) = subtasks.filter(|all| subtask < all.len()) else {
            return Err(corrupt(format!("there is no subtask {subtask} of operator {operator}")));
        };
        subtasks.get_mut(subtask)?.append(self.snapshot()?).map(|()| true)
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        let mut last_tag = 0;
        while self.has_more() {
            let tag = self.u32()?;
            self.block(|section| {
                if tag <= std::mem::replace(&mut last_tag, tag) {
                    return Err(corrupt(format!("section {tag} is repeated or out of order")));
                }
                section.section(tag, &mut snapshot)
            })?;
        }
        Ok(snapshot)
    }

    fn section(&mut self, tag: u32, into: &mut Snapshot) -> Result<()> {
        match tag {
            STATE => into.state = self.rest()?,
            KEY_GROUPS => self.key_groups(into)?,
            EVENT_TIMERS => into.event_timers = self.timers()?,
            PROCESSING_TIMERS => into.processing_timers = self.timers()?,
            POSITION => into.position = Some(u64::from_le_bytes(self.only_number("a position")?)),
            WATERMARK => {
                into.watermark = Some(i64::from_le_bytes(self.only_number("a watermark")?))
            }
            TABLES => self.tables(into)?,
            LISTS => self.lists(into)?,
            PROGRESS => into.progress = Progress::from_bytes(&self.rest()?)?,
            _ => return Err(refusal("newer", format!("this release has no section {tag}"))),
        }
        Ok(())
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        self.block(Self::rest)
    }

    fn text_of(&mut self, what: &str) -> Result<String> {
        String::from_utf8(self.bytes()?).map_err(|_| corrupt(format!("{what} is not UTF-8")))
    }

    fn text(&mut self) -> Result<String> {
        self.text_of("a name")
    }

    /// What `read` makes of each item in the rest of this block.
    fn each<T>(&mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.has_more() {
            try_push(&mut items, read(self)?)?;
        }
        Ok(items)
    }

    fn timers(&mut self) -> Result<SavedTimers> {
        SavedTimers::from_bytes(self.rest()?).ok_or_else(|| corrupt("a block ends inside a timer"))
    }

    fn key_groups(&mut self, into: &mut Snapshot) -> Result<()> {
        while self.has_more() {
            let (group, state) = (self.u32()?, self.bytes()?);
            if into.key_groups.contains_key(&group) {
                return Err(corrupt(format!("key group {group} is repeated")));
            }
            *into.key_group_mut(group)? = state;
        }
        Ok(())
    }

    fn tables(&mut self, into: &mut Snapshot) -> Result<()> {
        while self.has_more() {
            let place = (self.u32()?, self.text()?);
            let formats = self.block(|formats| formats.each(Self::text))?;
            if into.tables.contains_key(&place) {
                return Err(corrupt(format!("the state {:?} is repeated", place.1)));
            }
            into.put_table(place.0, place.1, Table { formats, entries: self.bytes()? })?;
        }
        Ok(())
    }

    fn lists(&mut self, into: &mut Snapshot) -> Result<()> {
        while self.has_more() {
            let name = self.text()?;
            let sharing = match self.take()? {
                _ if into.lists.contains_key(&name) => {
                    return Err(corrupt(format!("the list {name:?} is repeated")));
                }
                [0] => Sharing::Split,
                [1] => Sharing::Union,
                [2] => Sharing::Broadcast,
                [other] => {
                    return Err(refusal("newer", format!("this release has no sharing {other}")));
                }
            };
            let (format, items) = (self.text()?, self.block(|items| items.each(Self::bytes))?);
            check_available(HEADROOM)?;
            into.lists.insert(name, List { sharing, format, items });
        }
        Ok(())
    }

    /// The content of a section that holds one number.
    fn only_number(&mut self, what: &str) -> Result<[u8; 8]> {
        if self.left() == 8 { self.take() } else { Err(corrupt(format!("{what} is not 8 bytes"))) }
    }
}
