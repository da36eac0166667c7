"""Whether a library runs on a GPU, judged for each of its translation units."""

from collections import Counter
from collections.abc import Callable, Iterable, Set
from typing import NamedTuple, Self

from wheelkiln.errors import listing
from wheelkiln.gpu import vendors
from wheelkiln.gpu.model import Gpu
from wheelkiln.gpu.vendors import NVIDIA, VENDORS, Code, CountedUnits, Demand, GpuVendor, Mode, Unit

NATIVE = "native"
JIT = "jit"
UNKNOWN = "unknown"
PARTIAL = "partial"
NONE = "none"
VERDICTS = (NATIVE, JIT, UNKNOWN, PARTIAL, NONE)  # from best to worst
MEANINGS = {
    NATIVE: "all of it has machine code",
    JIT: "all of it runs, some only after the driver has compiled its PTX or SPIR-V",
    UNKNOWN: "the file does not tell whether all kernels run",
    PARTIAL: "some kernels fail at launch",
    NONE: "no kernel runs",
}


class Outcome(NamedTuple):
    """How a library fares on one GPU."""

    verdict: str
    running: int  # how many of its translation units are known to run
    units: int  # how many it has
    needed_driver: int | None = None  # the nearest that does better, or one that it rests on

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
    # The containers among its data. Its own code chooses which of them to load on a GPU.
    embedded: CountedUnits = ()
    unjudged: int = 0  # how many more units have no code that a GPU is known to load, as LTO IR

    @property
    def codes(self) -> set[Code]:
        """Every kind of code that some unit has."""
        codes: set[Code] = set()
        for unit, _count in self._all_units:
            codes.update(vendors.without_features(code) for code, _driver in unit)
        return codes

    @property
    def registered(self) -> Self:
        """The part of the library that a list of capabilities decides, and `shrink` can edit."""
        return self._replace(embedded=(), unjudged=0)

    @property
    def oldest_driver(self) -> int:
        """The oldest driver under which the library runs as well as under the newest.

        Only the GPUs that it has machine code for count, and those of units that have only PTX.
        """
        gpus: set[Gpu] = set()
        for unit, _count in self._judged_units + self.embedded:
            codes = [code for code, _driver in unit]
            machine_codes = [code for code in codes if not code.is_ptx]
            gpus |= vendors.gpus_named_by(machine_codes or codes)
        return max(map(self._oldest_driver_for, gpus), default=0)

    def is_for(self, gpu: Gpu) -> bool:
        """Return whether a GPU is from this library's vendor. It is judged on no other."""
        return gpu.vendor is self.vendor.id

    def plus(self, other: Self) -> Self:
        """Return a library with the units of this one and another, which is for the same vendor."""
        return self._replace(
            loaded=self.loaded + other.loaded,
            relocatable=self.relocatable + other.relocatable,
            embedded=self.embedded + other.embedded,
            unjudged=self.unjudged + other.unjudged,
        )

    def keeping(self, kept: Set[Code]) -> Self:
        """Return the library as it would be with only the `kept` kinds of code."""
        return self._with_images(lambda code, _driver: vendors.without_features(code) in kept)

    def in_mode(self, mode: Mode) -> Self:
        """Return the library as a GPU sees it that is known to be in this mode."""
        usable = self._with_images(lambda code, _driver: mode.issuperset(vendors.features_of(code)))
        return usable._with_each_unit(_strip_features)

    def outcome(self, gpu: Gpu, driver: int | None = None) -> Outcome:
        """Return how the library fares on a GPU, under that driver or else under the newest."""
        if driver is not None:
            return self._outcome_under(driver, gpu)
        outcome = self._judge(gpu)
        driver_to_share = self._driver_to_share(gpu)
        if driver_to_share and self._without_shared_code(gpu)._judge(gpu) != outcome:
            return outcome._replace(needed_driver=driver_to_share)
        return outcome

    def _outcome_under(self, driver: int, gpu: Gpu) -> Outcome:
        """Return how the library fares on a GPU under one driver, which may not support it."""
        outcome = self._as_loaded_by(driver, gpu)._judge(gpu)
        needed = vendors.nearest_driver(gpu, max(driver, self._oldest_driver_for(gpu)))
        if vendors.nearest_driver(gpu, driver) != driver:
            outcome = Outcome(NONE, running=0, units=outcome.units)
        if needed != driver and self._as_loaded_by(needed, gpu)._judge(gpu) != outcome:
            return outcome._replace(needed_driver=needed)
        return outcome

    def _judge(self, gpu: Gpu) -> Outcome:
        """Return how the library fares on a GPU if each of its images can be loaded."""
        counts = self._count_verdicts(gpu)
        running = counts[NATIVE] + counts[JIT]
        if counts[NONE]:
            verdict = PARTIAL if running or counts[UNKNOWN] else NONE
        elif counts[UNKNOWN]:
            verdict = UNKNOWN
        else:
            verdict = JIT if counts[JIT] else NATIVE
        return Outcome(verdict, running, counts.total())

    def embedded_outcome(self, gpu: Gpu, driver: int | None = None) -> Outcome:
        """Return how the embedded containers alone fare on a GPU."""
        return Library((), vendor=self.vendor, embedded=self.embedded).outcome(gpu, driver)

    def runs_fewer_units_than(self, other: Self, gpu: Gpu) -> bool:
        """Return whether fewer of its units run on a GPU, under new drivers or under older ones."""
        if self._judge(gpu).running < other._judge(gpu).running:
            return True
        own_outcome = self._without_shared_code(gpu)._judge(gpu)
        other_outcome = other._without_shared_code(gpu)._judge(gpu)
        return own_outcome.running < other_outcome.running

    def units_that_may_run(self, gpu: Gpu) -> list[bool]:
        """Return whether each distinct unit may run on a GPU, for each mode in turn.

        `keeping` preserves the order. Embedded containers are left out. One more turn is for the
        drivers that are too old to share code with that GPU.
        """
        views = [self] * len(self.vendor.modes)
        if self._has_features:
            views = [self.in_mode(mode) for mode in self.vendor.modes]
        views.append(self._without_shared_code(gpu))
        return [verdict != NONE for view in views for verdict in view._verdicts(gpu)]

    def doubts(self, gpu: Gpu, driver: int | None = None) -> list[str]:
        """Return a clause for each thing that the file does not tell about running on a GPU."""
        clauses = []
        embedded = self.embedded_outcome(gpu, driver)
        if embedded.running < embedded.units:
            clauses.append("its own code chooses which of its embedded containers to load")
        if self.unjudged:
            clauses.append(
                "some of its code, such as LTO IR, is of no kind that a GPU loads as it is"
            )
        doubtful: set[Code] = set()
        for unit, _count in self._judged_units + self.embedded:
            if _judge_unit(unit, gpu, can_relink=False) == UNKNOWN:
                doubtful.update(code for code, _driver in unit if code.runs_on(gpu))
        for code in sorted(doubtful):
            if vendors.is_in_doubt(vendors.without_features(code)):
                clauses.append(f"wheelkiln does not know the GPUs of {code}")
            else:
                features = ":".join(vendors.features_of(code))
                clauses.append(f"its code for {code} needs the mode {features}")
        return clauses

    def _verdicts(self, gpu: Gpu) -> list[str]:
        """Return the verdict on each of `_judged_units`."""
        can_relink = self._can_relink(gpu)
        return [_judge_unit(unit, gpu, can_relink) for unit, _count in self._judged_units]

    def _count_verdicts(self, gpu: Gpu) -> Counter[str]:
        """Return how many units get each verdict on a GPU."""
        counts = Counter({UNKNOWN: self.unjudged})
        for verdict, (_unit, count) in zip(self._verdicts(gpu), self._judged_units, strict=True):
            counts[verdict] += count
        for_other_gpus = 0
        for unit, count in self.embedded:
            verdict = _judge_unit(unit, gpu, can_relink=False)
            if verdict == NONE:
                for_other_gpus += count
            else:
                counts[verdict] += count
        # A program may have a kernel once for each GPU, and load only the container that fits. So
        # one that does not fit is only known to be missed if nothing could stand in for it.
        has_stand_in = counts[NONE] < counts.total()
        counts[UNKNOWN if has_stand_in else NONE] += for_other_gpus
        return counts

    @property
    def _all_units(self) -> CountedUnits:
        """The loaded, the relocatable and the embedded units."""
        return self.loaded + self.relocatable + self.embedded

    @property
    def _has_features(self) -> bool:
        """Whether any image serves a GPU in some modes only."""
        if len(self.vendor.modes) == 1:
            return False
        for unit, _count in self._all_units:
            if any(vendors.features_of(code) for code, _driver in unit):
                return True
        return False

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
        for unit, _count in self._all_units:
            for code, driver in unit:
                drivers.add(max(driver, vendors.driver_to_share(code, gpu)))
        *older_drivers, newest_driver = sorted(drivers)
        best = self._standing_on(gpu)
        for driver in older_drivers:
            if self._as_loaded_by(driver, gpu)._standing_on(gpu) == best:
                return driver
        return newest_driver

    def _standing_on(self, gpu: Gpu) -> tuple[Outcome, str]:
        """Return what two drivers must agree in, to do equally well on a GPU.

        How many embedded containers run is no part of it, since they may stand in for each other.
        """
        return self.registered._judge(gpu), self.embedded_outcome(gpu).verdict

    def _as_loaded_by(self, driver: int, gpu: Gpu) -> Self:
        """Return the library without the images that need a newer driver than this on a GPU."""
        return self._with_images(
            lambda code, needed: max(needed, vendors.driver_to_share(code, gpu)) <= driver
        )

    def _driver_to_share(self, gpu: Gpu) -> int:
        """Return the first driver that lets a GPU run all the code that others keep from it."""
        driver = 0
        for unit, _count in self._all_units:
            for code, _driver in unit:
                driver = max(driver, vendors.driver_to_share(code, gpu))
        return driver

    def _without_shared_code(self, gpu: Gpu) -> Self:
        """Return the library without the images that only new drivers run on this GPU."""
        if not self._driver_to_share(gpu):
            return self
        return self._with_images(lambda code, _driver: not vendors.driver_to_share(code, gpu))

    def _with_images(self, is_kept: Callable[[Code, int], bool]) -> Self:
        """Return the library with only the images whose code and driver pass a test."""
        return self._with_each_unit(
            lambda unit: frozenset((code, driver) for code, driver in unit if is_kept(code, driver))
        )

    def _with_each_unit(self, change: Callable[[Unit], Unit]) -> Self:
        """Return the library with a change made to each unit. They keep their order."""
        return self._replace(
            loaded=tuple((change(unit), count) for unit, count in self.loaded),
            relocatable=tuple((change(unit), count) for unit, count in self.relocatable),
            embedded=tuple((change(unit), count) for unit, count in self.embedded),
        )


