#!/usr/bin/env bash
# Installs Apache Flink into a cache, unless it is there already, and prints its home directory.
# Needs pip. The cache is $FLINK_CACHE, by default ~/.cache/corepost-flink.
set -euo pipefail

version=2.3.0
cache=${FLINK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/corepost-flink}
mkdir -p "$cache"
package=$(cd "$cache" && pwd)/flink-$version

# One installer at a time, and a half-made copy never has the final name.
exec 9>"$cache/install.lock"
flock 9
if [[ ! -f $package/pyflink/lib/flink-dist-$version.jar ]]; then
  echo "Installing Flink $version into $package" >&2
  rm -rf "$package" "$package.part"
  python3 -m pip install --quiet --no-deps --target "$package.part" \
    "apache-flink-libraries==$version" >&2
  mv "$package.part" "$package"
fi
echo "$package/pyflink"
