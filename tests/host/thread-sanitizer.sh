#!/usr/bin/env bash
# A host that is built with ThreadSanitizer gets no false reports, and still gets its true ones.
#
# Usage: thread-sanitizer.sh LIBRARY_DIR
set -euo pipefail
cd "$(dirname "$0")/../.."

libraries=$(realpath "$1")
output=$libraries/tests/thread-sanitizer
mkdir -p "$output"

check() {
    local compiler=$1 race report
    shift
    local build=("$compiler" -std=c11 -D_GNU_SOURCE -g1 -fsanitize=thread -pthread -Iinclude)

    "${build[@]}" -DCRATE_VERSION="\"$(packaging/version.sh)\"" tests/c/*.c "$@" -o "$output/tests"
    "$output/tests"

    "${build[@]}" tests/host/races.c "$@" -o "$output/races"
    "$output/races" none
    for race in write-after-post read-without-flush two-producers; do
        report=$("$output/races" "$race" 2>&1 || true)
        if [[ $report != *"data race"*"global 'racy'"* ]]; then
            echo "$compiler: the race $race was not reported: $report" >&2
            exit 1
        fi
    done
}

check gcc "$libraries/libcorepost.a" -ldl -lm
check clang -L"$libraries" -lcorepost -Wl,-rpath,"$libraries" -lm
