"""Lets `check` inflate each member of a wheel only once, whichever rule is the first to read it."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipInfo

from wheelkiln.audit.breakdown import Breakdown, break_down_wheel
from wheelkiln.audit.buildview import BuildView, list_views
from wheelkiln.audit.secretsearch import SecretFinder
from wheelkiln.wheel.archive import SMALL_READ, Positions
from wheelkiln.wheel.wheelfile import WheelFile
from wheelkiln.wheel.whole import join_parts


class Scan(NamedTuple):
    """What was learnt about a member while all of its content went by."""

    sha256: bytes
    secret: str | None  # the kind that it holds, such as "a private key"


class ScannedWheel(WheelFile):
    """A wheel that hashes and searches each member while it is being read for any purpose."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        """Open a wheel. `stack` keeps it open, and any parts once those are asked for."""
        super().__init__(path, stack.enter_context(path.open("rb")))
        self._stack = stack
        self._scans: dict[ZipInfo, Scan] = {}

    @cached_property
    def whole(self) -> WheelFile:
        """The wheel with its parts, which are scanned too. A missing one raises BadArchive."""
        return join_parts(self, self._stack, open_scanned_wheel)

    @cached_property
    def breakdown(self) -> Breakdown:
        """Its binaries and their GPU code, without sizes. This reads each binary to its end."""
        return break_down_wheel(self.whole, with_dynamic=True, with_sizes=False)

    @cached_property
    def views(self) -> list[BuildView]:
        """A view for each of its builds. A list of them that is wrong raises BadArchive."""
        return list_views(self.whole)

    def chunks(
        self, member: ZipInfo, positions: Positions | None = None, read_size: int = SMALL_READ
    ) -> Iterator[bytes]:
        """Yield a member's content piece by piece, and keep its scan once the last has gone by."""
        digest = hashlib.sha256()
        finder = SecretFinder(member.filename)
        for chunk in super().chunks(member, positions, read_size):
            # Work on a piece only once the next is asked for, since `head` stops after the first.
            yield chunk
            digest.update(chunk)
            finder.feed(chunk)
        self._scans[member] = Scan(digest.digest(), finder.found)

    def scan(self, member: ZipInfo) -> Scan:
        """Return a member's scan, and read the member for it if nothing has yet."""
        if member not in self._scans:
            for _chunk in self.chunks(member):
                pass
        return self._scans[member]

    def digest(self, member: ZipInfo, algorithm: str = "sha256") -> bytes:
        """Return the digest of a member's content, from its scan where that has it."""
        if algorithm == "sha256":
            return self.scan(member).sha256
        return super().digest(member, algorithm)


@contextmanager
def open_scanned_wheel(path: Path) -> Iterator[ScannedWheel]:
    """Open a wheel for checking. Raise BadArchive if it is no sound ZIP file within the limits."""
    with ExitStack() as stack:
        yield ScannedWheel(path, stack)
