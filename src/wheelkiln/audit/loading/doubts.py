"""The third verdict on a need: the files cannot tell whether it is met."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from wheelkiln.errors import listing

_MOST_NAMES_SHOWN = 3


class Doubt(NamedTuple):
    """A library or symbol of which the files cannot tell whether a member would get it."""

    member: str
    kind: str  # library or symbol
    name: str
    cause: str  # a clause that follows "because"
    has_no_source: bool = False  # Nothing in the wheel says where it is to come from.


class DoubtGroup(NamedTuple):
    """The doubts of one kind that have one cause.

    `needs` lists the group as not checked, and `check` makes a warning of it.
    """

    kind: str
    phrase: str  # such as "whether a.so can get libb.so, because ..."
    has_no_source: bool  # That holds for some of them.


def group_doubts(doubts: Iterable[Doubt]) -> list[DoubtGroup]:
    """Return one group for each kind and cause, in the order in which they first occur."""
    doubts_by_cause = defaultdict(list)
    for doubt in doubts:
        doubts_by_cause[doubt.kind, doubt.cause].append(doubt)
    groups = []
    for (kind, cause), alike in doubts_by_cause.items():
        members = _shorten(doubt.member for doubt in alike)
        names = _shorten(doubt.name for doubt in alike)
        phrase = f"whether {members} can get {names}, because {cause}"
        groups.append(DoubtGroup(kind, phrase, any(doubt.has_no_source for doubt in alike)))
    return groups


def _shorten(names: Iterable[str]) -> str:
    """Return the first few of the distinct names, as in "a, b, c and 5 more"."""
    distinct = sorted(set(names))
    if len(distinct) <= _MOST_NAMES_SHOWN + 1:
        return listing(distinct)
    return listing([*distinct[:_MOST_NAMES_SHOWN], f"{len(distinct) - _MOST_NAMES_SHOWN:,} more"])
