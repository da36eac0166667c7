"""Takes an object from another cell's build directory, where compiling it here would give the same.

All is decided by content, so the other directory need not be locked, or be of the same run.
"""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from wheelkiln.binary.elf import ELF_MAGIC
from wheelkiln.cache import stamp
from wheelkiln.files import replacing
from wheelkiln.planner.plan import Plan, Step
from wheelkiln.runner.staleness import cacheentries
from wheelkiln.runner.staleness.buildlog import BuildLog
from wheelkiln.runner.staleness.cacheentries import CacheEntry, ShareableCommand
from wheelkiln.runner.staleness.commandlines import BUILD_DIRECTORY, LIMITED_API_MACRO
from wheelkiln.runner.staleness.contents import (
    ABSENT,
    digest_of_bytes,
    digest_of_path,
    full_path,
    list_directory,
)


class _Candidate(NamedTuple):
    """A cache entry, and the other cell's build directory that lists it."""

    build_directory: str
    entry: CacheEntry


class Match(NamedTuple):
    """Another cell's object that is what a step would make, as far as its logged files can tell.

    Paths are as they would be in this cell.
    """

    candidate: _Candidate
    object_digest: str
    files: set[str]  # that the step read or wrote
    sought: set[str]  # names that it may have looked for
    # If it has computed probes, its source must also be preprocessed to this digest here.
    preprocessed: str | None


class _Listing(NamedTuple):
    """An include directory's full path, and the names in it."""

    path: str
    names: set[str]


