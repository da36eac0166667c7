"""The object cache's keys, and the file in which a build directory lists what it has compiled.

The cache has no store of its own. An entry points to an object in the build directory that
lists it, and only that directory's build log can tell whether the object is still up to date.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln.cache import load_checked, store_checked
from wheelkiln.planner.plan import Step
from wheelkiln.runner.staleness.commandlines import BUILD_DIRECTORY, split_for_sharing
from wheelkiln.runner.staleness.contents import digest_of_text

FILE_NAME = "offers"
_FORMAT = 2


class ShareableCommand(NamedTuple):
    """A compile command as the cache sees it: a key, and what may differ under the same key."""

    key: str
    system_includes: Sequence[str]  # such as Python's headers, in the order of the search
    limited_api_flag: str  # the definition of Py_LIMITED_API, or empty, as entries store it
    may_name_build_directory: bool  # in the object's debug info, which is perhaps compressed


class CacheEntry(NamedTuple):
    """An object that a build directory has compiled, as other cells look it up."""

    output: str
    step_key: str  # under which the build log has the step
    system_includes: Sequence[str]
    limited_api_flag: str
    # For each system include that the step read from, the name of one header that it read there.
    sample_headers: Mapping[str, str]


def describe_command(step: Step, context: str, build_directory: str) -> ShareableCommand | None:
    """Return a compile step's cache key and what that leaves out, or None if it cannot be shared.

    `context` is a digest of what bears on the object without showing in the command.
    """
    command = split_for_sharing(step, build_directory)
    if command is None:
        return None
    # One NUL stands for the build directory, so it takes two to keep the arguments apart.
    key = digest_of_text("\0\0".join((context, *command.common_arguments)))
    return ShareableCommand(
        key=key,
        system_includes=command.system_includes,
        limited_api_flag=command.limited_api_flag or "",
        may_name_build_directory=command.may_name_build_directory,
    )


def pick_sample_headers(directories: Sequence[str], files_read: Collection[str]) -> dict[str, str]:
    """Return the name of one of `files_read` for each of the `directories` that holds any.

    Directories inside the build directory are left out, as their files are compared by content.
    """
    samples = {}
    for directory in directories:
        if BUILD_DIRECTORY in directory:
            continue
        for spelling in {directory, os.path.normpath(directory)}:
            prefix = spelling.rstrip("/") + "/"
            names = [path.removeprefix(prefix) for path in files_read if path.startswith(prefix)]
            if names:
                samples[directory] = min(names)
    return samples


def load_entries(directory: Path) -> dict[str, CacheEntry]:
    """Return a build directory's entries by their keys, or none if its list cannot be read."""
    stored = load_checked(directory / FILE_NAME)
    if not stored or stored[0] != _FORMAT:
        return {}
    _, entries = stored
    return {key: CacheEntry(*fields) for key, fields in entries.items()}


def add_entries(
    directory: Path, new_entries: Mapping[str, CacheEntry], step_keys: Mapping[str, str]
) -> None:
    """Add entries to a build directory's list, and drop those of steps that have left its plan.

    `step_keys` has the key of each step that is planned now, by its output.
    """
    entries = {}
    for key, entry in load_entries(directory).items():
        if step_keys.get(entry.output) == entry.step_key:
            entries[key] = entry
    entries.update(new_entries)
    store_checked(directory / FILE_NAME, [_FORMAT, entries])
