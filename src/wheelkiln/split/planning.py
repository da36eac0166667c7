"""Decides which items go into which part, or says what is too large."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelkiln import console, sizes
from wheelkiln.errors import WheelkilnError
from wheelkiln.split.cargo import Cargo, Item, Kind
from wheelkiln.split.packing import pack
from wheelkiln.wheel.record import RecordRow, encode_hash, format_record

# These are upper bounds in bytes, which the names come on top of.
_ZIP_HEADERS = 30 + 46
_RECORD_ROW = 70
_CONTAINER_ROWS = 110  # its symbol, hash and wrapper in a data library
_DATA_LIBRARY = 1000  # without any containers
_LONGER_NAME = 100  # of a library in a part
_LINES_ABOUT_A_PART = 300  # in the main wheel's metadata and in each of its data libraries
# The metadata may grow when a release gives all wheels one list of requirements.
_RESERVE = 1000
# An item is worth moving if it has this share of the limit.
_LARGE_SHARE = 0.01
_LARGEST_SHOWN = 5


class Rooms(NamedTuple):
    """How many bytes of items the files can take."""

    limit: int
    in_part: int  # beside its metadata
    import_check: int  # what the main wheel needs for that, if files move


def plan(cargo: Cargo, rooms: Rooms) -> list[list[Item]]:
    """Return the items of each part. Raise WheelkilnError if no split keeps to the limit.

    Those move first that cost users and the index least: what all Pythons share, then extensions,
    and only then files under their own names.
    """
    items = list(cargo.items())
    items.sort(key=lambda item: (-item.size, item.symbol, item.member))
    preferences: Sequence[Callable[[Item], bool]] = (
        lambda item: item.kind is not Kind.FILE and not item.is_for_one_python,
        lambda item: item.kind is not Kind.FILE,
        lambda item: not item.member.endswith(".py"),
        lambda item: True,
    )
    for may_move in preferences:
        movable = [item for item in items if may_move(item)]
        containers = [item for item in movable if item.kind is Kind.CONTAINER]
        large = [item for item in movable if _is_worth_moving(item, rooms.limit)]
        # More kinds of item move only if that saves a part.
        found = [_plan_with(each, cargo, rooms) for each in (containers, large, movable)]
        plans = [parts for parts in found if parts is not None]
        if plans:
            return min(plans, key=len)
    raise _too_large_error(cargo, rooms)


def room_for_member(rooms: Rooms) -> int:
    """Return the most deflated bytes that a member can have and still fit into a part."""
    return rooms.in_part - _DATA_LIBRARY


def _is_worth_moving(item: Item, limit: int) -> bool:
    return item.kind is Kind.CONTAINER or item.size >= _LARGE_SHARE * limit


def _plan_with(movable: Sequence[Item], cargo: Cargo, rooms: Rooms) -> list[list[Item]] | None:
    """Return the items of each part if only these may move, or None if that is not enough."""
    costs = [_cost_of(item) for item in movable]
    order = sorted(range(len(movable)), key=lambda position: -costs[position])
    data_libraries = _DATA_LIBRARY * len(cargo.data_libraries)
    part_room = rooms.in_part - data_libraries
    if part_room <= 0:
        return None
    # First fit leaves at most one part half empty.
    most_parts = 2 * sum(costs) // part_room + 1
    about_parts = most_parts * _LINES_ABOUT_A_PART * (1 + len(cargo.data_libraries))
    main_room = rooms.limit - _measure_rest(movable, cargo, rooms) - data_libraries - about_parts
    parts = pack([costs[position] for position in order], part_room, main_room)
    if parts is None:
        return None
    return [[movable[order[position]] for position in part] for part in parts]


def _cost_of(item: Item) -> int:
    """Return the most bytes that an item adds to a wheel."""
    if item.kind is Kind.CONTAINER:
        return item.size + _CONTAINER_ROWS
    # The name is in two headers and in RECORD, and that of a file is in its part's list too.
    name_bytes = len(item.member.encode()) + (_LONGER_NAME if item.kind is Kind.LIBRARY else 0)
    return item.size + _ZIP_HEADERS + _RECORD_ROW + 4 * name_bytes


def _measure_rest(movable: Sequence[Item], cargo: Cargo, rooms: Rooms) -> int:
    """Return the most bytes that the main wheel has without these items."""
    leaving = {item.member for item in movable}
    size = _RESERVE
    rows = []
    for name, member in cargo.members.items():
        if name not in leaving:
            size += member.entry.compress_size + _ZIP_HEADERS + 2 * len(name.encode())
            rows.append(RecordRow(name, encode_hash(member.sha256 or b""), member.entry.file_size))
    size += len(zlib_ng.compress(format_record(sorted(rows), ""), 2))
    for item in movable:
        if item.kind is Kind.LIBRARY:
            size += _cost_of(item._replace(size=cargo.stubs[item.member].measure()))
    if any(item.kind is Kind.FILE for item in movable):
        size += rooms.import_check
    return size


def _too_large_error(cargo: Cargo, rooms: Rooms) -> WheelkilnError:
    """Return the error that names the items which fit no part, or else what cannot move."""
    items = list(cargo.items())
    too_large = [item for item in items if item.size > room_for_member(rooms)]
    if too_large and room_for_member(rooms) > 0:
        lines = [_describe_too_large(item, cargo) for item in too_large]
    else:
        staying = cargo.members.keys() - {item.member for item in items}
        by_size = {name: cargo.members[name].entry.compress_size for name in sorted(staying)}
        lines = ["What cannot move is too large for that. The largest of it, compressed:"]
        for name in sorted(by_size, key=lambda name: -by_size[name]):
            lines.append(f"{by_size[name]:>15,}  {name}")
    return WheelkilnError(
        f"It cannot be split into files of at most {sizes.exact(rooms.limit)}.",
        *map(console.printable, lines[: _LARGEST_SHOWN + 1]),
        "Raise the limit, or see what `wheelkiln fit` and `wheelkiln shrink` can do.",
    )


def _describe_too_large(item: Item, cargo: Cargo) -> str:
    """Return a sentence on an item that fits into no part."""
    size = sizes.exact(item.size)
    if item.kind is Kind.CONTAINER:
        holder = cargo.data_libraries[item.member].holder
        return f"{holder} has {size} of GPU code from one source file, which is never cut."
    if item.member in cargo.obstacles:
        return (
            f"{item.member} has {size}, and no GPU code can leave: {cargo.obstacles[item.member]}."
        )
    if any(library.holder == item.member for library in cargo.data_libraries.values()):
        return f"{item.member} has {size} even without its GPU code."
    return f"{item.member} has {size}, and no CUDA code that could leave."
