#!/usr/bin/env python3
"""Appends to frozen.c and exports.txt whatever include/corepost.h has that they lack.

With --check it writes nothing, and fails if there is any.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
HEADER = HERE.parents[1] / "include/corepost.h"
Node = dict[str, Any]


def clang(*arguments: str) -> str:
    return subprocess.check_output(["clang", "-std=c11", "-xc", *arguments], text=True)


def declarations() -> list[Node]:
    return list(json.loads(clang("-fsyntax-only", "-Xclang", "-ast-dump=json", str(HEADER)))["inner"])


def is_export(node: Node) -> bool:
    ours = node["kind"] == "FunctionDecl" and node["name"].startswith("corepost_")
    return ours and node.get("storageClass") != "static"


def struct_facts(name: str, fields: list[Node]) -> Iterator[str]:
    for field in fields:
        member, kind = field["name"], field["type"]["qualType"]
        yield f"FIELD({name}, {member}, `offsetof({name}, {member})`, {kind});"
    grows = fields[0]["name"] == "size"
    yield f"{'MIN_SIZE' if grows else 'SIZE'}({name}, `sizeof({name})`);"


def facts(nodes: list[Node]) -> Iterator[str]:
    """Lines of frozen.c, with each number still an expression in backticks."""
    for name in re.findall(r"^#define (COREPOST_(?!VERSION_|ALWAYS_INLINE)\w+) (?![{ \\])", HEADER.read_text(), re.M):
        yield f"CONSTANT({name}, `{name}`);"
    for before, node in zip(nodes, nodes[1:]):
        name, kind = node.get("name", ""), node.get("type", {}).get("qualType", "")
        if not name.startswith("corepost_"):
            continue
        if node["kind"] == "FunctionDecl":
            yield f"FUNCTION({name}, {kind});"
        elif node["kind"] == "TypedefDecl":
            fields = [it for it in before.get("inner", []) if it["kind"] == "FieldDecl"]
            yield from struct_facts(name, fields) if fields else [f"TYPE({name}, {kind});"]


def evaluate(text: str) -> str:
    """Replaces each expression in backticks with its value, by running a C program."""
    parts = text.split("`")
    prints = "".join(f"PRINT({expression});" for expression in parts[1::2])
    with tempfile.TemporaryDirectory() as directory:
        source, program = Path(directory, "values.c"), Path(directory, "values")
        source.write_text(
            f'#include "{HEADER}"\n#include <stdio.h>\n'
            '#define PRINT(x) printf((x) <= 0 ? "%lld\\n" : "%lluu\\n", (long long)(x))\n'
            f"int main(void) {{ {prints} }}"
        )
        clang("-w", str(source), "-o", str(program))
        parts[1::2] = subprocess.check_output([program], text=True).split()
    # C has no literal for the lowest 64-bit integer.
    return "".join(parts).replace(str(-(2**63)), "INT64_MIN")


def main() -> int:
    nodes = declarations()
    wanted = {
        HERE / "frozen.c": evaluate("\n".join(facts(nodes))).splitlines(),
        HERE / "exports.txt": [node["name"] for node in nodes if is_export(node)],
    }
    is_stale = False
    for path, lines in wanted.items():
        recorded = set(path.read_text().splitlines())
        missing = "".join(f"{line}\n" for line in lines if line not in recorded)
        if "--check" not in sys.argv:
            path.write_text(path.read_text() + missing)
        elif missing:
            print(f"{path.name} lacks these; `make abi` adds them:\n{missing}", file=sys.stderr)
            is_stale = True
    return int(is_stale)


if __name__ == "__main__":
    sys.exit(main())
