#!/usr/bin/env python3
"""Checks the program of examples/nexmark against expected.py: compare_rows.py PROGRAM [EVENTS]."""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from expected import QUERIES, load

PROGRAM = sys.argv[1]
EVENTS = int(sys.argv[2]) if len(sys.argv) > 2 else 30_000
PATIENCE = 120
Process = subprocess.Popen[bytes]


class Input:
    """A file of events, with the right rows for each query."""

    def __init__(self, path: Path, lines: list[str]) -> None:
        self.path, self.lines, self.database = path, lines, load(lines)
        path.write_text("".join(lines), encoding="utf-8")

    def rows(self, query: str) -> list[str]:
        return sorted("\t".join(map(str, row)) for row in self.database.execute(QUERIES[query]))


class Job:
    """One query over some files, through any number of runs."""

    numbers = count()

    def __init__(self, query: str, *files: Path) -> None:
        self.query, self.files = query, files
        self.home = files[0].parent / f"job-{next(self.numbers)}"
        self.checkpoints = ["--checkpoint-dir", str(self.home / "checkpoints")]

    def start(self, *flags: str) -> Process:
        command = [PROGRAM, "--query", self.query, "--output", str(self.home / "rows"), *flags]
        return subprocess.Popen([*command, *map(str, self.files)], stderr=subprocess.PIPE)

    def start_slowly(self, parallelism: int, *flags: str) -> Process:
        pace = ["--checkpoint-every", "15", "--events-per-second", str(EVENTS)]
        return self.start(*self.checkpoints, *pace, "--parallelism", str(parallelism), *flags)

    def rows(self) -> list[str]:
        files = self.home.glob("rows/*.tsv")
        return sorted(row for file in files for row in file.read_text("utf-8").split("\n")[:-1])

    def await_checkpoints(self, process: Process, more: int) -> None:
        seen = set(self.home.glob("checkpoints/[!.]*"))
        goal = len(seen) + more

        def are_stored() -> bool:
            seen.update(self.home.glob("checkpoints/[!.]*"))
            return len(seen) >= goal or process.poll() is not None

        wait_until(are_stored)


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.001)


def ends(process: Process, code: int = 0, message: str = "") -> None:
    said = process.communicate(timeout=PATIENCE)[1].decode()
    assert process.returncode == code and message in said, (process.args, process.returncode, said)


def generate(path: Path, *flags: str) -> Input:
    command = [str(Path(__file__).with_name("events.sh")), str(EVENTS), *flags]
    return Input(path, subprocess.check_output(command, text=True).splitlines(keepends=True))


def check_unbroken(query: str, events: Input, parallelism: int) -> None:
    job = Job(query, events.path)
    ends(job.start("--parallelism", str(parallelism)))
    assert job.rows() == events.rows(query) != [], (query, events.path)


def check_kills(query: str, events: Input, chance: random.Random, *files: Path) -> None:
    job = Job(query, *files)
    for parallelism in chance.sample(range(1, 5), 3):
        process = job.start_slowly(parallelism)
        job.await_checkpoints(process, chance.randint(2, 14))
        process.kill()
        process.communicate()
    # The second run finds the job finished.
    for parallelism in (2, 1):
        ends(job.start(*job.checkpoints, "--parallelism", str(parallelism)))
        assert job.rows() == events.rows(query), query
        assert not list(job.home.glob("rows/*.tsv-pending"))


def check_several_files(home: Path, events: Input, chance: random.Random) -> None:
    """Files of very different lengths, so that reading them at one pace would skew their times."""
    files = [home / f"part-{number}" for number in range(5)]
    owners = chance.choices(files, (60, 1, 0, 30, 9), k=len(events.lines))
    for file in files:
        file.write_text("".join(line for line, owner in zip(events.lines, owners) if owner == file), "utf-8")
    for query in ("q4", "q5", "q11"):
        check_kills(query, events, chance, *files)

    job, metrics = Job("q7", *files), home / "several.prom"
    ends(job.start("--parallelism", "2", "--metrics-file", str(metrics)))
    assert job.rows() == events.rows("q7")
    assert all(total(metrics, "operator_records_in_total", f'task="read/{it}"') > 0 for it in range(2))


def check_suspend(events: Input) -> None:
    job = Job("q11", events.path)
    for parallelism in (3, 1):
        process = job.start_slowly(parallelism)
        job.await_checkpoints(process, 6)
        process.terminate()
        ends(process)
        assert not list(job.home.glob("rows/*.tsv-pending"))
    ends(job.start(*job.checkpoints, "--parallelism", "2"))
    assert job.rows() == events.rows("q11")


def total(metrics: Path, name: str, label: str = "") -> float:
    lines = metrics.read_text().splitlines() if metrics.exists() else []
    chosen = (line for line in lines if line.startswith(f"corepost_{name}") and label in line)
    return sum(float(line.split()[-1]) for line in chosen)


