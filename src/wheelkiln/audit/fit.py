"""Finds the lists of capabilities that bring a wheel under a limit and hurt the fewest users.

docs/explanation/size.md says how harm is ranked.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit.breakdown import Breakdown, break_down, warn_of_unreadable
from wheelkiln.gpu import vendors
from wheelkiln.gpu.coverage import VERDICTS, Library, Outcome, gpus_to_judge
from wheelkiln.gpu.model import Gpu
from wheelkiln.gpu.vendors import Code

_MAX_PROPOSALS = 3
# Up to this many codes, all their subsets are tried.
_MAX_CODES_FOR_ALL_SUBSETS = 6
# Up to this many, all their pairs still are.
_MAX_CODES_FOR_PAIRS = 24


class Change(NamedTuple):
    """What becomes of one library on one GPU."""

    member: str
    before: Outcome
    after: Outcome
    loses_units: bool  # Some translation unit ran before, and does not after.


# The libraries that get another verdict or lose a unit, for each GPU that has any. A vendor's
# stand-in for the GPUs to come is a key too.
Changes = dict[Gpu, list[Change]]


class Proposal(NamedTuple):
    """One way to make a wheel smaller by dropping GPU code."""

    kept: frozenset[Code]
    dropped: frozenset[Code]
    size: int  # the wheel's predicted size
    changes: Changes


class Advice(NamedTuple):
    """The ways to bring a wheel under a limit."""

    breakdown: Breakdown
    proposals: list[Proposal]  # the least harmful first, and none if nothing fits
    floor: Proposal  # the smallest wheel that still has GPU code


def advise(path: Path, limit: int, protected: Set[Gpu]) -> Advice:
    """Read a wheel, and return ways to fit it into `limit` bytes that spare the `protected`."""
    breakdown = break_down(path)
    warn_of_unreadable(breakdown)
    return advice_for(breakdown, limit, protected)


def advice_for(breakdown: Breakdown, limit: int, protected: Set[Gpu]) -> Advice:
    """Return ways to fit a wheel into `limit` bytes that change nothing on the `protected` GPUs."""
    return _Search(breakdown, protected).advise(limit)


def advice_without_rebuild(breakdown: Breakdown, limit: int, protected: Set[Gpu]) -> Advice:
    """Return only those ways to fit a wheel into `limit` bytes that `shrink` can carry out.

    Only a rebuild takes a target out of a compressed bundle, so those targets all stay.
    """
    fixed_labels = breakdown.registered.estimated
    return _Search(breakdown, protected, fixed_labels).advise(limit)


def worst_verdict(changes: Iterable[Change]) -> str:
    """Return the worst verdict that any of the changed libraries is left with."""
    return max((change.after.verdict for change in changes), key=VERDICTS.index)


def changes_between(old: Breakdown, new: Breakdown) -> Changes:
    """Return, for each GPU, the libraries that got another verdict or lost a unit in `new`.

    Embedded containers are left out, since nothing changes them.
    """
    old_libraries = old.registered.libraries
    new_libraries = new.registered.libraries
    changes = defaultdict(list)
    for gpu in _gpus_now_and_to_come(old_libraries.values()):
        for member, library in old_libraries.items():
            if not library.is_for(gpu):
                continue
            before = library.outcome(gpu)
            new_library = new_libraries.get(member) or library.keeping(frozenset())
            after = new_library.outcome(gpu)
            loses_units = new_library.runs_fewer_units_than(library, gpu)
            if loses_units or _is_judged_anew(before, after):
                changes[gpu].append(Change(member, before, after, loses_units))
    return dict(changes)


def _is_judged_anew(before: Outcome, after: Outcome) -> bool:
    """Return whether the verdict is another, or has come to rest on a new driver."""
    if after.verdict != before.verdict:
        return True
    return (after.needed_driver or 0) > (before.needed_driver or 0)


class _Harm(NamedTuple):
    """What dropping some code costs users. An earlier field outweighs all later ones."""

    lost: int = 0  # the summed popularity of the GPUs that lose kernels
    lost_future: int = 0  # 1 if the GPUs to come lose kernels
    now_jit: int = 0  # the summed popularity of the GPUs whose driver must compile instead
    dropped: int = 0  # how many kinds of code go

    def plus(self, other: "_Harm") -> "_Harm":
        """Return the harm of both together."""
        return _Harm(
            self.lost + other.lost,
            self.lost_future + other.lost_future,
            self.now_jit + other.now_jit,
            self.dropped + other.dropped,
        )


class _Option(NamedTuple):
    """A set of code to keep, with the bytes that it takes and the harm of dropping the rest."""

    harm: _Harm
    size: int
    kept: frozenset[Code]

    def plus(self, other: "_Option") -> "_Option":
        """Return the option that keeps the code of both, which are about different codes."""
        return _Option(self.harm.plus(other.harm), self.size + other.size, self.kept | other.kept)

    def rank(self) -> tuple[_Harm, int, list[Code]]:
        """Return a sort key that puts the least harmful first, and among those the smallest."""
        return self.harm, self.size, sorted(self.kept)


class _Baseline(NamedTuple):
    """How a library fares on one GPU before anything is dropped."""

    outcome: Outcome
    units_that_may_run: list[bool]


class _Search:
    """Tries sets of GPU code that a wheel could keep, and ranks them by their harm.

    No set may change anything on a `protected` GPU, or drop machine code of the `fixed_labels`.
    Embedded containers stay, and are not judged.
    """

    def __init__(
        self, breakdown: Breakdown, protected: Set[Gpu], fixed_labels: Collection[str] = ()
    ) -> None:
        self._breakdown = breakdown
        self._protected = protected
        registered = breakdown.registered
        self._libraries = registered.libraries
        distinct_libraries = set(self._libraries.values())

        codes: set[Code] = set()
        for library in distinct_libraries:
            codes |= library.codes
        self._codes = frozenset(codes)
        self._ptx_codes = [code for code in codes if code.is_ptx]
        self._machine_codes = [code for code in codes if not code.is_ptx]
        self._fixed_codes = frozenset(code for code in codes if str(code) in fixed_labels)

        sizes_by_label = registered.gpu_code
        self._sizes = {code: sizes_by_label[str(code)] for code in codes}
        self._size_without_code = breakdown.size - self._size_of(codes)

        self._gpus = sorted({*_gpus_now_and_to_come(distinct_libraries), *protected})
        self._groups = _group_by_shared_code(self._gpus, self._machine_codes)
        self._baselines: dict[tuple[Library, Gpu], _Baseline] = {}
        for library in distinct_libraries:
            for gpu in filter(library.is_for, self._gpus):
                baseline = _Baseline(library.outcome(gpu), library.units_that_may_run(gpu))
                self._baselines[library, gpu] = baseline

    def advise(self, limit: int) -> Advice:
        """Return the least harmful ways to fit into `limit` bytes, and the smallest of all."""
        options = []
        for kept_ptx in _subsets_to_try(self._ptx_codes):
            options += self._options_with_ptx(kept_ptx)
        options.sort(key=_Option.rank)
        usable = [option for option in options if self._leaves_code_in_all(option.kept)]

        best: list[_Option] = []
        for option in usable:
            # A list that only drops more than a better one is no alternative to it.
            if option.size > limit or any(option.kept <= better.kept for better in best):
                continue
            best.append(option)
            if len(best) == _MAX_PROPOSALS:
                break
        smallest = min(usable or options, key=lambda option: option.size)
        proposals = [self._make_proposal(option) for option in best]
        return Advice(self._breakdown, proposals, self._make_proposal(smallest))

    def _options_with_ptx(self, kept_ptx: frozenset[Code]) -> list[_Option]:
        """Return the options for the whole wheel that keep exactly this PTX, and are worth having.

        Machine code serves one group of GPUs only, so each group's is chosen by itself.
        """
        harm = _Harm(dropped=len(self._ptx_codes) - len(kept_ptx))
        size = self._size_without_code + self._size_of(kept_ptx)
        options = [_Option(harm, size, kept_ptx)]
        for gpus in self._groups:
            group_options = self._options_for_group(gpus, kept_ptx)
            combined = [option.plus(added) for option, added in product(options, group_options)]
            options = _pareto_front(combined)
        return options

    def _options_for_group(self, gpus: list[Gpu], kept_ptx: frozenset[Code]) -> list[_Option]:
        """Return the allowed choices of machine code for one group of GPUs, given the PTX."""
        machine_codes = [code for code in self._machine_codes if min(code.gpus) in gpus]
        fixed = self._fixed_codes.intersection(machine_codes)
        droppable = [code for code in machine_codes if code not in fixed]
        options = []
        for chosen in _subsets_to_try(droppable):
            kept = fixed | chosen
            changes = self._predict_changes(gpus, kept | kept_ptx)
            if not self._protected.isdisjoint(changes):
                continue
            # A list that names a GPU promises to keep it, so it may take no unit from it.
            if _gpus_losing_units(changes) & vendors.gpus_named_by(kept | kept_ptx):
                continue
            harm = _weigh_harm(changes, dropped_count=len(machine_codes) - len(kept))
            options.append(_Option(harm, self._size_of(kept), kept))
        return options

    def _predict_changes(self, gpus: Sequence[Gpu], kept: frozenset[Code]) -> Changes:
        """Return the libraries that get another verdict or lose a unit if only `kept` stays."""
        changes = defaultdict(list)
        for member, library in self._libraries.items():
            narrowed = library.keeping(kept)
            for gpu in filter(library.is_for, gpus):
                baseline = self._baselines[library, gpu]
                after = narrowed.outcome(gpu)
                pairs = zip(
                    baseline.units_that_may_run, narrowed.units_that_may_run(gpu), strict=True
                )
                loses_units = any(ran and not runs for ran, runs in pairs)
                if loses_units or _is_judged_anew(baseline.outcome, after):
                    changes[gpu].append(Change(member, baseline.outcome, after, loses_units))
        return dict(sorted(changes.items()))

    def _leaves_code_in_all(self, kept: frozenset[Code]) -> bool:
        """Return whether each library keeps some code. If not, there is no list to build it for."""
        return all(library.codes & kept for library in self._libraries.values())

    def _size_of(self, codes: Iterable[Code]) -> int:
        """Return the compressed bytes that these kinds of code take in the wheel."""
        return sum(self._sizes[code] for code in codes)

    def _make_proposal(self, option: _Option) -> Proposal:
        """Return an option for the whole wheel, with what it drops and changes on every GPU."""
        changes = self._predict_changes(self._gpus, option.kept)
        return Proposal(option.kept, self._codes - option.kept, option.size, changes)


def _gpus_losing_units(changes: Changes) -> set[Gpu]:
    """Return the GPUs on which some translation unit stops running."""
    gpus = set()
    for gpu, gpu_changes in changes.items():
        if any(change.loses_units for change in gpu_changes):
            gpus.add(gpu)
    return gpus


def _weigh_harm(changes: Changes, dropped_count: int) -> _Harm:
    """Return the harm of some changes, which come from dropping that many kinds of code."""
    losing = _gpus_losing_units(changes)
    lost = 0
    lost_future = 0
    now_jit = 0
    for gpu in changes:
        if gpu not in losing:
            now_jit += vendors.popularity(gpu)
        elif vendors.is_future(gpu):
            lost_future += 1
        else:
            lost += vendors.popularity(gpu)
    return _Harm(lost, lost_future, now_jit, dropped_count)


def _gpus_now_and_to_come(libraries: Collection[Library]) -> list[Gpu]:
    """Return the GPUs that reports on these libraries cover, and the stand-ins for future ones."""
    future_gpus: set[Gpu] = set()
    for library in libraries:
        future_gpus.update(library.vendor.future)
    return gpus_to_judge(libraries, also=future_gpus)


def _group_by_shared_code(gpus: list[Gpu], machine_codes: Iterable[Code]) -> list[list[Gpu]]:
    """Return the GPUs in the smallest groups such that none of the codes runs in two groups."""
    group_of = {gpu: {gpu} for gpu in gpus}
    for code in machine_codes:
        joined: set[Gpu] = set()
        for gpu in filter(code.runs_on, gpus):
            joined |= group_of[gpu]
        for gpu in joined:
            group_of[gpu] = joined
    # Each group is listed once, under its first GPU.
    return [sorted(group) for gpu, group in group_of.items() if gpu == min(group)]


def _subsets_to_try(codes: list[Code]) -> Iterator[frozenset[Code]]:
    """Yield every subset of a few codes. Of many, yield only the small and the nearly whole ones.

    Trying every subset of many codes would take too long.
    """
    count = len(codes)
    if count <= _MAX_CODES_FOR_ALL_SUBSETS:
        subset_sizes = list(range(count + 1))
    elif count <= _MAX_CODES_FOR_PAIRS:
        subset_sizes = [0, 1, 2, count - 1, count]
    else:
        subset_sizes = [0, 1, count - 1, count]
    for subset_size in subset_sizes:
        for subset in combinations(sorted(codes), subset_size):
            yield frozenset(subset)


def _pareto_front(options: Iterable[_Option]) -> list[_Option]:
    """Return the options that are smaller than every less harmful one, the least harmful first."""
    front: list[_Option] = []
    for option in sorted(options, key=_Option.rank):
        if not front or option.size < front[-1].size:
            front.append(option)
    return front
