#!/usr/bin/env bash
# Builds and runs the mailbox examples outside the checkout, in each way that a user can.
#
# Usage: check.sh [WAY...], where a way is one of the functions that are listed at the end.
set -euo pipefail
cd "$(dirname "$0")/../.."

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
compilers=("gcc g++" "clang clang++")

cp -r tests/consumers/cmake "$work/project"
cp examples/mailbox.{c,cpp} "$work/project"

# The working tree as a repository of its own, so that uncommitted changes count.
git init -q -b main "$work/repository"
git ls-files -z --cached --others --exclude-standard |
    tar --null --ignore-failed-read -T - -c | tar -C "$work/repository" -x
git -C "$work/repository" add -A
git -C "$work/repository" -c user.name=test -c user.email=test@example.invalid commit -qm snapshot

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2; exit 1; }
}

# expect shared|static PROGRAM [OUTPUT]: it is linked that way, and prints the sum.
expect() {
    local linked=static sum=${3:-sum = 5050} needs output
    needs=$(readelf -d "$2")
    if [[ $needs == *libcorepost.so* ]]; then linked=shared; fi
    output=$("$2")
    if [[ $linked != "$1" || $output != "$sum" ]]; then
        echo "$2 should be $1 and print $sum, but is $linked and printed: $output" >&2
        exit 1
    fi
}

# with_cmake NAME shared|static "CC CXX" [OPTION...]
with_cmake() {
    local build=$work/$1 linkage=$2 cc=${3% *} cxx=${3#* } shared=OFF
    shift 3
    if [[ $linkage == shared ]]; then shared=ON; fi
    quietly cmake -S "$work/project" -B "$build" -DBUILD_SHARED_LIBS=$shared \
        -DCMAKE_C_COMPILER="$cc" -DCMAKE_CXX_COMPILER="$cxx" "$@"
    quietly cmake --build "$build" --parallel 2
    expect "$linkage" "$build/mailbox-c"
    expect "$linkage" "$build/mailbox-cpp"
}

# with_pkg_config PACKAGE shared|static COMPILER SOURCE [ARGUMENT...]
with_pkg_config() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs "$1")
    "$3" "$work/project/$4" "${flags[@]}" "${@:5}" -o "$work/program"
    expect "$2" "$work/program"
}

