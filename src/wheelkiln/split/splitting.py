"""`split`: a wheel and its parts, each within a limit, from anybody's wheel."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from wheelkiln import console, files, sizes
from wheelkiln.audit.rules import container
from wheelkiln.errors import ConfigError, Location, WheelkilnError, listing
from wheelkiln.rewrite import foreign
from wheelkiln.rewrite.requirements import find_common_lists, replace_requirements
from wheelkiln.split import assembly, placing, planning
from wheelkiln.split.cargo import Cargo, Item, Kind
from wheelkiln.split.store import Store
from wheelkiln.wheel import parts
from wheelkiln.wheel.archive import BadArchive
from wheelkiln.wheel.deflate import LEVELS
from wheelkiln.wheel.layout import find_outermost_packages
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName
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


def split(paths: Sequence[Path], directory: Path, limit: int) -> list[Path]:
    """Write wheels and their parts into `directory`, and return their paths, with the parts last.

    A wheel that is within the limit is only copied, unless it must state the requirements of the
    others of its version. The originals are never changed.
    """
    names = [WheelName.parse(path.name) for path in paths]
    for path in paths:
        _require_replaceable(foreign.choose_target(path, directory, "split"), path)
        if [other.name for other in paths].count(path.name) > 1:
            raise ConfigError(f"Two of the wheels are named {path.name}.", "Leave one out.")
    labelled = {(name.project, name.version.public) for name in names if name.version.local}

    with foreign.work_directory(directory, ".split-") as work:
        results = []
        for path, name in zip(paths, names, strict=True):
            request = Request(
                limit, has_labelled_siblings=(name.project, str(name.version)) in labelled
            )
            results.append(_make_result(path, request, Path(mkdtemp(dir=work))))
        for siblings, common in find_common_lists(result.main for result in results):
            for main in siblings:
                with open_wheel(main) as file:
                    epoch = foreign.newest_member_time(file)
                # The list shows that it is no longer a mere copy.
                replace_requirements(
                    main, common, epoch, {parts.LIST_NAME: parts.PartList().format()}
                )
                _require_room_for_markers(main, limit)
        return placing.place(results, directory)


def split_in_place(wheel: Path, request: Request) -> list[Path]:
    """Replace a wheel that is over the limit with a split one, and return the parts beside it."""
    with foreign.work_directory(wheel.parent, ".split-") as work:
        _wheel, *its_parts = placing.place([_make_result(wheel, request, work)], wheel.parent)
    return its_parts


def _require_replaceable(target: Path, original: Path) -> None:
    """Raise ConfigError if there is a file at `target` that is no result of `split`."""
    if files.is_vacant(target) or parts.has_file_in_dist_info(target, parts.LIST_NAME):
        return
    if not target.is_file() or files.sha256_of(target) != files.sha256_of(original):
        raise files.not_ours_error(target)


def _require_room_for_markers(wheel: Path, limit: int) -> None:
    """Raise an error if the requirements of the other wheels have taken one over the limit."""
    if wheel.stat().st_size > limit:
        message = f"{wheel.name} is just over the limit once it has the others' requirements."
        raise WheelkilnError(
            message, "Lower the limit by a few kilobytes, so that it is split too."
        )


def _make_result(path: Path, request: Request, work: Path) -> placing.Result:
    """Write a wheel under its own name into `work`, with any parts, and check them."""
    main = work / path.name
    with open_wheel(path) as file:
        _require_splittable(file)
        if file.size <= request.limit:
            files.copy(path, main)
            return placing.Result(main, [])
        written, *new_parts = _write_files(file, request, work)
    written.replace(main)  # Another tool may have spelled the name in another way.
    _check_result([main, *new_parts], request.limit)
    return placing.Result(main, new_parts)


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
            plan = planning.plan(cargo, rooms)
        except WheelkilnError as error:
            raise WheelkilnError.of(
                each._replace(location=Location(str(file.path))) for each in error.problems
            ) from None

        operator = "===" if request.has_labelled_siblings else "=="
        building = assembly.Assembly(wheel, cargo, store, operator)
        paths, digests = [], []
        for number, items in enumerate(plan, 1):
            part = building.make_part(number, items)
            paths.append(write_wheel(part, work, epoch=placing.PART_EPOCH, copy_compressed=True))
            with open_wheel(paths[-1]) as written:
                digests.append(parts.digest_of(written))
        main = building.make_main(digests)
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
