#!/usr/bin/env bash
# Checks the example's database with SQLite's own shell. Usage: sqlite_writer.sh BUILD_DIR
set -euo pipefail
writer=$1/sqlite_writer
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

expect() { [ "$1" = "$2" ] || { echo "sqlite_writer: expected '$2', got '$1'" >&2; exit 1; }; }
# answers DATABASE QUERY ANSWER
answers() {
    local answer
    answer=$(sqlite3 "$work/$1.db" "$2")
    expect "$answer" "$3"
}

for rows in 0 3 40001; do
    timeout 120 "$writer" "$work/$rows.db" $rows >"$work/out"
    { read -r reads _ && read -r written _ _ commits _; } <"$work/out"
    expect "$written $((reads > 0))" "$rows 1"
    answers $rows 'SELECT count(*), count(DISTINCT number) FROM events' "$rows|$rows"
done
# The rows of each writer are in order, and commits were shared.
answers 40001 'SELECT count(*) FROM (SELECT number - lag(number) OVER
    (PARTITION BY writer ORDER BY rowid) AS step FROM events) WHERE step != 4' 0
expect "$((commits < 40001 / 2))" 1

# Each of these fails with its cause, and none hangs.
fails_with() {
    local text=$1 status=0
    shift
    timeout 120 "$@" >"$work/out" 2>&1 || status=$?
    grep -q "$text" "$work/out" || { cat "$work/out" >&2; exit 1; }
    expect "$((status == 1 || status == 2))" 1
}
fails_with usage "$writer" "$work/a.db" 12x
fails_with 'unable to open' "$writer" "$work/absent/a.db" 1
sqlite3 "$work/strict.db" 'CREATE TABLE events (writer, number CHECK (number < 5000))'
fails_with 'CHECK constraint' "$writer" "$work/strict.db" 10000
