"""Moves a split wheel and its parts into a directory, where other wheels may share those parts."""

from collections.abc import Sequence
from pathlib import Path

from wheelkiln import console, files
from wheelkiln.wheel import parts
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName, name_and_version
from wheelkiln.wheel.wheelfile import open_wheel
from wheelkiln.wheel.writer import format_wheel_file, write_wheel

# A part is the same for wheels that were built at different times.
PART_EPOCH = 0


def place(main: Path, new_parts: Sequence[Path], target: Path) -> list[Path]:
    """Move a wheel to `target` and its parts beside it. Return all their paths, the wheel's first.

    Parts of that version which no wheel there needs any more are removed.
    """
    name = WheelName.parse(target.name)
    siblings = [
        path
        for path in target.parent.glob("*.whl")
        if path != target and name_and_version(path.name) == (name.project, name.version)
    ]
    in_use = {part for sibling in siblings for part in parts.parts_beside(sibling)}

    moves = {}
    for part in new_parts:
        if _is_taken(target.with_name(part.name), part, in_use):
            part = _for_one_python(part, name)
        destination = target.with_name(part.name)
        is_replaceable = files.is_vacant(destination) or parts.is_part(destination)
        if not is_replaceable or _is_taken(destination, part, in_use):
            raise files.not_ours_error(destination)
        moves[destination] = part
    for destination, part in moves.items():
        part.replace(destination)
    main.replace(target)
    remove_unused_parts(target, keeping={*in_use, *moves})
    return [target, *moves]


def remove_unused_parts(wheel: Path, keeping: set[Path]) -> None:
    """Remove what an earlier split of this version left, which an installer might prefer."""
    project, version = WheelName.parse(wheel.name).stem.split("-")
    for path in wheel.parent.glob(f"{project}_part[0-9]*-{version}-*.whl"):
        if path not in keeping and parts.is_part(path):
            path.unlink()


def _is_taken(destination: Path, part: Path, in_use: set[Path]) -> bool:
    """Return whether another wheel needs a part of that name with other content."""
    if destination not in in_use:
        return False
    with open_wheel(destination) as old, open_wheel(part) as new:
        return parts.digest_of(old) != parts.digest_of(new)


def _for_one_python(part: Path, wheel: WheelName) -> Path:
    """Return a copy of a part that has its wheel's own tags, which installers then prefer."""
    with open_wheel(part) as file:
        old = Wheel.read(file)
        is_pure = file.wheel_headers["Root-Is-Purelib"] == "true"
        wheel_file = {f"{old.dist_info}/WHEEL": format_wheel_file(wheel.tags, is_pure=is_pure)}
        new = Wheel(
            old.name._replace(tags=wheel.tags), old.dist_info, {**old.members, **wheel_file}
        )
        if new.name == old.name:
            return part
        console.note(
            f"{old.name.project} differs from that of another wheel, so {wheel} has its own."
        )
        return write_wheel(new, part.parent, epoch=PART_EPOCH, copy_compressed=True)
