#!/usr/bin/env bash
# Drives the example, on a free loopback port, with Redis's own clients. Usage: kv_server.sh BUILD_DIR
set -euo pipefail
coproc server { exec "$1/kv_server" 0; }
# shellcheck disable=SC2154 # coproc sets it.
pid=$server_PID
trap 'kill $pid 2>/dev/null || true' EXIT
read -r _ _ _ port <&"${server[0]}"

cli() { timeout 60 redis-cli -h 127.0.0.1 -p "$port" "$@"; }
# It ends a pipe, so that the status of each command counts too.
is() {
    local got
    got=$(cat)
    [ "$got" = "$1" ] || { echo "kv_server: expected '$1', got '${got:0:200}'" >&2; exit 1; }
}

cli ping | is PONG
{ timeout 60 "$1/kv_server" "$port" 2>&1 || echo "status $?"; } | grep -c 'in use\|^status 1$' | is 2
cli get absent | is ''
cli flushall | cut -c 1-3 | is ERR

# Whichever shard takes a connection, it needs the other for about half of these keys.
seq 500 | sed 's/.*/set key& value&/' | cli | sort | uniq -c | xargs | is '500 OK'
for _ in 1 2 3 4; do
    seq 500 | sed 's/.*/get key&/' | cli | is "$(seq 500 | sed 's/^/value/')"
done
cli del key7 | is 1
cli del key7 | is 0

# Commands that are sent together are answered in order, and a bad one ends only its connection.
exec {socket}<>"/dev/tcp/127.0.0.1/$port"
for n in $(seq 100 299); do printf '*2\r\n$3\r\nGET\r\n$6\r\nkey%d\r\n' "$n"; done >&$socket
printf 'nonsense\r\n' >&$socket
timeout 60 grep -o 'value[0-9]*\|ERR' <&$socket | xargs | is "$(seq -f value%g 100 299 | xargs) ERR"

# A list's length is refused before its words come.
exec {socket}<>"/dev/tcp/127.0.0.1/$port"
printf '*500000000\r\n' >&$socket
timeout 60 cut -c 1-4 <&$socket | is -ERR

# A number in a list is no word, so this is no GET. A list in a list ends the connection.
exec {socket}<>"/dev/tcp/127.0.0.1/$port"
printf '*3\r\n$3\r\nGET\r\n:1\r\n$4\r\nkey8\r\n*1\r\n*1\r\n$4\r\nPING\r\n' >&$socket
timeout 60 cut -c 1-4 <&$socket | xargs | is '-ERR -ERR'

# This is more than a socket holds, so the reply waits for the descriptor.
large() { head -c 20000000 /dev/zero | tr '\0' x; }
large | cli -x set large | is OK
cli get large | cksum | is "$({ large && echo; } | cksum)"

timeout 120 redis-benchmark -h 127.0.0.1 -p "$port" -t set,get -n 10000 -r 1000 --csv 2>/dev/null |
    grep -c '^"[SG]ET"' | is 2
cli get key:000000000042 | wc -c | is 4

kill -TERM "$pid"
wait "$pid"
