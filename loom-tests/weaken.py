#!/usr/bin/env python3
"""Weakens each ordering and fence of the library, and expects a model to fail.

A scratch copy is built once, with every such ordering behind a switch that is set at run time. The
models take their turns, the quickest first. Each runs with all the weakenings that nothing has caught
yet: if it passes, it would pass with any one of them. If it fails, each half is tried by itself.

Verdicts are kept in RECORD, and hold until the file of the ordering or of the model changes.

Usage: weaken.py RECORD [TEXT]   tries only the orderings whose file name contains TEXT
"""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / "target/weaken"
# These are the kernel's part or stand in for it or for loom, or only pass on their callers' orderings.
NOT_PROTOCOLS = re.compile(r"src/os/\w+/.*|.*/model\.rs|src/sync/observed\.rs")
# A model that needs more seconds of CPU than one round allows waits for the next.
ROUNDS = (1, 3600)
WEAKER = {
    "Acquire": ["Relaxed"],
    "Release": ["Relaxed"],
    "AcqRel": ["Acquire", "Release"],
    "SeqCst": ["AcqRel"],
}
ORDERING = re.compile(rf"\b(Ordering::)?({'|'.join(WEAKER)})\b")
SWITCH = """
pub fn weakened(number: usize, weak: Ordering, strong: Ordering) -> Ordering {
    static CHOSEN: [std::sync::OnceLock<bool>; 1024] = [const { std::sync::OnceLock::new() }; 1024];
    let is_chosen = CHOSEN[number].get_or_init(|| {
        println!("passes through {number}");
        std::env::var("WEAKEN").is_ok_and(|all| all.split(' ').any(|it| it.parse() == Ok(number)))
    });
    match (is_chosen, weak, strong) {
        (false, ..) => strong,
        (true, Ordering::Release, Ordering::Acquire) => Ordering::Relaxed,
        _ => weak,
    }
}
"""


@dataclass(frozen=True)
class Weakening:
    number: int
    path: str
    line: int
    change: str
    key: str


@dataclass
class Findings:
    """What is known of one model. Weakenings go by their keys."""

    digest: str
    seconds: float = 0
    files_reached: list[str] | None = None
    catches: dict[str, str] = field(default_factory=dict)
    misses: list[str] = field(default_factory=list)


class OutOfTime(Exception):
    pass


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def add_switches(path: str, source: str, weakenings: list[Weakening]) -> str:
    """Puts each ordering of one file behind a switch, and adds it to `weakenings`."""
    crate = "corepost" if path.startswith("ffi/") else "crate"
    lines, version = source.split("\n"), digest(source.encode())
    for index, line in enumerate(lines):
        if line.lstrip().startswith("//"):
            continue

        def switch(found: re.Match[str]) -> str:
            place, expression = f"{path}:{index + 1}", found[0]
            if not found[1]:
                sys.exit(f"{place}: write Ordering::{found[2]}, so that it can be weakened")
            for weak in WEAKER[found[2]]:
                number, key = len(weakenings), f"{place}:{found.start()} {weak} {version}"
                weakenings.append(Weakening(number, path, index + 1, f"{found[2]} to {weak}", key))
                expression = f"{crate}::model::weakened({number}, Ordering::{weak}, {expression})"
            return expression

        lines[index] = ORDERING.sub(switch, line)
    # loom does not see these, and they refuse to be relaxed.
    return "\n".join(lines).replace("std::sync::atomic::fence(", "std::hint::black_box(")


def copy_sources() -> list[Weakening]:
    weakenings: list[Weakening] = []
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for path in sorted(subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()):
        if not (ROOT / path).is_file():
            continue
        content, copy = (ROOT / path).read_bytes(), SCRATCH / path
        if path == "src/sync/model.rs":
            content += SWITCH.encode()
        elif path.startswith(("src/", "ffi/src/")) and not NOT_PROTOCOLS.fullmatch(path):
            content = add_switches(path, content.decode(), weakenings).encode()
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    for copy in [*SCRATCH.glob("src/**/*.rs"), *SCRATCH.glob("ffi/**/*.rs")]:
        if not (ROOT / copy.relative_to(SCRATCH)).exists():
            copy.unlink()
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


