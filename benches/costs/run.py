#!/usr/bin/env python3
"""Counts the instructions of one operation of each case, and fails if any is over its budget.

`make costs` builds the programs and runs this. benches/README.md describes the measure.
"""

import argparse
import csv
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUDGETS = Path(__file__).with_name("budgets.tsv")
MARGIN_PERCENT = 5
TIMED_OPERATIONS = 1 << 23

Row = dict[str, str]


def command(programs: Path, case: str, operations: int) -> list[str]:
    program = {"rust": "rust-costs", "hand": "by-hand"}.get(case.split("-")[0], "costs")
    return [str(programs / program), case, str(operations)]


def instructions(programs: Path, case: str, operations: int) -> int:
    start = "--toggle-collect=counted" if case.startswith("rust-") else "--collect-atstart=no"
    callgrind = [shutil.which("valgrind") or "valgrind", "--tool=callgrind", start, f"--callgrind-out-file=at/{case}.out"]
    # Hash tables take their seeds from the stack's address, which follows the lengths of the paths and the environment.
    settings = {"LD_PRELOAD": "at/slow_clock.so"} | {name: text for name, text in os.environ.items() if name == "SHOPS"}
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory, "at").symlink_to(programs.resolve())
        counted = [*callgrind, *command(Path("at"), case, operations)]
        done = subprocess.run(counted, capture_output=True, text=True, env=settings, cwd=directory)
    collected = re.search(r"Collected : (\d+)", done.stderr)
    if done.returncode or not collected:
        sys.exit(f"{case} failed:\n{done.stderr}")
    count = round(int(collected[1]) / operations)
    if not count:
        sys.exit(f"{case} failed: callgrind counted none of its work")
    return count


def count_all(programs: Path, rows: list[Row], operations: int | None, sets_budgets: bool) -> list[str]:
    """Returns the cases that are over their budgets."""
    over = []
    print(f"{'case':22}{'count':>7}{'budget':>8}{'target':>8}")
    for row in rows:
        count = instructions(programs, row["case"], operations or int(row["operations"]))
        if sets_budgets:
            with_margin = math.ceil(count * (100 + MARGIN_PERCENT) / 100)
            row["budget"] = str(max(int(row["target"] or 0), with_margin))
        verdict = ""
        if count > int(row["budget"]):
            verdict = "over budget"
            over.append(row["case"])
        elif row["target"] and count > int(row["target"]):
            verdict = "misses its target"
        print(f"{row['case']:22}{count:7}{row['budget']:>8}{row['target']:>8}  {verdict}".rstrip(), flush=True)
    return over


def time_all(programs: Path, rows: list[Row], operations: int) -> None:
    by_hand = subprocess.check_output([programs / "by-hand"], text=True).split()
    pairs = [(row["case"], "hand-" + row["case"].split("-", 1)[1]) for row in rows]
    pairs = [pair for pair in pairs if pair[1] in by_hand]
    if not pairs:
        sys.exit("none of these cases has a form by hand")
    for pair in pairs:
        commands = [command(programs, case, operations) for case in pair]
        rounds = [[float(subprocess.check_output(it)) for it in commands] for _ in range(3)]
        own, hand = sorted(rounds, key=lambda times: times[0] / times[1])[1]
        print(f"{pair[0]:22}{own:8.1f} ns  by hand {hand:6.1f}  ratio {own / hand:.1f}", flush=True)


def write_budgets(rows: list[Row]) -> None:
    with BUDGETS.open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the directory of the programs, and of their profiles")
    parser.add_argument("texts", nargs="*", default=[""], help="run the cases whose names contain one of these")
    parser.add_argument("--operations", type=int, help="a multiple of 512, in place of each case's own number")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--time", action="store_true", help="time the cases beside the same work by hand")
    mode.add_argument("--set-budgets", action="store_true", help="to the count plus 5%%, or the target if larger")
    options = parser.parse_intermixed_args()

    with BUDGETS.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t", restval=""))
    for text in options.texts:
        if not any(text in row["case"] for row in rows):
            parser.error(f"no case has '{text}' in its name")
    chosen = [row for row in rows if any(text in row["case"] for text in options.texts)]

    if options.time:
        time_all(options.programs, chosen, options.operations or TIMED_OPERATIONS)
    elif over := count_all(options.programs, chosen, options.operations, options.set_budgets):
        sys.exit(f"{len(over)} of {len(chosen)} over budget: {' '.join(over)}")
    elif options.set_budgets:
        write_budgets(rows)


if __name__ == "__main__":
    main()
