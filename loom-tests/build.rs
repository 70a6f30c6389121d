//! Leads the calls that map a model's stacks through `src/stacks.rs`.

use std::env::{var, var_os};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_linux = var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    if is_linux && var_os("CARGO_CFG_COREPOST_LOOM").is_some() {
        println!("cargo::rustc-link-arg-tests=-Wl,--wrap=mmap,--wrap=mprotect,--wrap=munmap");
    }
}
