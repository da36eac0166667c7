"""Finds the lists of capabilities that bring a wheel under a limit and hurt the fewest users."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from itertools import combinations
from operator import add
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit.breakdown import Breakdown, break_down, warn_of_unreadable
from wheelkiln.gpu.coverage import NONE, VERDICTS, Library, Outcome, gpus_to_judge
from wheelkiln.gpu.nvidia.models import FUTURE
from wheelkiln.gpu.vendors import Code, runs_on, vendor_of

_SHOWN = 3
_MOST_KEPT_OF_MANY = 2
_MANY = 6


class Harm(NamedTuple):
    """Compared in this order. GPUs count by their `popularity`."""

    lost: int = 0
    lost_future: int = 0
    now_jit: int = 0
    dropped: int = 0


class Option(NamedTuple):
    harm: Harm
    size: int
    kept: frozenset[Code]


class Change(NamedTuple):
    """What becomes of one library on one GPU."""

    member: str
    before: Outcome
    after: Outcome
    loses_units: bool


class Proposal(NamedTuple):
    kept: frozenset[Code]
    dropped: frozenset[Code]
    size: int
    changes: dict[int, list[Change]]  # with FUTURE for the GPUs to come


def worst_verdict(changes: Iterable[Change]) -> str:
    return max((change.after.verdict for change in changes), key=VERDICTS.index)


def changes_between(old: Breakdown, new: Breakdown) -> dict[int, list[Change]]:
    """For each GPU, the libraries that got another verdict or lost a unit."""
    changes, olds, news = defaultdict(list), old.libraries, new.libraries
    for gpu in _gpus_and_future(olds.values()):
        for member, library in (each for each in olds.items() if each[1].is_for(gpu)):
            before = library.outcome(gpu)
            left = news.get(member)
            after = left.outcome(gpu) if left else Outcome(NONE, 0, before.units)
            if after.verdict != before.verdict or after.running < before.running:
                changes[gpu].append(Change(member, before, after, after.running < before.running))
    return dict(changes)


class Advice(NamedTuple):
    breakdown: Breakdown
    proposals: list[Proposal]
    floor: Proposal  # the smallest wheel that still has GPU code


def advise(path: Path, limit: int, protected: Set[int]) -> Advice:
    warn_of_unreadable(wheel := break_down(path))
    return advice_for(wheel, limit, protected)


def advice_for(wheel: Breakdown, limit: int, protected: Set[int]) -> Advice:
    return Advice(wheel, *_Fitter(wheel, protected).propose(limit))


def advice_without_rebuild(wheel: Breakdown, limit: int, protected: Set[int]) -> Advice:
    """Only a rebuild takes a target out of a compressed bundle, so those all stay."""
    return Advice(wheel, *_Fitter(wheel, protected, wheel.estimated).propose(limit))


class _Fitter:
    def __init__(
        self, breakdown: Breakdown, protected: Set[int], staying: Collection[str] = ()
    ) -> None:
        self._libraries = breakdown.libraries
        distinct = set(self._libraries.values())
        self._codes = frozenset(code for library in distinct for code in library.codes)
        self._staying = frozenset(code for code in self._codes if str(code) in staying)
        sizes = breakdown.gpu_code
        self._sizes = {code: sizes[str(code)] for code in self._codes}
        self._base = breakdown.size - sum(self._sizes.values())
        self._gpus = sorted({*_gpus_and_future(distinct), *protected})
        self._before = {
            (library, gpu): (library.outcome(gpu), library.unit_verdicts(gpu))
            for library in distinct
            for gpu in filter(library.is_for, self._gpus)
        }
        self._protected, self._groups = protected, _sharing_code(self._gpus, self._codes)

    def propose(self, limit: int) -> tuple[list[Proposal], Proposal]:
        ptx = [code for code in self._codes if code.is_ptx]
        options = sorted((o for kept in _subsets(ptx) for o in self._with_ptx(kept)), key=_rank)
        usable = [option for option in options if self._is_usable(option.kept)]
        best: list[Option] = []
        for option in (option for option in usable if option.size <= limit):
            # A list that only drops more than a better one is no alternative to it.
            if len(best) < _SHOWN and not any(option.kept <= better.kept for better in best):
                best.append(option)
        floor = min(usable or options, key=lambda option: option.size)
        return list(map(self._proposal, best)), self._proposal(floor)

    def _with_ptx(self, ptx: frozenset[Code]) -> list[Option]:
        """Machine code serves one group of GPUs only, so each is chosen by itself."""
        dropped = sum(code.is_ptx for code in self._codes) - len(ptx)
        options = [Option(Harm(dropped=dropped), self._base + self._size(ptx), ptx)]
        for gpus in self._groups:
            choices = list(self._choices(gpus, ptx))
            options = _undominated(
                Option(Harm(*map(add, a.harm, b.harm)), a.size + b.size, a.kept | b.kept)
                for a in options
                for b in choices
            )
        return options

    def _choices(self, gpus: list[int], ptx: frozenset[Code]) -> Iterator[Option]:
        sass = [code for code in self._codes if not code.is_ptx and code.number in gpus]
        staying = self._staying.intersection(sass)
        for kept in map(staying.union, _subsets([code for code in sass if code not in staying])):
            changes = self._changes(gpus, kept | ptx)
            lost = [gpu for gpu, each in changes.items() if any(c.loses_units for c in each)]
            # A list that names a GPU promises to keep it, so it may take no unit from it.
            listed = {gpu for code in kept | ptx for gpu in code.gpus}
            if not self._protected & changes.keys() and listed.isdisjoint(lost):
                known = [gpu for gpu in lost if gpu != FUTURE]
                jit = changes.keys() - lost
                harm = Harm(
                    _popularity(known), FUTURE in lost, _popularity(jit), len(sass) - len(kept)
                )
                yield Option(harm, self._size(kept), kept)

    def _changes(self, gpus: Sequence[int], kept: frozenset[Code]) -> dict[int, list[Change]]:
        """For each GPU, the libraries that get another verdict or lose a unit."""
        changes = defaultdict(list)
        for member, library in self._libraries.items():
            narrowed = library.keeping(kept)
            for gpu in filter(library.is_for, gpus):
                (before, units), after = self._before[library, gpu], narrowed.outcome(gpu)
                pairs = zip(units, narrowed.unit_verdicts(gpu), strict=True)
                loses_units = any(old != NONE and new == NONE for old, new in pairs)
                if loses_units or after.verdict != before.verdict:
                    changes[gpu].append(Change(member, before, after, loses_units))
        return dict(sorted(changes.items()))

    def _is_usable(self, kept: frozenset[Code]) -> bool:
        """Every library must keep some code, or there is no list to build it with."""
        return all(library.codes & kept for library in self._libraries.values())

    def _size(self, codes: Iterable[Code]) -> int:
        return sum(self._sizes[code] for code in codes)

    def _proposal(self, option: Option) -> Proposal:
        changes = self._changes(self._gpus, option.kept)
        return Proposal(option.kept, self._codes - option.kept, option.size, changes)


def _gpus_and_future(libraries: Collection[Library]) -> list[int]:
    return sorted({*gpus_to_judge(libraries), *(g for lib in libraries for g in lib.vendor.future)})


def _sharing_code(gpus: list[int], codes: Iterable[Code]) -> list[list[int]]:
    """The GPUs in groups, so that no machine code runs in two."""
    groups = {gpu: {gpu} for gpu in gpus}
    for code in (code for code in codes if not code.is_ptx):
        joined = {each for gpu in gpus if runs_on(code, gpu) for each in groups[gpu]}
        groups.update(dict.fromkeys(joined, joined))
    return [sorted(group) for gpu, group in groups.items() if gpu == min(group)]


def _popularity(gpus: Iterable[int]) -> int:
    return sum(vendor_of(gpu).popularity(gpu) for gpu in gpus)


def _subsets(codes: list[Code]) -> Iterator[frozenset[Code]]:
    """All of them. Of many codes, only the small ones and the nearly whole, to stay quick."""
    count = len(codes)
    for size in range(count + 1):
        if count <= _MANY or size <= _MOST_KEPT_OF_MANY - (count > 4 * _MANY) or size >= count - 1:
            yield from map(frozenset, combinations(sorted(codes), size))


def _rank(option: Option) -> tuple[Harm, int, list[Code]]:
    return option.harm, option.size, sorted(option.kept)


def _undominated(options: Iterable[Option]) -> list[Option]:
    """Those that are smaller than every less harmful one."""
    front: list[Option] = []
    for option in sorted(options, key=_rank):
        if not front or option.size < front[-1].size:
            front.append(option)
    return front
