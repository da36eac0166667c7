"""What a build sees: a folder, a Python with its packages, and variables."""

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

RUNNING_ABI = f"cp{sys.version_info[0]}{sys.version_info[1]}{sys.abiflags}"


class BuildEnv(NamedTuple):
    root: Path
    executable: str
    abi: str  # such as cp314t
    site_folders: tuple[str, ...]  # where build requirements, such as pybind11 or nvcc, are
    variables: Mapping[str, str]  # the shell's. Tools get them through `tool_variables`.

    @classmethod
    def current(cls, root: Path) -> Self:
        sites = tuple(filter(os.path.isdir, sys.path[0 if sys.flags.safe_path else 1 :]))
        return cls(root, sys.executable, RUNNING_ABI, sites, dict(os.environ))

    @property
    def python(self) -> str:
        """As `pythons` lists it, such as 3.14t."""
        return f"3.{self.abi.removeprefix('cp3').removesuffix('d')}"

    @property
    def path(self) -> list[str]:
        return os.get_exec_path(self.variables)

    def is_python(self, version: str) -> bool:
        return version.replace(".", "") == self.python.replace(".", "")

    def which(self, program: str, folders: list[str] | None = None) -> str | None:
        """A name with a slash starts from the project. Others are sought, by default on PATH."""
        program = os.path.expanduser(program)
        path = os.pathsep.join(self.path if folders is None else folders)
        found = shutil.which(self.root / program if "/" in program else program, path=path)
        return os.path.abspath(found) if found else None

    def folder(self, named: str) -> Path:
        return self.root / os.path.expanduser(named)

    def package_folder(self, name: str, location: Location) -> Path:
        """Found without importing it, which would take seconds for some."""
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
