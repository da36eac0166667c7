"""Whether a library runs on a GPU, judged for each of its translation units."""

from collections.abc import Iterable, Set
from typing import NamedTuple, Self

from wheelkiln.gpu import vendors
from wheelkiln.gpu.model import Gpu
from wheelkiln.gpu.vendors import NVIDIA, VENDORS, Code, CountedUnits, GpuVendor, Unit

NATIVE = "native"
JIT = "jit"
PARTIAL = "partial"
NONE = "none"
VERDICTS = (NATIVE, JIT, PARTIAL, NONE)  # from best to worst
MEANINGS = {
    NATIVE: "all of it has machine code",
    JIT: "all of it runs, some only after the driver has compiled its PTX",
    PARTIAL: "some kernels fail at launch",
    NONE: "no kernel runs",
}


class Outcome(NamedTuple):
    """How a library fares on one GPU."""

    verdict: str
    running: int  # how many of its translation units run
    units: int  # how many it has
    needed_driver: int | None = None  # set if a newer driver than was given does better

    @property
    def share(self) -> str:
        """How many translation units run, such as "7 of 13"."""
        return f"{self.running:,} of {self.units:,}"

    @property
    def figures(self) -> str:
        """A clause that says how many translation units run, and any driver that is needed."""
        clause = f"{self.share} translation units run"
        if self.needed_driver:
            clause += f", and it needs driver {self.needed_driver}"
        return clause


class Library(NamedTuple):
    """The GPU code that one binary has for one vendor, by translation unit.

    A driver is the number of its branch, such as 580. Code that asks for none has driver 0.
    """

    loaded: CountedUnits  # the units that a driver loads as they are
    relocatable: CountedUnits = ()  # the parts that device-linked units were linked from
    vendor: GpuVendor = NVIDIA

    @property
    def codes(self) -> set[Code]:
        """Every kind of code that some unit has."""
        codes: set[Code] = set()
        for unit, _count in self.loaded + self.relocatable:
            codes.update(code for code, _driver in unit)
        return codes

    @property
    def oldest_driver(self) -> int:
        """The oldest driver under which the library runs as well as under the newest.

        Only the GPUs that it has machine code for count, and those of units that have only PTX.
        """
        gpus: set[Gpu] = set()
        for unit, _count in self._judged_units:
            codes = [code for code, _driver in unit]
            machine_codes = [code for code in codes if not code.is_ptx]
            gpus |= vendors.gpus_named_by(machine_codes or codes)
        return max(map(self._oldest_driver_for, gpus), default=0)

    def is_for(self, gpu: Gpu) -> bool:
        """Return whether a GPU is from this library's vendor. It is judged on no other."""
        return gpu.vendor is self.vendor.id

    def keeping(self, kept: Set[Code]) -> Self:
        """Return the library as it would be with only the `kept` kinds of code."""
        return self._replace(
            loaded=_keep_codes(self.loaded, kept), relocatable=_keep_codes(self.relocatable, kept)
        )

    def outcome(self, gpu: Gpu, driver: int | None = None) -> Outcome:
        """Return how the library fares on a GPU, under that driver or else under the newest."""
        if driver is not None:
            needed_driver = self._oldest_driver_for(gpu)
            if driver < needed_driver:
                outcome = self._as_loaded_by(driver).outcome(gpu)
                return outcome._replace(needed_driver=needed_driver)

        verdicts = self.unit_verdicts(gpu)
        running = 0
        total = 0
        for verdict, (_unit, count) in zip(verdicts, self._judged_units, strict=True):
            total += count
            if verdict != NONE:
                running += count
        if NONE in verdicts:
            return Outcome(PARTIAL if running else NONE, running, total)
        return Outcome(JIT if JIT in verdicts else NATIVE, running, total)

    def unit_verdicts(self, gpu: Gpu) -> list[str]:
        """Return the verdict on each distinct unit, in an order that `keeping` preserves."""
        can_relink = self._can_relink(gpu)
        return [_judge_unit(unit, gpu, can_relink) for unit, _count in self._judged_units]

    @property
    def _judged_units(self) -> CountedUnits:
        """The units that verdicts are about: the loaded ones, or else the relocatable ones."""
        return self.loaded or self.relocatable

    def _can_relink(self, gpu: Gpu) -> bool:
        """Return whether the driver can link the library's device code again for a GPU.

        Device-linked code has no PTX of its own. The driver links it again from its parts, so
        each of those must run.
        """
        if not self.relocatable:
            return False
        for part, _count in self.relocatable:
            if not any(code.runs_on(gpu) for code, _driver in part):
                return False
        return True

    def _oldest_driver_for(self, gpu: Gpu) -> int:
        """Return the oldest driver that does as well on a GPU as the newest."""
        drivers = {0}
        for unit, _count in self.loaded + self.relocatable:
            drivers.update(driver for _code, driver in unit)
        *older_drivers, newest_driver = sorted(drivers)
        best = self.outcome(gpu)
        for driver in older_drivers:
            if self._as_loaded_by(driver).outcome(gpu) == best:
                return driver
        return newest_driver

    def _as_loaded_by(self, driver: int) -> Self:
        """Return the library without the images that need a newer driver than this one."""
        return self._replace(
            loaded=_keep_loadable(self.loaded, driver),
            relocatable=_keep_loadable(self.relocatable, driver),
        )


