"""What a wheel's bytes are: by member, by GPU target, and by what else could be cut."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZipInfo

from wheelkiln import console
from wheelkiln.binary import formats
from wheelkiln.binary.dynamic import Dynamic, read_dynamic
from wheelkiln.binary.sections import Unreadable
from wheelkiln.binary.stripping import DEBUG_PREFIXES, Stripper
from wheelkiln.gpu import binaries
from wheelkiln.gpu.nvidia import editing, fatbin
from wheelkiln.gpu.nvidia.capabilities import Code, label_order
from wheelkiln.gpu.nvidia.coverage import Library
from wheelkiln.gpu.nvidia.units import Units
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
    gpu_code: dict[str, int]
    other: dict[str, int]
    library: Library | None = None
    unreadable: str = ""
    copy_of: str = ""
    format: str = ""  # as `formats.format_of` names it
    dynamic: Dynamic | None = None
    unloadable: str = ""  # why the dynamic loader could not read it
    codes: frozenset[Code] = frozenset()
    strippable: int = 0  # what `shrink` would remove
    recompressible: int = 0  # GPU code that it could store with zstd


class Breakdown(NamedTuple):
    path: Path
    size: int
    members: list[Member]

    @property
    def files(self) -> dict[str, int]:
        return dict(_summed({member.name: member.size} for member in self.members).most_common())

    @property
    def gpu_code(self) -> dict[str, int]:
        summed = _summed(member.gpu_code for member in self.members)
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
        return {member.name: member.library for member in self.members if member.library}

    @property
    def codes(self) -> frozenset[Code]:
        """Also those that only stubs have."""
        return frozenset(code for member in self.members for code in member.codes)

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


def warn_of_unreadable(wheel: Breakdown) -> None:
    for name, fault in wheel.unreadable.items():
        said = console.printable(f"{name} {fault}")
        console.warn(f"{wheel.path}: {said}. Its GPU code is unknown.")


def _member(archive: Archive, entry: ZipInfo, with_dynamic: bool, with_sizes: bool) -> Member:
    head = archive.head(entry, formats.HEAD_BYTES)
    kind = binaries.format_of(entry.filename, head)
    member = Member(
        entry.filename, entry.compress_size, {}, {REST: entry.compress_size}, format=kind
    )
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
    gpu_code, other, kind = Counter[str](), Counter[str](), member.format
    units, codes, recompressible = Units(file), set[Code](), 0
    for name, start, end in binaries.sections(file, kind):
        if name in binaries.GPU_SECTIONS:
            for images in fatbin.containers(file, start, end):
                for image in images:
                    gpu_code[image.label] += (cost := positions.cost(image.start, image.end))
                    recompressible += cost * editing.can_recompress(image)
                codes.update(image.code for image in images if image.code)
                units.add(images, is_relocatable=name in fatbin.RELOCATABLE)
        elif name.startswith(DEBUG_PREFIXES):
            other[DEBUG] += positions.cost(start, end)
        elif name in (".symtab", ".strtab"):
            other[SYMBOLS] += positions.cost(start, end)
    if not gpu_code:
        where = "an unusual place" if kind in ("elf", "pe") else kind
        fatbin.refuse_stray_containers(file, f"has GPU code in {where}, which is not read")
    other[REST] = member.size - gpu_code.total() - other.total()
    has_symbols = kind == "elf" and (other[DEBUG] or other[SYMBOLS])
    removable = Stripper(file).removable().values() if has_symbols else ()
    return member._replace(
        gpu_code=gpu_code,
        other=other,
        library=units.library(),
        codes=frozenset(codes),
        strippable=sum(positions.cost(start, end) for _, start, end in removable),
        recompressible=recompressible,
    )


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


def _summed(parts: Iterator[dict[str, int]]) -> Counter[str]:
    total = Counter[str]()
    for part in parts:
        total.update(part)
    return total
