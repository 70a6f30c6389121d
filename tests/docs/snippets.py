#!/usr/bin/env python3
"""Checks README.md, CONTRIBUTING.md and docs/: snippets, links and the C names that they mention.

Each C or C++ snippet is compiled as a file of its own. One that has a main() is also run, and must
print the `text` block that follows it directly, if one does.

Usage: snippets.py LIBRARY_DIR
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
COMPILERS = {"c": ["cc", "-std=gnu11"], "cpp": ["c++", "-std=c++17"]}
BLOCK = r"((?:(?!```).*\n)*)```\n"
SNIPPET = re.compile(rf"^```(c|cpp)\n{BLOCK}(?:\n```text\n{BLOCK})?", re.M)


@dataclass
class Snippet:
    page: Path
    line: int
    language: str
    code: str
    output: str | None


def snippets(page: Path) -> Iterator[Snippet]:
    text = page.read_text()
    for match in SNIPPET.finditer(text):
        yield Snippet(page, text.count("\n", 0, match.start()) + 2, match[1], match[2], match[3])


def snippet_fault(snippet: Snippet) -> str | None:
    is_program = "int main(" in snippet.code
    library = Path(sys.argv[1], "libcorepost.a").resolve()
    with tempfile.TemporaryDirectory() as directory:
        source, program = Path(directory, f"snippet.{snippet.language}"), Path(directory, "snippet")
        source.write_text(f'#line {snippet.line} "{snippet.page}"\n{snippet.code}')
        build = [*COMPILERS[snippet.language], "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
        build += [str(source), "-o", str(program)]
        build += [str(library), "-pthread", "-ldl", "-lm"] if is_program else ["-c"]
        for command in [build, [str(program)]] if is_program else [build]:
            done = subprocess.run(command, capture_output=True, text=True, timeout=300)
            if done.returncode != 0:
                return f"{snippet.page}:{snippet.line}: status {done.returncode}\n{done.stderr}"
    if is_program and snippet.output not in (None, done.stdout):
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
    found = [snippet for page in PAGES for snippet in snippets(page)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [fault for fault in pool.map(snippet_fault, found) if fault]
    faults += [fault for page in PAGES for fault in prose_faults(page)]
    print(*faults, f"docs: {len(found)} snippets, {len(faults)} faults", sep="\n")
    return int(bool(faults) or not found)


if __name__ == "__main__":
    sys.exit(main())
