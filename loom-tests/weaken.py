#!/usr/bin/env python3
"""Weakens each ordering and fence of the library in turn, and expects a model to fail.

A scratch copy is built once, with every such ordering behind a switch that is set at run time. A
first run of the models shows which of them pass through which ordering. Only those are tried
against it, the quickest first.

Usage: weaken.py [TEXT]   tries only the orderings whose file name contains TEXT
"""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / "target/weaken"
# These are the kernel's part or stand in for it or for loom, or only pass on their callers' orderings.
NOT_PROTOCOLS = (
    "src/os/linux/waiting.rs", "src/os/macos/waiting.rs", "src/os/windows/waiting.rs",
    "src/os/model/waiting.rs", "src/sync/model.rs", "src/sync/observed.rs",
)
WEAKER = {
    "Acquire": ["Relaxed"],
    "Release": ["Relaxed"],
    "AcqRel": ["Acquire", "Release"],
    "SeqCst": ["AcqRel"],
}
ORDERING = re.compile(rf"\b(Ordering::)?({'|'.join(WEAKER)})\b")
SWITCH = """
pub fn weakened(number: usize, weak: Ordering, strong: Ordering) -> Ordering {
    static CHOSEN: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("WEAKEN").ok()?.parse().ok());
    static SEEN: std::sync::Mutex<std::collections::BTreeSet<usize>> =
        std::sync::Mutex::new(std::collections::BTreeSet::new());
    if CHOSEN.is_none() && SEEN.lock().unwrap().insert(number) {
        println!("passes through {number}");
    }
    if *CHOSEN == Some(number) { weak } else { strong }
}
"""


@dataclass(frozen=True)
class Weakening:
    number: int
    place: str
    change: str


@dataclass(frozen=True)
class Model:
    name: str
    seconds: float
    passes_through: set[int]


def add_switches(path: str, source: str, weakenings: list[Weakening]) -> str:
    """Puts each ordering of one file behind a switch, and adds it to `weakenings`."""
    crate = "corepost" if path.startswith("ffi/") else "crate"
    lines = source.split("\n")
    for index, line in enumerate(lines):
        if line.lstrip().startswith("//"):
            continue

        def switch(found: re.Match[str]) -> str:
            place, expression = f"{path}:{index + 1}", found[0]
            if not found[1]:
                sys.exit(f"{place}: write Ordering::{found[2]}, so that it can be weakened")
            for weak in WEAKER[found[2]]:
                number = len(weakenings)
                weakenings.append(Weakening(number, place, f"{found[2]} to {weak}"))
                expression = f"{crate}::model::weakened({number}, Ordering::{weak}, {expression})"
            return expression

        lines[index] = ORDERING.sub(switch, line)
    return "\n".join(lines)


def copy_sources() -> list[Weakening]:
    weakenings: list[Weakening] = []
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for path in sorted(subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()):
        content = (ROOT / path).read_bytes()
        if path == "src/sync/model.rs":
            content += SWITCH.encode()
        elif path.startswith(("src/", "ffi/src/")) and path not in NOT_PROTOCOLS:
            content = add_switches(path, content.decode(), weakenings).encode()
        (SCRATCH / path).parent.mkdir(parents=True, exist_ok=True)
        (SCRATCH / path).write_bytes(content)
    return weakenings


def build() -> str:
    """Returns the path of the models' executable."""
    command = "cargo test --locked -p corepost-loom-tests --profile loom --test models --no-run"
    flags = {"RUSTFLAGS": "--cfg corepost_loom", "CARGO_TARGET_DIR": str(SCRATCH / "target")}
    messages = subprocess.check_output(
        [*command.split(), "--message-format=json-render-diagnostics"],
        cwd=SCRATCH,
        env=os.environ | flags,
    )
    paths = (json.loads(line).get("executable") for line in messages.splitlines())
    return str(next(path for path in paths if path))


def run(executable: str, model: str, weaken: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [executable, "--exact", model, "--nocapture"],
        env=os.environ | {"WEAKEN": weaken, "RUST_BACKTRACE": "0"},
        capture_output=True,
        text=True,
    )


def survey(executable: str, name: str) -> Model:
    start = time.monotonic()
    result = run(executable, name)
    if result.returncode != 0:
        sys.exit(f"{name} fails with nothing weakened:\n{result.stderr}")
    numbers = re.findall(r"passes through (\d+)", result.stdout)
    return Model(name, time.monotonic() - start, set(map(int, numbers)))


def is_caught(executable: str, models: list[Model], weakening: Weakening) -> bool:
    suspects = [model for model in models if weakening.number in model.passes_through]
    verdict = f"SURVIVED {len(suspects)} models"
    for model in sorted(suspects, key=lambda model: model.seconds):
        if "panicked at" in run(executable, model.name, str(weakening.number)).stderr:
            verdict = f"caught by {model.name}"
            break
    print(f"{weakening.place:<36} {weakening.change:<19} {verdict}", flush=True)
    return verdict.startswith("caught")


def main() -> None:
    text = sys.argv[1] if len(sys.argv) > 1 else ""
    weakenings = [weakening for weakening in copy_sources() if text in weakening.place]
    executable = build()
    listing = subprocess.check_output([executable, "--list", "--skip", "harness::"], text=True)
    names = re.findall(r"^(\S+): test$", listing, re.MULTILINE)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        models = list(pool.map(lambda name: survey(executable, name), names))
        caught = sum(pool.map(lambda each: is_caught(executable, models, each), weakenings))
    print(f"{len(weakenings)} weakened, {len(weakenings) - caught} survived")


if __name__ == "__main__":
    main()
