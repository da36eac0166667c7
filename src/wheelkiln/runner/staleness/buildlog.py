"""Remembers the steps that succeeded, for as long as all that they read and wrote is unchanged.

Files are compared by content. Each has a number in the log, and a step lists the numbers of its
files, so a header that a thousand steps read is stored and checked once.
"""

import itertools
import os
import time
from collections.abc import Collection, Mapping, Set
from pathlib import Path
from typing import NamedTuple

from wheelkiln.cache import is_settled, load_checked, stamp, store_checked
from wheelkiln.runner.staleness.contents import ABSENT, change_time, digest_of_path, full_path
from wheelkiln.runner.staleness.searchpath import SearchPath

_FILE_NAME = "ledger"
_FORMAT = 1
# A ctime that lies further ahead than this comes from a wrong clock, and not from a recent write.
_CLOCK_SKEW_NS = 60 * 10**9


class Reads(NamedTuple):
    """What one step saw. Paths are absolute, or start from the project."""

    declared: Set[str]  # its inputs and outputs
    files: Set[str]  # others that it opened
    sought: Set[str]  # names that it looked for, and perhaps did not find
    directories: Set[str]  # where it looked


class Run(NamedTuple):
    """Steps that were started together."""

    started: int  # in nanoseconds, by the file system's clock
    keys: Mapping[str, str]  # each step's key, by its output


class _LoggedFile(NamedTuple):
    """A file, as it was when a step read or wrote it."""

    number: str  # The same path gets a new one when its content changes.
    digest: str
    stamp: list[int] | None  # While this matches, the file need not be hashed again.


class _LoggedStep(NamedTuple):
    """A step that succeeded."""

    key: str  # a digest of its command, and of all else that bears on its result
    file_numbers: str  # joined by spaces, which loads faster than a list


