"""Part of an editable install by wheelkiln. It runs when Python starts."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class _NewModules:
    """Finds a module that was written after the tree of links was made."""

    def __init__(self, homes: dict[str, str]) -> None:
        self._homes = homes

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parts = name.split(".")
        home = self._homes.get(parts[0])
        return PathFinder.find_spec(name, [os.path.join(home, *parts[:-1])]) if home else None


def install(tree: str, homes: dict[str, str], neighbours: list[str]) -> None:
    """`neighbours` are installed packages that the binaries expect to find beside their own."""
    sys.meta_path.append(_NewModules(homes))
    for name in neighbours:
        try:  # noqa: SIM105 - contextlib would slow down every start of Python
            os.symlink(os.path.join(os.path.dirname(__file__), name), os.path.join(tree, name))
        except OSError:
            pass
