"""Finds a Python that can install a wheel."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from wheelkiln.errors import ConfigError
from wheelkiln.toolchain import virtualenvs
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.wheel.names import WheelName

_OLDEST, _LATER_ONES_TRIED = 6, 4


def create_fitting(folder: Path, env: BuildEnv, wheel: WheelName, requires_python: str) -> Path:
    """An environment on the running Python if that fits, or else on the oldest that does."""
    versions = fitting_versions(wheel, requires_python)
    if env.python in versions:
        return virtualenvs.create(folder, env.executable)
    for python in (python for version in versions for python in _likely(env, version)):
        with suppress(ConfigError):
            return virtualenvs.create(folder, python)
    if not versions:
        raise ConfigError(f"No CPython fits both the tags of {wheel} and its Requires-Python.")
    raise ConfigError(
        f"{wheel} does not install on Python {env.python}, and no Python that fits was found.",
        f"Install Python {versions[0]}, and put it on PATH.",
    )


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


def _likely(env: BuildEnv, version: str) -> Iterator[str]:
    """virtualenv searches PATH, where pyenv shows only the versions that are selected."""
    yield f"cpython{version}"
    pyenv = Path(env.variables.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
    yield from map(str, pyenv.glob(f"versions/3*/bin/python{version}"))
