"""Keeps the trees of links behind an editable install by wheelkiln up to date.

The tree of symlinks is laid out like the wheel, with links to the project's sources and to its
built files. A module there would resolve to the project's directory, which has no built files.
So modules are imported from a second tree, the resolved one, in which they are real files.

This file is copied into the user's environment, with a call of `install` added at its end. It
runs at every start of Python there, so it imports little, and nothing from wheelkiln.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False  # typing would slow down every start of Python.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from types import CodeType, ModuleType

RESOLVED_SUFFIX = "-resolved"  # The resolved tree's path is the other tree's, and this.
_MEMBERS_FILE = ".members"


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


def update_resolved(tree: str, top_level_names: "Iterable[str]") -> None:
    """Bring the resolved tree up to date with these top-level entries of the tree of symlinks.

    Modules, libraries and the directories that lead to them are real there, and all else is a
    symlink. Files that the package itself wrote there stay. Several processes may do this at once.
    """
    resolved = tree + RESOLVED_SUFFIX
    earlier = _read_members(resolved)
    members = {}
    for name in top_level_names:
        members.update(_find_members(tree, name))

    # In this order, a directory's entries go before it does.
    for member in sorted(earlier - members.keys(), reverse=True):
        _remove(f"{resolved}/{member}")
    for member, is_real in members.items():
        _update_member(f"{tree}/{member}", f"{resolved}/{member}", is_real)

    if earlier != members.keys():
        partial = _partial_path(resolved)
        with open(partial, "wb") as file:
            file.write(os.fsencode("\0".join(members)))
        os.replace(partial, f"{resolved}/{_MEMBERS_FILE}")


def _read_members(resolved: str) -> set[str]:
    """Return the paths that the last update made in the resolved tree."""
    try:
        with open(f"{resolved}/{_MEMBERS_FILE}", "rb") as file:
            return set(os.fsdecode(file.read()).split("\0"))
    except FileNotFoundError:
        return set()


def _find_members(tree: str, member: str, above: tuple[str, ...] = ()) -> dict[str, bool]:
    """Return the paths that the resolved tree needs for a member, and whether each must be real.

    A directory comes before its entries, and a directory of mere data is one symlink. `above` are
    the real paths of the directories that lead here.
    """
    path = f"{tree}/{member}"
    name = os.path.basename(member)
    if not os.path.isdir(path):
        is_code = name.endswith((".py", ".so")) or ".so." in name
        return {member: is_code and os.path.isfile(path)}
    real_path = os.path.realpath(path)
    if not name.isidentifier() or real_path in above:
        return {member: False}
    entries = {}
    for entry in os.listdir(path):
        if entry != "__pycache__":
            entries.update(_find_members(tree, f"{member}/{entry}", (*above, real_path)))
    if any(entries.values()):
        return {member: True, **entries}
    return {member: False}


def _update_member(original: str, path: str, is_real: bool) -> None:
    """Make `path` a symlink to `original`, or else a real directory or file like it."""
    if not is_real:
        if not os.path.islink(path):
            _remove(path)
            _ignoring_existing(os.symlink, original, path)
    elif os.path.isdir(original):
        if not os.path.isdir(path) or os.path.islink(path):
            _remove(path)
            _ignoring_existing(os.mkdir, path)
    elif not _is_up_to_date(original, path):
        _link_or_copy(os.path.realpath(original), path)


def _is_up_to_date(original: str, path: str) -> bool:
    """Return whether the file at `path` has the size and time of `original`."""
    if not os.path.lexists(path):
        return False
    wanted = os.stat(original)
    found = os.lstat(path)
    return (found.st_size, found.st_mtime_ns) == (wanted.st_size, wanted.st_mtime_ns)


def _link_or_copy(original: str, path: str) -> None:
    """Put a hard link to a file at `path` in one step, or a copy where no link can be made."""
    partial = _partial_path(os.path.dirname(path))
    try:
        try:
            os.link(original, partial)
        except OSError:  # It is on another file system, or belongs to another user.
            import shutil

            shutil.copy2(original, partial)
        os.replace(partial, path)
    finally:
        _remove(partial)


def _partial_path(directory: str) -> str:
    """Return a new hidden path in a directory, for a file that is then renamed."""
    return f"{directory}/.{os.urandom(6).hex()}.partial"


def _remove(path: str) -> None:
    """Remove a file, a symlink or an empty directory, if that is what lies at `path`."""
    try:
        if os.path.isdir(path) and not os.path.islink(path):
            os.rmdir(path)
        else:
            os.unlink(path)
    except OSError:  # It is gone already, or holds files that the package wrote.
        pass


def _ignoring_existing(make: "Callable[..., None]", *paths: str) -> None:
    """Make a symlink or a directory, unless something is there, as from another process."""
    try:  # noqa: SIM105 - contextlib would slow down every start of Python
        make(*paths)
    except FileExistsError:
        pass


class _LinkedSourceLoader(SourceFileLoader):
    """Loads a module of the resolved tree, with the code that its symlink leads to.

    Tracebacks, debuggers and coverage thus lead to the file in the project, which is the one to
    edit, and a reload sees every edit.
    """

    def __init__(self, name: str, path: str, symlink: str) -> None:
        super().__init__(name, path)
        self._symlink = symlink

    def get_code(self, fullname: str) -> "CodeType | None":
        return SourceFileLoader(self.name, self._symlink).get_code(fullname)

    def exec_module(self, module: "ModuleType") -> None:
        import inspect

        # Two kinds of tool take a frame's file and its module's __file__ to be the same. For
        # inspect.getmodule, the pair is stated. A tracer such as coverage.py believes the __file__
        # of the first frame that it sees from a file, so that is an empty one.
        inspect.modulesbyfile[self._symlink] = module.__name__
        exec(compile("", self._symlink, "exec"), {"__name__": module.__name__})
        super().exec_module(module)


class _EditableFinder:
    """An import hook that updates a package's links, and prefers them to its bare source.

    `tree` and `packages` are as for `install`.
    """

    def __init__(self, tree: str, packages: list[tuple[str, str]]) -> None:
        self._tree = tree
        self._resolved = tree + RESOLVED_SUFFIX
        self._packages = packages
        self._top_level_names = {place.partition("/")[0] for _, place in packages}

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> ModuleSpec | None:
        """Find a module of the project, if Python would otherwise import a symlink or the source.

        The source has no built extensions, and is found first in the project's directory.
        Return None for any other import, which leaves it to Python's own finders.
        """
        top_level_name = _before_first_dot(name)
        if top_level_name not in self._top_level_names:
            return None
        usual = PathFinder.find_spec(name, path)
        if name == top_level_name or not usual:
            self._update_links(top_level_name)
            usual = PathFinder.find_spec(name, path)
        if not usual or not usual.origin or not self._is_of_project(name, usual.origin):
            return None

        parent = os.path.dirname(name.replace(".", "/"))
        linked = PathFinder.find_spec(name, [os.path.join(self._tree, parent)])
        resolved = PathFinder.find_spec(name, [os.path.join(self._resolved, parent)])
        # A project without built files has no resolved tree, and a read-only one may lack news.
        if not resolved or not resolved.origin:
            return linked
        if linked and linked.origin and isinstance(resolved.loader, SourceFileLoader):
            resolved.loader = _LinkedSourceLoader(name, resolved.origin, linked.origin)
        return resolved

    def _is_of_project(self, name: str, origin: str) -> bool:
        """Return whether a module's file lies in one of the trees, or starts a source package."""
        if origin.startswith((f"{self._tree}/", f"{self._resolved}/")):
            return True
        for source, path_in_wheel in self._packages:
            if path_in_wheel.replace("/", ".") == name:
                return os.path.realpath(os.path.dirname(origin)) == os.path.realpath(source)
        return False

    def _update_links(self, top_level_name: str) -> None:
        """Link the new source files of every package that lies under this top-level name."""
        try:
            for source, path_in_wheel in self._packages:
                if path_in_wheel.partition("/")[0] == top_level_name:
                    mirror(source, f"{self._tree}/{path_in_wheel}")
        except OSError:  # The tree is read-only, or another process is updating it.
            pass
        try:
            # All of it is updated, since a binary may load a library from another package.
            top_level_names = {member.partition("/")[0] for member in _read_members(self._resolved)}
            if top_level_names:
                update_resolved(self._tree, top_level_names)
        except OSError:  # It is read-only. Edited modules are still read through their symlinks.
            pass


def install(tree: str, packages: list[tuple[str, str]], dependencies: list[str]) -> None:
    """Put the import hook first in line, and link installed dependencies into the trees.

    `tree` is the directory of links. `packages` pairs each package's source with its path in the
    wheel, as in ("/project/src/demo", "demo"). `dependencies` are the directories of
    site-packages, such as torch, that the binaries expect to find beside their own package.
    """
    sys.meta_path.insert(0, _EditableFinder(tree, packages))
    for name in dependencies:
        installed = os.path.join(os.path.dirname(__file__), name)
        for directory in (tree, tree + RESOLVED_SUFFIX):
            try:  # noqa: SIM105 - contextlib would slow down every start of Python
                os.symlink(installed, os.path.join(directory, name))
            except OSError:  # The link is there already, or the tree cannot be written.
                pass
