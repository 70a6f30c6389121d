//! Reads numbers, blocks and frames from a stream, and trusts none of their lengths.

use std::io::{self, Read};

use super::{BUFFER, host_failure};
use crate::stream::codec::{corrupt, refusal};
use crate::stream::memory::try_grow;
use crate::{Error, ErrorKind, Result};

pub struct Input<'a> {
    from: &'a mut dyn Read,
    /// How many bytes are sure to be there in all, or 0 if that is not known.
    known_size: u64,
    position: u64,
    /// Where the innermost block ends.
    end: u64,
    checksum: crc32fast::Hasher,
    /// The stream has ended too soon or failed, and is not read again.
    is_broken: bool,
}

impl<'a> Input<'a> {
    pub fn new(from: &'a mut dyn Read, known_size: u64) -> Self {
        let checksum = crc32fast::Hasher::new();
        Self { from, known_size, position: 0, end: u64::MAX, checksum, is_broken: false }
    }

    /// Whether the innermost block has more.
    pub fn has_more(&self) -> bool {
        self.left() > 0
    }

    pub fn left(&self) -> u64 {
        self.end - self.position
    }

    /// Fills as much of `into` as the stream has left, and returns how much that is.
    pub fn fill_some(&mut self, into: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < into.len() {
            match self.from.read(&mut into[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.failed(error)),
            }
        }
        self.count(&into[..filled]);
        Ok(filled)
    }

    fn count(&mut self, read: &[u8]) {
        self.checksum.update(read);
        self.position += read.len() as u64;
    }

    fn failed(&mut self, error: io::Error) -> Error {
        self.is_broken = true;
        host_failure(error)
    }

    fn truncated(&mut self) -> Error {
        self.is_broken = true;
        refusal("truncated", format!("it has only {} bytes", self.position))
    }

    fn fill(&mut self, into: &mut [u8]) -> Result<()> {
        if self.fill_some(into)? < into.len() { Err(self.truncated()) } else { Ok(()) }
    }

    pub fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        if self.left() < N as u64 {
            return Err(corrupt("a block ends inside a number"));
        }
        let mut field = [0; N];
        self.fill(&mut field).map(|()| field)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    /// The rest of the innermost block. Memory is taken only for bytes that are there.
    pub fn rest(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while self.has_more() {
            let (done, step) = (bytes.len(), self.left().min(BUFFER as u64) as usize);
            if bytes.capacity() - done < step {
                let likely = self.known_size.saturating_sub(self.position).max(done as u64);
                try_grow(&mut bytes, step.max(likely.min(self.left()) as usize))?;
            }
            // It has the room, so this neither allocates nor writes zeros first.
            let read = (&mut self.from).take(step as u64).read_to_end(&mut bytes);
            read.map_err(|error| self.failed(error))?;
            self.count(&bytes[done..]);
            if bytes.len() < done + step {
                return Err(self.truncated());
            }
        }
        Ok(bytes)
    }

    /// What `read`, which reads all of it, makes of the next block.
    pub fn block<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let length = u64::from_le_bytes(self.take()?);
        if length > self.left() {
            return Err(corrupt("a block is longer than the one around it"));
        }
        let outer_end = std::mem::replace(&mut self.end, self.position + length);
        read(self).inspect(|_| self.end = outer_end)
    }

    /// The same for a frame. Damage can look like any other fault, so it is reported ahead of them.
    pub fn frame<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let length = u64::from_le_bytes(self.take()?);
        let frame_end = self.position.saturating_add(length);
        self.end = frame_end;
        let content = read(self);
        if content.as_ref().is_err_and(|it| self.is_broken || it.kind() == ErrorKind::OutOfMemory) {
            return content;
        }
        self.end = u64::MAX;
        while self.position < frame_end {
            let mut unread = [0; 4096];
            let step = (frame_end - self.position).min(unread.len() as u64);
            self.fill(&mut unread[..step as usize])?;
        }
        if self.checksum.clone().finalize() != self.u32()? {
            return Err(corrupt("its checksum does not match"));
        }
        content
    }

    /// Checks that the stream has nothing more.
    pub fn finish(mut self) -> Result<()> {
        match self.fill_some(&mut [0])? {
            0 => Ok(()),
            _ => Err(corrupt(format!("it goes on past its end at {} bytes", self.position - 1))),
        }
    }
}
