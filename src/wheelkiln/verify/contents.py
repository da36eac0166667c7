"""What there is to import and load in a wheel."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement

from wheelkiln.audit.breakdown import break_down
from wheelkiln.binary.dynamic import Dynamic
from wheelkiln.config.settings import CPUS
from wheelkiln.platforms import Platform
from wheelkiln.wheel.archive import open_archive
from wheelkiln.wheel.layout import installed_path, module_of
from wheelkiln.wheel.names import WheelName

_TAGGED_AS_EXTENSION = re.compile(r"((?:\w+/)*\w+)\.(cpython-[\w-]+|abi3)\.so")


class Contents(NamedTuple):
    path: Path
    name: WheelName
    packages: Mapping[str, str]  # the members of the outermost ones, by their modules
    binaries: Mapping[str, Dynamic]  # without programs, and those for other processors
    damaged: Mapping[str, str]
    requirements: Sequence[Requirement]
    requires_python: str
    platform: Platform  # this machine's, unless the wheel is for another that wheelkiln knows

    @classmethod
    def of(cls, path: Path) -> Self:
        members = break_down(path, with_dynamic=True).members
        with open_archive(path) as archive:
            pattern = re.compile(r"[^/]+\.dist-info/METADATA")
            texts = [archive.read(m) for m in archive.members if pattern.fullmatch(m.filename)]
        metadata, _ = parse_email(texts[0] if texts else b"")
        loadable = {m.name: m.dynamic for m in members if m.dynamic and not m.dynamic.is_program}
        wheel = WheelName.parse(path.name)
        platform = next(filter(wheel.runs_on, map(Platform.of, ("", *CPUS))), Platform.of())
        return cls(
            path,
            wheel,
            dict(sorted(_packages([member.name for member in members]))),
            {
                name: binary
                for name, binary in loadable.items()
                if binary.cpu == platform.cpu or _module(name, binary)
            },
            {m.name: m.unloadable for m in members if m.unloadable and ".so" in m.name},
            list(_requirements(metadata.get("requires_dist", ()))),
            metadata.get("requires_python", ""),
            platform,
        )

    @property
    def modules(self) -> dict[str, str]:
        """By member. A plain library has none."""
        return {name: _module(name, binary) for name, binary in self.binaries.items()}

    def reached_from(self, member: str) -> list[str]:
        """It, and the members that it needs, however indirectly."""
        reached = [member]
        for name in reached:
            needed = self.binaries[name].needed
            reached += [
                other
                for other, binary in self.binaries.items()
                if other not in reached
                and (posixpath.basename(other) in needed or binary.soname in needed)
            ]
        return reached

    def packages_for(self, member: str) -> list[str]:
        """The package that it lies in. Any may be the user of one that lies in none."""
        place = installed_path(member).replace("/", ".")
        own = [package for package in self.packages if place.startswith(f"{package}.")]
        return own or list(self.packages)


def _module(member: str, binary: Dynamic) -> str:
    tagged = _TAGGED_AS_EXTENSION.fullmatch(installed_path(member))
    # With the function of another name, it is an extension that nobody can import.
    is_misnamed = tagged and any(name.startswith("PyInit_") for name in binary.exports)
    misnamed = tagged[1].replace("/", ".") if tagged and is_misnamed else ""
    return module_of(member, binary.exports) or misnamed


def _packages(members: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Top-level modules, and the packages that lie in no other, as those of a namespace."""
    pattern = re.compile(r"(\w+)\.py|(\w+(?:/\w+)*)/__init__\.py")
    matches = ((pattern.fullmatch(installed_path(member)), member) for member in members)
    found = {(match[1] or match[2]): member for match, member in matches if match}
    for place, member in found.items():
        if not any(str(parent) in found for parent in Path(place).parents):
            yield place.replace("/", "."), member


def _requirements(texts: Sequence[str]) -> Iterator[Requirement]:
    for text in texts:
        with suppress(InvalidRequirement):  # pip reports it.
            yield Requirement(text)
