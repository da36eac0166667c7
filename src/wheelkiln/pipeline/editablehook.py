"""Part of an editable install by wheelkiln. It runs when Python starts."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # typing would slow down every start of Python.
if TYPE_CHECKING:
    from collections.abc import Sequence


def mirror(source: str, link: str) -> None:
    """A directory with built files in it is a directory of links. Any other is one link."""
    if not os.path.lexists(link):
        os.symlink(source, link)
    elif os.path.isdir(source) and os.path.isdir(link):
        if os.path.islink(link):
            if (other := os.readlink(link)) == source:
                return
            os.unlink(link)  # Two packages share this directory.
            os.mkdir(link)
            _mirror_directory(other, link)
        _mirror_directory(source, link)


def _mirror_directory(source: str, links: str) -> None:
    for name in os.listdir(links):
        if not os.path.exists(path := f"{links}/{name}") and os.readlink(path).startswith(source):
            os.unlink(path)
    # An extension that was once built in place must not win over today's.
    binaries = {name.partition(".")[0] for name in os.listdir(links) if name.endswith(".so")}
    for name in os.listdir(source):
        is_stale = name.endswith(".so") and name.partition(".")[0] in binaries
        if name != "__pycache__" and not is_stale:
            mirror(f"{source}/{name}", f"{links}/{name}")


class _Refresher:
    """Brings a package's links up to date before it is imported, and prefers them to its source."""

    def __init__(self, tree: str, packages: list[tuple[str, str]]) -> None:
        self._tree, self._packages = tree, packages

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> ModuleSpec | None:
        for source, place in self._packages:
            if place.partition("/")[0] == name.partition(".")[0]:
                try:  # noqa: SIM105 - contextlib would slow down every start of Python
                    mirror(source, f"{self._tree}/{place}")
                except OSError:  # The tree is read-only, or another process is at it.
                    pass
        for source, place in self._packages:
            # In the project's directory, Python would take the source, which has no extensions.
            if place.replace("/", ".") == name and _is_found_in(source, name, path):
                return PathFinder.find_spec(name, [os.path.dirname(f"{self._tree}/{place}")])
        return None


def _is_found_in(source: str, name: str, path: "Sequence[str] | None") -> bool:
    spec = PathFinder.find_spec(name, path)
    if not (spec and spec.origin):
        return False
    return os.path.realpath(os.path.dirname(spec.origin)) == os.path.realpath(source)


def install(tree: str, packages: list[tuple[str, str]], neighbours: list[str]) -> None:
    """`neighbours` are installed packages that the binaries expect to find beside their own."""
    sys.meta_path.insert(0, _Refresher(tree, packages))
    for name in neighbours:
        try:  # noqa: SIM105
            os.symlink(os.path.join(os.path.dirname(__file__), name), os.path.join(tree, name))
        except OSError:
            pass
