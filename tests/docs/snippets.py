#!/usr/bin/env python3
"""Checks the pages at the root and in docs/: snippets, links and the C names that they mention.

Each C, C++ or Rust snippet is compiled as a file of its own. One that has a main() is also run, and
must print the `text` block that follows it. Snippets in a row share the block after the last of them.

With --released it checks the snippets in the manuals of those commits instead, against today's library.
Name the oldest first.

Usage: snippets.py LIBRARY_DIR [PAGE...]
       snippets.py LIBRARY_DIR --released COMMIT...
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
C_COMPILERS = {"c": ["cc", "-std=gnu11"], "cpp": ["c++", "-std=c++17"]}
C_OPTIONS = ["-Wall", "-Wextra", "-Werror", "-pthread", f"-I{ROOT}/include", f"-I{ROOT}/integrations/flink"]
BLOCK = r"(?:(?!```).*\n)*"
OPENING = r"```(?:c|cpp|rust)\n"
SNIPPET = re.compile(
    rf"^```(c|cpp|rust)\n({BLOCK})```\n"
    rf"(?=(?:(?:\n{OPENING}{BLOCK}```\n)*\n```text\n({BLOCK})```\n)?)",
    re.M,
)


@dataclass
class Snippet:
    page: Path
    line: int
    language: str
    code: str
    output: str | None

    @property
    def is_program(self) -> bool:
        return re.search(r"\b(int|fn) main\(", self.code) is not None


def snippets(page: Path, text: str) -> Iterator[Snippet]:
    for match in SNIPPET.finditer(text):
        yield Snippet(page, text.count("\n", 0, match.start()) + 2, match[1], match[2], match[3])


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True)


def released_snippets(commit: str) -> Iterator[Snippet]:
    for page in git("ls-tree", "-r", "--name-only", commit, "README.md", "docs").splitlines():
        if page.endswith(".md"):
            yield from snippets(Path(f"{commit}:{page}"), git("show", f"{commit}:{page}"))


def build_crate() -> Path:
    """Returns the path of the crate's rlib."""
    command = [os.environ.get("CARGO", "cargo"), "build", "--locked", "--message-format=json"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    files = [Path(file) for line in lines for file in json.loads(line).get("filenames", [])]
    return next(file for file in files if file.name == "libcorepost.rlib")


def precompile_header(directory: str) -> None:
    """GCC takes this in place of corepost.hpp if a snippet includes that first, and so saves a second."""
    header, output = ROOT / "include/corepost.hpp", f"{directory}/corepost.hpp.gch"
    subprocess.check_call([*C_COMPILERS["cpp"], *C_OPTIONS, "-x", "c++-header", str(header), "-o", output])


def compiler(snippet: Snippet, source: Path, crate: Path, precompiled: str) -> list[str]:
    """Writes `source` so that errors have the page's line numbers, and says how to compile it."""
    if snippet.language == "rust":
        source.write_text("\n" * (snippet.line - 1) + snippet.code)
        kind = [] if snippet.is_program else ["--crate-type=lib", "--allow=dead_code"]
        dependencies = [f"--extern=corepost={crate}", f"-Ldependency={crate.parent}/deps"]
        return ["rustc", "--edition=2024", "--deny=warnings", *kind, *dependencies, str(source)]
    source.write_text(f'#line {snippet.line} "{snippet.page}"\n{snippet.code}')
    libraries = Path(sys.argv[1]).resolve()
    shared = [f"-L{libraries}", "-lcorepost", f"-Wl,-rpath,{libraries}"]
    link = [*shared, "-ldl", "-lm"] if snippet.is_program else ["-c"]
    options = [f"-I{precompiled}", *C_OPTIONS]
    if "corepost/coroutine.hpp" in snippet.code:
        options.append("-std=c++20")
    return [*C_COMPILERS[snippet.language], *options, str(source), *link]


def snippet_fault(snippet: Snippet, crate: Path, precompiled: str) -> str | None:
    with tempfile.TemporaryDirectory() as directory:
        source, program = Path(directory, f"snippet.{snippet.language}"), Path(directory, "snippet")
        build = [*compiler(snippet, source, crate, precompiled), "-o", str(program)]
        for command in [build, [str(program)]] if snippet.is_program else [build]:
            done = subprocess.run(command, capture_output=True, text=True, timeout=300)
            if done.returncode != 0:
                return f"{snippet.page}:{snippet.line}: status {done.returncode}\n{done.stderr}"
    if snippet.is_program and snippet.output not in (None, done.stdout):
        return f"{snippet.page}:{snippet.line}: it printed\n{done.stdout}"
    return None


def prose_faults(page: Path) -> Iterator[str]:
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for target in re.findall(r"\]\((?!\w+:)([^)#]+)", text):
        if not (page.parent / target).exists():
            yield f"{page}: the link to {target} is broken"
    header = (ROOT / "include/corepost.h").read_text()
    for name in re.findall(r"`(corepost_\w+)\(\)`", text):
        if f"{name}(" not in header:
            yield f"{page}: corepost.h has no {name}()"


def main() -> int:
    if sys.argv[2:3] == ["--released"]:
        pages = []
        # Code that several manuals have is built once, and must print what the newest of them says.
        released = (it for commit in sys.argv[3:] for it in released_snippets(commit))
        found = list({(it.language, it.code): it for it in released}.values())
    else:
        pages = [Path(page).resolve() for page in sys.argv[2:]] or PAGES
        found = [snippet for page in pages for snippet in snippets(page, page.read_text())]
    with tempfile.TemporaryDirectory() as precompiled, ThreadPoolExecutor(os.cpu_count()) as pool:
        precompile_header(precompiled)
        check = partial(snippet_fault, crate=build_crate(), precompiled=precompiled)
        faults = [fault for fault in pool.map(check, found) if fault]
    faults += [fault for page in pages for fault in prose_faults(page)]
    print(*faults, f"docs: {len(found)} snippets, {len(faults)} faults", sep="\n")
    return int(bool(faults) or not found)


if __name__ == "__main__":
    sys.exit(main())
