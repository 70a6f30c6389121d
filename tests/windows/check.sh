#!/usr/bin/env bash
# Builds corepost with mingw, unoptimised, and runs its tests under Wine. It needs Debian's wine64,
# g++-mingw-w64-x86-64-posix, cmake, ninja-build and doctest-dev.
#
# Usage: check.sh [PART...], where a part is one of the functions that are listed at the end.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$PWD/build/windows
mingw=x86_64-w64-mingw32
wine=${WINE:-/usr/lib/wine/wine64}
bin=$(tests/windows/rust.sh)
export PATH=$bin:$PATH CARGO_PROFILE_DEV_DEBUG=false
# Wine's folder has a link to the root, which cargo would follow anywhere but in its own folder.
export WINEPREFIX=$PWD/target/windows/wine WINEDEBUG=-all WINEPATH="$work;$work/installed/bin"
# Wine is to fetch no .NET or browser, and to write no menus.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='

mkdir -p "$work" "$WINEPREFIX"
# Left to itself the server ends between two programs, and fails one that starts just then.
"${wine%/*}/wineserver" --persistent
trap '"${wine%/*}/wineserver" --kill' EXIT
# This starts Wine's services, which would otherwise keep the first test's output open for ever.
"$wine" wineboot
$mingw-gcc -shared tests/windows/random.c -o "$work/bcryptprimitives.dll"

rust() {
    CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=$wine cargo test --locked --quiet --no-fail-fast \
        --package corepost --features serde,prometheus --lib --tests \
        --target x86_64-pc-windows-gnu --target-dir target/windows
}

# with_cmake NAME SOURCE_DIR [OPTION...]
with_cmake() {
    cmake -B "$work/$1" -S "${@:2}" -G Ninja --log-level=WARNING --no-warn-unused-cli \
        -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_CROSSCOMPILING_EMULATOR="$wine" \
        -DCMAKE_C_COMPILER=$mingw-gcc -DCMAKE_CXX_COMPILER=$mingw-g++ \
        -DCMAKE_EXE_LINKER_FLAGS=-static -DCMAKE_PREFIX_PATH="$work/installed"
    cmake --build "$work/$1" --parallel 2
}

libraries() {
    with_cmake libraries . -DCMAKE_BUILD_TYPE=Debug -DCOREPOST_CARGO="$bin/cargo" \
        -DCOREPOST_CARGO_TARGET_DIR="$PWD/target/windows"
    cmake --install "$work/libraries" --prefix "$work/installed"
}

c_and_cpp() {
    with_cmake examples tests/test_package -DBUILD_SHARED_LIBS=ON
    with_cmake tests tests/windows
    for project in examples tests; do
        ctest --test-dir "$work/$project" --output-on-failure --no-tests=error
    done
}

(($#)) || set -- rust libraries c_and_cpp
for part; do "$part"; done
