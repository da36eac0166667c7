"""The GPU code of one binary: what each target costs, and where the code runs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import IO, NamedTuple

from wheelkiln.binary.sections import Section
from wheelkiln.gpu.coverage import Library
from wheelkiln.gpu.nvidia import wrappers
from wheelkiln.gpu.vendors import VENDORS, Code, GpuVendor, Image, Unit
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


def read_gpu_code(file: IO[bytes], sections: list[Section], positions: Positions) -> GpuCode:
    """Return the GPU code of every vendor that the sections of an unpacked binary hold.

    `positions` maps the file's offsets to compressed ones. Raise Unreadable for damaged code.
    """
    totals = _ImageTotals()
    libraries = []
    for vendor in VENDORS:
        units = vendor.unit_counter(file)
        for section in sections:
            if section.name not in vendor.sections:
                continue
            for images in vendor.containers(file, section.start, section.end):
                units.add(images, section.name)
                for image in images:
                    totals.add(vendor, image, positions.cost(image.start, image.end))
        loaded, relocatable = units.totals()
        if loaded or relocatable:
            libraries.append(Library(loaded, relocatable, vendor))
    return GpuCode(
        costs=totals.costs,
        libraries=tuple(libraries),
        expanded=totals.expanded,
        codes=frozenset(totals.codes),
        estimated=frozenset(totals.estimated),
        target_ids=frozenset(totals.target_ids),
        recompressible=totals.recompressible,
    )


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
    for container in containers:
        costs.update(container.costs)
        for library in container.libraries:
            loaded.update(dict(library.loaded))
            relocatable.update(dict(library.relocatable))
    library = Library(tuple(loaded.items()), tuple(relocatable.items()))
    return GpuCode(costs, libraries=(library,) if loaded or relocatable else ())


class _ImageTotals:
    """Adds up the images of one binary. Its fields mean what those of `GpuCode` do."""

    def __init__(self) -> None:
        self.costs = Counter[str]()
        self.expanded = Counter[str]()
        self.codes: set[Code] = set()
        self.estimated: set[str] = set()
        self.target_ids: set[str] = set()
        self.recompressible = 0

    def add(self, vendor: GpuVendor, image: Image, cost: int) -> None:
        """Count one image of that vendor, which takes `cost` compressed bytes in the wheel."""
        self.costs[image.label] += cost
        self.expanded[image.label] += image.expanded
        if image.code:
            self.codes.add(image.code)
            if image.target_id:
                self.target_ids.add(image.target_id)
        if image.shares_stream:
            self.estimated.add(image.label)
        if vendor.can_recompress(image):
            self.recompressible += cost
