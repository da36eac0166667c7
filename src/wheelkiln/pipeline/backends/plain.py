"""A member's plain wheel: it has no launchers, and says itself what it was built against.

So joining needs nothing but finished wheels. Each lists one build, as a joined wheel would, whose
binaries still lie under their own names.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wheelkiln.rewrite.builds.binding import PlainBuild
from wheelkiln.wheel.builds import LIST_NAME, Build, BuiltBinary, format_list, read_builds
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.wheelfile import WheelFile


class NoteBuild(NamedTuple):
    """The step that a member's wheel gets in place of the guard."""

    build: Build
    declared: Mapping[str, Sequence[str]]  # as for a PlainBuild

    def __call__(self, wheel: Wheel) -> Wheel:
        """Return the wheel with the list of its one build."""
        binaries = {name: BuiltBinary(name, tuple(used)) for name, used in self.declared.items()}
        listed = format_list([self.build._replace(binaries=binaries)])
        return wheel._replace(members={**wheel.members, f"{wheel.dist_info}/{LIST_NAME}": listed})


def read_plain(file: WheelFile) -> PlainBuild:
    """Return a member's wheel as one to join. It can be used while the file is open."""
    wheel = Wheel.read(file)
    members = dict(wheel.members)
    members.pop(f"{wheel.dist_info}/{LIST_NAME}", None)
    # A wheel that uses no framework has no list.
    (build,) = read_builds(file) or [Build(releases=(), cuda="")]
    declared = {name: binary.frameworks for name, binary in build.binaries.items()}
    return PlainBuild(wheel._replace(members=members), build._replace(binaries={}), declared)
