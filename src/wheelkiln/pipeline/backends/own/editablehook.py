"""Keeps the tree of symlinks behind an editable install by wheelkiln up to date.

The tree is laid out like the wheel, with links to the project's sources and to its built files.
This file is copied into the user's environment, with a call of `install` added at its end. It
runs at every start of Python there, so it imports little, and nothing from wheelkiln.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # typing would slow down every start of Python.
if TYPE_CHECKING:
    from collections.abc import Sequence


def mirror(source: str, link: str) -> None:
    """Make the file or directory `source` appear at the path `link`, through symlinks.

    Where nothing is at `link` yet, one symlink does it. A directory that is there already, such
    as one with built files in it, keeps them and gets a symlink for each entry of `source`.
    """
    if not os.path.lexists(link):
        os.symlink(source, link)
        return
    if not (os.path.isdir(source) and os.path.isdir(link)):
        return
    if os.path.islink(link):
        other_source = os.readlink(link)
        if other_source == source:
            return
        # Two packages share this directory, so it becomes a real one with the entries of both.
        os.unlink(link)
        os.mkdir(link)
        _mirror_entries(other_source, link)
    _mirror_entries(source, link)


def _mirror_entries(source: str, link_directory: str) -> None:
    """Link each entry of `source` into `link_directory`, and drop the links to deleted ones."""
    for name in os.listdir(link_directory):
        link = f"{link_directory}/{name}"
        is_broken = not os.path.exists(link)
        if is_broken and os.readlink(link).startswith(source):
            os.unlink(link)

    linked_extensions = set()
    for name in os.listdir(link_directory):
        if name.endswith(".so"):
            linked_extensions.add(_before_first_dot(name))

    for name in os.listdir(source):
        # An extension that was once built among the sources must not win over the current one.
        is_stale = name.endswith(".so") and _before_first_dot(name) in linked_extensions
        if name != "__pycache__" and not is_stale:
            mirror(f"{source}/{name}", f"{link_directory}/{name}")


def _before_first_dot(name: str) -> str:
    """Return _core for the file _core.abi3.so, and demo for the module demo.ops."""
    return name.partition(".")[0]


class _EditableFinder:
    """An import hook that updates a package's links, and prefers them to its bare source.

    `tree` and `packages` are as for `install`.
    """

    def __init__(self, tree: str, packages: list[tuple[str, str]]) -> None:
        self._tree = tree
        self._packages = packages

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> ModuleSpec | None:
        """Find a package in the tree of links, if Python would otherwise import its source.

        That happens in the project's directory, and the source has no built extensions.
        Return None for any other import, which leaves it to Python's own finders.
        """
        self._update_links(_before_first_dot(name))
        for source, path_in_wheel in self._packages:
            package_name = path_in_wheel.replace("/", ".")
            if package_name == name and _would_import_from(source, name, path):
                linked_parent = os.path.dirname(f"{self._tree}/{path_in_wheel}")
                return PathFinder.find_spec(name, [linked_parent])
        return None

    def _update_links(self, top_level_name: str) -> None:
        """Link the new source files of every package that lies under this top-level name."""
        for source, path_in_wheel in self._packages:
            if path_in_wheel.partition("/")[0] == top_level_name:
                try:  # noqa: SIM105 - contextlib would slow down every start of Python
                    mirror(source, f"{self._tree}/{path_in_wheel}")
                except OSError:  # The tree is read-only, or another process is updating it.
                    pass


def _would_import_from(directory: str, name: str, search_path: "Sequence[str] | None") -> bool:
    """Return whether Python's usual search finds the package `name` to be that directory."""
    spec = PathFinder.find_spec(name, search_path)
    if not spec or not spec.origin:
        return False
    return os.path.realpath(os.path.dirname(spec.origin)) == os.path.realpath(directory)


def install(tree: str, packages: list[tuple[str, str]], dependencies: list[str]) -> None:
    """Put the import hook first in line, and link installed dependencies into the tree.

    `tree` is the directory of links. `packages` pairs each package's source with its path in the
    wheel, as in ("/project/src/demo", "demo"). `dependencies` are the directories of
    site-packages, such as torch, that the binaries expect to find beside their own package.
    """
    sys.meta_path.insert(0, _EditableFinder(tree, packages))
    for name in dependencies:
        try:
            site_packages = os.path.dirname(__file__)
            os.symlink(os.path.join(site_packages, name), os.path.join(tree, name))
        except OSError:  # The link is there already, or the tree cannot be written.
            pass