def _strip_features(unit: Unit) -> Unit:
    """Return a unit whose images ask nothing of the GPU's mode."""
    return frozenset((vendors.without_features(code), driver) for code, driver in unit)


def _judge_unit(unit: Unit, gpu: Gpu, can_relink: bool) -> str:
    """Return the verdict on one translation unit, which is never PARTIAL.

    `can_relink` says whether the driver can link device-linked code again for that GPU.
    """
    running = [code for code, _driver in unit if code.runs_on(gpu)]
    if running:
        certain = [code for code in running if not vendors.is_in_doubt(code)]
        if not certain:
            return UNKNOWN
        return JIT if all(code.is_ptx for code in certain) else NATIVE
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
    """A library that is not known to run on a GPU as well as was required."""

    library: str
    demand: Demand
    outcome: Outcome
    doubts: list[str]  # why the verdict is UNKNOWN, if it is

    @property
    def explanation(self) -> str:
        """A clause that says how many translation units run, and what cannot be known."""
        if not self.doubts:
            return self.outcome.figures
        return f"{self.outcome.figures}, but {listing(self.doubts)}"


def shortfalls(
    libraries: dict[str, Library], demands: Iterable[Demand], driver: int | None = None
) -> list[Shortfall]:
    """Return each case of a library that is not known to meet a demand in full."""
    failures = []
    for demand in sorted(set(demands)):
        accepted = (NATIVE,) if demand.must_be_native else (NATIVE, JIT)
        for name, library in libraries.items():
            if not library.is_for(demand.gpu):
                continue
            seen = library.in_mode(demand.mode) if demand.mode else library
            outcome = seen.outcome(demand.gpu, driver)
            if outcome.verdict == UNKNOWN:
                # A doubt about the rest must not hide that the registered code falls short.
                registered = seen.registered.outcome(demand.gpu, driver)
                if registered.verdict == JIT and demand.must_be_native:
                    outcome = registered
            if outcome.verdict not in accepted:
                doubts = seen.doubts(demand.gpu, driver) if outcome.verdict == UNKNOWN else []
                failures.append(Shortfall(name, demand, outcome, doubts))
    return failures
