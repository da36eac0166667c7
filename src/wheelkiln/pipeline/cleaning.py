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
        with locked(folder := marker.parent):
            paths = [folder]
            if (made := made_in(folder)) or folder.is_symlink():
                paths = [
                    folder / n for n in sorted(os.listdir(folder)) if n in {*made, marker.name}
                ]
                console.note(
                    f"Keeping {folder}, and whatever wheelkiln is not known to have made in it."
                )
            for path in list(folder.iterdir()) if paths == [folder] else paths:
                if path.name != LOCK:
                    _remove(path)
        # Windows cannot remove a lock that is held. A build that took it since keeps the folder.
        with suppress(OSError):
            (folder / LOCK).unlink()
            if paths == [folder]:
                folder.rmdir()
        removed += paths
    return removed


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
