#!/usr/bin/env bash
# Builds the release's C and C++ tests with its own headers, and runs them on today's shared library.
# Each must pass, except those in corrected.txt, which must fail.
#
# Usage: programs.sh RELEASE_DIR LIBRARY_DIR
set -euo pipefail

corrected=$(realpath "$(dirname "$0")/corrected.txt")
libraries=$(realpath "$2")
cd "$1"
mkdir -p programs

# build PROGRAM COMPILER ARGUMENT... The sources never change, so it is built once.
build() {
    [[ -x programs/$1 ]] ||
        "${@:2}" -D_GNU_SOURCE -pthread -Iinclude -L"$libraries" -lcorepost -lm -o "programs/$1"
}

# The version is the one thing that the old tests must expect to be new.
version=$("$(dirname "$corrected")/../../packaging/version.sh")
build c "${CC:-cc}" -std=c11 -O1 -DCRATE_VERSION="\"$version\"" tests/c/*.c
build guest "${CC:-cc}" -std=c11 -O1 tests/host/guest.c tests/c/check.c
build driver "${CC:-cc}" -std=c11 tests/c/driver/*.c
build cpp "${CXX:-c++}" -std=c++17 tests/cpp/*.cpp
export LD_LIBRARY_PATH=$libraries

passed=0 expected=0 faults=0

# run NAME COMMAND...
run() {
    local name=$1 output status=0
    output=$(timeout 120 "${@:2}" 2>&1 </dev/null) || status=$?
    if cut -d'|' -f1 "$corrected" | grep -qxF -- "$name "; then
        # Any other status is a crash or a hang, which is no correction.
        if ((status == 1)); then expected=$((expected + 1)) && return; fi
        output="it is in corrected.txt, but did not fail an assertion"
    elif ((status == 0)); then
        passed=$((passed + 1)) && return
    fi
    printf '%s (status %s):\n%s\n' "$name" "$status" "$output" >&2
    faults=$((faults + 1))
}

c_tests() {
    sed -n 's/^TEST(\([a-z_0-9]*\)).*/\1/p' "$@"
}

for name in $(c_tests tests/c/*.c); do run "$name" programs/c "$name"; done
for name in $(c_tests tests/host/guest.c); do run "$name" programs/guest "$name"; done
run "the misuse driver" programs/driver 500 0 cap

# doctest's filters treat some characters specially, so its tests are chosen by number.
names=$(programs/cpp --list-test-cases | grep -v '^\[doctest\]\|^===')
number=0
while read -r name; do
    number=$((number + 1))
    run "$name" programs/cpp --first=$number --last=$number
done <<<"$names"

echo "released programs: $passed pass, $expected assert a corrected result, $faults faults"
listed=$(grep -cv '^#' "$corrected" || true)
((faults == 0 && expected == listed))
