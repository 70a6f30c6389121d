//! Builds the static and the shared library into a directory. One that has not changed is left
//! alone, so that nothing relinks.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Result;
use crate::files::{self, DATA, PROGRAM};
use crate::system::{Library, System};

pub fn build(source: &Path, output: &Path, profile: &OsStr) -> Result {
    let target = variable("CARGO_BUILD_TARGET").map(|it| it.to_string_lossy().into_owned());
    let system = System::of(target.as_deref())?;
    let target_dir = variable("CARGO_TARGET_DIR").map_or(source.join("target"), PathBuf::from);

    let mut cargo = tool("CARGO");
    cargo.args(["rustc", "--locked", "--package", "corepost-ffi"]);
    cargo.args(["--crate-type", "cdylib,staticlib", "--profile"]).arg(profile);
    cargo
        .arg("--manifest-path")
        .arg(source.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(&target_dir);
    if system != System::Linux {
        // Only Linux's line tables are moved out of the libraries.
        cargo.args(["--config", "profile.release.debug=false"]);
    }
    run(&mut cargo)?;

    let profile_dir = if profile == "dev" { OsStr::new("debug") } else { profile };
    let built = target_dir.join(target.unwrap_or_default()).join(profile_dir);
    let libraries = system.libraries();
    if system == System::Linux {
        finish_for_linux(&built, output, &libraries[0], &libraries[1])?;
    } else {
        libraries.iter().try_for_each(|library| copy_if_changed(&built, output, library))?;
    }
    files::link(system, output, &libraries[1]).map(drop)
}

fn copy_if_changed(built: &Path, output: &Path, library: &Library) -> Result {
    let (bytes, path) = (files::read(&built.join(library.built_as))?, output.join(&library.name));
    if files::has_bytes(&path, &bytes) { Ok(()) } else { files::write(&path, &bytes, PROGRAM) }
}

/// Seals the archive, and leaves the line tables only in copies of both libraries, in `.debug`.
fn finish_for_linux(built: &Path, output: &Path, archive: &Library, shared: &Library) -> Result {
    let [built_archive, built_shared] = [archive, shared].map(|it| built.join(it.built_as));
    let [sealed, stripped] = [archive, shared].map(|it| output.join(&it.name));
    let sealed_with_lines = output.join(".debug").join(&archive.name);
    let lines = output.join(".debug").join(format!("{}.debug", shared.name));
    let bytes = files::read(&built_shared)?;
    if files::has_bytes(&lines, &bytes) && sealed.exists() && stripped.exists() {
        return Ok(());
    }
    [&stripped, &sealed, &sealed_with_lines]
        .into_iter()
        .try_for_each(|it| files::make_room_for(it))?;
    files::write(&lines, &bytes, DATA)?;

    let object = sealed.with_extension("o");
    seal(&built_archive, &built_shared, &object)?;
    run(tool("AR").arg("crsD").args([&sealed_with_lines, &object]))?;
    run(tool("OBJCOPY").arg("--strip-debug").arg(&object))?;
    run(tool("AR").arg("crsD").args([&sealed, &object]))?;
    files::about(&object, std::fs::remove_file(&object))?;

    let mut strip = tool("OBJCOPY");
    strip.args(["--strip-debug", "--add-gnu-debuglink"]).args([&lines, &built_shared, &stripped]);
    run(&mut strip).map(drop)
}

/// Cargo's archive defines thousands of globals, some of which would replace the host's libm or
/// collide with another Rust library. This links it into one object and keeps only ours global.
fn seal(archive: &Path, shared: &Path, object: &Path) -> Result {
    let exports = run(tool("NM").args(["-D", "--defined-only"]).arg(shared))?;
    let names = exports.lines().filter_map(|line| line.split_whitespace().nth(2));
    // Without --force-group-allocation, the section groups merge with another Rust library's.
    run(tool("LD")
        .args(["-r", "--gc-sections", "--force-group-allocation"])
        .args(names.map(|name| format!("--undefined={name}")))
        .args([archive, Path::new("-o"), object]))?;
    run(tool("OBJCOPY")
        .args(["--wildcard", "--keep-global-symbol=corepost_*"])
        .args(["--remove-section=.llvmbc", "--remove-section=.llvmcmd"])
        .arg(object))
    .map(drop)
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The program that the variable names, or else the one of its own name.
fn tool(name: &str) -> Command {
    Command::new(variable(name).unwrap_or(name.to_lowercase().into()))
}

/// Returns what it printed. Its errors go to the user.
fn run(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let ended = files::about(&program, command.stderr(Stdio::inherit()).output())?;
    if !ended.status.success() {
        return Err(format!("{} failed: {}", program.display(), ended.status).into());
    }
    Ok(String::from_utf8(ended.stdout)?)
}
