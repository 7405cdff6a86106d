#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""imports.py ROOT...: fails if the modules of a crate use each other in a circle.

Each ROOT is a crate's root file. Among the children of a module, each with all that
lies below it, and that module's own file, uses must run one way. A path counts
against the file that defines its item, whatever re-exports it passes through.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Names = tuple[str, ...]

NOISE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | r(\#+)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'
    | \bpub\s*\([^)]*\)""",
    re.DOTALL | re.VERBOSE,
)
TOKEN = re.compile(
    r"""\bmod\s+(?P<module>\w+)\s*(?P<body>[;{]) | \buse\s+(?P<tree>[^;]+);
    | macro_rules!\s*(?P<macro>\w+) | (?<![\w:])(?P<path>\w+(?:::\w+)+) | (?P<brace>[{}])""",
    re.VERBOSE,
)
MOVED = re.compile(r'#\[path = "(.*?)"\][^;]*?\bmod (\w+);')
# The kernel's `module!` can write these only into the root file.
GENERATED = ("module_parameters", "THIS_MODULE", "LocalModule")


@dataclass
class Module:
    """One file. A module that is written inline belongs to the file around it."""

    file: Path
    paths: list[Names] = field(default_factory=list)
    imports: dict[str, Names] = field(default_factory=dict)
    macros: set[str] = field(default_factory=set)


Crate = dict[Names, Module]


def leaves(tree: str) -> Iterator[tuple[Names, str]]:
    """Yields each path of a `use` tree, with the name that it is given."""
    prefixes: list[Names] = [()]
    for text, end in re.findall(r"([^{},]*)([{},]|$)", tree):
        words = re.findall(r"\w+|\*", text)
        alias = words[-1] if "as" in words else None
        path = prefixes[-1] + tuple(words[:-2] if alias else words)
        if end == "{":
            prefixes.append(path)
        elif words:
            path = path[:-1] if path[-1] == "self" else path
            yield path, alias or path[-1]
        if end == "}":
            prefixes.pop()


def outside(path: Names, levels: int) -> Names:
    """Restates a path that stands within that many inline modules."""
    while levels and path[:1] == ("super",):
        path, levels = path[1:], levels - 1
    return path


def read(crate: Crate, name: Names, file: Path, folder: Path) -> None:
    """Adds a module to the crate, and then its children, which are in the folder."""
    module = crate[name] = Module(file)
    # For each open brace, the inline module that it starts, if it starts one.
    braces: list[str | None] = []
    text = file.read_text()
    moved = {child: file.parent / path for path, child in MOVED.findall(text)}
    for token in TOKEN.finditer(NOISE.sub(" ", text)):
        inline = tuple(each for each in braces if each)
        if token["body"] == ";":
            crate.setdefault(name + inline, Module(file))
            child = folder.joinpath(*inline, token["module"])
            source = child / "mod.rs"
            if not source.exists():
                source = moved.get(child.name, child.with_suffix(".rs"))
            read(crate, (*name, *inline, child.name), source, child)
        elif token["body"] or token["brace"] == "{":
            braces.append(token["module"])
        elif token["brace"]:
            braces.pop()
        elif token["macro"]:
            module.macros.add(token["macro"])
        elif token["path"]:
            module.paths.append(outside(tuple(token["path"].split("::")), len(inline)))
        else:
            for path, alias in leaves(token["tree"]):
                module.paths.append(outside(path, len(inline)))
                if all(braces) and name + inline in crate:
                    crate[name + inline].imports[alias] = path


def definer(crate: Crate, start: Names, path: Names) -> Names | None:
    """Returns the module that defines what the path names, unless another crate does."""
    at = start
    for index, word in enumerate(path):
        imported = crate[at].imports.get(word)
        if word == "crate":
            at = ()
        elif word == "super":
            at = at[:-1]
        elif (*at, word) in crate:
            at = (*at, word)
        elif imported and imported[0] != word:
            return definer(crate, at, imported + path[index + 1 :])
        elif word != "self":
            if index == 0 or word in GENERATED:
                return None
            # An exported macro is named as if the root had defined it.
            owners = (name for name in crate if not at and word in crate[name].macros)
            return next(owners, at)
    return at


def circles(root: Path) -> Iterator[list[str]]:
    """Yields a circle for each module that has one within it, as the uses that close it."""
    crate: Crate = {}
    read(crate, (), root, root.parent)
    uses: dict[Names, dict[Names, dict[Names, str]]]
    uses = defaultdict(lambda: defaultdict(dict))
    for user, module in crate.items():
        for path in module.paths:
            used = definer(crate, user, path)
            if used is None or used == user:
                continue
            depth = 0
            while user[: depth + 1] == used[: depth + 1]:
                depth += 1
            uses[user[:depth]][user[: depth + 1]].setdefault(
                used[: depth + 1],
                f"{module.file} uses {'::'.join(path)}, of {crate[used].file}",
            )
    for graph in uses.values():
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            yield [graph[user][used] for user, used in pairwise(error.args[1][::-1])]


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    found = [circle for root in sys.argv[1:] for circle in circles(Path(root))]
    for circle in found:
        print("an import circle:", *circle, sep="\n    ")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
