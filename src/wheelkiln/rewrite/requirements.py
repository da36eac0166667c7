"""Gives finished wheels of one name and version the same requirements, by means of markers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from wheelkiln import console
from wheelkiln.wheel.markers import Needs, common_requirements
from wheelkiln.wheel.members import Members
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.wheelfile import open_wheel
from wheelkiln.wheel.writer import write_wheel


def find_common_lists(wheels: Iterable[Path]) -> Iterator[tuple[list[Path], list[Requirement]]]:
    """Yield the wheels of each version whose requirements differ, with one list for them all.

    Wheels that no marker tells apart are left out, for the checks to refuse.
    """
    by_release = defaultdict(list)
    for path in sorted(wheels, key=lambda path: path.name):
        name = WheelName.parse(path.name)
        by_release[name.project, name.version].append(path)

    for siblings in by_release.values():
        needs = [_read_needs(path) for path in siblings]
        if len({frozenset(each.requirements) for each in needs}) == 1:
            continue
        common = common_requirements(needs)
        if common is None:
            continue
        yield siblings, common
        for requirement in common:
            if any(requirement not in each.requirements for each in needs):
                console.note(f"Every wheel of this version now requires {requirement}")


def replace_requirements(
    path: Path, requirements: Sequence[Requirement], epoch: int, defaults: Members | None = None
) -> None:
    """Rewrite a wheel with these requirements. No member is deflated again.

    `defaults` are files for its .dist-info directory, which it gets unless it has them.
    """
    with open_wheel(path) as opened:
        wheel = Wheel.read(opened).with_requirements(requirements)
        added = {f"{wheel.dist_info}/{name}": source for name, source in (defaults or {}).items()}
        wheel = wheel._replace(members={**added, **wheel.members})
        written = write_wheel(wheel, path.parent, epoch=epoch, copy_compressed=True)
    written.replace(path)  # Another tool may have spelled the name in another way.


def _read_needs(path: Path) -> Needs:
    with open_wheel(path) as wheel:
        return Needs(wheel.tags, wheel.requirements)
