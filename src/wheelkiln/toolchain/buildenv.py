"""What a build sees: a directory, a Python with its packages, and variables."""

import os
import shutil
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Self

from wheelkiln.config import Settings, settings, variables
from wheelkiln.errors import ConfigError, Location
from wheelkiln.process import Changes

RUNNING_ABI = f"cp{sys.version_info[0]}{sys.version_info[1]}{getattr(sys, 'abiflags', '')}"


def abi_of(version: str) -> str:
    return f"cp{version.replace('.', '')}"


def version_of(abi: str) -> str:
    """As `pythons` lists it, such as 3.14t."""
    return f"3.{abi.removeprefix('cp3').rstrip('dm')}"


class Python(NamedTuple):
    """An installation of CPython that runs on this machine."""

    executable: str
    abi: str
    release: str  # such as 3.14.2
    suffix: str  # of its extensions
    include: str

    @classmethod
    def running(cls) -> Self:
        import sysconfig
        from importlib.machinery import EXTENSION_SUFFIXES

        release, include = ".".join(map(str, sys.version_info[:3])), sysconfig.get_path("include")
        return cls(sys.executable, RUNNING_ABI, release, EXTENSION_SUFFIXES[0], include)

    @property
    def version(self) -> str:
        return version_of(self.abi)

    @property
    def header(self) -> str:
        return f"{self.include}/Python.h"

    @property
    def has_headers(self) -> bool:
        return os.path.exists(self.header)


class BuildEnv(NamedTuple):
    root: Path
    executable: str  # of the Python that is built for. It may be unable to run wheelkiln.
    abi: str  # such as cp314t
    site_directories: tuple[str, ...]  # where build requirements, such as pybind11 or nvcc, are
    variables: Mapping[str, str]  # the shell's. Tools get them through `tool_variables`.
    other: Python | None = None  # the Python that is built for, unless it is the running one
    other_site: str = ""  # its own build requirements, which hide those of the running one

    @classmethod
    def current(cls, root: Path) -> Self:
        sites = tuple(filter(os.path.isdir, sys.path[0 if sys.flags.safe_path else 1 :]))
        return cls(root, sys.executable, RUNNING_ABI, sites, dict(os.environ))

    @property
    def python(self) -> str:
        return version_of(self.abi)

    @property
    def release(self) -> str:
        return (self.other or Python.running()).release

    @property
    def markers(self) -> dict[str, str]:
        """The variables of a requirement's marker in which it differs from the running Python."""
        if not self.other:
            return {}
        full = dict.fromkeys(("python_full_version", "implementation_version"), self.release)
        return {"python_version": self.python.removesuffix("t"), **full}

    def for_python(self, python: Python) -> Self:
        other = None if python.executable == sys.executable else python
        return self._replace(
            executable=python.executable, abi=python.abi, other=other, other_site=""
        )

    def python_for(self, package: str) -> str:
        """The one that runs a tool such as Cython, whose output serves every Python."""
        return self.executable if self._other_package(package) else sys.executable

    def _other_package(self, name: str) -> Path | None:
        directory = Path(self.other_site, name)
        return directory if self.other_site and directory.is_dir() else None

    @property
    def path(self) -> list[str]:
        return os.get_exec_path(self.variables)

    def is_python(self, version: str) -> bool:
        return version.replace(".", "") == self.python.replace(".", "")

    def which(self, program: str, directories: list[str] | None = None) -> str | None:
        """A name with a slash starts from the project. Others are sought, by default on PATH."""
        program = os.path.expanduser(program)
        path = os.pathsep.join(self.path if directories is None else directories)
        found = shutil.which(self.root / program if "/" in program else program, path=path)
        return os.path.abspath(found) if found else None

    def directory(self, named: str) -> Path:
        return self.root / os.path.expanduser(named)

    def package_directory(self, name: str, location: Location) -> Path:
        """Found without importing it, which would take seconds for some."""
        if directory := self._other_package(name):
            return directory
        if (spec := find_spec(name)) and spec.origin:
            return Path(spec.origin).parent
        raise ConfigError(
            f"{name} is needed, and is not installed in {sys.prefix}.",
            f"Install it: pip install {name}",
            "or build through nox or pip, which provide it.",
            at=location,
        )


def tool_variables(resolved: Settings) -> Changes:
    """Makes the shell's environment the declared one, for compilers and the tools around them."""
    undeclared = (*variables.REMOVED, *variables.PLACES, *variables.FLAGS)
    return {
        **dict.fromkeys(name for name in undeclared if not name.endswith("*")),
        **dict.fromkeys(resolved.lost_from_environment),
        "SOURCE_DATE_EPOCH": str(resolved[settings.SOURCE_DATE_EPOCH]),
        **resolved.variables,
    }
