#!/usr/bin/env python3
"""Fails if a module uses one that docs/architecture.md lists below it.

The order comes from that page's tables: for `src`, the mailbox and the stream layer. The script
then plants faults in a copy of the sources, to show that it finds them.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERED = ["src", "src/mailbox", "src/stream"]
# These only give their parts' items shorter paths. A use of such a path counts as one of the item.
FACADES = ["src/lib.rs", "src/mailbox/mod.rs", "src/stream/mod.rs", "src/stream/checkpoint/mod.rs"]
# The other file holds tests that use the crate from outside.
NO_LAYER = [*FACADES, "src/must_not_compile.rs"]

# A path from the crate's root: ("stream", "chain", "Output").
Name = tuple[str, ...]
Sources = dict[str, str]

NOT_CODE = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|\bb?r(#*)"[\s\S]*?"\1|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\])'"""
)
TOKEN = re.compile(r"\w+|::|\S")


def module_of(file: str) -> Name:
    parts = tuple(Path(file).with_suffix("").parts[1:])
    return parts[:-1] if parts[-1:] in (("mod",), ("lib",)) else parts


def read_path(tokens: list[str], base: Name) -> Iterator[tuple[Name, str]]:
    """Takes a path or a tree of them off the end of `tokens`. Yields each, and the name it gets."""
    token = tokens.pop()
    if token == "{":
        while tokens[-1] != "}":
            yield from read_path(tokens, base)
            if tokens[-1] == ",":
                tokens.pop()
        tokens.pop()
        return
    steps: dict[str, Name] = {"crate": (), "super": base[:-1], "self": base}
    path = steps.get(token, (*base, token))
    if tokens[-1] == "::" and tokens[-2] != "<":
        tokens.pop()
        yield from read_path(tokens, path)
    elif tokens[-1] == "as":
        tokens.pop()
        yield path, tokens.pop()
    else:
        yield path, token


def paths(file: str, text: str) -> Iterator[tuple[Name, str]]:
    """Each path that is imported or that starts at `crate` or `super`, and the name that it gets."""
    tokens = TOKEN.findall(NOT_CODE.sub("", text))[::-1]
    scopes, seen = [module_of(file)], ["", ""]
    while tokens:
        is_import = seen[-1] == "use" and tokens[-1] != "<"
        if is_import or tokens[-2:] in (["::", "crate"], ["::", "super"]):
            yield from read_path(tokens, scopes[-1])
            seen.append("")
            continue
        token = tokens.pop()
        if token == "{":
            scopes.append((*scopes[-1], seen[-1]) if seen[-2] == "mod" else scopes[-1])
        elif token == "}":
            scopes.pop()
        seen.append(token)


def faults(sources: Sources, manual: str) -> Iterator[str]:
    listed = re.findall(r"^\| `(src/[\w/.]+?)/?` \|", manual, re.M)
    exported: dict[Name, Name] = {}
    for file in FACADES:
        head, *inline = re.split(r"^pub mod (\w+) \{", sources[file], flags=re.M)
        exported |= {(*module_of(file), name): path for path, name in paths(file, head)}
        for module, body in zip(inline[::2], inline[1::2]):
            inside = paths(file, f"mod {module} {{{body}")
            exported |= {(*module_of(file), module, name): path for path, name in inside}

    def origin(path: Name) -> Name:
        return next((exported[path[:end]] for end in (1, 2, 3) if path[:end] in exported), path)

    for folder in LAYERED:
        order = [module_of(row) for row in listed if str(Path(row).parent) == folder]
        depth = len(Path(folder).parts)
        for file, text in sources.items():
            own = module_of(file)[:depth]
            if not file.startswith(f"{folder}/") or file in NO_LAYER:
                continue
            if own not in order:
                yield f"{file}: docs/architecture.md does not list its module"
                continue
            for path in (origin(path) for path, _ in paths(file, text)):
                is_sibling = len(path) >= depth and path[: depth - 1] == own[:-1]
                # A name that is in no row, such as `*`, could bring in any layer.
                if is_sibling and path[:depth] not in order[: order.index(own) + 1]:
                    yield f"{file}: it uses {'::'.join(path)}, which is not listed above {own[-1]}"


PLANTED = [
    ("src/ring/planted.rs", "use crate::mailbox::Control;"),
    ("src/ring/planted.rs", "use crate::{Error, task::{self, Task}};"),
    ("src/wait/planted.rs", "fn f() { super::super::task::allowed_cores(); }"),
    ("src/mailbox/shared/planted.rs", "use crate::mailbox::Context;"),
    ("src/mailbox/callbacks/planted.rs", "use crate::mailbox::post::Sender;"),
    ("src/task/planted.rs", "use crate::*;"),
    ("src/stream/chain/planted.rs", "use crate::stream::channel::Inlet;"),
    ("src/stream/chain/planted.rs", "use crate::stream::{Meta, StreamTask as Other};"),
    ("src/stream/state/planted.rs", "use crate::stream::checkpoint::Checkpoints;"),
    ("src/stream/control.rs", "mod inner { use super::super::job::Job; }"),
    ("src/stream/unlisted/mod.rs", ""),
]


def main() -> int:
    sources = {str(file.relative_to(ROOT)): file.read_text() for file in ROOT.glob("src/**/*.rs")}
    manual = (ROOT / "docs/architecture.md").read_text()
    found = sorted(set(faults(sources, manual)))
    roots = {file: sources[file] for file in NO_LAYER}
    for file, text in PLANTED:
        if not any(fault.startswith(file) for fault in faults(roots | {file: text}, manual)):
            found.append(f"a planted fault went unnoticed: {file}: {text}")
    print(*found, f"layers: {len(sources)} files, {len(found)} faults", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
