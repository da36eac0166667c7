"""Drops GPU images from a wheel's binaries, or stores them with zstd.

A container, such as a fatbin, holds the same kernels as several images, each for other GPUs.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from wheelkiln import console
from wheelkiln.binary import formats
from wheelkiln.binary.sections import Section, Unreadable
from wheelkiln.gpu import binaries
from wheelkiln.gpu.nvidia import editing, fatbin
from wheelkiln.gpu.pruning import Pruning
from wheelkiln.gpu.vendors import NVIDIA, GpuVendor, by_vendor
from wheelkiln.rewrite.binaries import edit_binaries
from wheelkiln.wheel.model import Wheel

_EDITABLE_FORMATS = (formats.ELF, formats.PE, binaries.LOOSE)


class Drop(NamedTuple):
    """The step that removes the GPU code that `pruning` drops, in copies under `work`."""

    work: Path
    pruning: Pruning

    def __call__(self, wheel: Wheel) -> Wheel:
        """Return the wheel without the dropped images, or `wheel` itself if none could go."""
        return edit_binaries(wheel, self.work, _EDITABLE_FORMATS, self._drop_images)

    def _drop_images(self, name: str, file_format: str, file: IO[bytes]) -> bool:
        """Remove the dropped images from one binary, and return whether it changed.

        A note names the code that was to go and had to stay.
        """
        dropped = self.pruning.dropped
        has_changed = False
        containers_keeping = Counter[str]()  # by the label of the code that they keep
        for vendor, images in _editable_containers(name, file_format, file, by_vendor(dropped)):
            kept = self.pruning.kept(images)
            if len(kept) < len(images):
                vendor.keep_only(file, images, kept)
                has_changed = True
            spared = {image.label for image in kept if image.code in dropped and not image.is_empty}
            containers_keeping.update(spared)
        for label, count in containers_keeping.items():
            console.note(
                f"{console.printable(name)} keeps {label} in {_count_containers(count)},"
                " where a kept GPU needs it or nothing else would be left."
            )
        if has_changed and file_format == binaries.LOOSE:
            editing.cut_off_padding(file, file.seek(0, os.SEEK_END))
        return has_changed


class Recompress(NamedTuple):
    """The step that stores NVIDIA's images with zstd, in copies under `work`."""

    work: Path

    def __call__(self, wheel: Wheel) -> Wheel:
        """Return the wheel with its images in zstd, or `wheel` itself if none got smaller."""
        return edit_binaries(wheel, self.work, _EDITABLE_FORMATS, _recompress_images)


def _recompress_images(name: str, file_format: str, file: IO[bytes]) -> bool:
    """Store one binary's images with zstd where that is smaller. Return whether any was."""
    held: list[fatbin.Image] = []
    for _vendor, images in _read_containers(file, binaries.sections(file, file_format), [NVIDIA]):
        held += images
    if not any(map(editing.can_recompress, held)):
        return False
    codes = {image.code for image in held if image.code and not image.is_empty}
    obstacle = editing.find_zstd_obstacle(file, file_format, codes)
    if obstacle:
        console.note(f"{console.printable(name)} is not recompressed: it {obstacle}.")
        return False

    has_changed = False
    containers = _editable_containers(name, file_format, file, [NVIDIA], must_decompress=True)
    for _vendor, images in containers:
        if editing.recompress(file, images):
            has_changed = True
    return has_changed


def _editable_containers(
    name: str,
    file_format: str,
    file: IO[bytes],
    vendors: Collection[GpuVendor],
    *,
    must_decompress: bool = False,
) -> Iterator[tuple[GpuVendor, Any]]:
    """Yield the vendor and the images of each container in a binary that is safe to edit.

    The others get a warning: those with anything unknown in them and, with `must_decompress`,
    those with an image that does not decompress.
    """
    sections = binaries.sections(file, file_format)

    # All containers are read before the first is given out, so that no fault stops an edit halfway.
    obstacles = []
    for vendor, images in _read_containers(file, sections, vendors):
        obstacle = vendor.find_edit_obstacle(file, images)
        if not obstacle and must_decompress and not _can_decompress(file, images):
            obstacle = "an image that does not decompress"
        obstacles.append(obstacle)
    for obstacle, count in Counter(obstacles).items():
        if obstacle:
            skipped = f"{_count_containers(count)} with {obstacle}"
            console.warn(f"{console.printable(name)} has {skipped}, left alone.")

    containers = _read_containers(file, sections, vendors)
    for container, obstacle in zip(containers, obstacles, strict=True):
        if not obstacle:
            yield container


def _read_containers(
    file: IO[bytes], sections: list[Section], vendors: Collection[GpuVendor]
) -> Iterator[tuple[GpuVendor, Any]]:
    """Yield the vendor and the images of each of these vendors' containers that is not empty."""
    for vendor in vendors:
        for section in sections:
            if section.name not in vendor.sections:
                continue
            for images in vendor.containers(file, section.start, section.end):
                if images:
                    yield vendor, images


def _can_decompress(file: IO[bytes], images: list[fatbin.Image]) -> bool:
    """Return whether the contents of every image that would be recompressed can be read."""
    try:
        for image in images:
            if editing.can_recompress(image):
                fatbin.contents(file, image)
    except Unreadable:
        return False
    return True


def _count_containers(count: int) -> str:
    """Return a count with its noun, such as "1 container" or "2,000 containers"."""
    if count == 1:
        return "1 container"
    return f"{count:,} containers"