class BuildLog:
    """The steps of one build directory that are up to date, with the files that each depends on.

    Call `refresh` before asking about a step. Around running steps, call `begin` and `finish`.
    """

    def __init__(self, root: Path, directory: Path) -> None:
        """Load the log of a build directory. One that is missing or damaged counts as empty."""
        self._root = str(root)
        self._path = directory / _FILE_NAME
        self._directory_prefix = f"{directory.relative_to(root)}/"
        self._files: dict[str, _LoggedFile] = {}  # by path
        self._steps: dict[str, _LoggedStep] = {}  # by output
        self._search_path = SearchPath()
        self.unfinished_run: Run | None = None  # It began, and its results are not logged yet.
        self._has_unsaved_changes = False
        self._load()

    def is_up_to_date(self, output: str, key: str) -> bool:
        """Return whether a step with this key made `output`, and none of its files has changed."""
        step = self._steps.get(output)
        return step is not None and step.key == key

    def file_digests(self, output: str, key: str) -> dict[str, str]:
        """Return the digest of each file that a step read or wrote, by path.

        The result is empty if the step is not up to date.
        """
        if not self.is_up_to_date(output, key):
            return {}
        numbers = set(self._steps[output].file_numbers.split())
        return {path: file.digest for path, file in self._files.items() if file.number in numbers}

    def refresh(self) -> None:
        """Look at the disk, and forget each step with a file that has changed or is shadowed."""
        paths = self._find_changed_files() | self._find_shadowed_files()
        numbers = set()
        for path in paths:
            numbers.add(self._files.pop(path).number)
        self._forget_steps_with_files(numbers)

    def begin(self, keys: Mapping[str, str], planned_outputs: Set[str]) -> None:
        """Note on disk that steps are about to run, so that their present outputs do not count.

        `keys` has the key of each such step, by its output. Steps whose outputs are not among
        `planned_outputs` are forgotten too.
        """
        self._steps = {
            output: step
            for output, step in self._steps.items()
            if output in planned_outputs and output not in keys
        }
        if not self._steps:
            self._search_path = SearchPath()
        self.unfinished_run = Run(_wait_for_clock_tick(self._path.parent), keys)
        self._has_unsaved_changes = True
        self.save()

    def finish(self, succeeded: Mapping[str, Reads], keys: Mapping[str, str]) -> None:
        """End the run, and log the steps that succeeded. Both arguments go by their outputs.

        A step is left out, and so runs again, if one of its files was changed during the run.
        """
        all_reads = _merge(succeeded.values())
        numbers = self._log_files(all_reads)
        for output, reads in succeeded.items():
            paths = {*reads.declared, *reads.files, *reads.sought}
            if paths <= numbers.keys():
                file_numbers = " ".join([numbers[path] for path in paths])
                self._steps[output] = _LoggedStep(keys[output], file_numbers)
        self._extend_search_path(all_reads)
        self._forget_unused_files()
        self.unfinished_run = None
        self._has_unsaved_changes = True
        self.save()

    def save(self) -> None:
        """Write the log to the build directory, if it has changed."""
        if not self._has_unsaved_changes:
            return
        search_path = [sorted(field) for field in self._search_path]
        stored = [_FORMAT, self._files, self._steps, search_path, self.unfinished_run]
        store_checked(self._path, stored)
        self._has_unsaved_changes = False

    def _load(self) -> None:
        """Read what `save` wrote, unless the file is missing, damaged or of another format."""
        stored = load_checked(self._path)
        if not stored or stored[0] != _FORMAT:
            return
        _, files, steps, search_path, run = stored
        self._files = {path: _LoggedFile._make(fields) for path, fields in files.items()}
        self._steps = {output: _LoggedStep._make(fields) for output, fields in steps.items()}
        self._search_path = SearchPath._make(set(field) for field in search_path)
        self.unfinished_run = Run._make(run) if run else None

    def _find_changed_files(self) -> set[str]:
        """Return the logged files whose content differs, and restamp those that were touched."""
        changed = set()
        for path, file in self._files.items():
            current_stamp = stamp(full_path(self._root, path))
            if current_stamp == file.stamp:
                continue
            self._has_unsaved_changes = True
            if digest_of_path(self._root, path) != file.digest:
                changed.add(path)
            elif is_settled(current_stamp):
                self._files[path] = file._replace(stamp=current_stamp)
            else:
                # A second write within the same tick would not show, so hash it next time too.
                self._files[path] = file._replace(stamp=None)
        return changed

    def _find_shadowed_files(self) -> set[str]:
        """Return the logged files for which a namesake has entered or left the search path."""
        existing = self._search_path.find_existing(self._root)
        appeared_or_vanished = existing ^ self._search_path.existing
        if not appeared_or_vanished:
            return set()
        self._search_path = self._search_path._replace(existing=existing)
        self._has_unsaved_changes = True
        file_names = {os.path.basename(path) for path in appeared_or_vanished}
        return {path for path in self._files if path.rpartition("/")[2] in file_names}

    def _log_files(self, reads: Reads) -> dict[str, str]:
        """Log the present content of the files that a run saw, and return their numbers by path.

        A file gets no number if its content may not be what the run saw: if someone else changed
        it during the run, or if it was read or written and is now missing.
        """
        built = {path for path in reads.declared if path.startswith(self._directory_prefix)}
        must_exist = {*reads.declared, *reads.files}
        highest_number = max((int(file.number) for file in self._files.values()), default=0)
        unused_numbers = itertools.count(highest_number + 1)

        numbers = {}
        replaced_numbers = set()
        for path in must_exist.union(reads.sought):
            current_stamp = stamp(full_path(self._root, path))
            file = self._files.get(path)
            if file is None or file.stamp != current_stamp:
                if path not in built and self._changed_during_run(current_stamp):
                    continue
                digest = digest_of_path(self._root, path)
                if file is not None and file.digest == digest:
                    number = file.number
                else:
                    number = str(next(unused_numbers))
                    if file is not None:
                        replaced_numbers.add(file.number)
                file = _LoggedFile(number, digest, current_stamp)
                self._files[path] = file
            if file.digest != ABSENT or path not in must_exist:
                numbers[path] = file.number
        self._forget_steps_with_files(replaced_numbers)
        return numbers

    def _extend_search_path(self, reads: Reads) -> None:
        """Add the directories and names that a run searched to those that `refresh` watches."""
        extended = self._search_path.extended(
            self._root, reads.directories, reads.files, reads.sought
        )
        if extended == self._search_path:
            return
        existing = set(extended.existing)
        for path in extended.find_existing(self._root) - extended.existing:
            # The steps may have missed a file that came during the run. It stays unknown, so
            # that the next build notices it.
            if not self._changed_during_run(stamp(full_path(self._root, path))):
                existing.add(path)
        self._search_path = extended._replace(existing=existing)

    def _changed_during_run(self, file_stamp: list[int]) -> bool:
        """Return whether the file with this stamp was changed after the unfinished run began."""
        assert self.unfinished_run
        changed_at = change_time(file_stamp)
        if changed_at is None:
            return False
        return self.unfinished_run.started <= changed_at <= time.time_ns() + _CLOCK_SKEW_NS

    def _forget_steps_with_files(self, numbers: Set[str]) -> None:
        """Forget each step that read or wrote a file with one of these numbers."""
        if not numbers:
            return
        self._steps = {
            output: step
            for output, step in self._steps.items()
            if numbers.isdisjoint(step.file_numbers.split())
        }

    def _forget_unused_files(self) -> None:
        """Forget each file that no logged step read or wrote."""
        in_use = set()
        for step in self._steps.values():
            in_use.update(step.file_numbers.split())
        self._files = {path: file for path, file in self._files.items() if file.number in in_use}


def _merge(all_reads: Collection[Reads]) -> Reads:
    """Return what several steps saw, taken together."""
    declared: set[str] = set()
    files: set[str] = set()
    sought: set[str] = set()
    directories: set[str] = set()
    for reads in all_reads:
        declared.update(reads.declared)
        files.update(reads.files)
        sought.update(reads.sought)
        directories.update(reads.directories)
    return Reads(declared, files, sought, directories)


def _wait_for_clock_tick(directory: Path) -> int:
    """Return a ctime that is later than every change so far, and no later than any to come.

    The file system's clock is coarse. It is read by touching a file in `directory` until that
    file's ctime moves on.
    """
    clock = directory / "clock"
    clock.touch()
    before = clock.stat().st_ctime_ns
    while True:
        clock.touch()
        now = clock.stat().st_ctime_ns
        if now != before:
            return now
        time.sleep(0.0005)
