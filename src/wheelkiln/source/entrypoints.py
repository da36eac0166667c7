"""Checks the entry points in pyproject.toml, and writes entry_points.txt."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pyproject_metadata import StandardMetadata

# The two groups of entry points that have a table of their own in [project].
_TABLE_BY_SCRIPT_GROUP = {"console_scripts": "scripts", "gui_scripts": "gui-scripts"}

_GROUP_NAME = re.compile(r"\w[\w.-]*")
# A key that an INI parser reads back as it is: no =, no space at an end, no [, # or ; in front.
_ENTRY_POINT_NAME = re.compile(r"[^\s\[#;=]([^=]*[^\s=])?")
_DOTTED_NAME = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
# package.module, then perhaps :function, then perhaps [extras].
_OBJECT_REFERENCE = re.compile(
    rf" *{_DOTTED_NAME}(?P<function> *: *{_DOTTED_NAME})? *(\[[\w., -]+\] *)?"
)

# The way from [project] down to one of its values, such as ("urls", "Homepage").
Key = tuple[str, ...]


class KeyFault(NamedTuple):
    """What is wrong with one key of [project]."""

    key: Key
    reason: str  # the end of a sentence about the key


def render_entry_points(project: StandardMetadata) -> str:
    """Return the text of entry_points.txt, which is empty if the project has no entry points."""
    groups = {
        "console_scripts": project.scripts,
        "gui_scripts": project.gui_scripts,
        **project.entrypoints,
    }
    sections = []
    for group, entry_points in groups.items():
        if not entry_points:
            continue
        section = f"[{group}]\n"
        for name, reference in entry_points.items():
            section += f"{name} = {reference.strip()}\n"
        sections.append(section)
    return "\n".join(sections)


def find_entry_point_faults(project_table: dict[str, Any]) -> Iterator[KeyFault]:
    """Yield the scripts and entry points that an installer would not read back as written.

    A value of the wrong type is passed over, since pyproject-metadata reports it.
    """
    for table_name in _TABLE_BY_SCRIPT_GROUP.values():
        scripts = project_table.get(table_name)
        yield from _find_faults_in_group((table_name,), scripts, are_scripts=True)

    groups = project_table.get("entry-points")
    if not isinstance(groups, dict):
        return
    for group, entry_points in groups.items():
        key = ("entry-points", group)
        if group in _TABLE_BY_SCRIPT_GROUP:
            table_name = _TABLE_BY_SCRIPT_GROUP[group]
            yield KeyFault(key, f"is not allowed: move its entries to [project.{table_name}].")
        elif not _GROUP_NAME.fullmatch(group):
            reason = "is not a group name: use letters, digits, dots, hyphens and underscores."
            yield KeyFault(key, reason)
        yield from _find_faults_in_group(key, entry_points, are_scripts=False)


def _find_faults_in_group(
    group_key: Key, entry_points: object, *, are_scripts: bool
) -> Iterator[KeyFault]:
    """Yield the faults in one table of `name = "package.module:function"`.

    A script's name becomes that of a file, and only a script has to name a function.
    """
    if not isinstance(entry_points, dict):
        return
    for name, reference in entry_points.items():
        key = (*group_key, name)
        is_path = name in (".", "..") or "/" in name or "\\" in name
        if not _ENTRY_POINT_NAME.fullmatch(name):
            yield KeyFault(key, "is not a valid name: drop any = and any leading [, #, ; or space.")
        elif are_scripts and is_path:
            yield KeyFault(key, "is a path: a script needs a plain file name.")

        if isinstance(reference, str):
            match = _OBJECT_REFERENCE.fullmatch(reference)
            if not match or (are_scripts and not match["function"]):
                yield KeyFault(key, f"must look like package.module:function, not {reference!r}.")
