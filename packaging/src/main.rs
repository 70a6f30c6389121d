//! Builds and installs the C libraries, for make and CMake alike. Installing needs no Rust.

mod build;
mod files;
mod install;
mod system;

use std::ffi::OsStr;
use std::path::Path;
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAJOR: &str = env!("CARGO_PKG_VERSION_MAJOR");

const USAGE: &str = "usage:
  packager build SOURCE_DIR LIBRARY_DIR CARGO_PROFILE
      Reads CARGO, CARGO_TARGET_DIR, and for a cross build CARGO_BUILD_TARGET, LD, NM, OBJCOPY and AR.
  packager install SOURCE_DIR LIBRARY_DIR PREFIX LIBDIR
      LIBDIR is absolute or relative to PREFIX. Reads DESTDIR, and prints each file that it installs.";

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let outcome = match Vec::from_iter(arguments.iter().map(Path::new))[..] {
        [verb, source, libraries, profile] if verb == OsStr::new("build") => {
            build::build(source, libraries, profile.as_os_str())
        }
        [verb, source, libraries, prefix, libdir] if verb == OsStr::new("install") => {
            install::install(source, libraries, prefix, libdir)
        }
        _ => Err(USAGE.into()),
    };
    outcome
        .inspect_err(|error| eprintln!("packager: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