# Installed under DESTDIR, with a multiarch LIBDIR, and then moved.
pkg_config() (
    quietly make install DESTDIR="$work/stage" PREFIX=/opt/corepost LIBDIR=lib/multiarch
    mv "$work/stage/opt/corepost" "$work/moved"
    export PKG_CONFIG_PATH=$work/moved/lib/multiarch/pkgconfig
    export LD_LIBRARY_PATH=$work/moved/lib/multiarch
    [[ $(pkg-config --modversion corepost) == "$(packaging/version.sh)" ]]
    for pair in "${compilers[@]}"; do
        with_pkg_config corepost shared "${pair% *}" mailbox.c
        with_pkg_config corepost-static static "${pair#* }" mailbox.cpp -std=c++17
    done
    with_cmake module-shared shared "${compilers[0]}" -DPKG_CONFIG_MODULE=corepost
    with_cmake module-static static "${compilers[0]}" -DPKG_CONFIG_MODULE=corepost-static

    local report library
    report=$(rustc --edition 2024 --crate-type staticlib --print native-static-libs \
        tests/consumers/other.rs -o "$work/libother.a" 2>&1)
    with_pkg_config corepost-static static gcc mailbox.c -u other_library "$work/libother.a"

    # What Rust needs of the system is listed, apart from what every compiler adds.
    for library in ${report##*native-static-libs:}; do
        [[ " $(pkg-config --static --libs corepost) -lgcc_s -lc " == *" $library "* ]] ||
            { echo "packaging/system-libs.txt lacks $library" >&2; exit 1; }
    done
)

# The libraries in this directory are free of line tables, and those in its .debug match them.
has_line_tables() {
    local shared=$1/libcorepost.so id sections address
    id=$(readelf --notes "$shared" | grep 'Build ID')
    [[ $(readelf --notes "$1"/.debug/libcorepost.so.*.debug) == *"$id"* ]]
    sections=$(readelf --sections "$shared" "$1/libcorepost.a")
    [[ $sections != *.debug_line* ]]
    address=$(nm "$shared" | awk '$3 == "corepost_job_builder_new" { print $1 }')
    [[ $(addr2line --inlines -e "$shared" "$address") == *job_builder.rs:[1-9]* ]]
    cc -I"$1/../include" "$work/project/mailbox.c" "$1/.debug/libcorepost.a" -o "$work/program" \
        -pthread -ldl -lm
    address=$(nm "$work/program" | awk '$3 == "corepost_mailbox_new" { print $1 }')
    [[ $(addr2line --inlines -e "$work/program" "$address") == *ffi/src/*.rs:[1-9]* ]]
}

# From the tarball, with no Rust to be found.
find_package() (
    quietly make dist
    mkdir "$work/unpacked"
    tar -C "$work/unpacked" --strip-components=1 -xf \
        "build/corepost-$(packaging/version.sh)-$(cc -dumpmachine).tar.gz"
    has_line_tables "$work/unpacked/lib"
    PATH=/usr/bin:/bin
    with_cmake found-gcc shared "${compilers[0]}" -DCMAKE_PREFIX_PATH="$work/unpacked"
    with_cmake found-clang static "${compilers[1]}" -DCMAKE_PREFIX_PATH="$work/unpacked"
)

# The one build from nothing. The second compiler reuses its clone and cargo's work. The other ways
# all run the optimised library, so this one saves the minutes that it takes to make another.
fetch_content() {
    local -x CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_DEBUG=false
    local url=-DGIT_URL=file://$work/repository fetched=$work/fetched-gcc/_deps
    with_cmake fetched-gcc static "${compilers[0]}" "$url"
    with_cmake fetched-clang shared "${compilers[1]}" "$url" \
        -DFETCHCONTENT_SOURCE_DIR_COREPOST="$fetched/corepost-src" \
        -DCOREPOST_CARGO_TARGET_DIR="$fetched/corepost-build/cargo"
}

add_subdirectory() {
    local options=(-DCHECKOUT="$checkout" -DCOREPOST_CARGO_TARGET_DIR="$checkout/target")
    with_cmake added-gcc shared "${compilers[0]}" "${options[@]}" -DCOREPOST_INSTALL=ON
    with_cmake added-clang static "${compilers[1]}" "${options[@]}" -G Ninja
    quietly cmake --install "$work/added-gcc" --prefix "$work/with space"
    with_cmake reinstalled static "${compilers[0]}" -DCMAKE_PREFIX_PATH="$work/with space"
}

# with_cargo NAME ARGUMENT..., where the arguments tell `cargo add` where corepost is.
with_cargo() (
    quietly cargo new --vcs none "$work/$1"
    cd "$work/$1"
    cp "$checkout/examples/mailbox.rs" src/main.rs
    quietly cargo add corepost "${@:2}"
    quietly cargo build --target-dir "$work/target"
    expect static "$work/target/debug/$1" 2002000
)

cargo_dependency() {
    with_cargo from-git --git "file://$work/repository"
    quietly cargo package --locked --no-verify --package corepost \
        --manifest-path "$work/repository/Cargo.toml" --target-dir "$work/target"
    tar -C "$work" -xf "$work"/target/package/corepost-*.crate
    with_cargo from-package --path "$work/corepost-$(packaging/version.sh)"
}

(($#)) || set -- pkg_config find_package fetch_content add_subdirectory cargo_dependency
for way; do
    SECONDS=0
    "$way"
    echo "consumers: $way works (${SECONDS}s)"
done
