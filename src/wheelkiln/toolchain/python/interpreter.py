"""The Python that a wheel is built for."""

import sys
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError, Location
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import RUNNING_ABI, BuildEnv, Python, abi_of, version_of
from wheelkiln.toolchain.install import recipes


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
        return _under(
            env.directory(named), env.abi, platform, resolved.location(settings.PYTHON_ROOT)
        )
    if platform.is_host:
        return _for_host(env)
    return _for_cross(env.python, platform, resolved.location(settings.CPU))


def has_cross_python(version: str, platform: Platform) -> bool:
    try:
        return bool(_for_cross(version, platform, None))
    except ConfigError:
        return False


def _for_cross(version: str, platform: Platform, location: Location | None) -> Interpreter:
    recipe = recipes.python_recipe(version, is_cross=True)
    prefix = recipe.prefix if recipe.is_installed else Path("/usr")
    return _under(prefix, abi_of(version), platform, location)


def _for_host(env: BuildEnv) -> Interpreter:
    # On Windows, only a wheel with nothing to compile comes this far.
    if sys.platform not in ("linux", "win32") or sys.implementation.name != "cpython":
        found = f"{sys.implementation.name} on {sys.platform}"
        raise ConfigError(f"wheelkiln builds for CPython on Linux, and this is {found}.")
    if not (python := env.other or Python.running()).has_headers:
        from wheelkiln.toolchain.python import pythons

        python = pythons.find(env, env.python) or python
    if not (python.has_headers and python.abi == env.abi):
        raise ConfigError(
            f"Python's C headers are missing from {python.include}.",
            f"Install them: {recipes.python_recipe(env.python).install_command}",
            f"or on Debian: apt-get install python{env.python}-dev",
        )
    return Interpreter(_number(env.abi), env.abi, python.suffix, (python.include,), Platform.of())


def _number(abi: str) -> tuple[int, int]:
    return 3, int(version_of(abi)[2:].removesuffix("t"))


def _under(prefix: Path, abi: str, platform: Platform, location: Location | None) -> Interpreter:
    """That Python, as installed under `prefix` for another processor."""
    version, name = _number(abi), f"python3.{abi.removeprefix('cp3')}"
    include = prefix / "include" / name
    # Debian's pyconfig.h only includes the one for the processor, from a directory beside it.
    is_multiarch = (prefix / "include" / platform.triple / name / "pyconfig.h").exists()
    is_configured = any(prefix.glob(f"lib/{name}/_sysconfigdata*_{platform.cpu}-*.py"))
    if not ((is_multiarch or is_configured) and (include / "Python.h").exists()):
        message = f"{prefix} has no Python {version_of(abi)} for {platform.cpu} with its headers."
        recipe = recipes.python_recipe(version_of(abi), is_cross=not platform.is_host)
        if abi == RUNNING_ABI and not platform.is_host:  # It comes with the cross compilers.
            recipe = recipes.recipe("arm")
        raise ConfigError(message, f"Install one: {recipe.install_command}", at=location)
    includes = (str(include), *([str(prefix / "include")] if is_multiarch else []))
    suffix = f".cpython-{abi.removeprefix('cp')}-{platform.triple}.so"
    return Interpreter(version, abi, suffix, includes, platform)
