#!/usr/bin/env bash
# A host that is built with ThreadSanitizer gets no false reports, and still gets its true ones.
#
# Usage: thread-sanitizer.sh LIBRARY_DIR
set -euo pipefail
cd "$(dirname "$0")/../.."

libraries=$(realpath "$1")
output=$libraries/tests/thread-sanitizer
mkdir -p "$output"

# build COMPILER ARGUMENT...
build() {
    "$1" -std=c11 -D_GNU_SOURCE -g1 -fsanitize=thread -pthread -Iinclude "${@:2}" -ldl -lm
}

check_tests() {
    build "$1" -DCRATE_VERSION="\"$(packaging/version.sh)\"" tests/c/*.c "${@:2}" -o "$output/tests"
    "$output/tests"
}

check_races() {
    local race report
    build "$1" tests/host/races.c "${@:2}" -o "$output/races"
    "$output/races" none
    for race in write-after-post read-without-flush two-producers; do
        if report=$("$output/races" "$race" 2>&1) || [[ $report != *"data race"*"global 'racy'"* ]]; then
            echo "$*: the race $race was not reported: $report" >&2
            exit 1
        fi
    done
}

static=("$libraries/libcorepost.a")
shared=(-L"$libraries" -lcorepost "-Wl,-rpath,$libraries")
check_races gcc "${static[@]}"
check_races gcc "${static[@]}" -static-libtsan
check_races gcc "${shared[@]}" -static-libtsan
check_races clang "${shared[@]}"
check_tests gcc "${static[@]}"
check_tests clang "${shared[@]}"
