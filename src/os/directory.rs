//! Making a directory so that it outlasts a crash.

use std::path::Path;
use std::{fs, io};

/// Makes each missing directory of an absolute path, and syncs the one that it is in.
pub(super) fn make(path: &Path, sync: fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    make(parent, sync)?;
    fs::create_dir_all(path)?;
    sync(parent)
}
