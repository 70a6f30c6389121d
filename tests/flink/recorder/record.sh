#!/usr/bin/env bash
# Records what Apache Flink does, as FAMILY.trace files (default: every family).
# Needs JDK 17 and pip.
set -euo pipefail

if (($# < 2)); then
  echo "usage: record.sh SEED OUTDIR [FAMILY...]" >&2
  exit 2
fi
here=$(dirname "${BASH_SOURCE[0]}")
flink=$("$here/../../../integrations/flink/install.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

javac -encoding UTF-8 -proc:none -nowarn -cp "$flink/lib/*" -d "$work" "$here"/*.java
java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dlog4j2.level=OFF -Djava.io.tmpdir="$work" \
  --add-opens java.base/java.lang=ALL-UNNAMED --add-opens java.base/java.util=ALL-UNNAMED \
  -cp "$work:$flink/lib/*" Traces "$@"
