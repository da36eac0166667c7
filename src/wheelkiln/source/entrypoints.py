"""Checks entry points and writes entry_points.txt."""

import re
from collections.abc import Iterator
from typing import Any

from pyproject_metadata import StandardMetadata

_SCRIPT_TABLES = {"console_scripts": "scripts", "gui_scripts": "gui-scripts"}
_GROUP = re.compile(r"\w[\w.-]*")
_NAME = re.compile(r"[^\s\[#;=]([^=]*[^\s=])?")
_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf" *{_DOTTED}(?P<function> *: *{_DOTTED})? *(\[[\w., -]+\] *)?")

Fault = tuple[tuple[str, ...], str]


def render(standard: StandardMetadata) -> str:
    scripts = {"console_scripts": standard.scripts, "gui_scripts": standard.gui_scripts}
    return "\n".join(
        f"[{group}]\n" + "".join(f"{name} = {target.strip()}\n" for name, target in points.items())
        for group, points in (scripts | standard.entrypoints).items()
        if points
    )


def faults(project: dict[str, Any]) -> Iterator[Fault]:
    """Each key whose text would not be read back as written, and what is wrong with it."""
    for table in _SCRIPT_TABLES.values():
        yield from _group_faults((table,), project.get(table), scripts=True)
    groups = project.get("entry-points")
    for group, points in groups.items() if isinstance(groups, dict) else ():
        key = ("entry-points", group)
        if group in _SCRIPT_TABLES:
            yield key, f"is not allowed: move its entries to [project.{_SCRIPT_TABLES[group]}]."
        elif not _GROUP.fullmatch(group):
            yield key, "is not a group name: use letters, digits, dots, hyphens and underscores."
        yield from _group_faults(key, points, scripts=False)


def _group_faults(key: tuple[str, ...], points: object, *, scripts: bool) -> Iterator[Fault]:
    for name, target in points.items() if isinstance(points, dict) else ():
        if not _NAME.fullmatch(name):
            yield (*key, name), "is not a valid name: drop any = and any leading [, #, ; or space."
        elif scripts and (name in (".", "..") or "/" in name or "\\" in name):
            yield (*key, name), "is a path: a script needs a plain file name."
        if isinstance(target, str):
            reference = _REFERENCE.fullmatch(target)
            if not reference or (scripts and not reference["function"]):
                yield (*key, name), f"must look like package.module:function, not {target!r}."
