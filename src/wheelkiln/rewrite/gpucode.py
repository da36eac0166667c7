"""Drops GPU images from a wheel's binaries, or stores them with zstd."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import IO, Any, NamedTuple

from wheelkiln import console
from wheelkiln.binary.sections import Unreadable
from wheelkiln.gpu import binaries
from wheelkiln.gpu.nvidia import editing, fatbin
from wheelkiln.gpu.pruning import Pruning
from wheelkiln.gpu.vendors import NVIDIA, GpuVendor, by_vendor
from wheelkiln.rewrite.binaries import edited
from wheelkiln.wheel.model import Wheel

_FORMATS = ("elf", "pe", binaries.LOOSE)


class Drop(NamedTuple):
    work: Path
    pruning: Pruning

    def __call__(self, wheel: Wheel) -> Wheel:
        return edited(wheel, self.work, _FORMATS, self._edit)

    def _edit(self, name: str, kind: str, file: IO[bytes]) -> bool:
        has_changed, staying = False, Counter[str]()
        for vendor, images in _understood(name, kind, file, by_vendor(self.pruning.dropped)):
            if len(kept := self.pruning.kept(images)) < len(images):
                vendor.keep_only(file, images, kept)
                has_changed = True
            staying.update(
                {i.label for i in kept if i.code in self.pruning.dropped and not i.is_empty}
            )
        for label, count in staying.items():
            console.note(
                f"{console.printable(name)} keeps {label} in {_containers(count)},"
                " where a kept GPU needs it or nothing else would be left."
            )
        return has_changed


class Recompress(NamedTuple):
    work: Path

    def __call__(self, wheel: Wheel) -> Wheel:
        return edited(wheel, self.work, _FORMATS, _recompress)


def _recompress(name: str, kind: str, file: IO[bytes]) -> bool:
    found = _understood(name, kind, file, [NVIDIA], expands=True)
    return sum(editing.recompress(file, images) for _, images in found) > 0


def _understood(
    name: str, kind: str, file: IO[bytes], vendors: Iterable[GpuVendor], *, expands: bool = False
) -> Iterator[tuple[GpuVendor, Any]]:
    """All containers are read before the first is given, so that no fault stops an edit halfway."""
    sections = binaries.sections(file, kind)

    def containers() -> Iterator[tuple[GpuVendor, Any]]:
        for vendor, section in product(vendors, sections):
            if section.name in vendor.sections:
                found = vendor.containers(file, section.start, section.end)
                yield from ((vendor, images) for images in found if images)

    oddities = [
        vendor.oddity(file, images) or (_damage(file, images) if expands else "")
        for vendor, images in containers()
    ]
    for oddity, count in Counter(filter(None, oddities)).items():
        what = f"{_containers(count)} with {oddity}"
        console.warn(f"{console.printable(name)} has {what}, left alone.")
    return (each for each, oddity in zip(containers(), oddities, strict=True) if not oddity)


def _damage(file: IO[bytes], images: list[fatbin.Image]) -> str:
    try:
        for image in filter(editing.can_recompress, images):
            fatbin.contents(file, image)
    except Unreadable:
        return "an image that does not decompress"
    return ""


def _containers(count: int) -> str:
    return f"{count:,} container{'s' * (count != 1)}"
