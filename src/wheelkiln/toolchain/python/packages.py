"""Which Python packages an environment has, and whether they meet a build's requirements."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wheelkiln.cache import cached
from wheelkiln.config import PYPROJECT
from wheelkiln.errors import ConfigError


class Package(NamedTuple):
    """What an environment has for one requirement."""

    name: str
    version: str  # empty if it is not installed
    shortfall: str  # such as "has cython 3.1.0". Empty if the requirement is met.

    @property
    def is_met(self) -> bool:
        return not self.shortfall


def name_of(requirement: str) -> str:
    """Normalised."""
    name = re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def installed(requirements: Sequence[str]) -> dict[str, Package]:
    """In the running Python. The answer holds until a directory that it imports from changes."""
    if not requirements:
        return {}
    directories = [os.path.abspath(directory) for directory in sys.path]
    key = ("packages", sys.executable, directories, requirements)
    answers = cached(key, lambda: ([_look_up(text) for text in requirements], directories))
    return {text: Package(*answer) for text, answer in zip(requirements, answers, strict=True)}


def versions(requirements: Iterable[str], directories: Sequence[str]) -> dict[str, str]:
    """Of the packages that they name, each from the first of the directories that has it."""
    from importlib import metadata

    names = sorted(set(map(name_of, requirements)))
    found = (
        next(iter(metadata.distributions(name=n, path=list(directories))), None) for n in names
    )
    return {name: each.version for name, each in zip(names, found, strict=True) if each}


def _look_up(text: str) -> Package:
    from build import check_dependency
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        has_extras = bool(Requirement(text).extras)
    except InvalidRequirement:
        message = f"{text!r} in build-system.requires is not a requirement."
        raise ConfigError(message, at=PYPROJECT) from None
    name = name_of(text)
    version = versions([text], sys.path).get(name, "")
    # What a package needs in turn is its own affair, unless an extra asks for it.
    for chain in check_dependency(text):
        if len(chain) == 1:
            return Package(name, version, f"has {name} {version}" if version else "lacks it")
        if len(chain) == 2 and has_extras:
            return Package(name, version, f"lacks {chain[1].partition(';')[0]}")
    return Package(name, version, "")
