"""`split`: a wheel and its parts, each within a limit, from anybody's wheel."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from wheelkiln import console, files, sizes
from wheelkiln.audit.rules import container
from wheelkiln.errors import ConfigError, Location, WheelkilnError, listing
from wheelkiln.rewrite import foreign
from wheelkiln.split import assembly, placing, planning
from wheelkiln.split.cargo import Cargo, Item, Kind
from wheelkiln.split.store import Store
from wheelkiln.wheel import parts
from wheelkiln.wheel.archive import BadArchive
from wheelkiln.wheel.deflate import LEVELS
from wheelkiln.wheel.layout import find_outermost_packages
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.wheelfile import WheelFile, open_wheel
from wheelkiln.wheel.writer import write_wheel

# What a part's list of files and the longest tags add to an empty part, at most.
_PART_RESERVE = 700
# The same for the module that checks the parts, and for its line in each package.
_CHECKING_MODULE = 1500
_CHECKING_LINE = 200
_FILES_NAMED = 3


class Request(NamedTuple):
    """How a wheel is to be split."""

    limit: int  # in bytes
    compression: str = "default"  # of what has to be deflated anew
    # With ==, a requirement on version 1.0 is also met by another variant's 1.0+cu130.
    has_labelled_siblings: bool = False


def split(path: Path, directory: Path, request: Request) -> list[Path]:
    """Write a wheel and its parts into `directory`, and return their paths, the wheel's first.

    A wheel that is within the limit already is only copied. The original is never changed.
    """
    target = foreign.choose_target(path, directory, "split")
    is_earlier_result = parts.has_file_in_dist_info(target, parts.LIST_NAME)
    is_copy = target.is_file() and files.sha256_of(target) == files.sha256_of(path)
    if not (files.is_vacant(target) or is_earlier_result or is_copy):
        raise files.not_ours_error(target)
    return split_into(path, target, request)


def split_into(path: Path, target: Path, request: Request) -> list[Path]:
    """Do as `split` does, with the main wheel in place of whatever is at `target`."""
    with foreign.work_directory(target.parent, ".split-") as work:
        with open_wheel(path) as file:
            _require_splittable(file)
            if file.size <= request.limit:
                main, new_parts = work / path.name, []
                files.copy(path, main)
            else:
                main, *new_parts = _write_files(file, request, work)
        _check_result([main, *new_parts], request.limit)
        return placing.place(main, new_parts, target)


def _require_splittable(file: WheelFile) -> None:
    """Refuse a wheel that installers refuse by its name, a part, and one that is split already."""
    foreign.refuse_split(file)
    for finding in container.zip_findings(file):
        if finding.rule == container.ZIP_DUPLICATE:
            raise ConfigError(finding.message, "Build it again.", at=Location(str(file.path)))
    _ = file.name, Wheel.read(file)


def _write_files(file: WheelFile, request: Request, work: Path) -> list[Path]:
    """Write the main wheel and its parts into the directory `work`, and return their paths."""
    wheel = foreign.without_signatures(Wheel.read(file))
    with ExitStack() as stack:
        store = Store(work, LEVELS[request.compression], stack)
        rooms = _measure_rooms(wheel, file, request.limit, work)
        cargo = Cargo(wheel, planning.room_for_member(rooms), store, work)
        try:
            plan = planning.plan(cargo, rooms, _list_pinned(wheel))
        except WheelkilnError as error:
            raise WheelkilnError.of(
                each._replace(location=Location(str(file.path))) for each in error.problems
            ) from None

        building = assembly.Assembly(wheel, cargo, store)
        paths, digests, requirements = [], [], []
        operator = "===" if request.has_labelled_siblings else "=="
        for number, items in enumerate(plan, 1):
            part = building.make_part(number, items)
            paths.append(write_wheel(part, work, epoch=placing.PART_EPOCH, copy_compressed=True))
            with open_wheel(paths[-1]) as written:
                digests.append(parts.digest_of(written))
            requirements.append(f"{part.name.project}{operator}{part.name.version}")
        main = building.make_main(digests, requirements)
        epoch = foreign.newest_member_time(file)
        paths.insert(0, write_wheel(main, work, epoch=epoch, copy_compressed=True))
    _warn_of_moved_files([item for items in plan for item in items])
    return paths


def _measure_rooms(wheel: Wheel, file: WheelFile, limit: int, work: Path) -> planning.Rooms:
    """Return what the limit leaves for items, going by a part that has none."""
    try:
        name = parts.name_part(wheel.name, 1, is_for_any_python=True)
        empty = write_wheel(assembly.make_empty_part(wheel, name), work, epoch=placing.PART_EPOCH)
    except UnicodeDecodeError:
        raise BadArchive(file.path, "has a METADATA that is not UTF-8.") from None
    in_part = limit - empty.stat().st_size - _PART_RESERVE - 4 * len(name.stem)
    empty.unlink()
    import_check = _CHECKING_MODULE + _CHECKING_LINE * len(find_outermost_packages(wheel.members))
    return planning.Rooms(limit, in_part, import_check)


def _list_pinned(wheel: Wheel) -> set[str]:
    """Return the members that run before the parts are checked, or that do the checking."""
    pinned = set(find_outermost_packages(wheel.members).values())
    return pinned | {name for name in wheel.members if name.endswith(".pth")}


def _warn_of_moved_files(items: Sequence[Item]) -> None:
    """Say what pip does to a file that changes its package from one release to the next."""
    names = [item.member for item in items if item.kind is Kind.FILE]
    if not names:
        return
    if len(names) > _FILES_NAMED:
        names[_FILES_NAMED:] = [f"{len(names) - _FILES_NAMED:,} more"]
    console.warn(
        f"{console.printable(listing(names))} moved into parts under the same path.\n"
        "  If your last release has such a path in the wheel itself or in another part, an\n"
        "  upgrade with pip removes the file. The import then tells users how to get it back.\n"
        "  To spare them that, give the file a new path in this release."
    )


def _check_result(paths: Sequence[Path], limit: int) -> None:
    """Raise an error unless each new file is within the limit, and matches its own RECORD."""
    if len(paths) == 1 and paths[0].stat().st_size <= limit:
        return
    faults = []
    for path in paths:
        with open_wheel(path) as wheel:
            record = wheel.read_member(f"{wheel.dist_info}/RECORD")
            findings = container.record_findings(wheel, str(wheel.dist_info), record)
            faults += [f"{path.name}: {finding.message}" for finding in findings]
            if wheel.size > limit:
                faults.append(f"{path.name} is {sizes.exact(wheel.size)}.")
    if faults:
        raise WheelkilnError(
            "The split wheel failed its own check, so nothing was written.",
            *faults,
            "This is a fault of wheelkiln. Please report it, with the wheel.",
        )
