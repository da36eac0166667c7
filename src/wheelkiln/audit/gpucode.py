"""The GPU code of one binary: what each target costs, and where the code runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, NamedTuple, Self

from wheelkiln.binary.sections import Section
from wheelkiln.gpu import binaries
from wheelkiln.gpu.coverage import Library
from wheelkiln.gpu.nvidia import wrappers
from wheelkiln.gpu.vendors import BY_SECTION, VENDORS, Code, GpuVendor, Image, Unit
from wheelkiln.wheel.archive import Positions


class GpuCode(NamedTuple):
    """The GPU code in one binary. A label names one kind of image, such as sm_80 or gfx942."""

    costs: Mapping[str, int] = {}  # compressed bytes in the wheel, by label
    libraries: tuple[Library, ...] = ()  # one for each vendor that it has code for
    expanded: Mapping[str, int] = {}  # bytes once decompressed, by label
    codes: frozenset[Code] = frozenset()  # also those that only images without functions have
    estimated: frozenset[str] = frozenset()  # labels whose costs are shares of a compressed stream
    target_ids: frozenset[str] = frozenset()  # AMD's targets, with their features
    recompressible: int = 0  # the cost of what `shrink` could store with zstd
    containers: int = 0  # how many it has, with those whose images have no functions
    largest_container: int = 0  # the cost of the largest one

    def without_unjudged(self) -> Self:
        """Return the same code, but with only the units whose verdict can depend on a list."""
        libraries = [library.registered for library in self.libraries if library.codes]
        return self._replace(libraries=tuple(libraries))


def read_gpu_code(file: IO[bytes], sections: list[Section], positions: Positions) -> GpuCode:
    """Return the GPU code of every vendor that the sections of an unpacked binary hold.

    `positions` maps the file's offsets to compressed ones. Raise Unreadable for damaged code.
    """
    totals = _Totals(file, positions)
    for section in sections:
        vendor = BY_SECTION.get(section.name)
        if vendor:
            for images in vendor.containers(file, section.start, section.end):
                totals.add(vendor, images, section.name)
    return totals.result()


def read_embedded_code(file: IO[bytes], sections: list[Section], positions: Positions) -> GpuCode:
    """Return the GPU code that an unpacked binary has as data, outside the sections for it.

    The arguments are as for `read_gpu_code`.
    """
    totals = _Totals(file, positions)
    for vendor, images in binaries.embedded_containers(file, sections):
        totals.add(vendor, images, section="")
    code = totals.result()
    libraries = [library._replace(loaded=(), embedded=library.loaded) for library in code.libraries]
    return code._replace(libraries=tuple(libraries), recompressible=0)


def read_stored_code(
    file: IO[bytes], sections: list[Section], positions: Positions
) -> dict[str, GpuCode]:
    """Return the code of each container in a data library, by its symbol. Other files have none.

    The arguments are as for `read_gpu_code`.
    """
    stored = {}
    for container in wrappers.read_exported(file, [each.name for each in sections]):
        section = Section(container.section, container.start, container.end)
        stored[container.symbol] = read_gpu_code(file, [section], positions)
    return stored


def add_up_containers(containers: Iterable[GpuCode]) -> GpuCode:
    """Return the costs and the units of a binary that registers these containers of CUDA's."""
    costs = Counter[str]()
    loaded = Counter[Unit]()
    relocatable = Counter[Unit]()
    unjudged = 0
    for container in containers:
        costs.update(container.costs)
        for library in container.libraries:
            loaded.update(dict(library.loaded))
            relocatable.update(dict(library.relocatable))
            unjudged += library.unjudged
    library = Library(tuple(loaded.items()), tuple(relocatable.items()), unjudged=unjudged)
    return GpuCode(costs, libraries=(library,) if loaded or relocatable or unjudged else ())


class _Totals:
    """Adds up containers of one binary. Its fields mean what those of `GpuCode` do."""

    def __init__(self, file: IO[bytes], positions: Positions) -> None:
        self._positions = positions
        self._unit_counters = {vendor: vendor.unit_counter(file) for vendor in VENDORS}
        self._costs = Counter[str]()
        self._expanded = Counter[str]()
        self._codes: set[Code] = set()
        self._estimated: set[str] = set()
        self._target_ids: set[str] = set()
        self._recompressible = 0
        self._containers = 0
        self._largest_container = 0

    def add(self, vendor: GpuVendor, images: Sequence[Image], section: str) -> None:
        """Count one container of that vendor, which lies in the section of that name."""
        self._containers += 1
        self._unit_counters[vendor].add(images, section)
        costs = [self._positions.cost(image.start, image.end) for image in images]
        self._largest_container = max(self._largest_container, sum(costs))
        for image, cost in zip(images, costs, strict=True):
            self._costs[image.label] += cost
            self._expanded[image.label] += image.expanded
            if image.code:
                self._codes.add(image.code)
                if image.target_id:
                    self._target_ids.add(image.target_id)
            if image.shares_stream:
                self._estimated.add(image.label)
            if vendor.can_recompress(image):
                self._recompressible += cost

    def result(self) -> GpuCode:
        """Return the code of all containers that were added."""
        libraries = []
        for vendor, counter in self._unit_counters.items():
            loaded, relocatable = counter.totals()
            if loaded or relocatable:
                with_code = tuple((unit, count) for unit, count in loaded if unit)
                unjudged = sum(count for unit, count in loaded if not unit)
                libraries.append(Library(with_code, relocatable, vendor, unjudged=unjudged))
        return GpuCode(
            costs=self._costs,
            libraries=tuple(libraries),
            expanded=self._expanded,
            codes=frozenset(self._codes),
            estimated=frozenset(self._estimated),
            target_ids=frozenset(self._target_ids),
            recompressible=self._recompressible,
            containers=self._containers,
            largest_container=self._largest_container,
        )
