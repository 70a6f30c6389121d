#!/usr/bin/env bash
# Installs a Rust that builds for mingw into the user's cache, and prints the directory of its cargo.
# conda-forge has no standard library for mingw, so this makes one from the sources.
set -euo pipefail

# Before 1.93, an allocator that counts or refuses, as the tests' do, cannot use thread-locals there.
version=1.95
target=x86_64-pc-windows-gnu
home=${XDG_CACHE_HOME:-$HOME/.cache}/corepost/rust-$version-mingw
bin=$home/bin
rustlib=$home/lib/rustlib
lib=$rustlib/$target/lib
if [[ ! -e $lib/rsend.o ]]; then
    rm -rf "$home"
    micromamba create --quiet --yes --prefix "$home" --channel conda-forge --no-deps \
        {rust,rust-src,rust-std-x86_64-unknown-linux-gnu}"=$version" >&2
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cd "$work"
    export PATH=$bin:$PATH RUSTC_BOOTSTRAP=1 RUSTFLAGS='-C embed-bitcode=yes'
    cargo init --quiet --vcs none --lib --name empty
    cargo build --quiet --release -Zbuild-std=std,test --target $target --target-dir .
    rm $target/release/deps/libempty-*
    install -D -m 644 -t "$lib" $target/release/deps/*.rlib
    for part in rsbegin rsend; do
        rustc --target $target --emit obj -O "$rustlib/src/rust/library/rtstartup/$part.rs" -o "$lib/$part.o"
    done
fi
echo "$bin"
