"""Finds the files that sources include, without a compiler, to see whether an sdist has them."""

import os
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console
from wheelkiln.errors import Location, Problem, Problems
from wheelkiln.patterns import normal
from wheelkiln.source.paths import find_location_fault

# Strings are matched too, so that a // or /* inside one does not pass for a comment.
_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INCLUDE = re.compile(
    r"\s*(?:"
    r"#\s*include\s*"  # C, C++ and CUDA
    r"|\.include\s+|\.incbin\s+"  # assembly
    r"|include\s+|cdef\s+extern\s+from\s+"  # Cython
    r')(?P<opener>["<])(?P<name>.+?)[">]'
)
# "if" is also the start of #ifdef and #ifndef.
_IF_OR_ENDIF = re.compile(r"\s*#\s*(?P<directive>if|endif)")
_INCLUDE_GUARD = re.compile(r"#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b")


class _Include(NamedTuple):
    """One line of a source file that includes another file."""

    name: str
    is_quoted: bool  # "name", and not <name>
    line: int
    is_unconditional: bool  # It is under no #if.


class UnpackedFile(NamedTuple):
    """A file that a source includes, and that is there but not in the sdist."""

    path: str
    problem: Problem  # at the line that includes it
    is_always_included: bool  # It is reached through no #if at all.


def require_included_files(
    root: Path, sources: Iterable[str], include_dirs: Sequence[str], packed: Container[str]
) -> None:
    """Raise ConfigError if the sources include a file that is there, but not among the `packed`.

    Only a compiler knows whether an #if holds, and the sdist may be on its way to a wheel for this
    machine. So a file that is included under one is only named here, and the gate refuses it.
    """
    problems = Problems()
    for unpacked in find_unpacked_files(root, sources, include_dirs, packed):
        problem = unpacked.problem
        if unpacked.is_always_included:
            problems.add(problem.message, *problem.hints, at=problem.location)
        else:
            console.warn(f"{problem}\n  Until then, this sdist cannot be published.")
    problems.raise_any()


def find_unpacked_files(
    root: Path, sources: Iterable[str], include_dirs: Sequence[str], packed: Container[str]
) -> list[UnpackedFile]:
    """Return an entry for each line that includes a file which is not among the `packed`.

    Includes are followed from header to header. All paths are relative to `root`.
    """
    # Each file that was reached, and whether it was reached through no #if at all.
    is_always_compiled = dict.fromkeys(sources, True)
    unpacked: dict[Problem, UnpackedFile] = {}
    to_scan = list(is_always_compiled)
    while to_scan:
        file = to_scan.pop()
        for include in _scan_includes(root / file):
            path = _resolve_include(root, include, file, include_dirs)
            if not path:
                continue
            is_certain = is_always_compiled[file] and include.is_unconditional
            if path not in packed:
                problem = _describe_unpacked_file(root, path, Location(file, include.line))
                unpacked[problem] = UnpackedFile(path, problem, is_certain)
            elif path not in is_always_compiled or (is_certain and not is_always_compiled[path]):
                # A header is scanned a second time if it turns out to be always compiled.
                is_always_compiled[path] = is_certain
                to_scan.append(path)
    return list(unpacked.values())


def find_included_files(
    root: Path, sources: Iterable[str], include_dirs: Sequence[str]
) -> set[str]:
    """Return every file that the sources include, directly or not, and under any #if."""
    found: set[str] = set()
    to_scan = list(sources)
    while to_scan:
        file = to_scan.pop()
        for include in _scan_includes(root / file):
            path = _resolve_include(root, include, file, include_dirs)
            if path and path not in found:
                found.add(path)
                to_scan.append(path)
    return found


def _resolve_include(
    root: Path, include: _Include, including_file: str, include_dirs: Sequence[str]
) -> str | None:
    """Return the file that a compiler would find for an include, or None for a system header."""
    directories = list(include_dirs)
    if include.is_quoted:
        directories.insert(0, os.path.dirname(including_file))
    for directory in directories:
        path = normal(os.path.join(directory, include.name))
        if os.path.isfile(root / path):
            return path
    return None


def _describe_unpacked_file(root: Path, path: str, location: Location) -> Problem:
    """Return the problem that the line at `location` includes a file that the sdist lacks."""
    if find_location_fault(root, path):
        hint = "It is outside the project: move or copy it in."
    else:
        hint = f"To pack it, add `sdist: {{include: [{path}]}}` to wheelkiln.yaml."
    return Problem(f"this includes {path}, which the sdist would lack.", location, (hint,))


def _scan_includes(file: Path) -> list[_Include]:
    """Return what a source file includes, outside its comments and by a relative name."""
    text = file.read_text("utf-8-sig", "replace")
    text = _STRING_OR_COMMENT.sub(_blank_if_comment, text)
    # An include guard's #ifndef holds the first time, so it does not count as a condition.
    open_conditions = -1 if _INCLUDE_GUARD.match(text.lstrip()) else 0

    includes = []
    for number, line in enumerate(text.split("\n"), start=1):
        condition = _IF_OR_ENDIF.match(line)
        if condition:
            open_conditions += 1 if condition["directive"] == "if" else -1
            continue
        match = _INCLUDE.match(line)
        # An absolute path names a file of the machine, as <stdio.h> does.
        if match and not match["name"].startswith("/"):
            include = _Include(
                name=match["name"],
                is_quoted=match["opener"] == '"',
                line=number,
                is_unconditional=open_conditions <= 0,
            )
            includes.append(include)
    return includes


def _blank_if_comment(match: re.Match[str]) -> str:
    """Return a string as it is, and of a comment only the line breaks, to keep line numbers."""
    text = match.group()
    if text.startswith('"'):
        return text
    return "\n" * text.count("\n")
