"""Gives a repaired binary the rpaths that it was linked with, except those of this machine."""

from collections.abc import Sequence
from pathlib import Path

from wheelkiln import process

_AT_BINARY = ("$ORIGIN", "${ORIGIN}")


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
        process.check((patchelf, "--force-rpath", "--set-rpath", ":".join(wanted), binary))
