"""Adds the hooks through which PyInstaller finds the binaries that only a launcher names.

PyInstaller runs only one hook for a module, and the project or pyinstaller-hooks-contrib may have
that. So the hook that collects the binaries is for a package of our own. Hooks of the two kinds
that run before an import add that package to any program which imports the project.
"""

import re
from collections.abc import Sequence, Set

from wheelkiln.wheel.builds import Build
from wheelkiln.wheel.layout import installed_path
from wheelkiln.wheel.members import read_content
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName

_GROUP = "[pyinstaller40]"
_KEY = "hook-dirs"
_PACKAGE = '''\
"""Leads PyInstaller to the hooks in this directory, and to any of the project's own."""

import importlib
import os

_OWN_ENTRY_POINT = {own!a}


def hook_directories():
    directories = []
    if _OWN_ENTRY_POINT:
        module, _, attributes = _OWN_ENTRY_POINT.partition(":")
        function = importlib.import_module(module.strip())
        for attribute in attributes.partition("[")[0].strip().split("."):
            function = getattr(function, attribute)
        directories += function()
    return directories + [os.path.dirname(__file__)]
'''
_COLLECTING_HOOK = '''\
"""Collects the binaries from which a launcher picks, and the frameworks that it may import."""

import os

_site_packages = os.path.dirname(os.path.dirname(__file__))
_paths = {paths!a}
binaries = [(os.path.join(_site_packages, path), os.path.dirname(path) or ".") for path in _paths]
hiddenimports = {frameworks!a}
'''
# Each kind also has only one hook for a module. Ours gives way to any other, and the second kind
# then does the work.
_EARLY_KINDS = ("pre_safe_import_module", "pre_find_module_path")
_EARLY_HOOK = '''\
# $PyInstaller-Hook-Priority: -5000
"""Adds {package} to the program, as an import of a module that every program has."""


def {kind}(api):
    graph = api.module_graph
    graph.import_hook({package!a}, graph.find_node("os"))
'''


def hook_package(name: WheelName) -> str:
    """Return the name of the package with a wheel's hooks.

    It is not inside the project's own, since PyInstaller imports it for any program that it packs.
    """
    return f"_{name.stem.partition('-')[0]}_pyinstaller"


def with_hooks(wheel: Wheel, builds: Sequence[Build]) -> Wheel:
    """Return the wheel with the package of hooks, and with the entry point that leads to it."""
    package = hook_package(wheel.name)
    entry_points_name = f"{wheel.dist_info}/entry_points.txt"
    entry_points = read_content(wheel.members.get(entry_points_name, b"")).decode()
    entry_points, own = _with_entry_point(entry_points, f"{package}:hook_directories")

    paths: set[str] = set()
    frameworks: set[str] = set()
    for build in builds:
        for launcher, binary in build.binaries.items():
            members = filter(None, (launcher, binary.member, binary.gpu_library))
            paths.update(map(installed_path, members))
            frameworks.update(binary.frameworks)
    # What is installed outside site-packages has no place in a frozen program.
    paths = {path for path in paths if not path.startswith("../")}

    files = {
        entry_points_name: entry_points,
        f"{package}/__init__.py": _PACKAGE.format(own=own),
        f"{package}/hook-{package}.py": _COLLECTING_HOOK.format(
            paths=sorted(paths), frameworks=sorted(frameworks)
        ),
    }
    for module in _list_top_modules(wheel, paths):
        for kind in _EARLY_KINDS:
            hook = _EARLY_HOOK.format(kind=kind, package=package)
            files[f"{package}/{kind}/hook-{module}.py"] = hook
    added = {name: text.encode() for name, text in files.items()}
    return wheel._replace(members={**wheel.members, **added})


def _with_entry_point(entry_points: str, target: str) -> tuple[str, str]:
    """Return entry_points.txt with `target` for PyInstaller, and what it named before, if any.

    A distribution can have only one entry point of that name.
    """
    lines = []
    group = ""
    replaced = ""
    for line in entry_points.strip().splitlines():
        key, _, value = line.partition("=")
        if line.lstrip().startswith("["):
            group = line.strip()
        if group == _GROUP and key.strip() == _KEY:
            replaced = value.strip()
        else:
            lines.append(_GROUP if line.strip() == _GROUP else line)
    if _GROUP not in lines:
        lines += ["", _GROUP]
    lines.insert(lines.index(_GROUP) + 1, f"{_KEY} = {target}")
    return "\n".join(lines).lstrip() + "\n", replaced


def _list_top_modules(wheel: Wheel, binaries: Set[str]) -> list[str]:
    """Return the top-level names whose import may load one of these binaries.

    A binary outside any package, as in NAME.libs, may be loaded by any of the wheel's modules.
    """
    modules = set()
    for path in map(installed_path, wheel.members):
        if path in binaries or path.endswith(".py"):
            modules.add(re.split(r"[/.]", path)[0])
    return sorted(filter(str.isidentifier, modules))
