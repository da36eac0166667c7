"""Finds a Python that can install a wheel."""

import re
import sys

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from wheelkiln.errors import ConfigError
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.install import recipes
from wheelkiln.toolchain.python import pythons
from wheelkiln.wheel.names import WheelName

_OLDEST, _LATER_ONES_TRIED = 6, 4


def python_for(env: BuildEnv, wheel: WheelName, requires_python: str) -> str:
    """The running Python if that fits, or else the oldest that does."""
    versions = required_versions(wheel, requires_python)
    if env.python in versions:
        return env.executable
    for version in versions:
        if python := pythons.find(env, version):
            return python.executable
    raise ConfigError(
        f"{wheel} does not install on Python {env.python}, and no Python that fits was found.",
        f"Install Python {versions[0]}: {recipes.python_recipe(versions[0]).install_command}",
    )


def required_versions(wheel: WheelName, requires_python: str) -> list[str]:
    if not (versions := fitting_versions(wheel, requires_python)):
        raise ConfigError(f"No CPython fits both the tags of {wheel} and its Requires-Python.")
    return versions


def fitting_versions(wheel: WheelName, requires_python: str) -> list[str]:
    """Oldest first, as `pythons` lists them."""
    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:  # pip ignores it too.
        allowed = SpecifierSet()
    stated = (*(tag.interpreter for tag in wheel.tags), requires_python)
    named = (int(minor) for text in stated for minor in re.findall(r"3\.?(\d\d?)", text))
    minors = range(_OLDEST, max(sys.version_info[1], *named, 0) + _LATER_ONES_TRIED + 1)
    return [
        f"3.{minor}{threading}"
        for threading in ("", "t")
        for minor in minors
        if (minor >= 13 or not threading)
        and any(_fits(tag, minor, threading) for tag in wheel.tags)
        and any(allowed.contains(f"3.{minor}.{patch}") for patch in _patches(minor))
    ]


def _patches(minor: int) -> range:
    running = sys.version_info
    return range(running[2], running[2] + 1) if minor == running[1] else range(30)


def _fits(tag: Tag, minor: int, threading: str) -> bool:
    if not (named := re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)):
        return False
    oldest = int(named[2] or 0)
    if tag.abi == f"abi3{threading}" or (named[1], tag.abi) == ("py", "none"):
        return minor >= oldest
    return minor == oldest and tag.abi.rstrip("dm") in ("none", f"cp3{minor}{threading}")
