"""Takes an object from another cell's build directory, where compiling it here would give the same.

All is decided by content, so the other directory need not be locked, or be of the same run.
"""

import os
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path

from wheelkiln.binary.elf import ELF_MAGIC
from wheelkiln.cache import stamp
from wheelkiln.files import replacing
from wheelkiln.planner.plan import Plan, Step
from wheelkiln.runner.staleness import offers
from wheelkiln.runner.staleness.contents import ABSENT, content_of, located
from wheelkiln.runner.staleness.ledger import Ledger
from wheelkiln.runner.staleness.offers import BUILD_DIRECTORY, LIMITED_API, Offer, Portable

Contents = Mapping[str, str]  # digests, by path


class Neighbours:
    """The project's other build directories, as they are now."""

    def __init__(self, plan: Plan, commands: Mapping[str, Portable]) -> None:
        """`commands` has those of the plan, by output."""
        self._plan, self._root, self._commands = plan, str(plan.root), commands
        self._offered: dict[str, list[tuple[str, Offer]]] = {}
        keys = {command.key for command in commands.values()}
        for file in sorted((plan.root / plan.directory).parent.glob(f"*/{offers.FILE}")):
            if (directory := file.parent.relative_to(plan.root).as_posix()) != plan.directory:
                listed = _offers_in(file.parent, tuple(stamp(file)))
                for key in keys.intersection(listed):
                    self._offered.setdefault(key, []).append((directory, listed[key]))
        self._ledger = cache(self._refreshed_ledger)
        self._entries = cache(self._listing)
        self._mentions_limited_api = cache(self._mentions)

    def may_have(self, step: Step) -> bool:
        return any(self._candidates(step.output))

    def likeness(self, step: Step) -> Hashable:
        """Of the steps that are alike in this, one can probably serve all the others."""
        command = self._commands[step.output]
        known = self._offered.get(command.key, ())
        names = {name for _, offer in known for name in offer.witnesses.values()}
        providers = (
            directory
            for directory in command.directories
            if any(self._has(directory, self._plan.directory, name) for name in names)
        )
        return (command.key, *providers)

    def take(self, step: Step) -> Contents | None:
        """Puts the object in its place, and gives all that went into it."""
        for directory, offer in self._candidates(step.output):
            if (read := self._reads_if_same(step.output, directory, offer)) is None:
                continue
            with suppress(OSError):
                code = Path(self._root, offer.output).read_bytes()
                is_intact = sha256(code).hexdigest().startswith(read[step.output])
                if is_intact and os.fsencode(directory) not in code:
                    with replacing(self._plan.root / step.output) as stream:
                        stream.write(code)
                    return read
        return None

    def _candidates(self, output: str) -> Iterator[tuple[str, Offer]]:
        if command := self._commands.get(output):
            for directory, offer in self._offered.get(command.key, ()):
                if offer.witnesses.keys() <= set(command.directories):
                    yield directory, offer

    def _reads_if_same(self, output: str, directory: str, offer: Offer) -> Contents | None:
        """What the other cell's step read and wrote, under the paths that it has here."""
        if not (theirs := self._ledger(directory).contents_of(offer.output, offer.ledger_key)):
            return None
        command, own = self._commands[output], self._plan.directory
        read = {_moved(path, directory, own): content for path, content in theirs.items()}
        made = [path for path in read if path.startswith(f"{own}/") and path != output]
        # nvcc compiles files of its own, which it writes beside the object.
        if command.may_name_build_directory and (made or output.endswith(".cu.o")):
            return None
        is_same = (
            all(self._is_alike(path, read[path], directory) for path in made)
            and self._searches_alike(command.directories, offer.directories, directory, read)
            and (
                command.limited_api == offer.limited_api
                or not any(map(self._mentions_limited_api, read.keys() - {output}))
            )
        )
        return read if is_same else None

    def _is_alike(self, path: str, content: str, directory: str) -> bool:
        """A precompiled header's bytes always differ, so it goes by what went into it."""
        if path not in self._commands:
            return content_of(self._root, path) == content
        near = (offer for where, offer in self._candidates(path) if where == directory)
        return any(self._reads_if_same(path, directory, offer) for offer in near)

    def _searches_alike(
        self, own: Sequence[str], theirs: Sequence[str], directory: str, read: Collection[str]
    ) -> bool:
        """No header would be found at another place, or be found in only one of the two cells."""
        if [f for f in own if f in theirs] != [f for f in theirs if f in own]:
            return False
        pairs = [*zip(_between(own, theirs), _between(theirs, own), strict=True)]
        pairs += (([f], [f]) for f in own if f in theirs and BUILD_DIRECTORY in f)
        names = {name for path in read for name in _endings(path)}
        return all(
            self._present(here, self._plan.directory, names)
            == self._present(there, directory, names)
            for here, there in pairs
        )

    def _present(
        self, directories: Sequence[str], build_directory: str, names: set[str]
    ) -> set[str]:
        return {name for f in directories for name in names if self._has(f, build_directory, name)}

    def _has(self, directory: str, build_directory: str, name: str) -> bool:
        path, entries = self._entries(directory, build_directory)
        return name.partition("/")[0] in entries and os.path.exists(f"{path}/{name}")

    def _listing(self, directory: str, build_directory: str) -> tuple[str, set[str]]:
        path = located(self._root, directory.replace(BUILD_DIRECTORY, build_directory))
        with suppress(OSError):
            return path, set(os.listdir(path))
        return path, set()

    def _mentions(self, path: str) -> bool:
        with suppress(OSError), open(located(self._root, path), "rb") as file:
            if path not in self._commands and (start := file.read(4)) != ELF_MAGIC:
                return LIMITED_API.encode() in start + file.read()
        return False

    def _refreshed_ledger(self, directory: str) -> Ledger:
        ledger = Ledger(self._plan.root, self._plan.root / directory)
        ledger.refresh()
        return ledger


def present_and_sought(read: Contents) -> tuple[set[str], set[str]]:
    """A ledger does not tell a name that was sought from a file of the project, so both count."""
    present = {path for path, content in read.items() if content != ABSENT}
    return present, {path for path in read if path not in present or not path.startswith("/")}


@lru_cache(maxsize=1024)
def _offers_in(directory: Path, stamp: tuple[int, ...]) -> dict[str, Offer]:
    return offers.load(directory)


def _moved(path: str, old: str, new: str) -> str:
    return new + path.removeprefix(old) if path.startswith(f"{old}/") else path


def _between(directories: Sequence[str], others: Sequence[str]) -> list[list[str]]:
    """The runs of `directories` that `others` lacks: before, between and after the common ones."""
    runs: list[list[str]] = [[]]
    for directory in directories:
        if directory in others:
            runs.append([])
        else:
            runs[-1].append(directory)
    return runs


def _endings(path: str) -> Iterator[str]:
    """Each name that an #include may have had for it."""
    while path:
        yield path
        path = path.partition("/")[2]