class ObjectCache:
    """The objects in the project's other build directories, as one plan can use them.

    It remembers what it has seen on the disk, so it serves one batch and no later one.
    """

    def __init__(self, plan: Plan, commands: Mapping[str, ShareableCommand]) -> None:
        """Load the entries that have the key of one of `commands`, which go by their outputs."""
        self._plan = plan
        self._root = str(plan.root)
        self._commands = commands
        keys = {command.key for command in commands.values()}
        self._candidates_by_key = _load_candidates(plan, keys)
        self._cached_build_log = cache(self._load_build_log)
        self._cached_listing = cache(self._list_include_directory)
        self._cached_mentions_limited_api = cache(self._mentions_limited_api)

    def may_have(self, step: Step) -> bool:
        """Return whether an entry looks fit for the step. `find_matches` looks closer."""
        return bool(self._find_candidates(step.output))

    def similarity_key(self, step: Step) -> Hashable:
        """Return a value that is equal for steps of which one can probably serve all the others.

        It is the step's cache key, and those of its system includes that it is likely to read
        from, to judge by the headers that other cells read under that key.
        """
        command = self._commands[step.output]
        headers: set[str] = set()
        for candidate in self._candidates_by_key.get(command.key, ()):
            headers.update(candidate.entry.sample_headers.values())
        likely_read = []
        for directory in command.system_includes:
            if any(self._has_header(directory, self._plan.directory, name) for name in headers):
                likely_read.append(directory)
        return (command.key, *likely_read)

    def find_matches(self, step: Step) -> list[Match]:
        """Return the objects of other cells that were made from the files that the step reads."""
        matches = []
        for candidate in self._find_candidates(step.output):
            digests = self._match(step.output, candidate)
            if not digests:
                continue
            build_log = self._cached_build_log(candidate.build_directory)
            preprocessed = build_log.preprocessed(candidate.entry.output)
            if build_log.has_computed_probes(candidate.entry.output) and not preprocessed:
                continue
            # The log does not tell a name that was sought from a file of the project, so a
            # relative path that exists counts as both.
            files = {path for path, digest in digests.items() if digest != ABSENT}
            sought = {path for path in digests if path not in files or not path.startswith("/")}
            matches.append(Match(candidate, digests[step.output], files, sought, preprocessed))
        return matches

    def copy_object(self, match: Match, output: str) -> bool:
        """Copy a match's object to `output`, and return whether that was done.

        It is not copied if it has changed since it was logged, or names its own build directory.
        """
        try:
            content = Path(self._root, match.candidate.entry.output).read_bytes()
            if digest_of_bytes(content) != match.object_digest:
                return False
            if os.fsencode(match.candidate.build_directory) in content:
                return False
            with replacing(self._plan.root / output) as stream:
                stream.write(content)
        except OSError:
            return False
        return True

    def _find_candidates(self, output: str) -> list[_Candidate]:
        """Return the entries with a step's key that read from no system include that it lacks."""
        command = self._commands.get(output)
        if command is None:
            return []
        candidates = []
        for candidate in self._candidates_by_key.get(command.key, ()):
            directories_read = candidate.entry.sample_headers.keys()
            if directories_read <= set(command.system_includes):
                candidates.append(candidate)
        return candidates

    def _match(self, output: str, candidate: _Candidate) -> dict[str, str] | None:
        """Check that the step for `output` would make the same here as the candidate's step did.

        If so, return the digest of each file that the other step read and wrote, under the path
        that the file has in this cell. Otherwise return None.
        """
        digests = self._logged_digests(candidate)
        if not digests:
            return None
        command = self._commands[output]
        own_prefix = f"{self._plan.directory}/"
        built_inputs = [path for path in digests if path.startswith(own_prefix) and path != output]

        # Debug info would name the build directory for each file that was compiled from there.
        # nvcc compiles files of its own, which it writes beside the object.
        if command.may_name_build_directory and (built_inputs or output.endswith(".cu.o")):
            return None
        for path in built_inputs:
            if not self._is_same_built_input(path, digests[path], candidate.build_directory):
                return None
        if not self._finds_same_headers(command.system_includes, candidate, digests):
            return None
        if command.limited_api_flag != candidate.entry.limited_api_flag:
            inputs = digests.keys() - {output}
            if any(self._cached_mentions_limited_api(path) for path in inputs):
                return None
        return digests

    def _logged_digests(self, candidate: _Candidate) -> dict[str, str]:
        """Return the digests of a candidate's files, or none if it is out of date in its own cell.

        A path in the candidate's build directory is changed to the same place in this cell's.
        """
        entry = candidate.entry
        build_log = self._cached_build_log(candidate.build_directory)
        their_prefix = f"{candidate.build_directory}/"
        digests = {}
        for path, digest in build_log.file_digests(entry.output, entry.step_key).items():
            if path.startswith(their_prefix):
                path = f"{self._plan.directory}/{path.removeprefix(their_prefix)}"
            digests[path] = digest
        return digests

    def _is_same_built_input(self, path: str, their_digest: str, their_directory: str) -> bool:
        """Return whether a file in this build directory equals its twin in `their_directory`."""
        is_precompiled_header = path in self._commands
        if not is_precompiled_header:
            return digest_of_path(self._root, path) == their_digest
        # The bytes of a precompiled header always differ, so it goes by what went into it.
        for candidate in self._find_candidates(path):
            if candidate.build_directory == their_directory and self._match(path, candidate):
                return True
        return False

    def _finds_same_headers(
        self, own_includes: Sequence[str], candidate: _Candidate, paths_read: Collection[str]
    ) -> bool:
        """Return whether `own_includes` lead to the same headers as the candidate's includes did.

        No header may be found at another place in the search, or in only one of the two cells.
        """
        their_includes = candidate.entry.system_includes
        common = [directory for directory in own_includes if directory in their_includes]
        their_common = [directory for directory in their_includes if directory in own_includes]
        if common != their_common:  # They are searched in another order.
            return False

        own_groups = _split_at(own_includes, common)
        their_groups = _split_at(their_includes, common)
        for directory in common:
            if BUILD_DIRECTORY in directory:  # It is spelled alike, but each cell has its own.
                own_groups.append([directory])
                their_groups.append([directory])

        # Each of the others comes with a map of its path, which goes by text and not by directory.
        others = tuple(filter(os.path.isabs, set(own_includes) ^ set(their_includes)))
        if any(path.startswith(others) for path in paths_read):
            return False

        names = _possible_include_names(paths_read)
        for own_group, their_group in zip(own_groups, their_groups, strict=True):
            found_here = self._find_headers(own_group, self._plan.directory, names)
            found_there = self._find_headers(their_group, candidate.build_directory, names)
            if found_here != found_there:
                return False
        return True

    def _find_headers(
        self, directories: Sequence[str], build_directory: str, names: Collection[str]
    ) -> set[str]:
        """Return those of `names` that exist in any of a cell's include `directories`."""
        found = set()
        for directory in directories:
            for name in names:
                if self._has_header(directory, build_directory, name):
                    found.add(name)
        return found

    def _has_header(self, directory: str, build_directory: str, name: str) -> bool:
        """Return whether a name such as sys/types.h exists in one of a cell's include directories.

        `build_directory` says which cell, in case that `directory` lies inside it.
        """
        listing = self._cached_listing(directory, build_directory)
        first_part = name.partition("/")[0]
        may_exist = first_part in listing.names or first_part in (".", "..")
        return may_exist and os.path.exists(f"{listing.path}/{name}")

    def _list_include_directory(self, directory: str, build_directory: str) -> _Listing:
        """List an include directory, with `build_directory` put in for its placeholder."""
        path = full_path(self._root, directory.replace(BUILD_DIRECTORY, build_directory))
        return _Listing(path, set(list_directory(path)))

    def _mentions_limited_api(self, path: str) -> bool:
        """Return whether a source or header has the word Py_LIMITED_API.

        A precompiled header or a program, such as the compiler, does not count.
        """
        if path in self._commands:
            return False
        try:
            with open(full_path(self._root, path), "rb") as file:
                start = file.read(len(ELF_MAGIC))
                if start == ELF_MAGIC:
                    return False
                return LIMITED_API_MACRO.encode() in start + file.read()
        except OSError:
            return False

    def _load_build_log(self, build_directory: str) -> BuildLog:
        """Return another cell's build log, without the steps that are out of date by now."""
        build_log = BuildLog(self._plan.root, build_directory, self._plan.builds)
        build_log.refresh()
        return build_log


