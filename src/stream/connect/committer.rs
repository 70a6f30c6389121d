//! What both forms of exactly-once sink share: output is sealed at a checkpoint, kept in each until one
//! is complete, and then committed. A restore commits it again, as the crash may have come first.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use super::check_only_list;
use crate::stream::chain::{GoodEnd, Operator, Output};
use crate::stream::checkpoint::{Sharing, Snapshot, SnapshotWriter};
use crate::stream::codec::{Codec, decode_length, encode_length, mismatched, take_bytes};
use crate::stream::memory::{try_copy, try_extend};
use crate::stream::record::{Data, Item, Subtask};
use crate::{Error, ErrorKind, Result};

/// The format of a subtask's one item, which docs/checkpoint-format.md describes.
const FORMAT: &str = "pending output/1";
const MOST_PENDING: usize = 1 << 16;

/// Output that waits for a checkpoint.
pub struct Sealed {
    /// Its place among all that its writer has sealed.
    pub number: u64,
    pub bytes: Vec<u8>,
}

/// What differs between the forms. A *writer* is one subtask in one run, and has a name of its own.
pub trait Form: Send + 'static {
    /// The type of record that it takes.
    type In: ?Sized + Data;
    /// The name of its list in a checkpoint.
    const LIST: &str;
    /// With a union, a subtask gets the output of each writer that it `succeeds`.
    const SHARING: Sharing;

    /// The format of what it seals.
    fn format(&self) -> &str;
    /// Comes after the commits of a restore, and before any record.
    fn open(&mut self, writer: &str, subtask: Subtask) -> Result<()>;
    /// Takes one record.
    fn write(&mut self, record: Item<'_, Self::In>) -> Result<()>;
    /// Hands over what has been written since the last call, if anything has.
    fn seal(&mut self) -> Result<Option<Sealed>>;
    /// Output from a checkpoint comes with its `stored` format.
    fn commit(&mut self, writer: &str, sealed: &Sealed, stored: Option<&str>) -> Result<()>;
    /// Gives up what has not been sealed.
    fn abandon(&mut self) -> Result<()>;
}

/// Whether it falls to `subtask` to finish the work of `writer`. No other that runs has its number.
pub fn succeeds(subtask: Subtask, writer: &str) -> bool {
    let Some((index, run)) = writer.split_once('-') else { return false };
    let is_own = |index: usize| index % subtask.key_groups().parallelism() == subtask.index();
    run.len() == 16 && u64::from_str_radix(run, 16).is_ok() && index.parse().is_ok_and(is_own)
}

/// An exactly-once sink. Its methods are those of an operator, for Rust's and for C's.
pub struct Committer<F> {
    /// It takes the records.
    pub form: F,
    writer: String,
    /// Each with the checkpoint that sealed it, oldest first.
    pending: VecDeque<(u64, Sealed)>,
    has_finished: bool,
    has_saved_since: bool,
}

impl<F: Form> Committer<F> {
    /// One that has nothing pending.
    pub fn new(form: F) -> Self {
        let (writer, pending) = Default::default();
        Self { form, writer, pending, has_finished: false, has_saved_since: false }
    }

    /// Commits its share of a checkpoint, and gets ready for records.
    pub fn restore(&mut self, saved: Option<&Snapshot>, subtask: Subtask) -> Result<()> {
        saved.map_or(Ok(()), |saved| check_only_list(saved, F::LIST))?;
        let (format, items) = saved.map_or(("", &[][..]), |saved| saved.list_items(F::LIST));
        if format != FORMAT && !items.is_empty() {
            return Err(mismatched(format!("a sink's output is stored as {format:?}")));
        }
        for item in items {
            let bytes = &mut &item[..];
            let (writer, format) = (String::decode(bytes)?, String::decode(bytes)?);
            let is_own = F::SHARING != Sharing::Union || succeeds(subtask, &writer);
            while is_own && !bytes.is_empty() {
                let (number, length) = (u64::decode(bytes)?, decode_length(bytes)?);
                let sealed = Sealed { number, bytes: try_copy(take_bytes(bytes, length)?)? };
                self.form.commit(&writer, &sealed, Some(&format))?;
            }
        }
        // The standard library seeds these from the system, so no earlier run has had this name.
        self.writer = format!("{}-{:016x}", subtask.index(), RandomState::new().hash_one(()));
        self.form.open(&self.writer, subtask)
    }

    /// Seals the output so far, and saves all that is pending. That is one item, which a rescale
    /// keeps together and so in order.
    pub fn save(&mut self, into: &mut SnapshotWriter) -> Result<()> {
        self.seal(into.checkpoint())?;
        self.has_saved_since = self.has_finished;
        if self.pending.is_empty() {
            return Ok(());
        }
        let mut item = Vec::new();
        (self.writer.clone(), self.form.format().to_owned()).encode(&mut item)?;
        for (_, Sealed { number, bytes }) in &self.pending {
            let mut header = number.to_le_bytes().to_vec();
            encode_length(bytes.len(), &mut header)?;
            try_extend(&mut item, &header).and_then(|()| try_extend(&mut item, bytes))?;
        }
        into.list_item(F::LIST, F::SHARING, FORMAT, item)
    }

    fn seal(&mut self, checkpoint: u64) -> Result<()> {
        if self.pending.len() == MOST_PENDING {
            let text =
                format!("the output of {MOST_PENDING} checkpoints waits for one to be stored");
            return Err(Error::new(ErrorKind::TooLarge, text));
        }
        self.pending.extend(self.form.seal()?.map(|sealed| (checkpoint, sealed)));
        Ok(())
    }

    /// Also commits what earlier checkpoints sealed, whether they failed or their notices were lost.
    pub fn complete(&mut self, checkpoint: u64) -> Result<()> {
        while let Some((_, sealed)) = self.pending.front().filter(|it| it.0 <= checkpoint) {
            self.form.commit(&self.writer, sealed, None)?;
            self.pending.pop_front();
        }
        Ok(())
    }

    /// No more records will come.
    pub fn note_finish(&mut self) {
        self.has_finished = true;
    }

    /// A task that ends well with no final checkpoint commits the rest. Any other leaves what is pending
    /// for a restore, as a checkpoint that holds it may have been stored.
    pub fn end<T: ?Sized + Data>(&mut self, out: &Output<T>) -> Result<()> {
        let is_last_word = match out.good_end() {
            Some(GoodEnd::InJob) => self.has_finished,
            Some(GoodEnd::Alone) => self.has_finished && !self.has_saved_since,
            None => false,
        };
        let committed = match is_last_word {
            true => self.seal(u64::MAX).and_then(|()| self.complete(u64::MAX)),
            false => Ok(()),
        };
        committed.and(self.form.abandon())
    }
}

impl<F: Form> Operator for Committer<F> {
    type In = F::In;
    type Out = ();

    #[inline(always)]
    fn process(&mut self, record: Item<'_, F::In>, _: &mut Output<()>) -> Result<()> {
        self.form.write(record)
    }

    fn initialize(&mut self, saved: Option<Snapshot>, out: &mut Output<()>) -> Result<()> {
        self.restore(saved.as_ref(), out.subtask())
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<()>) -> Result<()> {
        self.save(&mut writer).map(|()| writer.finish())
    }

    fn checkpoint_complete(&mut self, checkpoint: u64, _: &mut Output<()>) -> Result<()> {
        self.complete(checkpoint)
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<()> {
        self.note_finish();
        Ok(())
    }

    fn close(&mut self, out: &mut Output<()>) -> Result<()> {
        self.end(out)
    }
}
