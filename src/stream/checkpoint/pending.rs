//! A checkpoint on its way from the tasks to the host.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use super::collector::{Collector, Place};
use super::format::write_streamed;
use super::{Checkpoint, Snapshot};
use crate::os::Deadline;
use crate::stream::memory::try_collect;
use crate::sync::Arc;
use crate::{Error, ErrorKind, Result};

/// A checkpoint that is still being taken. It is handed out once, by `wait` or by `write_to`.
pub struct PendingCheckpoint {
    pub(crate) collector: Arc<Collector>,
    positions: BTreeMap<Place, u64>,
    pub(crate) is_handed_out: bool,
    /// Why it cannot be asked for again.
    spent: Option<Error>,
}

impl PendingCheckpoint {
    pub(crate) fn new(collector: Arc<Collector>) -> Self {
        Self { collector, positions: BTreeMap::new(), is_handed_out: false, spent: None }
    }

    /// The checkpoint's id.
    pub fn id(&self) -> u64 {
        self.collector.id
    }

    /// Once it has been handed out: the position that one subtask of an inlet had reached.
    pub fn position(&self, inlet: &str, subtask: usize) -> Option<u64> {
        self.positions.get(&(self.collector.index_of(inlet)?, subtask)).copied()
    }

    /// Waits until every snapshot is finished. After `TimedOut` it may be called again, unless the
    /// checkpoint is a job's.
    ///
    /// This thread then encodes the keyed state and timers that the tasks have lent, while they go
    /// on. The timeout does not cover that.
    pub fn wait(&mut self, timeout: Duration) -> Result<Checkpoint> {
        let collector = self.collector.clone();
        let blank = |count| try_collect((0..count).map(|_| Ok(Snapshot::default())));
        let mut all = try_collect(collector.operators.iter().map(|&(_, count)| blank(count)))?;
        self.gather(timeout, |(operator, subtask), piece| all[operator][subtask].append(piece))?;
        let mut checkpoint = Checkpoint::new(collector.id, collector.max_parallelism)?;
        for ((name, _), subtasks) in collector.operators.iter().zip(all) {
            checkpoint.insert(name, subtasks)?;
        }
        collector.size.set(checkpoint.encoded_size());
        self.is_handed_out = true;
        Ok(checkpoint)
    }

    /// As [`wait`](Self::wait), but writes the checkpoint to `writer` piece by piece, and never
    /// holds it whole. It then flushes the writer. [`Checkpoint::read_from`] reads it back.
    ///
    /// The error may also be the writer's, as `System`. After any error, discard what was written.
    pub fn write_to(&mut self, mut writer: impl Write, timeout: Duration) -> Result<()> {
        let collector = self.collector.clone();
        let size = write_streamed(&mut writer, &collector, |write| self.gather(timeout, write))?;
        collector.size.set(size);
        self.is_handed_out = true;
        Ok(())
    }

    fn gather(
        &mut self,
        timeout: Duration,
        mut take: impl FnMut(Place, Snapshot) -> Result<()>,
    ) -> Result<()> {
        self.spent.clone().map_or(Ok(()), Err)?;
        let (deadline, streams) =
            (Deadline::after(timeout), self.collector.streams_until.is_some());
        let mut has_begun = false;
        let take = |place, piece: Snapshot| {
            has_begun = true;
            self.positions.extend(piece.position.map(|position| (place, position)));
            take(place, piece)
        };
        let gathered = match streams {
            true => self.collector.receive(deadline, take),
            false => self.collector.gather(deadline, take),
        };
        // The pieces that have been taken cannot be had again.
        self.spent = match &gathered {
            Err(error) if streams => Some(error.clone()),
            Err(_) if !has_begun => None,
            _ => Some(Error::new(ErrorKind::WrongState, "the checkpoint was handed out")),
        };
        gathered
    }
}