class Search:
    def __init__(self, record: Path) -> None:
        self.record, self.weakenings, self.executable = record, copy_sources(), build()
        self.lock = threading.Lock()
        self.models: dict[str, Findings] = {}
        earlier = json.loads(record.read_text()) if record.exists() else {}
        listing = subprocess.check_output([self.executable, "--list", "--skip", "harness::"], text=True)
        for name, module in re.findall(r"^((\w+)::\S+): test$", listing, re.MULTILINE):
            version = digest((SCRATCH / f"loom-tests/tests/models/{module}.rs").read_bytes())
            holds = name in earlier and earlier[name]["digest"] == version
            self.models[name] = Findings(**earlier[name]) if holds else Findings(version)

    def save(self) -> None:
        self.record.parent.mkdir(parents=True, exist_ok=True)
        draft = self.record.with_suffix(".draft")
        draft.write_text(json.dumps({name: asdict(it) for name, it in self.models.items()}, indent=1))
        draft.replace(self.record)

    def catcher(self, weakening: Weakening) -> str | None:
        return next((name for name, it in self.models.items() if weakening.key in it.catches), None)

    def run(self, name: str, group: list[Weakening], seconds: int) -> tuple[str, list[Weakening]]:
        """Returns why the model failed, if it did, and the orderings that it had passed through."""
        limited = ["sh", "-c", f'ulimit -c 0; ulimit -St {seconds}; exec "$@"', "sh"]
        chosen = " ".join(str(it.number) for it in group)
        with subprocess.Popen(
            [*limited, self.executable, "--exact", name, "--nocapture"],
            env=os.environ | {"WEAKEN": chosen, "RUST_BACKTRACE": "0"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as model:
            output = model.stdout.read() if model.stdout else ""
            _, status, usage = os.wait4(model.pid, 0)
        panic, code = re.search(r"panicked at .*\n(.+)", output), os.waitstatus_to_exitcode(status)
        if not panic and code == -signal.SIGXCPU:
            raise OutOfTime
        if not panic and code != 0:
            sys.exit(f"{name} ended with status {code}:\n{output}")
        if not panic:
            self.models[name].seconds = round(usage.ru_utime + usage.ru_stime, 2)
        numbers = re.findall(r"passes through (\d+)", output)
        return panic[1] if panic else "", [self.weakenings[int(number)] for number in numbers]

    def sift(self, name: str, group: list[Weakening], seconds: int) -> None:
        """Finds which of `group` the model catches."""
        findings = self.models[name]
        failure, reached = self.run(name, group, seconds)
        suspects = [it for it in group if it in reached]
        if failure and not suspects:
            sys.exit(f"{name} fails with nothing weakened: {failure}")
        if failure and len(suspects) > 1:
            # Neighbours often back each other up, so they go into different halves.
            half = suspects[::2]
            self.sift(name, half, seconds)
            self.sift(name, [it for it in group if it not in half], seconds)
            return
        if failure:
            # This also shows that the model passes without the suspect.
            self.sift(name, [it for it in group if it not in suspects], seconds)
        with self.lock:
            if failure:
                findings.catches[suspects[0].key] = failure
            else:
                findings.misses += [it.key for it in group]
                findings.files_reached = sorted({it.path for it in reached})
            self.save()

    def give_turn(self, name: str, wanted: list[Weakening], seconds: int) -> None:
        findings = self.models[name]
        files = findings.files_reached
        group = [it for it in wanted if it.key not in findings.misses and not self.catcher(it)]
        group = [it for it in group if files is None or it.path in files]
        if not group or findings.seconds >= seconds:
            return
        try:
            self.sift(name, group, seconds)
        except OutOfTime:
            if seconds == ROUNDS[-1]:
                sys.exit(f"{name} does not end")
            with self.lock:
                findings.seconds = seconds
                self.save()


def main() -> None:
    search, text = Search(Path(sys.argv[1])), "".join(sys.argv[2:])
    wanted = [it for it in search.weakenings if text in it.path]
    for seconds in ROUNDS:
        names = sorted(search.models, key=lambda name: search.models[name].seconds)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda name: search.give_turn(name, wanted, seconds), names))
        left = sum(not search.catcher(it) for it in wanted)
        print(f"{left} are left after the models that take up to {seconds} s", flush=True)
    for it in wanted:
        catcher = search.catcher(it)
        verdict = f"caught by {catcher}" if catcher else "SURVIVED"
        print(f"{f'{it.path}:{it.line}':<40} {it.change:<19} {verdict}")
    print(f"{len(wanted)} weakened, {left} survived")


if __name__ == "__main__":
    main()
