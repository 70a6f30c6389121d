#!/usr/bin/env bash
# Holds both word count examples against coreutils, and kills and resumes the parallel one.
#
# Usage: word_count.sh BUILD_DIR
set -euo pipefail
export LC_ALL=C

single=${1:?usage: word_count.sh BUILD_DIR}/word_count
parallel=$1/parallel_word_count
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "word_count.sh: $*" >&2
    exit 1
}

reference() {
    sed '1s/^\xEF\xBB\xBF//' "$1" | tr -c 'A-Za-z0-9\200-\377' '\n' | tr A-Z a-z | sed '/^$/d' |
        sort | uniq -c | sed -E 's/^ *([0-9]+) /\1\t/' | sort -s -k1,1nr
}

# Runs a command, which must print the file `expected`.
prints() {
    local expected=$1
    shift
    timeout 120 "$@" >"$work/out" 2>"$work/err" || fail "$* failed: $(cat "$work/err")"
    cmp "$work/out" "$expected" || fail "$* printed the wrong counts"
}

# Runs a command, which must fail, print nothing, and give a message that contains `text`.
refuses() {
    local text=$1 status=0
    shift
    timeout 120 "$@" >"$work/out" 2>"$work/err" || status=$?
    ((status == 1 || status == 2)) || fail "$* ended with status $status"
    [[ ! -s $work/out ]] && grep -qF -- "$text" "$work/err" || fail "$* did not say: $text"
}

repeat() { head -c "$2" /dev/zero | tr '\0' "$1"; }

test_texts() {
    local texts=$work/texts text
    mkdir "$texts"
    : >"$texts/empty"
    printf '\xEF\xBB\xBF' >"$texts/only-a-mark"
    printf '\xEF\xBB\xBFThe the\r\n\r\nTHE\0caf\xC3\x89 caf\xC3\xA9,a_b \xFF1 \xEF\xBB\xBFthe ab' >"$texts/mixed"
    { printf '\xEF\xBB\xBF' && repeat A 300000 && printf ' ' && repeat a 300000; } >"$texts/long-words"
    { repeat ' ' 65533 && printf 'cut across' && repeat . 65528 && printf 'b'; } >"$texts/piece-edges"
    seq 200000 | tr '\n' ' ' >"$texts/one-line"

    # This one is written out, so that the reference is checked too.
    printf '3\tthe\n1\ta\n1\tab\n1\tb\n1\tcaf\xC3\x89\n1\tcaf\xC3\xA9\n1\t\xEF\xBB\xBFthe\n1\t\xFF1\n' >"$work/expected"
    prints "$work/expected" "$single" "$texts/mixed"

    local core
    core=$(sed -nE 's/^Cpus_allowed_list:.*[^0-9]([0-9]+)$/\1/p' /proc/self/status)
    for text in "$texts"/*; do
        reference "$text" >"$work/expected"
        prints "$work/expected" "$single" "$text"
        prints "$work/expected" taskset -c "$core" "$single" - < <(cat "$text")
        prints "$work/expected" "$parallel" --parallelism 3 "$text"
    done
}

test_refusals() {
    refuses "$work/absent" "$single" "$work/absent"
    refuses "$work" "$single" "$work"
    refuses "$work/absent" "$parallel" "$work/absent"
    refuses "from 1 to" "$parallel" --parallelism 0 "$0"
}

# Starts a run, and kills it as soon as it has stored a checkpoint at or past a byte.
kill_at() {
    local byte=$1 line pid
    shift
    "$parallel" "$@" >/dev/null 2>"$work/pipe" &
    pid=$!
    while read -r line; do
        echo "$line" >>"$work/log"
        if [[ $line == stored* ]] && ((${line##* } >= byte)); then
            kill -KILL "$pid" 2>/dev/null || true
            break
        fi
    done <"$work/pipe"
    # A run that outlives the loop may write to the closed pipe before the signal lands.
    wait "$pid" 2>/dev/null || [[ $(kill -l $?) =~ ^(KILL|PIPE)$ ]] || fail "a run failed: $(tail -1 "$work/log")"
}

test_resuming() {
    local text=$work/large dir=$work/checkpoints size point parallelisms=(2 2 5 1)
    seq 3000 | sed 's/.*/Word& the AND\xC3\xA9 &/' >"$work/small"
    for _ in $(seq 500); do cat "$work/small"; done >"$text"
    reference "$work/small" | while IFS=$'\t' read -r count word; do
        printf '%d\t%s\n' $((500 * count)) "$word"
    done >"$work/expected"
    size=$(wc -c <"$text")
    local options=(--checkpoint-dir "$dir" --checkpoint-every 2 "$text")

    mkfifo "$work/pipe"
    for point in 0 1 2 3; do
        kill_at $((1 + point * size / 5)) --parallelism "${parallelisms[point]}" "${options[@]}"
    done
    prints "$work/expected" "$parallel" --parallelism 3 "${options[@]}"
    cat "$work/err" >>"$work/log"
    (($(grep -c '^resuming' "$work/log") == 4)) || fail "not every run resumed"
    grep '^resuming' "$work/log" | grep -qv " $size\$" || fail "no run was killed in mid-file"

    # The final checkpoint gives the same counts, and is not taken for another file's.
    prints "$work/expected" "$parallel" --parallelism 4 "${options[@]}"
    refuses "is not of" "$parallel" --checkpoint-dir "$dir" "$work/small"
    truncate -s -1 "$(printf '%s\n' "$dir"/checkpoint-* | sort -V | tail -1)"
    refuses "truncated" "$parallel" "${options[@]}"
}

# The first release's example left this directory when it had counted the file below.
test_released_directory() {
    local text=$work/old dir=$work/old-checkpoints
    printf 'one two two' >"$text"
    touch -d @1700000000 "$text"
    cp -R "$(dirname "$0")/directory-0.1.0" "$dir"
    reference "$text" >"$work/expected"
    prints "$work/expected" "$parallel" --parallelism 3 --checkpoint-dir "$dir" "$text"
    grep -q '^resuming from checkpoint 1 at byte 11$' "$work/err" || fail "it did not resume"
    prints "$work/expected" "$parallel" --checkpoint-dir "$dir" "$text"
    grep -q '^resuming from checkpoint 2 ' "$work/err" || fail "it did not move on"
}

test_texts
test_refusals
test_resuming
test_released_directory
echo "word_count.sh: passed"
