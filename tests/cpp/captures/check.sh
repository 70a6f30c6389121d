#!/usr/bin/env bash
# Each form of await.cpp must work, or be refused with the cure by a compiler that would break it.
#
# Usage: check.sh PROGRAM COMPILER ARGUMENT...
set -euo pipefail

for form in POST CALL ASK; do
    if said=$("$2" "$(dirname "$0")/await.cpp" "${@:3}" -DFORM=$form -o "$1" 2>&1); then
        "$1"
    elif ! grep -q 'error: static assertion failed: GCC before 13.*name the call first' <<<"$said"; then
        echo "$said" >&2
        exit 1
    fi
done
