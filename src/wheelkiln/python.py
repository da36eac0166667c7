"""Versions of Python, and how wheel tags and requirement markers spell them."""

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Self

from wheelkiln.platforms import machine_markers

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.tags import Tag

# A tag such as abi3 has no upper end, so a list of its Pythons stops here.
_LAST_MINOR = 29
_FIRST_FREE_THREADED_MINOR = 13

# The values of the variables in a requirement's marker, by their names in PEP 508.
MarkerEnvironment = dict[str, str]


class PythonVersion(NamedTuple):
    """A minor version of Python 3, and whether it is the free-threaded build.

    Versions sort from old to new. As text, one reads 3.13 or 3.14t, as users write it.
    """

    minor: int
    is_free_threaded: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read 3.13 or 3.14t. Raise ValueError for anything else."""
        match = re.fullmatch(r"3\.(?P<minor>\d+)(?P<threading>t?)", text)
        if not match:
            raise ValueError(f"{text} is no version of Python.")
        return cls(int(match["minor"]), bool(match["threading"]))

    @classmethod
    def from_abi(cls, abi: str) -> Self:
        """Read an ABI tag of CPython, such as cp37m or cp314t. Raise ValueError for any other."""
        match = re.fullmatch(r"cp3(?P<minor>\d+)(?P<flags>[a-z]*)", abi)
        if not match:
            raise ValueError(f"{abi} is no ABI of CPython 3.")
        return cls(int(match["minor"]), "t" in match["flags"])

    @classmethod
    def running(cls) -> Self:
        """Return the version of the Python that runs wheelkiln."""
        return cls(sys.version_info.minor, "t" in getattr(sys, "abiflags", ""))

    def __str__(self) -> str:
        return self.number + self.threading_suffix

    @property
    def number(self) -> str:
        """The version without its threading, such as 3.14."""
        return f"3.{self.minor}"

    @property
    def threading_suffix(self) -> str:
        """The letter that follows the number of a free-threaded Python, or else nothing."""
        return "t" if self.is_free_threaded else ""

    @property
    def interpreter_tag(self) -> str:
        """The first part of a wheel's tag, such as cp314."""
        return f"cp3{self.minor}"

    @property
    def abi_tag(self) -> str:
        """The second part of a wheel's tag, such as cp314t."""
        return self.interpreter_tag + self.threading_suffix

    @property
    def hex(self) -> str:
        """The version as PY_VERSION_HEX and Py_LIMITED_API spell it, such as 0x030B0000."""
        return f"0x03{self.minor:02X}0000"

    @property
    def exists(self) -> bool:
        """Whether CPython has such a build. There is no free-threaded one before 3.13."""
        return not self.is_free_threaded or self.minor >= _FIRST_FREE_THREADED_MINOR

    def supports_abi3(self, oldest: "PythonVersion") -> bool:
        """Return whether this Python can build and load the stable ABI of `oldest`."""
        return not self.is_free_threaded and self.minor >= oldest.minor


class PythonRange(NamedTuple):
    """The Pythons that one tag of a wheel is for."""

    implementation: str  # cp for CPython, pp for PyPy, py for any
    oldest: PythonVersion  # 3.0 if the tag names no minor version, as py3 does
    abi: str

    @classmethod
    def of(cls, tag: "Tag") -> Self | None:
        """Read a tag. Return None if it is not for Python 3."""
        match = re.fullmatch(r"(?P<implementation>[a-z]+)3(?P<minor>\d{0,2})", tag.interpreter)
        if not match:
            return None
        return cls(match["implementation"], PythonVersion(int(match["minor"] or 0)), tag.abi)

    @property
    def is_open_ended(self) -> bool:
        """Whether every later Python takes the wheel too."""
        if self.abi in ("abi3", "abi3t"):
            return True
        return self.implementation == "py" and self.abi == "none"

    def includes(self, version: PythonVersion) -> bool:
        """Return whether that version of the tag's implementation installs the wheel."""
        if version.minor < self.oldest.minor:
            return False
        if version.minor > self.oldest.minor and not self.is_open_ended:
            return False
        if self.abi == "none":
            return True
        needs_free_threading = bool(re.fullmatch(r"abi3t|cp3\d+td?", self.abi))
        return version.is_free_threaded == needs_free_threading


def versions_for(tags: Iterable["Tag"], requires_python: str = "") -> list[PythonVersion]:
    """Return the Pythons that install a wheel with these tags and this Requires-Python.

    The oldest comes first. Versions that are still to come count too.
    """
    ranges = [found for found in map(PythonRange.of, tags) if found]
    versions = []
    for minor in range(_LAST_MINOR + 1):
        candidates = (PythonVersion(minor), PythonVersion(minor, is_free_threaded=True))
        fitting = [
            version
            for version in candidates
            if version.exists and any(each.includes(version) for each in ranges)
        ]
        if fitting and _allows_some_release(requires_python, minor):
            versions += fitting
    return versions


def _allows_some_release(requires_python: str, minor: int) -> bool:
    """Return whether Requires-Python admits any patch release of Python 3.`minor`."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:  # pip ignores it too.
        return True
    # If any release fits, then the first, a late one, or one that a clause names does.
    named = re.findall(rf"\b3\.{minor}\.\d+", requires_python)
    return any(map(allowed.contains, (f"3.{minor}.0", f"3.{minor}.99", *named)))


def python_markers(version: PythonVersion, release: str = "") -> MarkerEnvironment:
    """Return the marker variables that describe a Python.

    `release` is its full version, such as 3.12.1. Without one, a late patch release is assumed.
    """
    release = release or f"{version.number}.99"
    return {
        "python_version": version.number,
        "python_full_version": release,
        "implementation_version": release,
    }


def python_clauses(versions: Iterable[PythonVersion]) -> list[str]:
    """Return markers of which one holds for each of these Pythons, and none for any other.

    Versions that go on without an end, as those of an abi3 wheel do, share one marker.
    """
    minors = {version.minor for version in versions}
    open_from = _LAST_MINOR + 1
    while open_from - 1 in minors:
        open_from -= 1
    clauses = [f'python_version == "3.{minor}"' for minor in sorted(minors) if minor < open_from]
    if _LAST_MINOR in minors:
        clauses.append(f'python_version >= "3.{open_from}"')
    return clauses


def marker_environments(
    tags: Iterable["Tag"], requires_python: str = ""
) -> list[MarkerEnvironment]:
    """Return the marker variables of each Python and machine that a wheel installs on."""
    environments = []
    for tag in tags:
        for version in versions_for([tag], requires_python):
            for machine in machine_markers(tag.platform):
                environment = machine | python_markers(version)
                if environment not in environments:
                    environments.append(environment)
    return environments


def applies(requirement: "Requirement", environment: MarkerEnvironment, extra: str = "") -> bool:
    """Return whether a requirement is in force in that environment, with that extra asked for.

    A marker that cannot be evaluated, such as one that orders two words, does not hold.
    """
    if not requirement.marker:
        return True
    try:
        return requirement.marker.evaluate({**environment, "extra": extra})
    except (ValueError, KeyError):
        return False
