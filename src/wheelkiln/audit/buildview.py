"""Shows a wheel with launchers as the plain wheel of one of its builds.

A launcher says nothing about what its binary links, exports or runs on. In a view, each of the
build's binaries is back under its launcher's name, and the other builds are gone. So the rules, the
model of the loader and the import test need not know about launchers.
"""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.binary.model import LINUX, Binary
from wheelkiln.binary.sections import Unreadable
from wheelkiln.wheel.archive import BadArchive
from wheelkiln.wheel.builds import LIST_NAME, TITLES, Build, read_builds
from wheelkiln.wheel.wheelfile import WheelFile


class BuildView(NamedTuple):
    """One build of a wheel. For a wheel without launchers, that is the wheel as it is."""

    build: Build | None
    members: Mapping[str, str]  # where each file lies in the wheel, by its name in the view

    @classmethod
    def of_whole(cls, wheel: WheelFile) -> Self:
        """Return the view that shows every member as it is."""
        return cls(None, {name: name for name in wheel.members_by_name})

    def show_binaries(self, binaries: Mapping[str, Binary]) -> dict[str, Binary]:
        """Return those of the wheel's binaries that the view has, by their names in it."""
        return {
            name: self._with_plain_names(binaries[member])
            for name, member in self.members.items()
            if member in binaries
        }

    def show_breakdown(self, breakdown: Breakdown) -> Breakdown:
        """Return the wheel's breakdown with only the view's members, under their names in it."""
        if not self.build:
            return breakdown
        names = {member: name for name, member in self.members.items()}
        shown = []
        for member in breakdown.members:
            if member.name in names:
                dynamic = self._with_plain_names(member.dynamic) if member.dynamic else None
                shown.append(member._replace(name=names[member.name], dynamic=dynamic))
        return breakdown._replace(members=shown, builds=())

    def _with_plain_names(self, binary: Binary) -> Binary:
        """Return a binary that asks for the build's libraries by their launchers' names."""
        if not self.build:
            return binary
        plain = {
            posixpath.basename(built.member): posixpath.basename(launcher)
            for launcher, built in self.build.binaries.items()
        }
        if plain.keys().isdisjoint(binary.needed):
            return binary
        versions = binary.versions_needed
        return binary._replace(
            needed=[plain.get(name, name) for name in binary.needed],
            versions_needed={plain.get(name, name): versions[name] for name in versions},
            imports=[
                symbol._replace(library=plain.get(symbol.library, symbol.library))
                for symbol in binary.imports
            ],
        )


def list_views(wheel: WheelFile) -> list[BuildView]:
    """Return a view for each of a wheel's builds, or one of the whole wheel if it lists none.

    Raise BadArchive if the list is damaged, or names a binary that is missing or damaged.
    """
    if f"{wheel.dist_info}/{LIST_NAME}" not in wheel.members_by_name:
        return [BuildView.of_whole(wheel)]
    builds = read_builds(wheel)
    if not builds or not all(map(_is_well_formed, builds)):
        raise BadArchive(wheel.path, f"has a damaged {LIST_NAME}.")
    for build in builds:
        for launcher, built in build.binaries.items():
            if _read_listed(wheel, launcher).cpu != _read_listed(wheel, built.member).cpu:
                fault = f"is for another architecture than {built.member}, which it loads."
                raise BadArchive(wheel.path, fault, launcher)
            if built.gpu_library:
                _read_listed(wheel, built.gpu_library)
    return [_view_of(wheel, build, builds) for build in builds]


def _is_well_formed(build: Build) -> bool:
    """Return whether the fields of a stored build have the types and values that they may."""
    texts = [build.cuda]
    for release in build.releases:
        texts += release
    for built in build.binaries.values():
        texts += [built.member, built.gpu_library, *built.frameworks]
    if not all(isinstance(text, str) for text in texts):
        return False
    return all(release.framework in TITLES and release.series for release in build.releases)


def _read_listed(wheel: WheelFile, member: str) -> Binary:
    """Return a binary that the list of builds names. Raise BadArchive unless it is sound."""
    fault = "is missing"
    if member in wheel.members_by_name:
        try:
            binary = wheel.binary(member)
            if binary and binary.system == LINUX:
                return binary
            fault = "is no shared library"
        except Unreadable as error:
            fault = str(error)
    raise BadArchive(wheel.path, f"{fault}, but {LIST_NAME} lists it. Build it again.", member)


def _view_of(wheel: WheelFile, build: Build, builds: Sequence[Build]) -> BuildView:
    """Return the view of one build. It also lacks the libraries that only the others link."""
    launchers = {launcher for each in builds for launcher in each.binaries}
    own = {built.member for built in build.binaries.values()}
    of_all = {built.member for each in builds for built in each.binaries.values()}

    of_others = _find_reached(wheel.binaries, of_all - own)
    in_use = _find_reached(wheel.binaries, wheel.binaries.keys() - of_others - launchers)
    hidden = launchers | of_all | (of_others - in_use)

    members = {}
    for name in wheel.members_by_name:
        if name in build.binaries:
            members[name] = build.binaries[name].member
        elif name not in hidden:
            members[name] = name
    return BuildView(build, members)


def _find_reached(binaries: Mapping[str, Binary], roots: Iterable[str]) -> set[str]:
    """Return these binaries, and all of the wheel's that they link, however indirectly."""
    reached = set(roots)
    pending = list(reached)
    while pending:
        needed = binaries[pending.pop()].needed
        for name in binaries.keys() - reached:
            if posixpath.basename(name) in needed:
                reached.add(name)
                pending.append(name)
    return reached
