#!/usr/bin/env python3
"""Runs examples/kafka against librdkafka's mock cluster: exact_rows.py PROGRAM CLUSTER.

Neither uses a transaction, as the mock shows aborted records to every reader.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PROGRAM, CLUSTER = sys.argv[1:]
PATIENCE = 120
SECONDS = 120
# The sales in each second of each partition, so that reading them at one pace would skew their times.
DENSITIES = (300, 40, 5, 1, 60)
OUTPUTS = 2

Process = subprocess.Popen[str]
Sale = tuple[int, int, int]
Message = tuple[str, str]


class Cluster:
    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout
        self.commands, self.answers = process.stdin, process.stdout
        self.brokers = self.answers.readline().strip()
        self.seen: dict[tuple[str, int], list[Message]] = defaultdict(list)

    def ask(self, *commands: str) -> list[str]:
        print(*commands, sep="\n", file=self.commands, flush=True)
        lines = []
        while (line := self.answers.readline()) != "end\n":
            assert line, "the cluster has ended"
            lines.append(line[:-1])
        return lines

    def put(self, topic: str, partition: int, messages: list[Message]) -> None:
        self.ask(*(f"put {topic} {partition}\t{key}\t{value}" for key, value in messages), "flush")

    def read(self, topic: str, partition: int) -> list[Message]:
        parts = (line.partition("\t") for line in self.ask(f"read {topic} {partition}"))
        self.seen[topic, partition] += [(key, value) for key, _, value in parts]
        return self.seen[topic, partition]

    def rows(self, topic: str) -> list[str]:
        return sorted(row for partition in range(OUTPUTS) for _, row in self.read(topic, partition))

    @contextmanager
    def job(self, source: str, target: str, parallelism: int, directory: Path) -> Iterator[Process]:
        """Kills the job at the end of the block."""
        command = [PROGRAM, self.brokers, source, target, str(parallelism), str(directory)]
        with subprocess.Popen(command, text=True, stderr=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()


def wait_until(job: Process, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert job.poll() is None, job.communicate()[1]
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def await_checkpoints(job: Process, directory: Path, more: int) -> None:
    def newest() -> int:
        return max((int(it.name.split("-")[1]) for it in directory.glob("checkpoint-*")), default=0)

    goal = newest() + more
    wait_until(job, lambda: newest() >= goal)


def draw(chance: random.Random, density: int) -> list[Sale]:
    """A partition's sales, up to 999 ms out of order. The last is far enough on to close every window."""
    times = sorted(chance.randrange(1000, SECONDS * 1000) for _ in range(density * SECONDS))
    sales = [(chance.randrange(20), it - chance.randrange(1000), chance.randrange(1, 99)) for it in times]
    return [*sales, (0, (SECONDS + 5) * 1000, 0)]


def right_rows(partitions: list[list[Sale]]) -> list[str]:
    sums = Counter[tuple[int, int]]()
    for shop, at, amount in (sale for sales in partitions for sale in sales[:-1]):
        sums[shop, at - at % 1000] += amount
    return sorted(f"{shop} {start} {total}" for (shop, start), total in sums.items())


def check_rest(cluster: Cluster, target: str, parallelism: int, directory: Path, right: list[str]) -> None:
    with cluster.job("sales", target, parallelism, directory) as job:
        await_checkpoints(job, directory, 1)
        wait_until(job, lambda: len(cluster.rows(target)) >= len(right))
        await_checkpoints(job, directory, 3)
    rows, expected = Counter(cluster.rows(target)), Counter(right)
    assert rows == expected, (list(expected - rows)[:5], list(rows - expected)[:5])


def check_kills(cluster: Cluster, home: Path, partitions: list[list[Sale]], chance: random.Random) -> None:
    """Each partition comes at a pace of its own, while the job is killed and rescaled."""
    parallelisms, given = (2, 1, 6, 3, 1, 4), [0] * len(partitions)

    def give(share: float, lag: float) -> None:
        for index, sales in enumerate(partitions):
            end = max(given[index], round(len(sales) * (share - lag * chance.random())))
            texts = [("", " ".join(map(str, sale))) for sale in sales[given[index] : end]]
            cluster.put("sales", index, texts)
            given[index] = end

    for run, parallelism in enumerate(parallelisms):
        before = len(cluster.rows("sums"))
        with cluster.job("sales", "sums", parallelism, home / "killed") as job:
            give((run + 1) / (len(parallelisms) + 1), 0.1)
            # The newest checkpoint then holds rows that have been sent, or some of them.
            wait_until(job, lambda: len(cluster.rows("sums")) > before)
            await_checkpoints(job, home / "killed", run % 2)
    give(1, 0)
    check_rest(cluster, "sums", 2, home / "killed", right_rows(partitions))


def check_part_sent(cluster: Cluster, home: Path, right: list[str]) -> None:
    """Restores a checkpoint that holds a run's first rows, onto a topic that has only one of them."""
    first, kept = home / "first", home / "kept"
    copies: dict[str, bytes] = {}

    def has_sent() -> bool:
        is_there = bool(cluster.rows("whole"))
        for file in first.glob("checkpoint-*"):
            with suppress(FileNotFoundError):
                copies[file.name] = file.read_bytes()
        return is_there

    with cluster.job("sales", "whole", 1, first) as job:
        wait_until(job, has_sent)
    key, row = cluster.read("whole", 0)[0]
    holders = (name for name, stored in copies.items() if key.split()[0].encode() in stored)
    holder = min(holders, key=lambda name: int(name.split("-")[1]))
    kept.mkdir()
    (kept / holder).write_bytes(copies[holder])
    cluster.put("part", 0, [(key, row)])
    check_rest(cluster, "part", 3, kept, right)


def check_refusals(cluster: Cluster, home: Path) -> None:
    cluster.put("bad", 0, [("", "7 soon 3")])
    with cluster.job("bad", "sums", 1, home / "bad") as job:
        said = job.communicate(timeout=PATIENCE)[1]
        assert job.returncode == 1 and "7 soon 3" in said, said


def main(cluster: Cluster, home: Path) -> None:
    chance = random.Random(1)
    partitions = [draw(chance, density) for density in DENSITIES]
    topics = {"sales": len(partitions), "sums": OUTPUTS, "whole": OUTPUTS, "part": OUTPUTS, "bad": 1}
    cluster.ask(*(f"create {name} {count}" for name, count in topics.items()), "flush")
    check_kills(cluster, home, partitions, chance)
    check_part_sent(cluster, home, right_rows(partitions))
    check_refusals(cluster, home)
    print(f"kafka: {len(cluster.rows('sums'))} rows are exact, and none is late")


with (
    tempfile.TemporaryDirectory() as scratch,
    subprocess.Popen([CLUSTER], text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mock,
):
    main(Cluster(mock), Path(scratch))
