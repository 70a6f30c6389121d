#!/bin/sh
# Prints corepost's version, whose one source is Cargo.toml.
sed -n 's/^version = "\(.*\)".*/\1/p' "$(dirname "$0")/../Cargo.toml"
