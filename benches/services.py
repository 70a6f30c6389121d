#!/usr/bin/env python3
"""Measures the key-value example beside redis-server, with redis-benchmark, in interleaved rounds.

Usage: services.py KV_SERVER [ROUNDS]
"""

import csv
import random
import socket
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

HOST = "127.0.0.1"
# Commands in each write, and in each turn.
LOADS = [(1, 30_000), (16, 200_000)]


@contextmanager
def serving(command: list[str], ready: str) -> Iterator[int]:
    """Runs a server on a free port, which goes at the end of its command."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port: int = probe.getsockname()[1]
    with subprocess.Popen([*command, str(port)], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any(ready in line for line in server.stdout or []):
                sys.exit(f"{command[0]} did not start")
            yield port
        finally:
            server.terminate()


def rates(port: int, pipeline: int, requests: int) -> dict[str, float]:
    options = f"-h {HOST} -p {port} -t set,get -r 100000 -P {pipeline} -n {requests} --csv"
    output = subprocess.run(["redis-benchmark", *options.split()], capture_output=True, text=True)
    output.check_returncode()
    return {row["test"]: float(row["rps"]) for row in csv.DictReader(output.stdout.splitlines())}


def main(example: str, rounds: str = "7") -> None:
    redis = ["redis-server", "--save", "", "--appendonly", "no", "--bind", HOST, "--port"]
    figures: dict[tuple[str, int], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with serving([example], "listening") as own, serving(redis, "Ready to accept") as rival:
        for _ in range(int(rounds)):
            for pipeline, requests in LOADS:
                for port in random.sample([own, rival], 2):
                    for command, rate in rates(port, pipeline, requests).items():
                        figures[command, pipeline][port].append(rate)
    print("| Command | Pipeline | kv_server, k/s | redis-server, k/s | Ratio (range) |")
    print("| --- | ---: | ---: | ---: | --- |")
    for (command, pipeline), by_port in figures.items():
        ratios = [ours / theirs for ours, theirs in zip(by_port[own], by_port[rival])]
        ours, theirs = (statistics.median(by_port[port]) / 1000 for port in (own, rival))
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {command} | {pipeline} | {ours:.0f} | {theirs:.0f} | {spread} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
