"""The steps that have succeeded, for as long as all that they read and wrote is as it was."""

import itertools
import os
import time
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import NamedTuple

from wheelkiln.cache import is_settled, load_checked, stamp, store_checked
from wheelkiln.runner.staleness.contents import ABSENT, content_of, located
from wheelkiln.runner.staleness.search import Search

_FORMAT = 1
_CLOCK_SKEW = 60 * 10**9

# Its number, its content, and a stamp that saves hashing it again.
_File = tuple[str, str, list[int] | None]


class Reads(NamedTuple):
    """What one step saw. Paths start from the project."""

    own: Set[str]  # its inputs and outputs
    files: Set[str]  # others that it opened
    sought: Set[str]  # names that it looked for, and perhaps did not find
    directories: Set[str]  # where it looked


class Run(NamedTuple):
    started: int  # by the file system's clock
    keys: Mapping[str, str]  # by output


class Ledger:
    def __init__(self, root: Path, directory: Path) -> None:
        self._root, self._file = str(root), directory / "ledger"
        self._directory = f"{directory.relative_to(root)}/"
        self._files: dict[str, _File] = {}
        self._steps: dict[str, tuple[str, str]] = {}  # by output: a key, and numbers of files
        self._search = Search()
        self.run: Run | None = None  # one that began, and whose results are not entered yet
        stored = load_checked(self._file)
        if stored and stored[0] == _FORMAT:
            _, self._files, self._steps, search, run = stored
            self._search, self.run = Search(*map(set, search)), run and Run(*run)
        self._is_saved = True

    def holds(self, output: str, key: str) -> bool:
        return output in self._steps and self._steps[output][0] == key

    def contents_of(self, output: str, key: str) -> dict[str, str]:
        """The digest of each file that the step read or wrote. Nothing, unless it holds."""
        numbers = set(self._steps[output][1].split()) if self.holds(output, key) else ()
        return {path: file[1] for path, file in self._files.items() if file[0] in numbers}

    def refresh(self) -> None:
        """Forget each step that read something which has changed since."""
        root, changed = self._root, set()
        for path, (number, content, seen) in self._files.items():
            if (now := stamp(located(root, path))) != seen:
                self._is_saved = False
                if content_of(root, path) == content:
                    self._files[path] = (number, content, now if is_settled(now) else None)
                else:
                    changed.add(path)
        found = self._search.scan(root)
        if names := set(map(os.path.basename, found ^ self._search.found)):
            changed |= {path for path in self._files if path.rpartition("/")[2] in names}
            self._search, self._is_saved = self._search._replace(found=found), False
        self._forget_readers({self._files.pop(path)[0] for path in changed})

    def begin(self, keys: Mapping[str, str], planned: Set[str]) -> None:
        """The steps of `keys` are about to run, so their present outputs no longer count."""
        self._steps = {o: s for o, s in self._steps.items() if o in planned and o not in keys}
        if not self._steps:
            self._search = Search()
        self.run, self._is_saved = Run(_next_tick(self._file.parent), keys), False
        self.save()

    def finish(self, succeeded: Mapping[str, Reads]) -> None:
        """Enter the run's steps, except those that read a file while it was being changed."""
        assert self.run
        reads = succeeded.values()
        own, files, sought, directories = (set().union(*(r[n] for r in reads)) for n in range(4))
        made = {path for path in own if path.startswith(self._directory)}
        numbers = self._observe((own | files) - made, made, sought)
        for output, read in succeeded.items():
            if (paths := {*read.own, *read.files, *read.sought}) <= numbers.keys():
                self._steps[output] = (
                    self.run.keys[output],
                    " ".join(map(numbers.__getitem__, paths)),
                )
        if (
            search := self._search.extended(self._root, directories, files, sought)
        ) != self._search:
            new = search.scan(self._root) - search.found
            seen = {path for path in new if not self._is_recent(stamp(located(self._root, path)))}
            self._search = search._replace(found=search.found | seen)
        in_use = {n for listed in {s[1] for s in self._steps.values()} for n in listed.split()}
        self._files = {path: file for path, file in self._files.items() if file[0] in in_use}
        self.run, self._is_saved = None, False
        self.save()

    def save(self) -> None:
        if not self._is_saved:
            search = [sorted(part) for part in self._search]
            store_checked(self._file, [_FORMAT, self._files, self._steps, search, self.run])
        self._is_saved = True

    def _observe(self, given: Set[str], made: Set[str], sought: Set[str]) -> dict[str, str]:
        """The number of each file whose present content is what the run saw or wrote."""
        last = max((int(file[0]) for file in self._files.values()), default=0)
        unused, numbers, outdated = map(str, itertools.count(last + 1)), {}, set()
        for path in {*given, *made, *sought}:
            now = stamp(located(self._root, path))
            number, content, seen = self._files.get(path, ("", None, None))
            if now != seen:
                if path not in made and self._is_recent(now):
                    continue
                if (present := content_of(self._root, path)) != content:
                    outdated.add(number)
                    number, content = next(unused), present
                self._files[path] = (number, present, now)
            if content != ABSENT or not (path in given or path in made):
                numbers[path] = number
        self._forget_readers(outdated)
        return numbers

    def _is_recent(self, seen: list[int]) -> bool:
        assert self.run
        return bool(seen) and self.run.started <= seen[2] <= time.time_ns() + _CLOCK_SKEW

    def _forget_readers(self, numbers: Set[str]) -> None:
        if numbers:
            steps: Iterable[tuple[str, tuple[str, str]]] = self._steps.items()
            self._steps = {o: step for o, step in steps if numbers.isdisjoint(step[1].split())}


def _next_tick(directory: Path) -> int:
    """A time that is later than every change so far, and no later than any to come."""
    clock = directory / "clock"
    clock.touch()
    before = clock.stat().st_ctime_ns
    while True:
        clock.touch()
        if (now := clock.stat().st_ctime_ns) != before:
            return now
        time.sleep(0.0005)
