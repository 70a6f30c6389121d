//! Installs the headers, the libraries, and the pkg-config and CMake packages. Nothing installed names
//! the prefix, so the tree can be moved.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use crate::files::{self, DATA, PROGRAM};
use crate::system::System;
use crate::{Result, VERSION};

pub fn install(source: &Path, built: &Path, prefix: &Path, libdir: &Path) -> Result {
    let is_built = |it: &System| it.libraries().iter().all(|it| built.join(&it.name).exists());
    let system = System::ALL.into_iter().find(is_built);
    let system = system.ok_or_else(|| format!("no libraries have been built in {built:?}"))?;
    if prefix.as_os_str().is_empty() {
        return Err("the prefix is empty".into());
    }
    let prefix = normal(&std::path::absolute(prefix)?);
    let lib = normal(&prefix.join(libdir));

    copy_tree(&source.join("include"), &prefix.join("include"))?;
    for name in ["LICENSE-APACHE", "LICENSE-MIT"] {
        copy(&source.join(name), &prefix.join("share/licenses/corepost").join(name), DATA)?;
    }

    for library in system.libraries() {
        let name = &library.name;
        let directory = if name.ends_with(".dll") { &prefix.join("bin") } else { &lib };
        let mode = if name.ends_with(".a") || name.ends_with(".lib") { DATA } else { PROGRAM };
        copy(&built.join(name), &directory.join(name), mode)?;
        files::link(system, &staged(directory), &library)?.iter().for_each(|it| report(it));
    }

    let text_of = |name: &str| -> Result<String> {
        Ok(String::from_utf8(files::read(&source.join("packaging").join(name))?)?)
    };
    let all_libs = text_of("system-libs.txt")?;
    let system_libs = all_libs.lines().find_map(|line| line.strip_prefix(system.name()));
    let values = [
        ("@VERSION@", VERSION),
        ("@SYSTEM@", system.name()),
        ("@SYSTEM_LIBS@", system_libs.ok_or("system-libs.txt lacks this system")?.trim()),
        ("@LIB_TO_PREFIX@", &way_between(&lib, &prefix)?),
    ];
    for (directory, name) in [
        ("pkgconfig", "corepost.pc.in"),
        ("pkgconfig", "corepost-static.pc.in"),
        ("cmake/corepost", "corepost-config.cmake.in"),
        ("cmake/corepost", "corepost-config-version.cmake.in"),
        ("cmake/corepost", "corepost-targets.cmake"),
    ] {
        let text =
            values.iter().fold(text_of(name)?, |text, (key, value)| text.replace(key, value));
        put(&lib.join(directory).join(name.trim_end_matches(".in")), text.as_bytes(), DATA)?;
    }
    Ok(())
}

fn copy_tree(from: &Path, to: &Path) -> Result {
    if !from.is_dir() {
        return copy(from, to, DATA);
    }
    for entry in files::about(from, fs::read_dir(from))? {
        let name = entry?.file_name();
        copy_tree(&from.join(&name), &to.join(&name))?;
    }
    Ok(())
}

fn copy(from: &Path, to: &Path, mode: u32) -> Result {
    put(to, &files::read(from)?, mode)
}

fn put(path: &Path, bytes: &[u8], mode: u32) -> Result {
    let path = staged(path);
    files::write(&path, bytes, mode).map(|()| report(&path))
}

fn report(installed: &Path) {
    println!("{}", installed.display());
}

/// An absolute path, under DESTDIR if there is one.
fn staged(path: &Path) -> PathBuf {
    let Some(stage) = env::var_os("DESTDIR").filter(|it| !it.is_empty()) else {
        return path.into();
    };
    let names = path.components().filter(|it| matches!(it, Component::Normal(_)));
    Path::new(&stage).join(PathBuf::from_iter(names))
}

/// An absolute path without `..`. No link is followed, as the path may be for another machine.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            _ => normal.push(part),
        }
    }
    normal
}

/// The relative path from one normal path to another, with forward slashes.
fn way_between(from: &Path, to: &Path) -> Result<String> {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return Err(format!("{from:?} and {to:?} are on different drives").into());
    }
    let up = from.components().skip(shared).map(|_| "..".into());
    let down = to.components().skip(shared).map(|it| it.as_os_str().to_string_lossy());
    let steps = Vec::from_iter(up.chain(down));
    Ok(if steps.is_empty() { ".".into() } else { steps.join("/") })
}
