"""The toolchains that wheelkiln can install, and those that it has installed."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from wheelkiln.cache import cache_folder
from wheelkiln.errors import ConfigError, Location, suggestion
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import RUNNING_ABI

_RECIPES = Path(__file__).with_name("recipes")


class Recipe(NamedTuple):
    name: str
    description: str
    packages: list[str]
    cuda: str = ""
    python_platform: str = ""

    @property
    def prefix(self) -> Path:
        return cache_folder() / "toolchains" / self.name

    @property
    def python_prefix(self) -> Path:
        return self.prefix.with_name(f"{self.name}-{RUNNING_ABI}")

    @property
    def is_installed(self) -> bool:
        prefixes = (self.prefix, self.python_prefix) if self.python_platform else (self.prefix,)
        return all(marker(prefix).exists() for prefix in prefixes)

    def library_folders(self, platform: Platform) -> list[Path]:
        """Where the libraries that come with its compilers are, such as OpenMP's."""
        return [self.prefix / platform.conda_triple / "lib", self.prefix / "lib"]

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
    return [candidate for candidate in recipes() if candidate.is_installed]
