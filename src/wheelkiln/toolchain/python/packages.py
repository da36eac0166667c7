"""Tells which packages a Python environment has, and whether they meet a build's requirements."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from wheelkiln.cache import Files, cached
from wheelkiln.config import PYPROJECT
from wheelkiln.errors import ConfigError

if TYPE_CHECKING:
    from packaging.requirements import Requirement


class Package(NamedTuple):
    """What an environment has for one requirement."""

    name: str
    version: str  # empty if it is not installed
    shortfall: str | None  # why the requirement is not met, such as "has cython 3.1.0"

    @property
    def is_met(self) -> bool:
        """Whether the environment meets the requirement."""
        return self.shortfall is None


def name_of(requirement: str) -> str:
    """Return the normalised name in a requirement: `Scikit_Build>=1` gives scikit-build."""
    name = re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_build_requirement(text: str) -> "Requirement":
    """Parse an entry of build-system.requires. Raise ConfigError if it is no requirement."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(text)
    except (InvalidRequirement, TypeError):  # TypeError: the entry is not even a string.
        message = f"{text!r} in build-system.requires is not a requirement."
        raise ConfigError(message, at=PYPROJECT) from None


def installed(requirements: Sequence[str]) -> dict[str, Package]:
    """Return what the running Python has for each requirement, by the requirement's text.

    The answer is cached until a directory that Python imports from changes.
    """
    if not requirements:
        return {}
    directories = [os.path.abspath(directory) for directory in sys.path]

    def look_up_all() -> tuple[dict[str, Any], Files]:
        return {text: _look_up(text)._asdict() for text in requirements}, directories

    key = ("packages-by-requirement", sys.executable, directories, requirements)
    fields_by_requirement = cached(key, look_up_all)
    return {text: Package(**fields) for text, fields in fields_by_requirement.items()}


def versions(requirements: Iterable[str], directories: Sequence[str]) -> dict[str, str]:
    """Return the installed version of each package that the requirements name, by its name.

    The first of the directories that has a package counts. A package that none has is left out.
    """
    from importlib import metadata

    version_by_name = {}
    for name in sorted({name_of(requirement) for requirement in requirements}):
        for distribution in metadata.distributions(name=name, path=list(directories)):
            version_by_name[name] = distribution.version
            break
    return version_by_name


def _look_up(text: str) -> Package:
    """Return what the running Python has for one requirement."""
    from build import check_dependency

    has_extras = bool(parse_build_requirement(text).extras)
    name = name_of(text)
    version = versions([text], sys.path).get(name, "")

    # Each chain leads from this requirement, through its dependencies, to one that is not met.
    # What a package needs in turn is its own affair, unless an extra asks for it.
    for chain in check_dependency(text):
        if len(chain) == 1:
            shortfall = f"has {name} {version}" if version else "lacks it"
            return Package(name=name, version=version, shortfall=shortfall)
        if len(chain) == 2 and has_extras:
            dependency, _, _marker = chain[-1].partition(";")
            return Package(name=name, version=version, shortfall=f"lacks {dependency}")
    return Package(name=name, version=version, shortfall=None)
