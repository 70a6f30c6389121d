//! A directory that is held by its descriptor, so that it stays the same one if it is moved.
//!
//! Most calls here are cancellation points, as is dropping either type.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{self as at, AtFlags, CWD, Dir, FlockOperation, Mode, OFlags};

use crate::os::directory::make;
use crate::os::sync_file;

pub(crate) struct Directory(File);

/// An advisory lock, which ends when it is dropped.
pub(crate) struct Lock {
    file: File,
    process: u32,
}

impl Directory {
    /// Makes it first, if need be.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        make(&std::path::absolute(path)?, |parent| sync_file(&File::open(parent)?))?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(at::openat(CWD, path, flags, Mode::empty())?.into()))
    }

    pub(crate) fn read(&self, name: &str) -> io::Result<File> {
        self.open_file(name, OFlags::RDONLY)
    }

    /// Opens a file for writing, and empties it if it was there.
    pub(crate) fn create(&self, name: &str) -> io::Result<File> {
        self.open_file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)
    }

    pub(crate) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(at::renameat(&self.0, from, &self.0, to)?)
    }

    pub(crate) fn remove(&self, name: &str) -> io::Result<()> {
        Ok(at::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        sync_file(&self.0)
    }

    /// The names in it that are UTF-8.
    pub(crate) fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            names.extend(entry?.file_name().to_str().map(String::from));
        }
        Ok(names)
    }

    /// Locks the directory itself, which on NFS excludes only this machine.
    pub(crate) fn lock(&self) -> io::Result<Lock> {
        Lock::take(self.0.try_clone()?)
    }

    /// Locks a file, which it makes if need be. That excludes other machines too.
    pub(crate) fn lock_file(&self, name: &str) -> io::Result<Lock> {
        // NFS locks only what is open for writing. Elsewhere, another user's file will do.
        let file = self.open_file(name, OFlags::RDWR | OFlags::CREATE);
        Lock::take(file.or_else(|cause| self.read(name).map_err(|_| cause))?)
    }

    fn open_file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        Ok(at::openat(&self.0, name, flags | OFlags::CLOEXEC, Mode::from_raw_mode(0o666))?.into())
    }
}

impl Lock {
    /// The error is `WouldBlock` if another open of the same file has the lock.
    fn take(file: File) -> io::Result<Self> {
        at::flock(&file, FlockOperation::NonBlockingLockExclusive)?;
        Ok(Self { file, process: std::process::id() })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A forked child shares the lock. So closing would not end it, and the child must not.
        if self.process == std::process::id() {
            let _ = at::flock(&self.file, FlockOperation::Unlock);
        }
    }
}
