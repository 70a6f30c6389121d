#!/usr/bin/env bash
# Builds cargo-semver-checks into the user's cache, once, and prints the directory that holds it.
set -euo pipefail

version=0.51.0
home=${XDG_CACHE_HOME:-$HOME/.cache}/corepost/cargo-semver-checks-$version
if [[ ! -x $home/bin/cargo-semver-checks ]]; then
    # Optimising it would take far longer than it ever runs, and its own profile asks for that.
    CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
        cargo install --quiet --locked --debug --config 'profile.dev.package."*".opt-level=0' \
        --root "$home" "cargo-semver-checks@$version" >&2
fi
echo "$home/bin"
