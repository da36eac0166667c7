"""Sets the rpaths of finished binaries: after auditwheel, and in another backend's wheel."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from wheelkiln import process
from wheelkiln.binary import formats
from wheelkiln.rewrite.binaries import edit_binaries
from wheelkiln.wheel.model import Wheel

_AT_BINARY = ("$ORIGIN", "${ORIGIN}")


class SetRpaths(NamedTuple):
    """The step that gives some binaries new rpaths, in copies that it makes under `work`."""

    rpaths: Mapping[str, Sequence[str]]  # all that each is to have, by member
    work: Path

    def __call__(self, wheel: Wheel) -> Wheel:
        """Return the wheel with those binaries edited. One with a checksum file is left alone."""
        directories = {posixpath.dirname(member) for member in self.rpaths}
        # The other binaries need not be unpacked, but a checksum file lies beside its library.
        nearby = {
            name: source
            for name, source in wheel.members.items()
            if posixpath.dirname(name) in directories
        }
        edited = edit_binaries(wheel._replace(members=nearby), self.work, [formats.ELF], self._edit)
        return wheel._replace(members={**wheel.members, **edited.members})

    def _edit(self, member: str, _file_format: str, file: IO[bytes]) -> bool:
        """Set the rpaths of one working copy, if it gets any. Return whether it did."""
        if member not in self.rpaths:
            return False
        _set_rpaths(file.name, self.rpaths[member])
        return True


def restore_rpaths(binary: Path, linked_with: Sequence[str]) -> None:
    """Correct the rpaths of a binary that auditwheel has seen. `linked_with` has those before.

    Once auditwheel bundles a library for a binary, it drops each rpath that leads out of the wheel,
    such as one to the environment's lib/. Otherwise it keeps even the absolute ones, which name the
    build machine.
    """
    patchelf = process.program("patchelf")
    printed = process.run((patchelf, "--print-rpath", binary)).stdout.strip()
    present = printed.split(":") if printed else []
    kept = [rpath for rpath in linked_with if rpath in present or rpath.startswith(_AT_BINARY)]
    added = [rpath for rpath in present if rpath not in kept]
    wanted = [rpath for rpath in (*kept, *added) if not rpath.startswith("/")]
    if wanted == present:
        return
    process.check((patchelf, "--remove-rpath", binary))
    if wanted:
        _set_rpaths(binary, wanted)


def _set_rpaths(binary: str | Path, rpaths: Sequence[str]) -> None:
    # Unlike RUNPATH, RPATH also serves what those libraries load, such as NVRTC's builtins.
    options = ("--force-rpath", "--set-rpath", ":".join(rpaths))
    process.check((process.program("patchelf"), *options, binary))
