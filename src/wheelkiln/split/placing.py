"""Moves split wheels and their parts into a directory, where several wheels may share a part."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console, files
from wheelkiln.wheel import parts
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName, name_and_version
from wheelkiln.wheel.wheelfile import open_wheel
from wheelkiln.wheel.writer import format_wheel_file, write_wheel

# A part is the same for wheels that were built at different times.
PART_EPOCH = 0


class Result(NamedTuple):
    """A wheel and its parts that lie in a working directory."""

    main: Path
    parts: Sequence[Path]


def place(results: Sequence[Result], directory: Path) -> list[Path]:
    """Move the files into a directory, and return their new paths, with the parts last.

    Parts of their versions that no wheel there needs any more are removed.
    """
    wheels = {directory / result.main.name: result.main for result in results}
    releases = {name_and_version(path.name) for path in wheels}
    # Where the content of each part that some wheel needs is now, by the path that it is to have.
    needed = {}
    for path in directory.glob("*.whl"):
        if path not in wheels and name_and_version(path.name) in releases:
            needed.update({part: part for part in parts.parts_beside(path)})

    new_parts = {}
    for result in results:
        for part in result.parts:
            if not _has_same_content(needed.get(directory / part.name, part), part):
                part = _for_one_python(part, WheelName.parse(result.main.name))
            target = directory / part.name
            is_replaceable = files.is_vacant(target) or parts.is_part(target)
            if not is_replaceable or not _has_same_content(needed.get(target, part), part):
                raise files.not_ours_error(target)
            needed[target] = new_parts[target] = part

    for target, source in {**new_parts, **wheels}.items():
        source.replace(target)
    for wheel in wheels:
        _remove_unused_parts(wheel, needed)
    return [*wheels, *new_parts]


def _remove_unused_parts(wheel: Path, needed: Collection[Path]) -> None:
    """Remove what an earlier split of this version left, which an installer might prefer."""
    project, version = WheelName.parse(wheel.name).stem.split("-")
    for path in wheel.parent.glob(f"{project}_part[0-9]*-{version}-*.whl"):
        if path not in needed and parts.is_part(path):
            path.unlink()


def _has_same_content(one: Path, other: Path) -> bool:
    """Return whether two parts install the same files."""
    with open_wheel(one) as first, open_wheel(other) as second:
        return parts.digest_of(first) == parts.digest_of(second)


def _for_one_python(part: Path, wheel: WheelName) -> Path:
    """Return a copy of a part that has its wheel's own tags, which installers then prefer."""
    with open_wheel(part) as file:
        old = Wheel.read(file)
        name = old.name._replace(tags=wheel.tags)
        if name == old.name:
            return part
        console.note(f"{name.project} differs from that of another wheel, so {wheel} has its own.")
        is_pure = file.wheel_headers["Root-Is-Purelib"] == "true"
        wheel_file = {f"{old.dist_info}/WHEEL": format_wheel_file(wheel.tags, is_pure=is_pure)}
        new = Wheel(name, old.dist_info, {**old.members, **wheel_file})
        return write_wheel(new, part.parent, epoch=PART_EPOCH, copy_compressed=True)
