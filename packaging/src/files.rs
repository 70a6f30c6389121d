//! File operations whose errors name their file, and whose results do not depend on the umask.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Result;
use crate::system::{Library, System};

pub const DATA: u32 = 0o644;
pub const PROGRAM: u32 = 0o755;

pub fn about<T>(path: &Path, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|cause| format!("{}: {cause}", path.display()).into())
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    about(path, fs::read(path))
}

pub fn has_bytes(path: &Path, bytes: &[u8]) -> bool {
    fs::read(path).is_ok_and(|it| it == bytes)
}

/// Makes a new file, so that a program that has the old one mapped keeps running.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result {
    make_room_for(path)?;
    about(path, fs::write(path, bytes).and_then(|()| set_mode(path, mode)))
}

/// Removes the file if it is there, and makes its directory if that is not.
pub fn make_room_for(path: &Path) -> Result {
    let is_missing = |it: &&Path| !it.as_os_str().is_empty() && !it.is_dir();
    for directory in Vec::from_iter(path.ancestors().skip(1).take_while(is_missing)).iter().rev() {
        about(
            directory,
            fs::create_dir_all(directory).and_then(|()| set_mode(directory, PROGRAM)),
        )?;
    }
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => about(path, outcome),
    }
}

/// Gives a library in `directory` its other names, and returns their paths.
pub fn link(system: System, directory: &Path, library: &Library) -> Result<Vec<PathBuf>> {
    let targets = [&library.name].into_iter().chain(&library.links);
    let make = |(name, target): (&String, &String)| {
        let path = directory.join(name);
        make_room_for(&path)?;
        match system.has_symbolic_links() {
            #[cfg(unix)]
            true => about(&path, std::os::unix::fs::symlink(target, &path))?,
            _ => write(&path, &read(&directory.join(target))?, DATA)?,
        }
        Ok(path)
    };
    library.links.iter().zip(targets).map(make).collect()
}

fn set_mode(_path: &Path, _mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(_path, std::os::unix::fs::PermissionsExt::from_mode(_mode))?;
    Ok(())
}
