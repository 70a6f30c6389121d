#!/usr/bin/env bash
# Runs the Rust tests, the C tests and the misuse driver with the library built under a sanitizer.
#
# Usage: sanitize.sh address|thread [ARGUMENTS FOR THE RUST TESTS]
set -euo pipefail
cd "$(dirname "$0")/.."

sanitizer=${1:?usage: sanitize.sh address|thread}
host=$(rustc --print host-tuple)
output=build/sanitize-$sanitizer
options=(--locked --target "$host" --target-dir target/sanitize-"$sanitizer")
# Instrumented calls are slow, and optimising takes long. So rustc alone inlines the smallest functions.
export RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zsanitizer=$sanitizer -Zinline-mir -Zmir-opt-level=2"
# The tests ask for more memory than there is, and expect an error.
export ASAN_OPTIONS=allocator_may_return_null=1 TSAN_OPTIONS=allocator_may_return_null=1

# ThreadSanitizer must see the standard library's locks and reference counts too, so that is rebuilt
# from its source: rustup's rust-src component, or else conda-forge's package of it.
if [[ $sanitizer == thread ]]; then
    options+=(-Zbuild-std)
    if [[ ! -d $(rustc --print sysroot)/lib/rustlib/src ]]; then
        version=$(rustc --version | cut -d ' ' -f 2)
        source=${XDG_CACHE_HOME:-$HOME/.cache}/corepost/rust-src-$version
        [[ -d $source ]] || micromamba create -qy -p "$source" -c conda-forge "rust-src=$version"
        export __CARGO_TESTS_ONLY_SRC_ROOT=$source/lib/rustlib/src/rust/library
    fi
fi

# The C library has `prometheus` too, so both can use one build. serde's codec has no threads.
features=prometheus
if [[ $sanitizer == address ]]; then features+=,serde; fi

cargo test "${options[@]}" --features $features --tests -- --quiet "${@:2}"
cargo rustc "${options[@]}" --package corepost-ffi --crate-type staticlib

# The C compiler instruments the C code, and Rust's runtime serves both languages.
runtime=$(echo "$(rustc --print target-libdir)"/librustc-*_rt."${sanitizer:0:1}"san.a)
run_c() {
    local name=$1
    shift
    mkdir -p "$output/$name"
    for source in "$@"; do
        "${CC:-cc}" -std=c11 -D_GNU_SOURCE -DCRATE_VERSION="\"$(packaging/version.sh)\"" -g \
            -fsanitize="$sanitizer" -Iinclude -c "$source" -o "$output/$name/${source##*/}.o"
    done
    "${CC:-cc}" "$output/$name"/*.o "target/sanitize-$sanitizer/$host/debug/libcorepost_ffi.a" \
        -Wl,--whole-archive "$runtime" -Wl,--no-whole-archive -pthread -ldl -lm -o "$output/$name/run"
    "$output/$name/run"
}
run_c tests tests/c/*.c
run_c driver tests/c/driver/*.c
