"""Removes images from a plain offload bundle. The others stay where they are."""

from typing import IO

from wheelkiln.binary.sections import after_padding, zero_fill
from wheelkiln.gpu.amd import bundles
from wheelkiln.gpu.amd.bundles import Entry, Image, Table


def find_edit_obstacle(file: IO[bytes], images: list[Image]) -> str | None:
    """Return what keeps the bundle of these images from being edited, or None if nothing does."""
    if images[0].shares_stream:
        return "one compressed stream for all targets"
    if not all(image.code for image in images):
        return "an entry of an unknown kind"
    gap_start = images[0].container + _read_table_of(file, images).size
    for image in sorted(images, key=lambda image: image.start):
        if after_padding(file, gap_start, image.start) < image.start:
            return "bytes that belong to no entry"
        gap_start = image.end
    return None


def keep_only(file: IO[bytes], images: list[Image], kept: list[Image]) -> None:
    """Take all of a bundle's `images` but the `kept` ones out of its table, and zero them."""
    bundle_start = images[0].container
    table = _read_table_of(file, images)
    dropped = [image for image in images if image not in kept]
    dropped_offsets = {image.start - bundle_start for image in dropped}
    # The host's entry has no bytes, and shares its offset with the first image.
    staying = [
        entry for entry in table.entries if not entry.size or entry.offset not in dropped_offsets
    ]
    file.seek(bundle_start)
    file.write(_pack_table(staying).ljust(table.size, b"\0"))
    for image in dropped:
        zero_fill(file, image.start, image.end)


def _read_table_of(file: IO[bytes], images: list[Image]) -> Table:
    """Return the table of the bundle that holds these images."""
    bundle_start = images[0].container
    bundle_end = max(image.end for image in images)
    return bundles.read_table(file, bundle_start, bundle_end - bundle_start)


def _pack_table(entries: list[Entry]) -> bytes:
    """Return the header and the table of a plain bundle that has these entries."""
    parts = [bundles.HEADER.pack(bundles.PLAIN_MAGIC, len(entries))]
    for entry in entries:
        parts.append(bundles.ENTRY.pack(entry.offset, entry.size, len(entry.id)))
        parts.append(entry.id.encode("latin-1"))
    return b"".join(parts)
