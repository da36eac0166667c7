"""Remembers the steps that succeeded, for as long as all that they read and wrote is unchanged.

Files are compared by content. Each has a number in the log, and a step lists the numbers of its
files, so a header that a thousand steps read is stored and checked once.
"""

import itertools
import os
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelkiln.cache import load_checked, stamp, store_checked
from wheelkiln.runner.staleness.contents import (
    ABSENT,
    are_unchanged,
    digest_of_path,
    full_path,
    settled_stamp,
)
from wheelkiln.runner.staleness.searchpath import SearchPath
from wheelkiln.runner.staleness.trees import Trees, TreeWalk

# A build with nothing to do begins no run, so this is imported where it is used.
if TYPE_CHECKING:
    from wheelkiln.runner.staleness.runs import ChangesDuringRun, Run

_FILE_NAME = "ledger"
_FORMAT = 2


class Reads(NamedTuple):
    """What one step saw. Paths are absolute, or start from the project."""

    declared: Set[str]  # its inputs and outputs
    files: Set[str]  # others that it opened
    sought: Set[str]  # names that it looked for, and perhaps did not find
    directories: Set[str]  # where it looked
    has_computed_probes: bool = False  # A macro may have made it look for any other name too.


class _LoggedFile(NamedTuple):
    """A file, as it was when a step read or wrote it."""

    number: str  # The same path gets a new one when its content changes.
    digest: str
    stamp: list[int] | None  # While this matches, the file need not be hashed again.


class _LoggedStep(NamedTuple):
    """A step that succeeded."""

    key: str  # a digest of its command, and of all else that bears on its result
    file_numbers: str  # joined by spaces, which loads faster than a list
    has_computed_probes: bool = False
    # These two are only for a step with computed probes.
    preprocessed: str | None = None  # the digest of its preprocessed source, once that is taken
    is_in_doubt: bool = False  # A file has come or gone since, which it may have asked for.


