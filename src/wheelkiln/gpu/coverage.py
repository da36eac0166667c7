"""Whether a library runs on a GPU, judged for each of its translation units."""

from collections.abc import Callable, Collection, Iterable, Set
from typing import NamedTuple, Self

from wheelkiln.gpu.vendors import NVIDIA, VENDORS, Code, GpuVendor, key, runs_on, vendor_of

NATIVE, JIT, PARTIAL, NONE = VERDICTS = ("native", "jit", "partial", "none")
MEANINGS = {
    NATIVE: "all of it has machine code",
    JIT: "all of it runs, some only after the driver has compiled its PTX",
    PARTIAL: "some kernels fail at launch",
    NONE: "no kernel runs",
}

# The code of each image in a translation unit, with the oldest driver that loads it.
Unit = frozenset[tuple[Code, int]]
Counted = tuple[tuple[Unit, int], ...]


class Outcome(NamedTuple):
    """How a library fares on one GPU."""

    verdict: str
    running: int
    units: int
    needed_driver: int | None = None  # if a newer one than was given does better

    @property
    def share(self) -> str:
        return f"{self.running:,} of {self.units:,}"

    @property
    def figures(self) -> str:
        needs = f", and it needs driver {self.needed_driver}" if self.needed_driver else ""
        return f"{self.share} translation units run{needs}"


class Library(NamedTuple):
    """The distinct sets of code among its translation units, with how many have each."""

    loaded: Counted
    relocatable: Counted = ()
    vendor: GpuVendor = NVIDIA

    @property
    def codes(self) -> set[Code]:
        return {code for unit, _ in self.loaded + self.relocatable for code, _ in unit}

    @property
    def oldest_driver(self) -> int:
        """For the GPUs that it has machine code for, and for units that have only PTX."""
        gpus = {
            code.number
            for unit, _ in self._judged
            for code, _ in unit
            if not code.is_ptx or all(other.is_ptx for other, _ in unit)
        }
        return max(map(self._driver_for, gpus), default=0)

    def is_for(self, gpu: int) -> bool:
        """A library is judged only on its own vendor's GPUs."""
        return vendor_of(gpu) is self.vendor

    def keeping(self, kept: Set[Code]) -> Self:
        return self._with(lambda code, _: code in kept)

    def outcome(self, gpu: int, driver: int | None = None) -> Outcome:
        if driver is not None and driver < (needed := self._driver_for(gpu)):
            return self._under(driver).outcome(gpu)._replace(needed_driver=needed)
        found, counts = self.unit_verdicts(gpu), [count for _, count in self._judged]
        running = sum(count for each, count in zip(found, counts, strict=True) if each != NONE)
        if NONE in found:
            return Outcome(PARTIAL if running else NONE, running, sum(counts))
        return Outcome(JIT if JIT in found else NATIVE, running, running)

    def unit_verdicts(self, gpu: int) -> list[str]:
        """In an order that `keeping` preserves."""
        # Device-linked code has no PTX of its own. The driver links it again from its parts.
        can_relink = bool(self.relocatable) and all(
            any(runs_on(code, gpu) for code, _ in part) for part, _ in self.relocatable
        )
        return [_unit_verdict(unit, gpu, can_relink) for unit, _ in self._judged]

    @property
    def _judged(self) -> Counted:
        return self.loaded or self.relocatable

    def _driver_for(self, gpu: int) -> int:
        """The oldest that does as well on `gpu` as the newest."""
        best = self.outcome(gpu)
        drivers = {driver for unit, _ in self.loaded + self.relocatable for _, driver in unit}
        return next(d for d in sorted({0, *drivers}) if self._under(d).outcome(gpu) == best)

    def _under(self, driver: int) -> Self:
        return self._with(lambda _, needed: needed <= driver)

    def _with(self, stays: Callable[[Code, int], bool]) -> Self:
        def narrowed(units: Counted) -> Counted:
            return tuple((frozenset(i for i in unit if stays(*i)), count) for unit, count in units)

        return self._replace(loaded=narrowed(self.loaded), relocatable=narrowed(self.relocatable))


def _unit_verdict(unit: Unit, gpu: int, can_relink: bool) -> str:
    if running := [code for code, _ in unit if runs_on(code, gpu)]:
        return JIT if all(code.is_ptx for code in running) else NATIVE
    return JIT if can_relink and not any(code.is_ptx for code, _ in unit) else NONE


def gpus_to_judge(libraries: Collection[Library]) -> list[int]:
    """Their vendors' known GPUs, and any other that the code names."""
    known = (gpu for library in libraries for gpu in library.vendor.models)
    return sorted({*known, *(g for each in libraries for code in each.codes for g in code.gpus)})


def of_each_vendor(libraries: dict[str, Library]) -> dict[GpuVendor, dict[str, Library]]:
    grouped = {v: {n: lib for n, lib in libraries.items() if lib.vendor is v} for v in VENDORS}
    return {vendor: its for vendor, its in grouped.items() if its}


def outcomes(
    libraries: dict[str, Library], also: Iterable[int] = (), driver: int | None = None
) -> dict[str, dict[str, Outcome]]:
    gpus = sorted({*gpus_to_judge(libraries.values()), *also})
    return {
        name: {key(g): library.outcome(g, driver) for g in gpus if library.is_for(g)}
        for name, library in libraries.items()
    }


def table(libraries: dict[str, Library]) -> dict[str, dict[str, str]]:
    return {
        name: {gpu: outcome.verdict for gpu, outcome in row.items()}
        for name, row in outcomes(libraries).items()
    }


def shortfalls(
    libraries: dict[str, Library], wanted: Iterable[tuple[int, bool]], driver: int | None = None
) -> list[tuple[str, int, Outcome]]:
    """`wanted` has each GPU with whether it must be native. Gives library, GPU and outcome."""
    return [
        (name, gpu, outcome)
        for gpu, must_be_native in sorted(set(wanted))
        for name, library in libraries.items()
        if library.is_for(gpu)
        and (outcome := library.outcome(gpu, driver)).verdict != NATIVE
        and (must_be_native or outcome.verdict != JIT)
    ]
