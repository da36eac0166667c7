"""What releases read and write inside the project. It neither makes the tree unclean nor ships."""

from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from wheelkiln.release.manifest import MANIFEST, NOTES, SUMS
from wheelkiln.source import git

_OF_A_RELEASE = (
    *("*.whl", ".*.whl.json", "*.whl.metadata", "*.tar.gz", "*.attestation", ".*.partial"),
    *(SUMS, MANIFEST, NOTES),
)


def leftovers(root: Path, directories: Sequence[Path], static_directory: Path | None) -> set[str]:
    """Untracked files only, so that no choice of a directory hides a change to the project."""
    top, places = root.resolve(), [directory.resolve() for directory in directories]
    index = static_directory.resolve() if static_directory else top

    def is_leftover(path: Path) -> bool:
        if path.is_relative_to(index) and not top.is_relative_to(index):
            return True
        is_in_place = any(map(path.is_relative_to, places))
        return is_in_place and any(fnmatch(path.name, pattern) for pattern in _OF_A_RELEASE)

    return {name for name in git.untracked(root) if is_leftover(top / name)}