def check_metrics(home: Path, events: Input) -> None:
    path, job = home / "metrics.prom", Job("q11", events.path)

    def lint() -> None:
        subprocess.run(["promtool", "check", "metrics"], input=path.read_bytes(), check=True)

    # At this pace the job is still running when the file has moved on.
    flags = ["--metrics-file", str(path), "--parallelism", "2", *job.checkpoints]
    process = job.start(*flags, "--checkpoint-every", "15", "--events-per-second", "100")
    try:
        wait_until(lambda: total(path, "checkpoints_confirmed_total") > 1 or process.poll() is not None)
        lint()
        assert process.poll() is None and total(path, "checkpoint_size_bytes") > 0
    finally:
        process.terminate()
    ends(process)

    job = Job("q11", events.path)
    ends(job.start("--metrics-file", str(path)))
    lint()
    assert total(path, "operator_records_in_total", 'operator="rows"') == len(job.rows()) > 0
    assert list(home.glob("metrics*")) == [path]

    job = Job("q11", events.path)
    ends(job.start("--metrics-file", str(home / "absent" / "m")), 1, "absent/m: No such file")
    ends(job.start("--metrics-file", str(home)), 1, "not a regular file")
    assert not job.home.exists()


def check_files(home: Path, clean: Input) -> None:
    def reordered(line: str) -> str:
        return json.dumps({kind: dict(reversed(it.items())) for kind, it in json.loads(line).items()})

    untidy = home / "untidy"
    untidy.write_bytes(("\ufeff" + "\r\n \r\n\n".join(map(reordered, clean.lines))).encode())
    job = Job("q3", untidy)
    ends(job.start(*job.checkpoints))
    assert job.rows() == clean.rows("q3")
    ends(job.start(), 1, "holds rows of another run")
    job.query = "q2"
    ends(job.start(*job.checkpoints), 1, "events for q3")

    for bad in ("{", "[]", '{"Sale":{}}', '{"Bid":{"auction":"1"}}'):
        (home / "bad").write_text(f"{clean.lines[0]}\n{bad}\n")
        ends(Job("q5", home / "bad").start(), 1, "line 3: ")
    for encoding in ("utf-16", "utf-16-le", "latin-1"):
        (home / "bad").write_text('{"Person":{"name":"Zo\u00eb"}}\n', encoding)
        ends(Job("q5", home / "bad").start(), 1, "expected UTF-8 with one JSON object on each line")
    ends(Job("q5", home / "absent").start(), 1, "No such file")
    ends(Job("q6", clean.path).start(), 1, "the queries are")
    ends(Job("q5", clean.path).start("--parallelism", "0"), 2, "from 1 to 128")


def check_edges(home: Path) -> None:
    """Ties for the highest price, and bids that are exactly one gap apart, or one more."""
    times = (0, 5, 10_005, 20_006, 20_007)
    bids = [{"Bid": {"auction": it, "bidder": 1, "price": 9, "date_time": it}} for it in times]
    events = Input(home / "edges", [json.dumps(bid) + "\n" for bid in bids])
    for query in ("q5", "q7", "q11"):
        check_unbroken(query, events, 2)


def check_late(home: Path) -> None:
    """The watermark is 96,000 after the first 1,000 bids. Then come three late ones, and a person."""

    def bid(time: int) -> str:
        return json.dumps({"Bid": {"auction": 123, "bidder": 1, "price": 9, "date_time": time}}) + "\n"

    person = {"Person": {"id": 1, "name": "a", "city": "b", "state": "or", "date_time": 0}}
    late = [*map(bid, (0, 95_000, 96_001, 96_002)), json.dumps(person) + "\n"]
    lines = [bid(100_000)] * 1000 + late + [bid(100_000)] * 1000
    events = Input(home / "late", lines)
    check_unbroken("q2", events, 1)
    for query in ("q4", "q5", "q7", "q11"):
        ends(Job(query, events.path).start("--parallelism", "2"), 1, ": 3 events were late")
    ends(Job("q8", events.path).start(), 1, ": 1 event was late")

    # The first run is suspended once it has read the late ones, and a later one fails again.
    job, metrics = Job("q7", events.path), home / "late.prom"
    events.path.write_text("".join(lines + [bid(100_000)] * 100_000))
    process = job.start(*job.checkpoints, "--events-per-second", "1500", "--metrics-file", str(metrics))
    wait_until(lambda: total(metrics, "operator_records_in_total", '"late events"') > 1005)
    process.terminate()
    ends(process)
    for _ in range(2):
        ends(job.start(*job.checkpoints), 1, ": 3 events were late")


def check_first_release(home: Path) -> None:
    """Its checkpoint has read the first three of these bids."""
    bids = [{"Bid": {"auction": 123, "bidder": 1, "price": it, "date_time": it}} for it in range(1, 7)]
    events = Input(home / "bids", [json.dumps(bid, separators=(",", ":")) + "\n" for bid in bids])
    job = Job("q2", events.path, events.path)
    shutil.copytree(Path(__file__).with_name("q2-0.1.0"), job.home / "checkpoints")
    ends(job.start(*job.checkpoints), 1, "give only the file it read")
    job.files = (events.path,)
    ends(job.start(*job.checkpoints))
    assert job.rows() == events.rows("q2")[3:] != []


def main(home: Path) -> None:
    busy = generate(home / "busy", "--rate", "1000", "--disorder", "3998")
    slow = generate(home / "slow", "--rate", "100", "--disorder", "2000", "--seed", "7")
    chance = random.Random(1)
    for query in QUERIES:
        check_unbroken(query, busy, 3)
        check_unbroken(query, slow, 1)
        check_kills(query, slow, chance, slow.path)
    check_several_files(home, slow, chance)
    check_suspend(slow)
    check_metrics(home, slow)
    check_files(home, busy)
    check_edges(home)
    check_late(home)
    check_first_release(home)


with tempfile.TemporaryDirectory() as directory:
    main(Path(directory))
