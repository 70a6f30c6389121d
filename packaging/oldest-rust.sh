#!/usr/bin/env bash
# Installs the oldest Rust that corepost supports, with the standard library for aarch64, for MSVC and
# as sources, from conda-forge into the user's cache. Prints the directory of its cargo and rustc.
set -euo pipefail

version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$(dirname "$0")/../Cargo.toml")
home=${XDG_CACHE_HOME:-$HOME/.cache}/corepost/rust-$version
# Two make targets may come here at once.
mkdir -p "$(dirname "$home")"
exec 9>"$home.lock"
flock 9
if [[ ! -e $home/complete || ! -d $home/lib/rustlib/x86_64-pc-windows-msvc ]]; then
    rm -rf "$home"
    # Its dependencies would bring a second C compiler.
    micromamba create --quiet --yes --prefix "$home" --channel conda-forge --no-deps \
        "rust=$version" "rust-src=$version" "rust-std-x86_64-pc-windows-msvc=$version" \
        "rust-std-"{"$(uname -m)",aarch64}"-unknown-linux-gnu=$version" >&2
    touch "$home/complete"
fi
echo "$home/bin"
