//! Exactly once into a system that cannot resume a transaction: the records wait in checkpoints.

use std::marker::PhantomData;
use std::mem::take;

use super::committer::{Committer, Form, Sealed};
use crate::stream::checkpoint::Sharing;
use crate::stream::codec::{Codec, Coding, check_fields, corrupt, format_name};
use crate::stream::memory::{out_of_memory, try_push};
use crate::stream::operators::{Chain, Prefix};
use crate::stream::record::{Data, Item, Subtask};
use crate::{Error, ErrorKind, Outcome, Result};

/// Says which records a write-ahead sink is given to send.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Delivery<'a> {
    /// The name of the subtask that took them, in that run: digits, letters and a hyphen. No other
    /// subtask or run has it.
    pub writer: &'a str,
    /// The number of the first. A writer numbers its records from 0, and they are delivered in order.
    pub first: u64,
    /// They come from a checkpoint, so an earlier run may have sent some or all of them.
    pub is_repeat: bool,
}

impl<P: Prefix<Out: Codec>> Chain<P> {
    /// Ends in a sink that keeps its records in checkpoints, and gives them to `send` when one is complete.
    /// With no final checkpoint, it sends the rest when the task ends well.
    ///
    /// `send` returns once they are safe. It must leave out those of a [repeat](Delivery::is_repeat) that
    /// the outside system has. The task fails as `TooLarge` if more than `max_bytes` are waiting.
    ///
    /// ```
    /// # use corepost::stream::Chain;
    /// let send = |_: corepost::stream::Delivery, all: Vec<u32>| assert_eq!(all, [1, 2, 3]);
    /// Chain::iter(1..=3).write_ahead_sink("out", 1 << 20, send).build()?.run()?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn write_ahead_sink<R, F>(
        self,
        name: &str,
        max_bytes: usize,
        send: F,
    ) -> Chain<impl Prefix<Out = ()> + use<P, R, F>>
    where
        R: Outcome,
        F: FnMut(Delivery<'_>, Vec<P::Out>) -> R + Send + 'static,
    {
        let recipient = Typed::<P::Out, F> { send, records: PhantomData };
        self.operator(name, Committer::new(Log::new(recipient, P::Out::format(), max_bytes)))
    }
}

/// How a language encodes records, and sends them.
pub trait Recipient: Send + 'static {
    /// The type of record that it takes.
    type In: ?Sized + Data;

    /// Appends a record's bytes.
    fn encode(&mut self, record: Item<'_, Self::In>, bytes: &mut Vec<u8>) -> Result<()>;

    /// Sends the `count` records in `bytes`, which are in its own format or in the one that `other` names.
    fn send(
        &mut self,
        delivery: Delivery,
        records: (u64, &[u8]),
        other: Option<&str>,
    ) -> Result<()>;
}

struct Typed<T, F> {
    send: F,
    records: PhantomData<fn(T)>,
}

impl<T: Codec, R: Outcome, F> Recipient for Typed<T, F>
where
    F: FnMut(Delivery<'_>, Vec<T>) -> R + Send + 'static,
{
    type In = T;

    #[inline(always)]
    fn encode(&mut self, record: T, bytes: &mut Vec<u8>) -> Result<()> {
        record.encode(bytes)
    }

    fn send(
        &mut self,
        delivery: Delivery,
        (count, mut bytes): (u64, &[u8]),
        other: Option<&str>,
    ) -> Result<()> {
        let (coding, mut records) = (Coding::<T>::of(), Vec::new());
        let format = other.unwrap_or(coding.format());
        (0..count).try_for_each(|_| try_push(&mut records, coding.decode(format, &mut bytes)?))?;
        match bytes.is_empty() {
            true => (self.send)(delivery, records).into_result(),
            false => Err(corrupt("a sink's stored records are too long")),
        }
    }
}

/// The write-ahead form. It seals its records' bytes, and then their count in 8 more.
pub struct Log<R> {
    /// It encodes the records, and sends them.
    pub recipient: R,
    format: String,
    open: Vec<u8>,
    /// How many records have been taken, and how many of those sealed.
    taken: u64,
    sealed: u64,
    max_bytes: usize,
    /// What the sealed records leave of that.
    room: usize,
}

const COUNT: usize = size_of::<u64>();

impl<R> Log<R> {
    /// One that has no records.
    pub fn new(recipient: R, format: String, max_bytes: usize) -> Self {
        Self {
            recipient,
            format,
            open: Vec::new(),
            taken: 0,
            sealed: 0,
            max_bytes,
            room: max_bytes,
        }
    }

    #[cold]
    fn overflow(&self) -> Error {
        let text = format!(
            "over {} bytes of records wait for a checkpoint to be stored: take checkpoints more \
             often, or raise the sink's max_bytes",
            self.max_bytes
        );
        Error::new(ErrorKind::TooLarge, text)
    }
}

impl<R: Recipient> Form for Log<R> {
    type In = R::In;
    const LIST: &str = "unsent records";
    const SHARING: Sharing = Sharing::Split;

    fn format(&self) -> &str {
        &self.format
    }

    fn open(&mut self, _: &str, _: Subtask) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn write(&mut self, record: Item<'_, R::In>) -> Result<()> {
        self.recipient.encode(record, &mut self.open)?;
        self.taken += 1;
        if self.open.len() <= self.room { Ok(()) } else { Err(self.overflow()) }
    }

    fn seal(&mut self) -> Result<Option<Sealed>> {
        if self.taken == self.sealed {
            return Ok(None);
        }
        self.open.try_reserve_exact(COUNT).map_err(out_of_memory)?;
        let (number, mut bytes) =
            (std::mem::replace(&mut self.sealed, self.taken), take(&mut self.open));
        self.room -= bytes.len();
        bytes.extend_from_slice(&(self.taken - number).to_le_bytes());
        Ok(Some(Sealed { number, bytes }))
    }

    fn commit(&mut self, writer: &str, sealed: &Sealed, stored: Option<&str>) -> Result<()> {
        let parts = sealed.bytes.split_last_chunk::<COUNT>();
        let (bytes, count) =
            parts.ok_or_else(|| corrupt("a sink's stored records have no count"))?;
        match stored {
            Some(stored) => check_fields(stored, &self.format)?,
            None => self.room += bytes.len(),
        }
        let other = stored.map(format_name).filter(|&name| name != format_name(&self.format));
        let delivery = Delivery { writer, first: sealed.number, is_repeat: stored.is_some() };
        self.recipient.send(delivery, (u64::from_le_bytes(*count), bytes), other)
    }

    fn abandon(&mut self) -> Result<()> {
        self.open = Vec::new();
        Ok(())
    }
}
