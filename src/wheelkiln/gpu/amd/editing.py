"""Removes images from a plain bundle. The others stay where they are."""

from typing import IO

from wheelkiln.binary.sections import after_padding, zero_fill
from wheelkiln.gpu.amd import bundles
from wheelkiln.gpu.amd.bundles import Image


def oddity(file: IO[bytes], images: list[Image]) -> str:
    """What keeps a bundle from being edited, if anything."""
    if images[0].shares_stream:
        return "one compressed stream for all targets"
    if not all(image.code for image in images):
        return "an entry of an unknown kind"
    end = images[0].container + _table(file, images)[1]
    for image in sorted(images, key=lambda image: image.start):
        if after_padding(file, end, image.start) < image.start:
            return "bytes that belong to no entry"
        end = image.end
    return ""


def _table(file: IO[bytes], images: list[Image]) -> tuple[list[bundles.Entry], int]:
    start = images[0].container
    return bundles.entries(file, start, max(image.end for image in images) - start)


def keep_only(file: IO[bytes], images: list[Image], kept: list[Image]) -> None:
    start, dropped = images[0].container, [image for image in images if image not in kept]
    found, size = _table(file, images)
    gone = {image.start - start for image in dropped}
    # The host's entry has no bytes, and shares its offset with the first image.
    staying = [entry for entry in found if not (entry.size and entry.offset in gone)]
    table = bundles.HEADER.pack(bundles.PLAIN, len(staying)) + b"".join(
        bundles.ENTRY.pack(offset, length, len(id)) + id.encode("latin-1")
        for offset, length, id in staying
    )
    file.seek(start)
    file.write(table.ljust(size, b"\0"))
    for image in dropped:
        zero_fill(file, image.start, image.end)
