#!/usr/bin/env bash
# The headers compile for Windows, and need nothing that MSVC lacks.
set -euo pipefail
cd "$(dirname "$0")/../.."

mingw=x86_64-w64-mingw32
options=(-Wall -Wextra -Wpedantic -Werror -O2 -mprfchw -fsyntax-only -Iinclude)

$mingw-gcc -std=c11 "${options[@]}" examples/mailbox.c
$mingw-gcc -std=c11 "${options[@]}" -include tests/windows/as_msvc.h examples/mailbox.c
$mingw-g++ -std=c++17 "${options[@]}" examples/mailbox.cpp
$mingw-g++ -std=c++20 "${options[@]}" tests/windows/after_windows_h.cpp

# The extensions of gcc that are left in the headers, for a compiler that defines these macros.
extensions() {
    sed '/^#include/d' include/corepost.h include/corepost/*.hpp |
        cpp -x c++ -undef -nostdinc -dD -P -w "$@" |
        grep -E '__(attribute|builtin|atomic|sync_|asm|int128|typeof|extension|restrict_|PRETTY)|gnu::|pragma GCC'
}
extensions -D__GNUC__=12 >/dev/null
if extensions -D_WIN32 -D_MSC_VER=1930 -D_M_X64; then
    echo "MSVC cannot read those lines of the headers" >&2
    exit 1
fi
