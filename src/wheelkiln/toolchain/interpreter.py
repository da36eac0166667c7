"""The Python that a wheel is built for."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import ConfigError, Location


class Interpreter(NamedTuple):
    version: tuple[int, int]
    abi: str
    suffix: str
    includes: tuple[str, ...]
    cpu: str

    @property
    def tag(self) -> str:
        return f"cp{self.version[0]}{self.version[1]}"

    @property
    def is_free_threaded(self) -> bool:
        return "t" in self.abi


def running_abi() -> str:
    return f"cp{sys.version_info[0]}{sys.version_info[1]}{sys.abiflags}"


def this_cpu() -> str:
    return os.uname().machine


def site_folders() -> list[str]:
    """Where build requirements, such as pybind11 or nvcc from PyPI, are looked for."""
    return [folder for folder in sys.path[1:] if os.path.isdir(folder)]


def running() -> Interpreter:
    import sysconfig
    from importlib.machinery import EXTENSION_SUFFIXES

    if sys.platform != "linux" or sys.implementation.name != "cpython":
        raise ConfigError(
            f"wheelkiln builds for CPython on Linux, and this is {sys.implementation.name}"
            f" on {sys.platform}."
        )
    include = sysconfig.get_path("include")
    if not os.path.exists(f"{include}/Python.h"):
        raise ConfigError(
            f"Python's C headers are missing from {include}.",
            None,
            "On Debian: apt-get install python3-dev",
        )
    return Interpreter(
        sys.version_info[:2], running_abi(), EXTENSION_SUFFIXES[0], (include,), this_cpu()
    )


def for_other_cpu(prefix: Path, cpu: str, location: Location | None) -> Interpreter:
    """The running version of Python, as installed under `prefix` for another processor."""
    major, minor = sys.version_info[:2]
    name = f"python{major}.{minor}{sys.abiflags}"
    include = prefix / "include" / name
    # Debian's pyconfig.h only includes the one for the processor, from a folder beside it.
    multiarch = prefix / f"include/{cpu}-linux-gnu" / name / "pyconfig.h"
    configured = multiarch.exists() or any(prefix.glob(f"lib/{name}/_sysconfigdata*_{cpu}-*.py"))
    if not (configured and (include / "Python.h").exists()):
        raise ConfigError(
            f"{prefix} has no Python {major}.{minor} for {cpu} with its headers.",
            location,
            "Install one: wheelkiln toolchain install arm",
        )
    includes = (str(include), *([str(prefix / "include")] if multiarch.exists() else []))
    suffix = f".cpython-{major}{minor}{sys.abiflags}-{cpu}-linux-gnu.so"
    return Interpreter((major, minor), running_abi(), suffix, includes, cpu)
