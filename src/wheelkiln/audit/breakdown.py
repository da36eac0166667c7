"""What a wheel's bytes are: by member, by GPU target, and by what else could be cut."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZipInfo

from wheelkiln import console
from wheelkiln.audit.gpucode import GpuCode, gpu_code_of
from wheelkiln.binary import formats
from wheelkiln.binary.dynamic import Dynamic, read_dynamic
from wheelkiln.binary.sections import Unreadable
from wheelkiln.binary.stripping import DEBUG_PREFIXES, Stripper
from wheelkiln.errors import listing
from wheelkiln.gpu import binaries
from wheelkiln.gpu.coverage import Library
from wheelkiln.gpu.vendors import Code, label_order
from wheelkiln.wheel.archive import Archive, Positions, open_archive

DEBUG, SYMBOLS, DUPLICATES, REST, HEADERS = (
    "debug_info", "symbol_tables", "duplicates", "other", "zip_headers",
)  # fmt: skip
TITLES = {
    DEBUG: "debug info",
    SYMBOLS: "symbol tables",
    DUPLICATES: "duplicate members",
    REST: "other code and data",
    HEADERS: "ZIP headers",
}
_SMALLEST_DUPLICATE = 1024


class Member(NamedTuple):
    name: str
    size: int  # compressed, like every figure here
    other: dict[str, int]
    gpu: GpuCode = GpuCode()
    unreadable: str = ""
    copy_of: str = ""
    format: str = ""  # as `formats.format_of` names it
    dynamic: Dynamic | None = None
    unloadable: str = ""  # why the dynamic loader could not read it
    strippable: int = 0  # what `shrink` would remove


class Breakdown(NamedTuple):
    path: Path
    size: int
    members: list[Member]

    @property
    def files(self) -> dict[str, int]:
        return dict(_summed({member.name: member.size} for member in self.members).most_common())

    @property
    def gpu_code(self) -> dict[str, int]:
        summed = _summed(member.gpu.costs for member in self.members)
        return {label: summed[label] for label in sorted(summed, key=label_order)}

    @property
    def other(self) -> dict[str, int]:
        """With `gpu_code`, it adds up to the size of the file."""
        summed = _summed(member.other for member in self.members)
        summed[HEADERS] = self.size - sum(member.size for member in self.members)
        return {part: summed[part] for part in TITLES}

    @property
    def parts(self) -> dict[str, int]:
        """Both, by their titles, without those that have no bytes."""
        titled = self.gpu_code | {TITLES[part]: size for part, size in self.other.items()}
        return {title: size for title, size in titled.items() if size}

    @property
    def libraries(self) -> dict[str, Library]:
        """By member. If one has code for both vendors, the second has its vendor's name too."""
        return {
            f"{member.name} ({library.vendor.name})" if index else member.name: library
            for member in self.members
            for index, library in enumerate(member.gpu.libraries)
        }

    @property
    def estimated(self) -> list[str]:
        """The labels whose bytes are shares of a compressed stream."""
        return sorted({label for m in self.members for label in m.gpu.estimated}, key=label_order)

    @property
    def target_ids(self) -> list[str]:
        found = {each for member in self.members for each in member.gpu.target_ids}
        return sorted(found, key=label_order)

    @property
    def recompressible(self) -> int:
        return sum(member.gpu.recompressible for member in self.members)

    @property
    def codes(self) -> frozenset[Code]:
        """Also those that only stubs have."""
        return frozenset(code for member in self.members for code in member.gpu.codes)

    @property
    def strippable(self) -> int:
        return sum(member.strippable for member in self.members)

    @property
    def oldest_driver(self) -> int | None:
        """The branch, such as 580, that all of its GPU code needs. None without any."""
        return max((lib.oldest_driver for lib in self.libraries.values()), default=0) or None

    @property
    def binaries(self) -> dict[str, Dynamic]:
        """Of a breakdown that was made `with_dynamic`."""
        return {member.name: member.dynamic for member in self.members if member.dynamic}

    @property
    def unreadable(self) -> dict[str, str]:
        return {member.name: member.unreadable for member in self.members if member.unreadable}


