//! Writes a checkpoint, whole or piece by piece.

use std::io::{BufWriter, Write};

use super::*;
use crate::Result;
use crate::stream::checkpoint::collector::{Collector, Place};
use crate::stream::checkpoint::sections::{List, Table};
use crate::stream::checkpoint::{Checkpoint, NO_MEMORY, Snapshot};
use crate::stream::memory::try_with_capacity;
use crate::stream::time::progress::Progress;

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
        let mut bytes = try_with_capacity(self.encoded_size() as usize)?;
        Writer::new(Some(&mut bytes)).checkpoint(self);
        Ok(bytes)
    }

    pub(crate) fn encoded_size(&self) -> u64 {
        Writer::count(|out| out.checkpoint(self))
    }

    /// Writes the same bytes to `writer` and flushes it, without making a copy of them all.
    ///
    /// The error is the writer's, as `System`.
    pub fn write_to(&self, mut writer: impl Write) -> Result<()> {
        Writer::run(&mut writer, |out| {
            out.checkpoint(self);
            Ok(())
        })
    }
}

impl Snapshot {
    pub(crate) fn encoded_size(&self) -> u64 {
        Writer::count(|out| out.snapshot(self))
    }
}

/// Writes the outline of a checkpoint, the pieces that `fill` gives, and the end. Returns the size of it all.
pub(crate) fn write_streamed(
    to: &mut dyn Write,
    outline: &Collector,
    fill: impl FnOnce(&mut dyn FnMut(Place, Snapshot) -> Result<()>) -> Result<()>,
) -> Result<u64> {
    Writer::run(to, |out| {
        out.start(STREAMED);
        out.frame(|out| {
            out.put(outline.id.to_le_bytes());
            out.put(outline.max_parallelism.to_le_bytes());
            outline.operators.iter().for_each(|(name, count)| out.operator(name, *count));
        });
        fill(&mut |(operator, subtask), piece| {
            out.frame(|out| {
                out.put((operator as u32).to_le_bytes());
                out.put((subtask as u32).to_le_bytes());
                out.snapshot(&piece);
            });
            out.outcome.clone()
        })?;
        out.frame(|_| {});
        Ok(out.size)
    })
}

struct Writer<'a> {
    size: u64,
    /// With none it only counts: to learn a block's length, and after a failure.
    to: Option<&'a mut dyn Write>,
    checksum: Option<crc32fast::Hasher>,
    outcome: Result<()>,
}

impl<'a> Writer<'a> {
    fn new(to: Option<&'a mut dyn Write>) -> Self {
        Self { size: 0, checksum: to.is_some().then(Default::default), to, outcome: Ok(()) }
    }

    /// Runs `body` with a buffer ahead of `to`, which is not called again once it has failed.
    fn run<T>(to: &mut dyn Write, body: impl FnOnce(&mut Writer<'_>) -> Result<T>) -> Result<T> {
        let mut buffered = BufWriter::with_capacity(BUFFER, to);
        let mut out = Writer::new(Some(&mut buffered));
        let written = body(&mut out).and_then(|value| out.outcome.map(|()| value));
        let flushed = written.and_then(|it| buffered.flush().map(|()| it).map_err(host_failure));
        drop(buffered.into_parts());
        flushed
    }

    fn count(content: impl FnOnce(&mut Self)) -> u64 {
        let mut counter = Self::new(None);
        content(&mut counter);
        counter.size
    }

    fn put(&mut self, more: impl AsRef<[u8]>) {
        let more = more.as_ref();
        self.size += more.len() as u64;
        if let (Some(to), Some(checksum)) = (&mut self.to, &mut self.checksum) {
            checksum.update(more);
            if let Err(error) = to.write_all(more) {
                (self.to, self.outcome) = (None, Err(host_failure(error)));
            }
        }
    }

    /// Writes what `content` writes, behind its length.
    fn block(&mut self, content: impl Fn(&mut Self)) {
        let length = if self.to.is_some() { Self::count(&content) } else { 0 };
        self.put(length.to_le_bytes());
        content(self);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.put((bytes.len() as u64).to_le_bytes());
        self.put(bytes);
    }

    fn start(&mut self, magic: &[u8; 8]) {
        self.put(magic);
        self.put(VERSION.to_le_bytes());
    }

    fn frame(&mut self, content: impl Fn(&mut Self)) {
        self.block(content);
        self.put(self.checksum.clone().map_or(0, |so_far| so_far.finalize()).to_le_bytes());
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.start(WHOLE);
        self.frame(|body| {
            body.put(checkpoint.id.to_le_bytes());
            body.put(checkpoint.max_parallelism.to_le_bytes());
            for (name, subtasks) in &checkpoint.operators {
                body.operator(name, subtasks.len());
                subtasks.iter().for_each(|snapshot| body.block(|out| out.snapshot(snapshot)));
            }
        });
    }

    fn operator(&mut self, name: &str, parallelism: usize) {
        self.bytes(name.as_bytes());
        self.put((parallelism as u32).to_le_bytes());
    }

    /// Writes a section with each of `items` in it, or nothing if there are none.
    fn section<T>(
        &mut self,
        tag: u32,
        items: impl IntoIterator<Item = T> + Copy,
        put: fn(&mut Self, T),
    ) {
        if items.into_iter().next().is_some() {
            self.put(tag.to_le_bytes());
            self.block(|out| items.into_iter().for_each(|item| put(out, item)));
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
            progress,
            tables,
            lists,
        } = snapshot;
        self.section(STATE, (!state.is_empty()).then_some(state), Self::put);
        self.section(KEY_GROUPS, key_groups, |out, (group, state)| {
            out.put(group.to_le_bytes());
            out.bytes(state);
        });
        for (tag, timers) in [(EVENT_TIMERS, event_timers), (PROCESSING_TIMERS, processing_timers)]
        {
            self.section(tag, (!timers.is_empty()).then_some(&timers.0), Self::put);
        }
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
            out.put([*sharing as u8]);
            out.bytes(format.as_bytes());
            out.block(|out| items.iter().for_each(|item| out.bytes(item)));
        });
        let progress = (*progress != Progress::default()).then_some(progress);
        self.section(PROGRESS, progress, |out, it| out.put(it.to_bytes()));
    }
}
