#!/usr/bin/env bash
# Installs the headers, the libraries that build.sh made, and the pkg-config and CMake packages.
# Nothing installed names PREFIX, so the tree can be moved.
#
# Usage: install.sh LIBRARY_DIR PREFIX [LIBDIR]
# LIBDIR is absolute or relative to PREFIX, and is lib by default. Reads DESTDIR.
set -euo pipefail

source_dir=$(cd "$(dirname "$0")/.." && pwd)
built=${1:?usage: install.sh LIBRARY_DIR PREFIX [LIBDIR]}
prefix=$(realpath -ms "${2:?the prefix is empty}")
libdir=${3:-lib}
[[ $libdir == /* ]] || libdir=$prefix/$libdir
version=$("$source_dir/packaging/version.sh")
lib_to_prefix=$(realpath -ms --relative-to="$libdir" "$prefix")
root=${DESTDIR:-}$prefix
lib=${DESTDIR:-}$libdir

# Installs packaging/NAME.in into a directory, with its placeholders filled.
configure() {
    local text
    text=$(<"$source_dir/packaging/$1.in")
    text=${text//@VERSION@/"$version"}
    text=${text//@LIB_TO_PREFIX@/"$lib_to_prefix"}
    text=${text//@SYSTEM_LIBS@/"$(<"$source_dir/packaging/system-libs.txt")"}
    install -D -m 644 /dev/stdin "$2/$1" <<<"$text"
}

install -D -m 644 -t "$root/include" "$source_dir"/include/corepost.{h,hpp}
install -D -m 644 -t "$root/include/corepost" "$source_dir"/include/corepost/*
install -D -m 644 -t "$root/share/licenses/corepost" "$source_dir"/LICENSE-*

install -D -m 644 -t "$lib" "$built/libcorepost.a"
ln -sf libcorepost.a "$lib/libcorepost-static.a"
install -m 755 -t "$lib" "$built/libcorepost.so.$version"
cp -Pf "$built/libcorepost.so" "$built/libcorepost.so.${version%%.*}" "$lib"

configure corepost.pc "$lib/pkgconfig"
configure corepost-static.pc "$lib/pkgconfig"
configure corepost-config.cmake "$lib/cmake/corepost"
configure corepost-config-version.cmake "$lib/cmake/corepost"
install -m 644 -t "$lib/cmake/corepost" "$source_dir/packaging/corepost-targets.cmake"