def break_down(path: Path, *, with_dynamic: bool = False, with_sizes: bool = True) -> Breakdown:
    """Without sizes it is quicker, and all of a member's bytes count as other code and data."""
    with open_archive(path) as archive:
        originals = dict(_duplicates(archive)) if with_sizes else {}
        members = [_member(archive, entry, with_dynamic, with_sizes) for entry in archive.members]
    for index, member in enumerate(members):
        if original := originals.get(member.name):
            copied = {DUPLICATES: sum(member.other.values())}
            members[index] = member._replace(other=copied, copy_of=original)
    return Breakdown(path, archive.size, members)


def estimate_notes(wheel: Breakdown) -> Iterator[str]:
    if labels := wheel.estimated:
        yield (
            f"The bytes of {listing(labels)} are estimates: targets share compressed streams,"
            " which are divided by the targets' uncompressed sizes."
        )


def warn_of_unreadable(wheel: Breakdown) -> None:
    """Members with the same fault share a line."""
    alike = defaultdict(list)
    for name, fault in wheel.unreadable.items():
        alike[fault].append(name)
    for fault, (name, *others) in alike.items():
        more = f" So is that of {len(others):,} more like it." if others else ""
        said = console.printable(f"{name} {fault}")
        console.warn(f"{wheel.path}: {said}. Its GPU code is unknown.{more}")


def _member(archive: Archive, entry: ZipInfo, with_dynamic: bool, with_sizes: bool) -> Member:
    head = archive.head(entry, formats.HEAD_BYTES)
    kind = binaries.format_of(entry.filename, head)
    member = Member(entry.filename, entry.compress_size, {REST: entry.compress_size}, format=kind)
    if not kind:
        return member
    positions = Positions()
    with archive.unpacked(entry, positions if with_sizes else None) as file:
        try:
            if with_dynamic and kind == "elf":
                member = member._replace(dynamic=read_dynamic(file))
        except Unreadable as fault:
            member = member._replace(unloadable=str(fault))
        try:
            return _with_sections(member, file, positions)
        except Unreadable as fault:
            return member._replace(unreadable=str(fault))


def _with_sections(member: Member, file: IO[bytes], positions: Positions) -> Member:
    other, kind = Counter[str](), member.format
    gpu = gpu_code_of(file, sections := binaries.sections(file, kind), positions)
    if not gpu.costs:
        where = "an unusual place" if kind in ("elf", "pe") else kind
        binaries.refuse_stray_containers(file, f"has GPU code in {where}, which is not read")
    for name, start, end in sections:
        if name.startswith(DEBUG_PREFIXES):
            other[DEBUG] += positions.cost(start, end)
        elif name in (".symtab", ".strtab"):
            other[SYMBOLS] += positions.cost(start, end)
    removable = Stripper(file).removable().values() if other and kind == "elf" else ()
    strippable = sum(positions.cost(start, end) for _, start, end in removable)
    other[REST] = member.size - sum(gpu.costs.values()) - other.total()
    return member._replace(other=other, gpu=gpu, strippable=strippable)


def _duplicates(archive: Archive) -> Iterator[tuple[str, str]]:
    alike = defaultdict(list)
    for entry in archive.members:
        if entry.file_size >= _SMALLEST_DUPLICATE:
            alike[entry.file_size, entry.CRC].append(entry)
    first: dict[bytes, str] = {}
    for entry in (entry for group in alike.values() if len(group) > 1 for entry in group):
        digest = hashlib.sha256()
        for chunk in archive.chunks(entry):
            digest.update(chunk)
        if (original := first.setdefault(digest.digest(), entry.filename)) != entry.filename:
            yield entry.filename, original


def _summed(parts: Iterator[Mapping[str, int]]) -> Counter[str]:
    total = Counter[str]()
    for part in parts:
        total.update(part)
    return total
