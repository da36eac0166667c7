"""The Python that a wheel is built for."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError, Location
from wheelkiln.platforms import Platform
from wheelkiln.toolchain import installed
from wheelkiln.toolchain.buildenv import BuildEnv


class Interpreter(NamedTuple):
    version: tuple[int, int]
    abi: str
    suffix: str
    includes: tuple[str, ...]
    platform: Platform

    @property
    def is_free_threaded(self) -> bool:
        return "t" in self.abi


def choose_python(env: BuildEnv, resolved: Settings) -> Interpreter:
    platform = resolved.platform
    if named := resolved[settings.PYTHON_ROOT]:
        return _under(env.folder(named), env.abi, platform, resolved.location(settings.PYTHON_ROOT))
    if platform.is_host:
        return _running(env.abi)
    fitting = (r for r in installed.installed() if r.python_platform.endswith(platform.cpu))
    prefix = next((recipe.python_prefix for recipe in fitting), Path("/usr"))
    return _under(prefix, env.abi, platform, resolved.location(settings.CPU))


def _running(abi: str) -> Interpreter:
    import sysconfig
    from importlib.machinery import EXTENSION_SUFFIXES

    if sys.platform != "linux" or sys.implementation.name != "cpython":
        found = f"{sys.implementation.name} on {sys.platform}"
        raise ConfigError(f"wheelkiln builds for CPython on Linux, and this is {found}.")
    include = sysconfig.get_path("include")
    if not os.path.exists(f"{include}/Python.h"):
        hint = "On Debian: apt-get install python3-dev"
        raise ConfigError(f"Python's C headers are missing from {include}.", hint)
    return Interpreter(sys.version_info[:2], abi, EXTENSION_SUFFIXES[0], (include,), Platform.of())


def _under(prefix: Path, abi: str, platform: Platform, location: Location | None) -> Interpreter:
    """The running version of Python, as installed under `prefix` for another processor."""
    version, name = sys.version_info[:2], f"python3.{abi.removeprefix('cp3')}"
    include = prefix / "include" / name
    # Debian's pyconfig.h only includes the one for the processor, from a folder beside it.
    is_multiarch = (prefix / "include" / platform.triple / name / "pyconfig.h").exists()
    is_configured = any(prefix.glob(f"lib/{name}/_sysconfigdata*_{platform.cpu}-*.py"))
    if not ((is_multiarch or is_configured) and (include / "Python.h").exists()):
        message = f"{prefix} has no Python 3.{version[1]} for {platform.cpu} with its headers."
        raise ConfigError(message, "Install one: wheelkiln toolchain install arm", at=location)
    includes = (str(include), *([str(prefix / "include")] if is_multiarch else []))
    suffix = f".cpython-{abi.removeprefix('cp')}-{platform.triple}.so"
    return Interpreter(version, abi, suffix, includes, platform)