def _keep_codes(units: CountedUnits, kept: Set[Code]) -> CountedUnits:
    """Return the same units in the same order, each with only its images of `kept` code."""
    narrowed = []
    for unit, count in units:
        images = frozenset((code, driver) for code, driver in unit if code in kept)
        narrowed.append((images, count))
    return tuple(narrowed)


def _keep_loadable(units: CountedUnits, driver: int) -> CountedUnits:
    """Return the same units in the same order, each with only the images that `driver` loads."""
    narrowed = []
    for unit, count in units:
        images = frozenset((code, needed) for code, needed in unit if needed <= driver)
        narrowed.append((images, count))
    return tuple(narrowed)


def _judge_unit(unit: Unit, gpu: Gpu, can_relink: bool) -> str:
    """Return whether one translation unit is native on a GPU, needs the JIT, or does not run.

    `can_relink` says whether the driver can link device-linked code again for that GPU.
    """
    running = [code for code, _driver in unit if code.runs_on(gpu)]
    if running:
        return JIT if all(code.is_ptx for code in running) else NATIVE
    # A unit that has PTX of its own was not device-linked.
    if can_relink and not any(code.is_ptx for code, _driver in unit):
        return JIT
    return NONE


def gpus_to_judge(libraries: Iterable[Library], also: Iterable[Gpu] = ()) -> list[Gpu]:
    """Return the GPUs that a report on some libraries covers, in sorted order.

    Those are their vendors' well-known GPUs, any other that their code names, and `also`.
    """
    gpus = set(also)
    for library in libraries:
        gpus.update(library.vendor.models)
        gpus |= vendors.gpus_named_by(library.codes)
    return sorted(gpus)


def oldest_driver(libraries: Iterable[Library]) -> int | None:
    """Return the oldest driver branch that all these libraries allow, or None for any."""
    return max((library.oldest_driver for library in libraries), default=0) or None


def group_by_vendor(libraries: dict[str, Library]) -> dict[GpuVendor, dict[str, Library]]:
    """Return libraries, which are given by name, in a group for each vendor that has any."""
    groups = {}
    for vendor in VENDORS:
        group = {name: library for name, library in libraries.items() if library.vendor is vendor}
        if group:
            groups[vendor] = group
    return groups


def judge_libraries(
    libraries: dict[str, Library], also: Iterable[Gpu] = (), driver: int | None = None
) -> dict[str, dict[str, Outcome]]:
    """Return how each library fares on each GPU of its vendor, by library name and GPU key.

    The GPUs are the well-known ones, those that the code names, and `also`.
    """
    gpus = gpus_to_judge(libraries.values(), also)
    outcomes = {}
    for name, library in libraries.items():
        own_gpus = filter(library.is_for, gpus)
        outcomes[name] = {vendors.key(gpu): library.outcome(gpu, driver) for gpu in own_gpus}
    return outcomes


def table(libraries: dict[str, Library]) -> dict[str, dict[str, str]]:
    """Return each library's verdict on each GPU, such as {"a.so": {"8.0": "native"}}."""
    verdicts = {}
    for name, outcomes in judge_libraries(libraries).items():
        verdicts[name] = {gpu_key: outcome.verdict for gpu_key, outcome in outcomes.items()}
    return verdicts


class Shortfall(NamedTuple):
    """A library that runs worse on a GPU than was required."""

    library: str
    gpu: Gpu
    outcome: Outcome


def shortfalls(
    libraries: dict[str, Library], wanted: Iterable[tuple[Gpu, bool]], driver: int | None = None
) -> list[Shortfall]:
    """Return each case of a library that does not run in full on a wanted GPU.

    `wanted` has each GPU with whether it must be native. If not, running by the JIT is enough.
    """
    failures = []
    for gpu, must_be_native in sorted(set(wanted)):
        accepted = (NATIVE,) if must_be_native else (NATIVE, JIT)
        for name, library in libraries.items():
            if not library.is_for(gpu):
                continue
            outcome = library.outcome(gpu, driver)
            if outcome.verdict not in accepted:
                failures.append(Shortfall(name, gpu, outcome))
    return failures