class BuildLog:
    """The steps of one build directory that are up to date, with the files that each depends on.

    Call `refresh` before asking about a step. Around running steps, call `begin` and `finish`.

    A new file may change a step with computed probes, whatever its name. Such a step is then out
    of date, unless it has a digest from `add_preprocessed`, and `settle_doubts` gets the same.
    """

    def __init__(self, root: Path, directory: str, builds: str) -> None:
        """Load the log that lies in `directory`. One that is missing or damaged counts as empty.

        `builds` holds all of the project's build directories. Both paths start from `root`.
        """
        self._root = str(root)
        self._path = root / directory / _FILE_NAME
        self._directory_prefix = f"{directory}/"
        self._builds = builds
        self._files: dict[str, _LoggedFile] = {}  # by path
        self._steps: dict[str, _LoggedStep] = {}  # by output
        self._search_path = SearchPath()
        self._trees = Trees()  # They are watched only for the steps with computed probes.
        self.unfinished_run: Run | None = None  # It began, and its results are not logged yet.
        self._has_unsaved_changes = False
        self._load()

    def is_up_to_date(self, output: str, key: str) -> bool:
        """Return whether a step with this key made `output`, and none of its files has changed."""
        step = self._steps.get(output)
        return step is not None and step.key == key and not step.is_in_doubt

    def is_in_doubt(self, output: str, key: str) -> bool:
        """Return whether only the preprocessor can tell if the step is up to date."""
        step = self._steps.get(output)
        return step is not None and step.key == key and step.is_in_doubt

    def has_computed_probes(self, output: str) -> bool:
        """Return whether a step is logged, and may have asked for headers of unknown names."""
        return output in self._steps and self._steps[output].has_computed_probes

    def preprocessed(self, output: str) -> str | None:
        """Return the digest of a logged step's preprocessed source, if it has one."""
        return self._steps[output].preprocessed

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
        if self._have_trees_changed():
            self._doubt_steps_with_computed_probes()

    def add_preprocessed(self, digests: Mapping[str, str]) -> None:
        """Keep the digests of preprocessed sources that were just taken, by their steps' outputs.

        A digest is dropped with its step if the disk is no longer as that step saw it.
        """
        self.refresh()
        for output in digests.keys() & self._steps.keys():
            self._steps[output] = self._steps[output]._replace(preprocessed=digests[output])
        self._has_unsaved_changes = True
        self.save()

    def settle_doubts(self, digests: Mapping[str, str]) -> None:
        """Count each step as up to date again whose source is preprocessed to the same digest."""
        for output, preprocessed in digests.items():
            step = self._steps[output]
            if step.preprocessed == preprocessed:
                self._steps[output] = step._replace(is_in_doubt=False)
                self._has_unsaved_changes = True

    def begin(
        self, keys: Mapping[str, str], planned_outputs: Set[str], directories: Iterable[str]
    ) -> None:
        """Note on disk that steps are about to run, so that their present outputs do not count.

        `keys` has the key of each such step, by its output, and `directories` are those that they
        are known to read from. Steps whose outputs are not among `planned_outputs` are forgotten.
        """
        from wheelkiln.runner.staleness.runs import start_run

        directories = {*directories, *self._search_path.directories}
        self._steps = {
            output: step
            for output, step in self._steps.items()
            if output in planned_outputs and output not in keys
        }
        if not self._steps:
            self._search_path = SearchPath()
        if not any(step.has_computed_probes for step in self._steps.values()):
            self._trees = Trees()
        self.unfinished_run = start_run(self._root, self._path.parent, keys, directories)
        self._has_unsaved_changes = True
        self.save()

    def finish(self, succeeded: Mapping[str, Reads], keys: Mapping[str, str]) -> None:
        """End the run, and log the steps that succeeded. Both arguments go by their outputs.

        A step is left out, and so runs again, if one of its files was changed during the run.
        """
        from wheelkiln.runner.staleness.runs import ChangesDuringRun

        assert self.unfinished_run
        changes = ChangesDuringRun(self._root, self.unfinished_run)
        all_reads = _merge(succeeded.values())
        numbers = self._log_files(all_reads, changes)
        self._extend_search_path(all_reads, changes)
        with_computed_probes = [reads for reads in succeeded.values() if reads.has_computed_probes]
        did_trees_rest = self._extend_trees(_merge(with_computed_probes).directories, changes)

        for output, reads in succeeded.items():
            paths = {*reads.declared, *reads.files, *reads.sought}
            if paths <= numbers.keys() and (did_trees_rest or not reads.has_computed_probes):
                file_numbers = " ".join([numbers[path] for path in paths])
                step = _LoggedStep(keys[output], file_numbers, reads.has_computed_probes)
                self._steps[output] = step
        self._forget_unused_files()
        self.unfinished_run = None
        self._has_unsaved_changes = True
        self.save()

    def save(self) -> None:
        """Write the log to the build directory, if it has changed."""
        if not self._has_unsaved_changes:
            return
        *sets, stamps = self._search_path
        search_path = [*map(sorted, sets), stamps]
        stored = [_FORMAT, self._files, self._steps, search_path, self._trees, self.unfinished_run]
        store_checked(self._path, stored)
        self._has_unsaved_changes = False

    def _load(self) -> None:
        """Read what `save` wrote, unless the file is missing, damaged or of another format."""
        stored = load_checked(self._path)
        if not stored or stored[0] != _FORMAT:
            return
        _, files, steps, search_path, trees, run = stored
        self._files = {path: _LoggedFile._make(fields) for path, fields in files.items()}
        self._steps = {output: _LoggedStep._make(fields) for output, fields in steps.items()}
        directories, names, existing, stamps = search_path
        self._search_path = SearchPath(set(directories), set(names), set(existing), stamps)
        self._trees = Trees._make(trees)
        if run:
            from wheelkiln.runner.staleness.runs import Run

            self.unfinished_run = Run._make(run)

    def _find_changed_files(self) -> set[str]:
        """Return the logged files whose content differs, and restamp those that were touched."""
        changed = set()
        for path, file in self._files.items():
            absolute = full_path(self._root, path)
            if stamp(absolute) == file.stamp:
                continue
            self._has_unsaved_changes = True
            current_stamp = settled_stamp(absolute)
            if digest_of_path(self._root, path) == file.digest:
                self._files[path] = file._replace(stamp=current_stamp)
            else:
                changed.add(path)
        return changed

    def _find_shadowed_files(self) -> set[str]:
        """Return the logged files for which a namesake has entered or left the search path."""
        earlier = self._search_path
        if are_unchanged(self._root, earlier.stamps):
            return set()
        self._search_path = earlier.refreshed(self._root)
        self._has_unsaved_changes = True
        appeared_or_vanished = self._search_path.existing ^ earlier.existing
        file_names = {os.path.basename(path) for path in appeared_or_vanished}
        return {path for path in self._files if path.rpartition("/")[2] in file_names}

    def _have_trees_changed(self) -> bool:
        """Return whether a name has entered or left the watched trees, and note how they are."""
        earlier = self._trees
        if are_unchanged(self._root, earlier.stamps):
            return False
        self._trees = TreeWalk(self._root, self._builds).trees(earlier.digests)
        self._has_unsaved_changes = True
        return self._trees.digests != earlier.digests

    def _doubt_steps_with_computed_probes(self) -> None:
        """Put these steps in doubt, and forget those without a digest that could end the doubt."""
        for output, step in list(self._steps.items()):
            if step.preprocessed:
                self._steps[output] = step._replace(is_in_doubt=True)
            elif step.has_computed_probes:
                del self._steps[output]

    def _log_files(self, reads: Reads, changes: "ChangesDuringRun") -> dict[str, str]:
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
                # It is hashed first, so that a change in between is seen as one during the run.
                digest = digest_of_path(self._root, path)
                if path not in built and changes.may_have_changed(path):
                    continue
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

    def _extend_search_path(self, reads: Reads, changes: "ChangesDuringRun") -> None:
        """Add the directories and names that a run searched to those that `refresh` watches.

        The steps may have missed a file that came during the run, or seen one that went. Each such
        file is logged as it was before, so that the next `refresh` notices it.
        """
        earlier = self._search_path
        extended = earlier.extended(self._root, reads.directories, reads.files, reads.sought)
        if extended == earlier:
            return
        present = extended.refreshed(self._root)
        existing = set(earlier.existing)
        for path in present.existing - earlier.existing:
            if not changes.may_have_changed(path):
                existing.add(path)
        for directory, name in itertools.product(reads.directories, reads.sought):
            path = os.path.join(directory, name)
            if changes.may_have_changed(path) and not os.path.exists(full_path(self._root, path)):
                existing.add(path)

        stamps = present.stamps
        if existing != present.existing:
            stamps = {".": None}  # No path has this stamp, so `refresh` looks again.
        self._search_path = present._replace(existing=existing, stamps=stamps)

    def _extend_trees(self, directories: Set[str], changes: "ChangesDuringRun") -> bool:
        """Watch these trees too, and return whether the new ones kept their names in the run."""
        walk = TreeWalk(self._root, self._builds)
        added = walk.trees(directories - self._trees.digests.keys())
        # The earlier stamps win, since they have yet to show what changed during the run.
        stamps = {**added.stamps, **self._trees.stamps}
        self._trees = Trees({**added.digests, **self._trees.digests}, stamps)
        return not any(map(changes.may_have_other_names, walk.directories))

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
