//! What the libraries are called on each system. corepost-targets.cmake has the same names.

use crate::{MAJOR, Result, VERSION};

#[derive(Clone, Copy, PartialEq)]
pub enum System {
    Linux,
    Macos,
    Mingw,
    Msvc,
}

/// A file that cargo builds.
pub struct Library {
    pub built_as: &'static str,
    pub name: String,
    /// Its other names, each of which is a link to the one before.
    pub links: Vec<String>,
}

impl System {
    pub const ALL: [Self; 4] = [Self::Linux, Self::Macos, Self::Mingw, Self::Msvc];

    /// The system of one of Rust's targets, or else this machine's.
    pub fn of(target: Option<&str>) -> Result<Self> {
        let own_abi = if cfg!(target_env = "msvc") { "msvc" } else { "gnu" };
        let own = format!("{}-{own_abi}", std::env::consts::OS);
        match target.unwrap_or(&own) {
            it if it.contains("linux") => Ok(Self::Linux),
            it if it.contains("macos") || it.contains("darwin") => Ok(Self::Macos),
            it if it.contains("windows-gnu") => Ok(Self::Mingw),
            it if it.contains("windows-msvc") => Ok(Self::Msvc),
            it => Err(format!("the C libraries are for Linux, macOS and Windows, not {it}").into()),
        }
    }

    /// Its name in system-libs.txt and corepost-targets.cmake.
    pub fn name(self) -> &'static str {
        ["linux", "macos", "mingw", "msvc"][self as usize]
    }

    /// The static library, the shared one, and any import library.
    pub fn libraries(self) -> Vec<Library> {
        let library = |built_as, name: &str, links: &[&str]| Library {
            built_as,
            name: name.into(),
            links: links.iter().map(|&link| link.into()).collect(),
        };
        // corepost-static.pc needs the second name.
        let archive = library("libcorepost_ffi.a", "libcorepost.a", &["libcorepost-static.a"]);
        // An import library holds the name that its DLL was built under.
        let dll = library("corepost_ffi.dll", "corepost_ffi.dll", &[]);
        match self {
            Self::Linux => {
                let [name, soname] = [VERSION, MAJOR].map(|it| format!("libcorepost.so.{it}"));
                vec![archive, library("libcorepost_ffi.so", &name, &[&soname, "libcorepost.so"])]
            }
            Self::Macos => {
                let name = format!("libcorepost.{MAJOR}.dylib");
                vec![archive, library("libcorepost_ffi.dylib", &name, &["libcorepost.dylib"])]
            }
            Self::Mingw => {
                vec![archive, dll, library("libcorepost_ffi.dll.a", "libcorepost.dll.a", &[])]
            }
            Self::Msvc => vec![
                library("corepost_ffi.lib", "corepost-static.lib", &[]),
                dll,
                library("corepost_ffi.dll.lib", "corepost.lib", &[]),
            ],
        }
    }

    pub fn has_symbolic_links(self) -> bool {
        matches!(self, Self::Linux | Self::Macos)
    }
}
