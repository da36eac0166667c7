"""Drops GPU images from a wheel's binaries, or stores them with zstd."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from wheelkiln import console
from wheelkiln.binary.sections import Unreadable
from wheelkiln.gpu import binaries
from wheelkiln.gpu.nvidia import editing, fatbin
from wheelkiln.gpu.nvidia.fatbin import Image
from wheelkiln.gpu.pruning import Pruning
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
        for images in _understood(name, kind, file):
            if len(kept := self.pruning.kept(images)) < len(images):
                editing.keep_only(file, images, kept)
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
    changes = [editing.recompress(file, i) for i in _understood(name, kind, file, expands=True)]
    return any(changes)


def _understood(
    name: str, kind: str, file: IO[bytes], expands: bool = False
) -> Iterator[list[Image]]:
    """All containers are read before the first is given, so that no fault stops an edit halfway."""
    sections = [s for s in binaries.sections(file, kind) if s.name in binaries.GPU_SECTIONS]

    def containers() -> Iterator[list[Image]]:
        found = (fatbin.containers(file, start, end) for _, start, end in sections)
        return (images for section in found for images in section if images)

    oddities = [_oddity(file, images, expands) for images in containers()]
    for oddity, count in Counter(filter(None, oddities)).items():
        console.warn(
            f"{console.printable(name)} has {_containers(count)} with {oddity}, left alone."
        )
    return (images for images, odd in zip(containers(), oddities, strict=True) if not odd)


def _oddity(file: IO[bytes], images: list[Image], expands: bool) -> str:
    if (oddity := editing.oddity(file, images)) or not expands:
        return oddity
    try:
        for image in filter(editing.can_recompress, images):
            fatbin.contents(file, image)
    except Unreadable:
        return "an image that does not decompress"
    return ""


def _containers(count: int) -> str:
    return f"{count:,} container{'s' * (count != 1)}"
