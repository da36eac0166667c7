"""Adds the hooks through which PyInstaller finds the binaries that only a launcher names."""

import re
from collections.abc import Sequence

from wheelkiln import console
from wheelkiln.wheel.builds import Build
from wheelkiln.wheel.layout import installed_path
from wheelkiln.wheel.members import opened
from wheelkiln.wheel.model import Wheel

_GROUP = "[pyinstaller40]"
_PACKAGE = '''\
"""Leads PyInstaller to the hooks in this directory."""

import os


def hook_directories():
    return [os.path.dirname(__file__)]
'''
_HOOK = '''\
"""Collects the binaries from which a launcher picks when it is loaded."""

import os

_site_packages = os.path.dirname(os.path.dirname(__file__))
_paths = {paths!a}
binaries = [(os.path.join(_site_packages, path), os.path.dirname(path) or ".") for path in _paths]
'''


def hook_package(wheel: Wheel) -> str:
    """Return the name of the package with a wheel's hooks.

    It is not inside the project's own, since PyInstaller imports it for any program that it packs.
    """
    return f"_{wheel.name.stem.partition('-')[0]}_pyinstaller"


def with_hooks(wheel: Wheel, builds: Sequence[Build]) -> Wheel:
    """Return the wheel with a hook for each module that a launcher belongs to."""
    entry_points_name = f"{wheel.dist_info}/entry_points.txt"
    entry_points = ""
    if entry_points_name in wheel.members:
        with opened(wheel.members[entry_points_name]) as content:
            entry_points = content.stream.read().decode()
    if _GROUP in entry_points:
        console.warn(
            "The project has its own entry point for PyInstaller. Its hook must also collect the"
            " binaries whose names end in .build."
        )
        return wheel

    package = hook_package(wheel)
    members = {**wheel.members, f"{package}/__init__.py": _PACKAGE.encode()}
    for module, paths in _paths_by_module(builds).items():
        members[f"{package}/hook-{module}.py"] = _HOOK.format(paths=sorted(paths)).encode()
    entry = f"{_GROUP}\nhook-dirs = {package}:hook_directories\n"
    members[entry_points_name] = f"{entry_points.strip()}\n\n{entry}".lstrip().encode()
    return wheel._replace(members=members)


def _paths_by_module(builds: Sequence[Build]) -> dict[str, set[str]]:
    """Return the files to collect for each top-level package or module that has launchers."""
    by_module: dict[str, set[str]] = {}
    for build in builds:
        for launcher, binary in build.binaries.items():
            path = installed_path(launcher)
            module = re.split(r"[/.]", path)[0]
            if module:
                by_module.setdefault(module, set()).update((path, installed_path(binary.member)))
                if binary.gpu_library:
                    by_module[module].add(installed_path(binary.gpu_library))
    return by_module
