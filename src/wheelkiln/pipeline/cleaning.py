"""Removes what builds have left in a project's build directories."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wheelkiln import console
from wheelkiln.files import LOCK, OWNER_MARKER, locked, made_in
from wheelkiln.pipeline.builddir import project_key


def clean(root: Path, build_roots: Iterable[str]) -> list[Path]:
    """Remove what wheelkiln made in these places, and nothing else. Return the paths removed.

    `build_roots` are as `builddir.build_root` gives them for the project in `root`. A directory in
    one of them is known as wheelkiln's by its marker file.
    """
    removed = []
    for build_root in sorted(set(build_roots)):
        for marker in sorted((root / build_root).glob(f"*/{OWNER_MARKER}")):
            if marker.is_file():
                removed += _clean_build_directory(marker.parent)
        if build_root.endswith(project_key(root)):  # wheelkiln made this one too.
            with suppress(OSError):
                (root / build_root).rmdir()
    return removed


def _clean_build_directory(directory: Path) -> list[Path]:
    """Remove one build directory, and return the paths removed.

    A symlink, or a directory that had files before wheelkiln used it, is shared with the user.
    It stays, and loses only the entries that its marker file lists.
    """
    with locked(directory):
        own_names = made_in(directory)
        is_shared = bool(own_names) or directory.is_symlink()
        names = sorted(os.listdir(directory))
        if is_shared:
            names = [name for name in names if name in own_names or name == OWNER_MARKER]
            console.note(
                f"Keeping {directory}, and whatever wheelkiln is not known to have made in it."
            )
        for name in names:
            if name != LOCK:
                _remove(directory / name)

    # Windows cannot remove a lock that is held. A build that took it since keeps the directory.
    with suppress(OSError):
        (directory / LOCK).unlink()
        if not is_shared:
            directory.rmdir()

    if is_shared:
        return [directory / name for name in names]
    return [directory]


def _remove(path: Path) -> None:
    """Remove a file or a whole directory. A symlink is removed, and not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
