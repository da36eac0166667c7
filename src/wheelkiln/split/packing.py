"""Puts items into as few parts as hold them. This module is pure."""

from collections.abc import Sequence

# Finding the best packing can take for ever. After so many steps, there is one more part instead.
_MOST_STEPS = 100_000


def pack(sizes: Sequence[int], part_room: int, main_room: int) -> list[list[int]] | None:
    """Return the positions of the items in each part, or None if one is too large for any.

    `sizes` must not increase. What is in no part stays in the main wheel, which is filled last.
    So a few bytes more there, as for another Python, do not change the parts.
    """
    if main_room < 0 or (sizes and sizes[0] > max(part_room, main_room)):
        return None
    excess = max(sum(sizes) - main_room, 0)
    fewest = -(-excess // part_room)
    for count in range(fewest, len(sizes) + 1):
        places = _search(sizes, [part_room] * count + [main_room])
        if places is not None:
            parts = [[at for at, place in enumerate(places) if place == n] for n in range(count)]
            return [part for part in parts if part]
    return None


def _search(sizes: Sequence[int], rooms: list[int]) -> list[int] | None:
    """Return the place of each item among wheels with these rooms, or None if none is found.

    Each item goes to the first wheel that has room. At a dead end, the one before it moves on.
    """
    places: list[int] = []
    first_to_try = 0
    for _step in range(len(sizes) + _MOST_STEPS):
        if len(places) == len(sizes):
            return places
        size = sizes[len(places)]
        place = _find_room(rooms, size, first_to_try)
        if place is not None:
            rooms[place] -= size
            places.append(place)
            first_to_try = 0
        elif places:
            place = places.pop()
            rooms[place] += sizes[len(places)]
            first_to_try = place + 1
        else:
            break
    return None


def _find_room(rooms: Sequence[int], size: int, start: int) -> int | None:
    """Return the first wheel from `start` on that takes an item, and is unlike those before it."""
    for place in range(start, len(rooms)):
        if rooms[place] >= size and rooms[place] not in rooms[:place]:
            return place
    return None
