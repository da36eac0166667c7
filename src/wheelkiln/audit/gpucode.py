"""The GPU code of one binary: what each target costs, and where the code runs."""

from collections import Counter
from collections.abc import Mapping
from typing import IO, NamedTuple

from wheelkiln.binary.sections import Section
from wheelkiln.gpu.coverage import Library
from wheelkiln.gpu.nvidia import editing, fatbin
from wheelkiln.gpu.vendors import VENDORS, Code
from wheelkiln.wheel.archive import Positions


class GpuCode(NamedTuple):
    """Its figures are by label, such as sm_80 or gfx942."""

    costs: Mapping[str, int] = {}  # bytes in the wheel
    libraries: tuple[Library, ...] = ()  # one for each vendor
    expanded: Mapping[str, int] = {}  # bytes once decompressed
    codes: frozenset[Code] = frozenset()  # also those that only stubs have
    estimated: frozenset[str] = frozenset()  # Their costs are shares of one compressed stream.
    target_ids: frozenset[str] = frozenset()  # AMD's, with their features
    recompressible: int = 0  # the cost of what `shrink` could store with zstd


def gpu_code_of(file: IO[bytes], sections: list[Section], positions: Positions) -> GpuCode:
    costs, expanded, libraries = Counter[str](), Counter[str](), []
    codes, estimated, target_ids, recompressible = set[Code](), set[str](), set[str](), 0
    for vendor in VENDORS:
        units = vendor.units(file)
        for name, start, end in (each for each in sections if each.name in vendor.sections):
            for images in vendor.containers(file, start, end):
                units.add(images, name)
                for image in images:
                    costs[image.label] += (cost := positions.cost(image.start, image.end))
                    expanded[image.label] += image.expanded
                    codes.update([image.code] if image.code else ())
                    if isinstance(image, fatbin.Image):
                        recompressible += cost * editing.can_recompress(image)
                    else:
                        estimated.update([image.label] * image.shares_stream)
                        target_ids.update([image.target_id] if image.code else ())
        if any(counted := units.counted()):
            libraries.append(Library(counted[0], counted[1], vendor))
    labels = (frozenset(codes), frozenset(estimated), frozenset(target_ids))
    return GpuCode(costs, tuple(libraries), expanded, *labels, recompressible)
