"""Finds the files that sources include, without a compiler, to see whether an sdist has them."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.errors import Location, Problem, Problems
from wheelkiln.patterns import normal
from wheelkiln.source.tree import location_fault

_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INCLUDE = re.compile(
    r'\s*(?:#\s*include\s*|\.include\s+|\.incbin\s+|include\s+|cdef\s+extern\s+from\s+)(["<])(.+?)[">]'
)
_CONDITION = re.compile(r"\s*#\s*(if|endif)")
_GUARD = re.compile(r"#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b")


class _Include(NamedTuple):
    name: str
    is_quoted: bool
    line: int
    is_certain: bool  # It is under no #if.


def require_included_files(
    root: Path, sources: Iterable[str], directories: Sequence[str], packed: Container[str]
) -> None:
    """Only a compiler knows whether an #if holds, so what is under one gives a warning."""
    problems, lacking = Problems(), dict[Problem, bool]()
    certain = dict.fromkeys(sources, True)
    waiting = list(certain)
    while waiting:
        for include in _includes(root / (file := waiting.pop())):
            beside = [os.path.dirname(file)] * include.is_quoted
            paths = (normal(os.path.join(f, include.name)) for f in (*beside, *directories))
            if not (path := next((p for p in paths if os.path.isfile(root / p)), None)):
                continue
            is_certain = certain[file] and include.is_certain
            if path not in packed:
                lacking[_problem(root, path, Location(file, include.line))] = is_certain
            elif path not in certain or is_certain > certain[path]:
                certain[path] = is_certain
                waiting.append(path)
    for problem, is_certain in lacking.items():
        (problems.found.append if is_certain else console.warn)(problem)
    problems.raise_any()


def _problem(root: Path, path: str, location: Location) -> Problem:
    hint = f"To pack it, add `sdist: {{include: [{path}]}}` to wheelkiln.yaml."
    if location_fault(root, path):
        hint = "It is outside the project: move or copy it in."
    return Problem(f"this includes {path}, which the sdist would lack.", location, (hint,))


def _includes(file: Path) -> Iterator[_Include]:
    text = file.read_text("utf-8-sig", "replace")
    text = _STRING_OR_COMMENT.sub(
        lambda m: m[0] if m[0][0] == '"' else "\n" * m[0].count("\n"), text
    )
    depth = -1 if _GUARD.match(text.lstrip()) else 0
    for number, line in enumerate(text.split("\n"), 1):
        if condition := _CONDITION.match(line):
            depth += 1 if condition[1] == "if" else -1
        # An absolute path names a file of the machine, as <stdio.h> does.
        elif (found := _INCLUDE.match(line)) and not found[2].startswith("/"):
            yield _Include(found[2], found[1] == '"', number, depth <= 0)
