#!/usr/bin/env bash
# Builds libcorepost.so and libcorepost.a into a directory, and copies that have line tables into
# its .debug. The Makefile and CMake both call it.
#
# Usage: build.sh OUTPUT_DIR [CARGO_PROFILE]
# Reads CARGO, CARGO_TARGET_DIR, and for a cross build CARGO_BUILD_TARGET, LD, NM, OBJCOPY and AR.
set -euo pipefail

source_dir=$(cd "$(dirname "$0")/.." && pwd)
output=${1:?usage: build.sh OUTPUT_DIR [CARGO_PROFILE]}
profile=${2:-release}
target_dir=${CARGO_TARGET_DIR:-$source_dir/target}
built=$target_dir/${CARGO_BUILD_TARGET:-}/${profile/#dev/debug}/libcorepost_ffi
version=$("$source_dir/packaging/version.sh")

# Cargo's archive defines thousands of globals, some of which would replace the host's libm or
# collide with another Rust library. This links it into one object and keeps only ours global.
seal_archive() {
    local archive=$1 shared=$2 sealed=$3 with_lines=$4 roots
    local object=${sealed%.a}.o
    mapfile -t roots < <("${NM:-nm}" -D --defined-only "$shared" | awk '{ print "--undefined=" $3 }')
    # Without --force-group-allocation, the section groups merge with another Rust library's.
    "${LD:-ld}" -r --gc-sections --force-group-allocation "${roots[@]}" "$archive" -o "$object"
    "${OBJCOPY:-objcopy}" --wildcard --keep-global-symbol='corepost_*' \
        --remove-section=.llvmbc --remove-section=.llvmcmd "$object"
    "${AR:-ar}" crsD "$with_lines" "$object"
    "${OBJCOPY:-objcopy}" --strip-debug "$object"
    "${AR:-ar}" crsD "$sealed" "$object"
    rm "$object"
}

"${CARGO:-cargo}" rustc --profile "$profile" --locked --package corepost-ffi \
    --crate-type cdylib,staticlib --manifest-path "$source_dir/Cargo.toml" --target-dir "$target_dir"

# Leave an unchanged library alone, so that nothing relinks.
mkdir -p "$output/.debug"
shared=$output/libcorepost.so.$version
lines=$output/.debug/libcorepost.so.$version.debug
if ! cmp -s "$built.so" "$lines" || [[ ! -e $shared || ! -e $output/libcorepost.a ]]; then
    rm -f "$shared" "$output"/{.,.debug}/libcorepost.a
    install -m 644 "$built.so" "$lines"
    seal_archive "$built.a" "$built.so" "$output"/{.,.debug}/libcorepost.a
    "${OBJCOPY:-objcopy}" --strip-debug --add-gnu-debuglink="$lines" "$built.so" "$shared"
    ln -sf "libcorepost.so.$version" "$output/libcorepost.so.${version%%.*}"
    ln -sf "libcorepost.so.${version%%.*}" "$output/libcorepost.so"
fi
