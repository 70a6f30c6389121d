//! A directory that is held open, so that nobody can move or remove it.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_LOCK_VIOLATION, ERROR_NOT_SUPPORTED,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_SHARE_READ, FILE_SHARE_WRITE, LOCKFILE_EXCLUSIVE_LOCK,
    LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, MOVEFILE_REPLACE_EXISTING, MOVEFILE_WRITE_THROUGH,
    MoveFileExW, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::checked;
use crate::os::directory::make;

/// The upper half of the offset of the one byte that is locked. Nobody else can read a locked byte,
/// so it lies far beyond what a backup would try.
const LOCKED_OFFSET_HIGH: u32 = 1 << 30;

pub(crate) struct Directory {
    /// In the `\\?\` form, which may be of any length.
    path: PathBuf,
    _held: File,
}

/// A lock, which ends when it is dropped.
pub(crate) struct Lock(Option<File>);

impl Directory {
    /// Makes it first, if need be.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        make(&std::path::absolute(path)?, sync_directory)?;
        let held = irremovable().custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?;
        Ok(Self { path: path.canonicalize()?, _held: held })
    }

    pub(crate) fn read(&self, name: &str) -> io::Result<File> {
        File::open(self.path.join(name))
    }

    /// Opens a file for writing, and empties it if it was there.
    pub(crate) fn create(&self, name: &str) -> io::Result<File> {
        File::create(self.path.join(name))
    }

    /// Unlike the standard library's, this returns only once the new name is on the disk.
    pub(crate) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let wide = |name| Vec::from_iter(self.path.join(name).as_os_str().encode_wide().chain([0]));
        let (from, to) = (wide(from), wide(to));
        let flags = MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH;
        // SAFETY: both paths end with a NUL.
        checked(unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), flags) })
    }

    pub(crate) fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        sync_directory(&self.path)
    }

    /// The names in it that are Unicode.
    pub(crate) fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            names.extend(entry?.file_name().into_string());
        }
        Ok(names)
    }

    /// A directory cannot be locked. Nor need it be, as a file that is locked cannot be removed.
    pub(crate) fn lock(&self) -> io::Result<Lock> {
        Ok(Lock(None))
    }

    /// Locks a file, which it makes if need be. That excludes other machines too. The error is
    /// `WouldBlock` if another open of the same file has the lock.
    pub(crate) fn lock_file(&self, name: &str) -> io::Result<Lock> {
        let path = self.path.join(name);
        let file = irremovable().write(true).create(true).open(&path);
        // Another user's file will do.
        let file = file.or_else(|cause| irremovable().open(&path).map_err(|_| cause))?;
        let flags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
        let mut place = OVERLAPPED::default();
        place.Anonymous.Anonymous.OffsetHigh = LOCKED_OFFSET_HIGH;
        // SAFETY: the file is open, and not for overlapped use, so the call keeps no pointer.
        match checked(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut place) }) {
            Ok(()) => Ok(Lock(Some(file))),
            Err(cause) if is_any_of(&cause, &[ERROR_LOCK_VIOLATION]) => {
                Err(io::ErrorKind::WouldBlock.into())
            }
            Err(cause) => Err(cause),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file ends the lock too, but only some time later.
        if let Some(file) = &self.0 {
            // SAFETY: the file is open.
            unsafe { UnlockFile(file.as_raw_handle(), 0, LOCKED_OFFSET_HIGH, 1, 0) };
        }
    }
}

/// Waits until the file is on the disk.
pub(crate) fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Flushes a directory, if this user may write to it and its file system flushes directories.
fn sync_directory(path: &Path) -> io::Result<()> {
    let opened = File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path);
    let not_offered = [ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED];
    match opened.map(|directory| directory.sync_all()) {
        Ok(Err(cause)) if !is_any_of(&cause, &not_offered) => Err(cause),
        _ => Ok(()),
    }
}

/// Opens for reading, and lets others do anything but move or remove.
fn irremovable() -> OpenOptions {
    let mut options = File::options();
    options.read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE);
    options
}

fn is_any_of(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}
