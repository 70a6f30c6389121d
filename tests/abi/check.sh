#!/usr/bin/env bash
# The libraries and the header still offer all that they did under this SONAME, and the checks can tell.
#
# Usage: check.sh LIBRARY_DIR
set -euo pipefail
cd "$(dirname "$0")/../.."

libraries=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "abi: $*" >&2
    exit 1
}

# Compares the globals that `nm ARGUMENTS...` lists with exports.txt.
has_the_exports() {
    diff <(sort tests/abi/exports.txt) <(nm --defined-only --extern-only -j "$@" | sort)
}

keeps_its_promises() {
    "${CC:-cc}" -std=c11 -fsyntax-only -I"$1" tests/abi/frozen.c
}

has_the_exports -D "$libraries/libcorepost.so" || fail "the shared library's exports differ"
has_the_exports "$libraries/libcorepost.a" || fail "the static library's globals differ"
keeps_its_promises include || fail "corepost.h has changed incompatibly"
tests/abi/record.py --check

dynamic=$(readelf -d "$libraries/libcorepost.so")
[[ $dynamic == *"soname: [libcorepost.so.1]"* ]] || fail "the SONAME has changed"
[[ $dynamic == *NODELETE* ]] || fail "dlclose could unload the library under its threads"

# Each of these breaks the header on purpose.
breakages=(
    's/define COREPOST_FULL 2/define COREPOST_FULL 20/'
    's/  uint64_t spin_ns;/  uint64_t inserted; &/'
    's/  uint64_t refused;/& uint64_t appended;/'
    's/  uint32_t absolute;/  float absolute;/'
    's/^typedef int32_t corepost_status/typedef int64_t corepost_status/'
    's/corepost_fail(const char \*message/&, int code/'
    '/corepost_task_cancel(const/d'
)
for breakage in "${breakages[@]}"; do
    sed "$breakage" include/corepost.h >"$scratch/corepost.h"
    "${CC:-cc}" -fsyntax-only "$scratch/corepost.h"
    if keeps_its_promises "$scratch" 2>/dev/null; then fail "it went unnoticed: $breakage"; fi
done
objcopy --localize-symbol=corepost_task_cancel "$libraries/libcorepost.a" "$scratch/less.a"
if has_the_exports "$scratch/less.a" >/dev/null; then fail "a lost export went unnoticed"; fi
