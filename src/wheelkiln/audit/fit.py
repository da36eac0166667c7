"""Finds the lists of capabilities that bring a wheel under a limit and hurt the fewest users."""

from collections.abc import Iterable, Iterator, Set
from itertools import combinations, groupby
from operator import add
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit.breakdown import Breakdown, break_down, warn_of_unreadable
from wheelkiln.gpu.nvidia.capabilities import Code
from wheelkiln.gpu.nvidia.compatibility import generation, popularity
from wheelkiln.gpu.nvidia.coverage import JIT, VERDICTS, gpus_to_judge
from wheelkiln.gpu.nvidia.models import FUTURE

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


class Proposal(NamedTuple):
    kept: frozenset[Code]
    dropped: frozenset[Code]
    size: int
    changes: dict[int, str]  # with FUTURE for the GPUs to come


class Advice(NamedTuple):
    breakdown: Breakdown
    proposals: list[Proposal]
    floor: Proposal  # the smallest wheel that still has GPU code


def advise(path: Path, limit: int, protected: Set[int]) -> Advice:
    warn_of_unreadable(wheel := break_down(path))
    return Advice(wheel, *_Fitter(wheel, protected).propose(limit))


class _Fitter:
    def __init__(self, breakdown: Breakdown, protected: Set[int]) -> None:
        self._libraries = list(set(breakdown.libraries.values()))
        self._codes = frozenset(code for library in self._libraries for code in library.codes)
        sizes = breakdown.gpu_code
        self._sizes = {code: sizes[str(code)] for code in self._codes}
        self._base = breakdown.size - sum(self._sizes.values())
        self._gpus = sorted({*gpus_to_judge(self._libraries), *protected, FUTURE})
        self._before = {gpu: [lib.verdict(gpu) for lib in self._libraries] for gpu in self._gpus}
        self._protected = protected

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
        """Machine code serves one generation only, so each is chosen by itself."""
        dropped = sum(code.is_ptx for code in self._codes) - len(ptx)
        options = [Option(Harm(dropped=dropped), self._base + self._size(ptx), ptx)]
        for _, gpus in groupby(self._gpus, key=generation):
            choices = list(self._choices(list(gpus), ptx))
            options = _undominated(
                Option(Harm(*map(add, a.harm, b.harm)), a.size + b.size, a.kept | b.kept)
                for a in options
                for b in choices
            )
        return options

    def _choices(self, gpus: list[int], ptx: frozenset[Code]) -> Iterator[Option]:
        sass = [code for code in self._codes if not code.is_ptx and code.number in gpus]
        for kept in _subsets(sass):
            changes = self._changes(gpus, kept | ptx)
            if not self._protected & changes.keys():
                lost = [gpu for gpu, verdict in changes.items() if verdict != JIT]
                known = [gpu for gpu in lost if gpu != FUTURE]
                jit = changes.keys() - lost
                harm = Harm(
                    popularity(known), FUTURE in lost, popularity(jit), len(sass) - len(kept)
                )
                yield Option(harm, self._size(kept), kept)

    def _changes(self, gpus: Iterable[int], kept: frozenset[Code]) -> dict[int, str]:
        """For each GPU, the worst new verdict among the libraries."""
        narrowed = [library.keeping(kept) for library in self._libraries]
        changes = {}
        for gpu in gpus:
            after = (library.verdict(gpu) for library in narrowed)
            if changed := [
                new for old, new in zip(self._before[gpu], after, strict=True) if new != old
            ]:
                changes[gpu] = max(changed, key=VERDICTS.index)
        return changes

    def _is_usable(self, kept: frozenset[Code]) -> bool:
        """Every library must keep some code, or there is no list to build it with."""
        return all(library.codes & kept for library in self._libraries)

    def _size(self, codes: Iterable[Code]) -> int:
        return sum(self._sizes[code] for code in codes)

    def _proposal(self, option: Option) -> Proposal:
        changes = self._changes(self._gpus, option.kept)
        return Proposal(option.kept, self._codes - option.kept, option.size, changes)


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
