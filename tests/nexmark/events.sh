#!/usr/bin/env bash
# Prints NEXMark events as JSON lines, after building the generator if need be.
#   events.sh COUNT [--offset N] [--rate N] [--disorder MS] [--seed N]
set -euo pipefail

exec "${CARGO:-cargo}" run --quiet --locked --manifest-path "$(dirname "$0")/events/Cargo.toml" -- "$@"