def _load_candidates(plan: Plan, keys: set[str]) -> dict[str, list[_Candidate]]:
    """Return, by key, the entries with one of `keys` in the build directories beside the plan's."""
    candidates: dict[str, list[_Candidate]] = {}
    for file in sorted((plan.root / plan.builds).glob(f"*/{cacheentries.FILE_NAME}")):
        build_directory = f"{plan.builds}/{file.parent.name}"
        if build_directory == plan.directory:
            continue
        entries = _load_entries_once(file.parent, tuple(stamp(file)))
        for key in keys.intersection(entries):
            candidates.setdefault(key, []).append(_Candidate(build_directory, entries[key]))
    return candidates


@lru_cache(maxsize=1024)
def _load_entries_once(directory: Path, file_stamp: tuple[int, ...]) -> dict[str, CacheEntry]:
    """Return a build directory's entries. They are read again only if `file_stamp` is new."""
    return cacheentries.load_entries(directory)


def _split_at(directories: Sequence[str], separators: Sequence[str]) -> list[list[str]]:
    """Return the groups of `directories` before, between and after those that are `separators`.

    [a, X, b, c, Y] split at X and Y gives [[a], [b, c], []].
    """
    groups: list[list[str]] = [[]]
    for directory in directories:
        if directory in separators:
            groups.append([])
        else:
            groups[-1].append(directory)
    return groups


def _possible_include_names(paths: Iterable[str]) -> set[str]:
    """Return each name that an #include may have had for a path: a/b/c.h, b/c.h and c.h."""
    names = set()
    for path in paths:
        name = path
        while name:
            # In a compiler's own directories, such dots belong to the directory and not the name.
            if not (path.startswith("/") and name.startswith("../")):
                names.add(name)
            name = name.partition("/")[2]
    return names
