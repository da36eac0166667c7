"""Lets the binaries of another backend's wheel find the libraries of the packages it requires."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from wheelkiln import process
from wheelkiln.binary import formats
from wheelkiln.rewrite.binaries import edit_binaries
from wheelkiln.wheel.model import Wheel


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
        # Unlike RUNPATH, RPATH also serves what those libraries load, such as NVRTC's builtins.
        options = ("--force-rpath", "--set-rpath", ":".join(self.rpaths[member]))
        process.check((process.program("patchelf"), *options, file.name))
        return True
