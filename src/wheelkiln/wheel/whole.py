"""Reads a split wheel and its parts as the one wheel that they were made from."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from zipfile import ZipInfo

from packaging.utils import canonicalize_name

from wheelkiln.wheel.archive import SMALL_READ, BadArchive, Positions
from wheelkiln.wheel.parts import PartList, find_parts, rename_for
from wheelkiln.wheel.wheelfile import WheelFile, open_wheel

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_Opener = Callable[[Path], AbstractContextManager[WheelFile]]


class WholeWheel(WheelFile):
    """A split wheel with the members of its parts among its own, and no requirement on those.

    A library that has moved is back under its old name, in place of its stub.
    """

    def __init__(self, file: BinaryIO, main: WheelFile, parts: Sequence[WheelFile]) -> None:
        super().__init__(main.path, file)
        self.parts = parts
        self.split_sizes = {each.path: each.size for each in (main, *parts)}
        self.size = sum(self.split_sizes.values())
        self.stubs = PartList.read(main).stubs

        stubs = set(self.stubs.values())
        # Where each member really lies: the wheel, and its entry there.
        self._homes = {
            entry: (main, entry) for entry in main.members if entry.filename not in stubs
        }
        for part in parts:
            for entry in part.members:
                if entry.filename.startswith(f"{part.dist_info}/"):
                    continue
                shown = copy.copy(entry)
                name = rename_for(entry.filename, str(part.dist_info), str(main.dist_info))
                shown.filename = self.stubs.get(name, name)
                self._homes[shown] = (part, entry)
        self.members = list(self._homes)

    def chunks(
        self, member: ZipInfo, positions: Positions | None = None, read_size: int = SMALL_READ
    ) -> Iterator[bytes]:
        """Yield a member's content piece by piece, from the wheel that has it."""
        wheel, entry = self._homes[member]
        return wheel.chunks(entry, positions, read_size)

    @cached_property
    def requirements(self) -> "list[Requirement]":
        """The valid requirements in METADATA, apart from those on its own parts."""
        own = {part.name.project for part in self.parts}
        every = super().requirements
        return [each for each in every if canonicalize_name(each.name) not in own]


@contextmanager
def open_whole(path: Path) -> Iterator[WheelFile]:
    """Open a wheel together with any parts. Raise BadArchive if one of those is not beside it."""
    with ExitStack() as stack:
        yield join_parts(stack.enter_context(open_wheel(path)), stack)


def join_parts(wheel: WheelFile, stack: ExitStack, opener: _Opener = open_wheel) -> WheelFile:
    """Return an open wheel together with its parts, or itself if it has none.

    `stack` keeps the parts open.
    """
    parts = []
    for name, path in find_parts(wheel).items():
        if not path:
            fault = (
                f"is split, and its part {name.project} {name.version} is missing or is from"
                " another build. Keep a wheel and its parts in one directory."
            )
            raise BadArchive(wheel.path, fault)
        parts.append(stack.enter_context(opener(path)))
    if not parts:
        return wheel
    return WholeWheel(stack.enter_context(wheel.path.open("rb")), wheel, parts)
