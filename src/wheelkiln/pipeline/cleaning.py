"""Removes build state."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from wheelkiln import console
from wheelkiln.files import LOCK, OWNER_MARKER, locked, made_in


def clean(root: Path) -> list[Path]:
    """Removes what wheelkiln made in build/, and nothing else. Gives what it removed."""
    removed = []
    for marker in sorted(filter(Path.is_file, root.glob(f"build/*/{OWNER_MARKER}"))):
        with locked(directory := marker.parent):
            paths = [directory]
            if (made := made_in(directory)) or directory.is_symlink():
                paths = [
                    directory / n
                    for n in sorted(os.listdir(directory))
                    if n in {*made, marker.name}
                ]
                console.note(
                    f"Keeping {directory}, and whatever wheelkiln is not known to have made in it."
                )
            for path in list(directory.iterdir()) if paths == [directory] else paths:
                if path.name != LOCK:
                    _remove(path)
        # Windows cannot remove a lock that is held. A build that took it since keeps the directory.
        with suppress(OSError):
            (directory / LOCK).unlink()
            if paths == [directory]:
                directory.rmdir()
        removed += paths
    return removed


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
