//! Exactly once into a system whose prepared transactions outlive the process.

use super::committer::{Committer, Form, Sealed, succeeds};
use crate::Result;
use crate::stream::checkpoint::Sharing;
use crate::stream::operators::{Chain, Prefix};
use crate::stream::record::{Data, Item, Subtask};

/// The calls of a two-phase commit. Each subtask has one of these, with at most one open transaction,
/// and calls it on its own thread. An error fails the task.
///
/// The library names each transaction with digits, letters and hyphens, and never uses a name twice.
pub trait TwoPhaseSink: Send + 'static {
    /// The type of record that it takes.
    type In: ?Sized + Data;

    /// Opens a transaction, ahead of its first record.
    fn begin(&mut self, transaction: &str) -> Result<()>;

    /// Adds a record to the open transaction, where no reader sees it yet.
    fn write(&mut self, record: Item<'_, Self::In>) -> Result<()>;

    /// Closes the open transaction, so that another process could commit it after any crash. Returns a
    /// *receipt*: whatever that needs besides the name, which is often nothing.
    fn prepare(&mut self, transaction: &str) -> Result<Vec<u8>>;

    /// Shows a prepared transaction to readers. After a restore it may be one that is committed
    /// already, which must succeed and change nothing.
    fn commit(&mut self, transaction: &str, receipt: &[u8]) -> Result<()>;

    /// Drops a transaction that is open, or prepared, or whose `begin` or `prepare` has failed.
    fn abort(&mut self, transaction: &str) -> Result<()>;

    /// Lists the transactions of all this sink's subtasks and runs that are neither committed nor aborted.
    /// At its start the library aborts those that a crash has left. By default it lists none, and the
    /// outside system has to drop them itself.
    fn unfinished(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

impl<P: Prefix> Chain<P> {
    /// Ends in a sink whose transactions are prepared at each checkpoint, and committed when that is
    /// complete. With no final checkpoint, the rest is committed when the task ends well.
    pub fn two_phase_sink<S: TwoPhaseSink<In = P::Out>>(
        self,
        name: &str,
        sink: S,
    ) -> Chain<impl Prefix<Out = ()> + use<P, S>> {
        self.operator(name, Committer::new(Transactions::new(sink)))
    }
}

/// The two-phase form.
pub struct Transactions<S> {
    /// It takes the records once a transaction [is open](Self::is_open).
    pub sink: S,
    writer: String,
    /// That of the open transaction, or else of the next.
    number: u64,
    is_open: bool,
    /// What the restore has committed.
    committed: Vec<String>,
}

fn name(writer: &str, number: u64) -> String {
    format!("{writer}-{number}")
}

impl<S: TwoPhaseSink> Transactions<S> {
    /// One that has begun none.
    pub fn new(sink: S) -> Self {
        Self { sink, writer: String::new(), number: 0, is_open: false, committed: Vec::new() }
    }

    /// If none is, a record must first [`begin`](Self::begin) one.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// It counts as open even if this fails, so that it is aborted.
    #[cold]
    #[inline(never)]
    pub fn begin(&mut self) -> Result<()> {
        self.is_open = true;
        self.sink.begin(&name(&self.writer, self.number))
    }
}

impl<S: TwoPhaseSink> Form for Transactions<S> {
    type In = S::In;
    const LIST: &str = "prepared transactions";
    /// The subtask that aborts a writer's other transactions must be the one that commits these.
    const SHARING: Sharing = Sharing::Union;

    fn format(&self) -> &str {
        ""
    }

    fn open(&mut self, writer: &str, subtask: Subtask) -> Result<()> {
        self.writer = writer.into();
        let committed = std::mem::take(&mut self.committed);
        let is_left = |name: &&String| {
            let is_own = |(writer, number): (&str, &str)| {
                succeeds(subtask, writer) && number.parse::<u64>().is_ok()
            };
            name.rsplit_once('-').is_some_and(is_own) && !committed.contains(name)
        };
        self.sink.unfinished()?.iter().filter(is_left).try_for_each(|name| self.sink.abort(name))
    }

    #[inline(always)]
    fn write(&mut self, record: Item<'_, S::In>) -> Result<()> {
        if !self.is_open {
            self.begin()?;
        }
        self.sink.write(record)
    }

    fn seal(&mut self) -> Result<Option<Sealed>> {
        if !self.is_open {
            return Ok(None);
        }
        let number = self.number;
        let bytes = self.sink.prepare(&name(&self.writer, number))?;
        (self.is_open, self.number) = (false, number + 1);
        Ok(Some(Sealed { number, bytes }))
    }

    fn commit(&mut self, writer: &str, sealed: &Sealed, stored: Option<&str>) -> Result<()> {
        let name = name(writer, sealed.number);
        self.sink.commit(&name, &sealed.bytes)?;
        self.committed.extend(stored.map(|_| name));
        Ok(())
    }

    fn abandon(&mut self) -> Result<()> {
        match std::mem::take(&mut self.is_open) {
            true => self.sink.abort(&name(&self.writer, self.number)),
            false => Ok(()),
        }
    }
}
