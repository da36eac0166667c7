"""The toolchains that wheelkiln can install, and those that it has installed."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln.cache import cache_directory
from wheelkiln.errors import ConfigError, Location, suggestion
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import abi_of

CUDA_FROM_PYPI = "pip install 'cuda-toolkit[nvcc,cudart,cccl]==13.0.3'"
_RECIPES = Path(__file__).with_name("toolchains")
_HOST, _ARM = "linux-64", "linux-aarch64"


class Recipe(NamedTuple):
    name: str
    description: str
    packages: list[str]
    cuda: str = ""
    python_platform: str = ""  # that its compilers build for, if they are cross compilers
    glibc: str = ""
    compilers: Sequence[str] = ()  # gcc, clang
    architectures: Sequence[str] = ()  # of GPUs, as its nvcc lists them
    platform: str = _HOST  # of its packages
    directory: str = ""  # if not its name
    parts: Sequence[str] = ()  # other toolchains that have its compilers, that with nvcc first
    runtime_wheel: str = ""  # NAME==VERSION of CUDA's runtime for the other processor

    @property
    def prefix(self) -> Path:
        return cache_directory() / "toolchains" / (self.directory or self.name)

    @property
    def is_installed(self) -> bool:
        return marker(self.prefix).exists() and all(part.is_installed for part in self.included)

    @property
    def included(self) -> "list[Recipe]":
        return [recipe(name) for name in self.parts]

    @property
    def cross_cpu(self) -> str:
        return self.python_platform.removeprefix("linux-")

    def builds_for(self, platform: Platform) -> bool:
        return self.python_platform == ("" if platform.is_host else f"linux-{platform.cpu}")

    def library_directories(self, platform: Platform) -> list[Path]:
        """Where the libraries that come with its compilers are, such as OpenMP's."""
        of_gcc = self.prefix.glob(f"lib/gcc/{platform.conda_triple}/*") if self.cross_cpu else ()
        return [self.prefix / platform.conda_triple / "lib", *of_gcc, self.prefix / "lib"]

    @property
    def install_command(self) -> str:
        return f"wheelkiln toolchain install {self.name}"


def marker(prefix: Path) -> Path:
    """Written last, so that an interrupted install does not count."""
    return prefix / ".complete"


def recipes() -> list[Recipe]:
    """Newest CUDA first."""
    files = sorted(_RECIPES.glob("*.toml"), reverse=True)
    return [Recipe(file.stem, **tomllib.loads(file.read_text(encoding="utf-8"))) for file in files]


def recipe(name: str, location: Location | None = None) -> Recipe:
    """`cuda-13` stands for the newest 13."""
    known = recipes()
    for candidate in known:
        if f"{candidate.name}.".startswith(f"{name.lower()}."):
            return candidate
    hint = suggestion(name, (candidate.name for candidate in known))
    raise ConfigError(f"there is no toolchain {name}.", hint, at=location)


def installed() -> list[Recipe]:
    """Those that hold compilers themselves."""
    return [candidate for candidate in recipes() if not candidate.parts and candidate.is_installed]


def python_recipe(
    version: str, *, is_cross: bool = False, location: Location | None = None
) -> Recipe:
    if not (named := re.fullmatch(r"3\.([1-9]\d?)(t?)", version)):
        hint = "Write one such as 3.13, or 3.14t for the free-threaded build."
        raise ConfigError(f"{version} is no version of Python.", hint, at=location)
    minor, abi = int(named[1]), abi_of(version)
    if minor < 6:
        hint = "Did you mean 3.10?" * (minor == 1)
        raise ConfigError(f"Python {version} is too old to build for.", hint, at=location)
    if named[2] and minor < 13:
        raise ConfigError(f"there is no Python {version}: the first is 3.13t.", at=location)
    packages = [f"python 3.{minor}.*", f"python_abi * *_{abi}{'m' * (minor < 8)}"]
    if is_cross:
        name, description = f"arm-python-{version}", f"Python {version} for aarch64"
        return Recipe(name, description, packages, platform=_ARM, directory=f"arm-{abi}")
    return Recipe(f"python-{version}", f"Python {version}, with its headers", packages)


def pythons() -> list[Recipe]:
    """The installed ones that run on this machine."""
    names = sorted(path.name for path in cache_directory().glob("toolchains/python-3.*"))
    matches = (re.fullmatch(r"python-(3\.\d\d?t?)", name) for name in names)
    return [each for m in matches if m and (each := python_recipe(m[1])).is_installed]


def to_install(name: str, running: str) -> list[Recipe]:
    """What `toolchain install NAME` gives. Cross compilers bring the `running` Python's version."""
    if python := re.fullmatch(r"(arm-)?python-?(.*)", name.lower()):
        return [python_recipe(python[2] or name, is_cross=bool(python[1]))]
    named = recipe(name)
    for_it = [python_recipe(running, is_cross=True)] if named.python_platform else []
    return [*named.included, named, *for_it]
