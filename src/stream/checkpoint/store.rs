//! A directory that keeps the last few checkpoints, whenever the process or the machine stops.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Checkpoint, PendingCheckpoint};
use crate::os::{Directory, Lock, sync_file, uncancellable};
use crate::stream::codec::mismatched;
use crate::{Error, ErrorKind, Result};

/// Each checkpoint's file has this name, a hyphen and its id. A file with this name alone counts as
/// older than those.
const STORED: &str = "checkpoint";
/// The file that is being written.
const UNFINISHED: &str = "next";
/// The file that is locked. It is never removed, or two stores could each lock one of this name.
const LOCK: &str = ".corepost-lock";

/// A locked directory of checkpoints, for a host that takes them itself. A job needs only
/// [`store_in`](crate::stream::JobBuilder::store_in).
///
/// Its calls wait for the disk, so keep them off the tasks' threads.
pub struct CheckpointStore {
    /// Only for errors to name. The directory may have moved since.
    path: PathBuf,
    /// Absent only while it is dropped.
    held: Option<Held>,
    keep: usize,
}

/// The directory and its locks.
struct Held {
    directory: Directory,
    /// Absent while the file cannot be made, as on a disk that is read-only or full. Nothing is
    /// changed without it.
    file_lock: Option<Lock>,
    /// This one needs no file, and holds even if somebody removes that.
    _directory_lock: Lock,
}

impl Held {
    fn take(directory: Directory) -> io::Result<Self> {
        let mut held = Self { _directory_lock: directory.lock()?, file_lock: None, directory };
        match held.lock_for_writing() {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Err(cause),
            // The last run may have been killed between a rename and its sync.
            _ => held.directory.sync().map(|()| held),
        }
    }

    fn lock_for_writing(&mut self) -> io::Result<()> {
        if self.file_lock.is_none() {
            self.file_lock = Some(self.directory.lock_file(LOCK)?);
            let _ = self.directory.remove(UNFINISHED);
        }
        Ok(())
    }
}

const HELD: &str = "only `drop` lets go of the directory";

/// A stored file: the id in its name, and that name.
type StoredFile = (Option<u64>, String);

impl CheckpointStore {
    /// Makes the directory if need be, and locks it until this is dropped. It will hold the last
    /// `keep` checkpoints, which is at least 1.
    ///
    /// The error is `WouldBlock` if another store has the lock, or `System`.
    pub fn open(directory: impl AsRef<Path>, keep: usize) -> Result<Self> {
        if keep == 0 {
            return Err(Error::invalid("a store keeps at least 1 checkpoint"));
        }
        let given = directory.as_ref();
        let open = || {
            let held = Some(Held::take(Directory::open(given)?)?);
            Ok(Self { path: given.canonicalize()?, held, keep })
        };
        uncancellable(open).map_err(|cause: io::Error| match cause.kind() {
            io::ErrorKind::WouldBlock => {
                Error::new(ErrorKind::WouldBlock, format!("another store has locked {given:?}"))
            }
            _ => explain(cause.into(), format_args!("cannot keep checkpoints in {given:?}")),
        })
    }

    /// Reads the newest checkpoint, if there is any.
    ///
    /// If that fails, the error names its file and the older ones. To go back to one of those,
    /// move the newer files away.
    pub fn load(&self) -> Result<Option<Checkpoint>> {
        uncancellable(|| {
            let entries = self.entries()?;
            let Some(((id, name), older)) = entries.split_last() else { return Ok(None) };
            let path = self.path.join(name);
            self.read(name, *id).map(Some).map_err(|error| {
                let older = Vec::from_iter(older.iter().rev().map(|(_, name)| name.as_str()));
                let older = if older.is_empty() { "none".into() } else { older.join(", ") };
                let cause = error.cause().unwrap_or(&error);
                Error::new(error.kind(), format!("{cause}, in {path:?}; older ones: {older}"))
            })
        })
    }

    /// Stores a checkpoint for good, and then removes those that are too old. Confirm it after this.
    ///
    /// The error is `Declined` if its id is not above the newest, or `System`. The earlier
    /// checkpoints are then as they were.
    pub fn save(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.add(checkpoint.id(), |file| checkpoint.write_to(file))
    }

    /// The same for one that goes to the file piece by piece. Its own timeout applies.
    pub(crate) fn save_pending(&mut self, pending: &mut PendingCheckpoint) -> Result<()> {
        self.add(pending.id(), |file| pending.write_to(file, Duration::MAX))
    }

    fn add(&mut self, id: u64, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        uncancellable(|| {
            let stored = name_of(id);
            let path = self.path.join(&stored);
            let cannot_write = |error| explain(error, format_args!("cannot write {path:?}"));
            let locked = self.held.as_mut().expect(HELD).lock_for_writing();
            locked.map_err(|cause| cannot_write(cause.into()))?;
            let (directory, older) = (self.directory(), self.entries()?);
            if let Some((_, newest)) = older.last().filter(|newest| newest.0 >= Some(id)) {
                let cause = format!("{id} is no newer than {:?}", self.path.join(newest));
                return Err(Error::new(ErrorKind::Declined, cause));
            }
            if let Err(error) = self.commit(&stored, write) {
                let _ = (directory.remove(UNFINISHED), directory.remove(&stored));
                return Err(cannot_write(error));
            }
            // One that cannot be removed does no harm, and is tried again next time.
            for (_, name) in older.iter().rev().skip(self.keep - 1).rev() {
                let _ = directory.remove(name);
            }
            Ok(())
        })
    }

    /// A file gets its name only once all its bytes are on the disk.
    fn commit(&self, stored: &str, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        let file = self.directory().create(UNFINISHED)?;
        write(&file)?;
        sync_file(&file)?;
        self.directory().rename(UNFINISHED, stored)?;
        Ok(self.directory().sync()?)
    }

    fn read(&self, name: &str, id: Option<u64>) -> Result<Checkpoint> {
        let mut file = self.directory().read(name)?;
        let size = file.metadata()?.len();
        let checkpoint = Checkpoint::read_sized(&mut file, size)?;
        if id.is_some_and(|id| id != checkpoint.id()) {
            return Err(mismatched(format!("it is checkpoint {}", checkpoint.id())));
        }
        Ok(checkpoint)
    }

    /// The stored files, oldest first. Other files are left alone.
    fn entries(&self) -> Result<Vec<StoredFile>> {
        let names = self.directory().names();
        let names =
            names.map_err(|it| explain(it.into(), format_args!("cannot list {:?}", self.path)))?;
        let mut entries = Vec::from_iter(names.into_iter().filter_map(parse));
        entries.sort_unstable();
        Ok(entries)
    }

    fn directory(&self) -> &Directory {
        &self.held.as_ref().expect(HELD).directory
    }
}

impl Drop for CheckpointStore {
    fn drop(&mut self) {
        uncancellable(|| self.held = None);
    }
}

fn name_of(id: u64) -> String {
    format!("{STORED}-{id}")
}

fn parse(name: String) -> Option<StoredFile> {
    let id = name.rsplit_once('-').and_then(|(_, digits)| digits.parse().ok());
    (name == id.map_or(STORED.into(), name_of)).then_some((id, name))
}

/// Says what the system's error was about.
fn explain(error: Error, attempt: std::fmt::Arguments<'_>) -> Error {
    match error.cause().filter(|_| error.kind() == ErrorKind::System) {
        Some(cause) => Error::new(ErrorKind::System, format!("{attempt}: {cause}")),
        None => error,
    }
}
