//! The version of the header, and that of the loaded library.

use std::ffi::c_char;

/// The first part of this header's version.
pub const COREPOST_VERSION_MAJOR: u32 = 1;
/// The second part.
pub const COREPOST_VERSION_MINOR: u32 = 0;
/// The third part.
pub const COREPOST_VERSION_PATCH: u32 = 0;
/// This header's version as one number that rises with each release.
pub const COREPOST_VERSION_NUMBER: u32 =
    COREPOST_VERSION_MAJOR * 1_000_000 + COREPOST_VERSION_MINOR * 1_000 + COREPOST_VERSION_PATCH;

/// The loaded library's version, such as "1.2.3", as a static string. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The loaded library's COREPOST_VERSION_NUMBER. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_version_number() -> u32 {
    COREPOST_VERSION_NUMBER
}
