"""Reads an ELF file as the dynamic loader does: by its segments, for it may have no sections."""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple

from wheelkiln.binary.elf import ElfFile, corrupt, text
from wheelkiln.binary.model import Binary, Export, Import
from wheelkiln.binary.model import Binary as Dynamic
from wheelkiln.binary.sections import Unreadable

_MAX_ENTRIES = 1 << 16

# By machine, word size and whether it is little-endian.
_CPUS = {
    (62, 64, True): "x86_64",
    (183, 64, True): "aarch64",
    (3, 32, True): "i686",
    (40, 32, True): "armv7l",
    (21, 64, True): "ppc64le",
    (21, 64, False): "ppc64",
    (22, 64, False): "s390x",
    (243, 64, True): "riscv64",
    (258, 64, True): "loongarch64",
}
_ET_EXEC, _ET_DYN = 2, 3
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_NOTE, _PT_GNU_STACK = 1, 2, 3, 4, 0x6474E551
_NEEDED, _PLTRELSZ, _HASH, _STRTAB, _SYMTAB, _RELA, _RELASZ = 1, 2, 4, 5, 6, 7, 8
_STRSZ, _SONAME, _RPATH, _REL, _RELSZ, _PLTREL, _JMPREL, _RUNPATH = 10, 14, 15, 17, 18, 20, 23, 29
_GNU_HASH, _VERSYM, _FLAGS_1, _VERDEF, _VERNEED = (
    0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE,
)  # fmt: skip
_PIE, _HIDDEN, _X86_ISA_NEEDED = 0x8000000, 0x8000, 0xC0008002


__all__ = ["Dynamic", "Import", "cpu_of", "processor_of", "read_dynamic"]


def read_dynamic(file: IO[bytes]) -> Dynamic | None:
    """None for what no processor loads, such as an object file, debug info or GPU code."""
    elf = _Loadable(file)
    return elf.dynamic() if elf.is_loadable else None


def cpu_of(file: IO[bytes]) -> str | None:
    try:
        return elf.cpu if (elf := _Loadable(file)).is_loadable else None
    except Unreadable:
        return None


def processor_of(elf: ElfFile) -> str:
    """As a wheel's tag names it, or nothing."""
    return _CPUS.get((elf.machine, 64 if elf.is_wide else 32, elf.order == "<"), "")


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int


class _Loadable(ElfFile):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.cpu = processor_of(self)
        self.is_loadable = bool(self.cpu) and self.kind in (_ET_EXEC, _ET_DYN)
        self._segments: list[_Segment] = []
        self._tags: dict[int, int] = {}
        self._strings, self._name_bytes = b"", 0

    def dynamic(self) -> Dynamic | None:
        self._segments = list(self._read_segments())
        tables = self._of_kind(_PT_DYNAMIC)
        if tables and not tables[0].size:
            return None
        if not tables and (self.kind == _ET_DYN or not self._segments):
            raise corrupt("table of segments")
        entries = list(self._entries(tables[0])) if tables else []
        self._tags = tags = dict(entries)
        self._strings = self._mapped(tags.get(_STRTAB, 0), tags.get(_STRSZ, 0))
        needs, defined = list(self._version_needs()), dict(self._version_definitions())
        versions: dict[str, set[str]] = {}
        for _, (_, version, library, is_weak) in needs:
            versions.setdefault(library, set()).update(() if is_weak else [version])
        stacks, loaders = self._of_kind(_PT_GNU_STACK), self._of_kind(_PT_INTERP)
        level, cpu_flags = self._own_note()
        imports, exports = self._symbols(dict(needs), defined)
        return Binary(
            cpu=self.cpu,
            os_abi=self.os_abi,
            is_program=self.kind == _ET_EXEC or bool(tags.get(_FLAGS_1, 0) & _PIE),
            interpreter=text(self.read(loaders[0].offset, loaders[0].size).rstrip(b"\0"))
            if loaders
            else "",
            soname=self._name(tags[_SONAME]) if _SONAME in tags else "",
            needed=[self._name(value) for tag, value in entries if tag == _NEEDED],
            rpath=self._name(tags[_RPATH]).split(":") if _RPATH in tags else (),
            runpath=self._name(tags[_RUNPATH]).split(":") if _RUNPATH in tags else None,
            versions_needed=versions,
            versions_defined=set(defined.values()),
            imports=imports,
            exports=exports,
            # Without this segment, x86 takes the stack to be executable.
            has_executable_stack=bool(stacks[0].flags & 1)
            if stacks
            else self.cpu in ("x86_64", "i686"),
            x86_level=max((level, *self._x86_levels())),
            cpu_flags=cpu_flags or self._recorded_native_flag(),
        )

    def _read_segments(self) -> Iterator[_Segment]:
        start, step, count = self.unpack(16, "16xQ14xHH", "12xI10xHH")
        for offset in range(start, start + step * count, step or 1):
            fields = self.unpack(offset, "IIQQ8xQ", "III4xI4xI")
            order = (0, 1, 2, 3, 4) if self.is_wide else (0, 4, 1, 2, 3)
            segment = _Segment(*(fields[index] for index in order))
            if (
                segment.kind == _PT_LOAD
                and segment.size
                and segment.offset + segment.size > self.size
            ):
                raise Unreadable("is a corrupt ELF file, or is cut off")
            yield segment

    def _of_kind(self, kind: int) -> list[_Segment]:
        return [segment for segment in self._segments if segment.kind == kind]

    def _entries(self, table: _Segment) -> Iterator[tuple[int, int]]:
        layout = self.layout("QQ", "II")
        count = min(table.size // layout.size, _MAX_ENTRIES)
        for tag, value in layout.iter_unpack(self._mapped(table.address, count * layout.size)):
            if not tag:
                return
            yield tag, value

    def _chain(self, address: int | None, layout: str) -> Iterator[tuple[Any, ...]]:
        """Records whose last field is the distance to the next. Each comes with its address."""
        while address:
            *fields, step = self.unpack(self._offset(address), layout)
            self._spend(64)
            yield (address, *fields)
            address = step and address + step

    def _version_needs(self) -> Iterator[tuple[int, Import]]:
        for address, file, first in self._chain(self._tags.get(_VERNEED), "4xIII"):
            for _, flags, index, name in self._chain(address + first, "4xHHII"):
                yield (
                    index & ~_HIDDEN,
                    Import("", self._name(name), self._name(file), bool(flags & 2)),
                )

    def _version_definitions(self) -> Iterator[tuple[int, str]]:
        for address, flags, index, first in self._chain(self._tags.get(_VERDEF), "2xHH6xII"):
            if not flags & 1:  # That one is the file's own name.
                yield index, self._name(*self.unpack(self._offset(address + first), "I"))

    def _symbols(
        self, needs: Mapping[int, Import], defined: Mapping[int, str]
    ) -> tuple[list[Import], dict[str, tuple[Export, ...]]]:
        used, layout = self._relocated_symbols(), self.layout("IBxH16x", "I8xBxH")
        count = max(self._hashed_count(), max(used, default=0) + 1) if _SYMTAB in self._tags else 0
        table = self._mapped(self._tags.get(_SYMTAB, 0), count * layout.size)
        versions = self._numbers(self._tags[_VERSYM], count, "H") if _VERSYM in self._tags else ()
        # A reference without a version also takes a library's oldest one.
        kinds = {
            index | hidden: (Export(name, not hidden or index < 3),)
            for index, name in defined.items()
            for hidden in (0, _HIDDEN)
        }
        imports, exports, plain = [], dict[str, tuple[Export, ...]](), (Export(),)
        for number, (name_at, info, section) in enumerate(layout.iter_unpack(table)):
            binding, index = info >> 4, versions[number] if versions else 0
            if binding and section:
                name, kind = self._name(name_at), kinds.get(index, plain)
                if name != kind[0].version:  # Each version has a symbol of its own name.
                    exports[name] = tuple({*exports[name], *kind}) if name in exports else kind
            elif binding and number in used:
                need = needs.get(index & ~_HIDDEN, Import(""))
                imports.append(
                    Import(self._name(name_at), need.version, need.library, binding == 2)
                )
        return imports, exports

    def _relocated_symbols(self) -> set[int]:
        """The loader looks up no others."""
        tags, used = self._tags, set[int]()
        for start, size, kind in (
            (_RELA, _RELASZ, _RELA),
            (_REL, _RELSZ, _REL),
            (_JMPREL, _PLTRELSZ, tags.get(_PLTREL)),
        ):
            layout = self.layout("8xQ8x", "4xI4x") if kind == _RELA else self.layout("8xQ", "4xI")
            count = tags.get(size, 0) // layout.size if start in tags else 0
            infos = set(layout.iter_unpack(self._mapped(tags.get(start, 0), count * layout.size)))
            used.update(info >> (32 if self.is_wide else 8) for (info,) in infos)
        return used

    def _hashed_count(self) -> int:
        """Only the hash table tells how many symbols there are."""
        if (address := self._tags.get(_GNU_HASH)) is None:
            word = "Q" if self.cpu == "s390x" else "I"
            return self._numbers(self._tags[_HASH], 2, word)[1] if _HASH in self._tags else 0
        bucket_count, first, bloom_size = self._numbers(address, 3, "I")
        buckets = address + 16 + bloom_size * (8 if self.is_wide else 4)
        if (last := max(self._numbers(buckets, bucket_count, "I"), default=0)) < max(first, 1):
            return 0
        while not self._numbers(buckets + 4 * (bucket_count + last - first), 1, "I")[0] & 1:
            self._spend(64)
            last += 1
        return last + 1

    def _notes(self) -> Iterator[bytes]:
        for segment in self._of_kind(_PT_NOTE)[:16]:
            yield self.read(segment.offset, min(segment.size, 4096))

    def _x86_levels(self) -> Iterator[int]:
        for notes in self._notes() if self.cpu == "x86_64" else ():
            header = struct.pack("<II", _X86_ISA_NEEDED, 4)
            properties = notes.partition(b"\5\0\0\0GNU\0")[2]
            yield int.from_bytes(properties.partition(header)[2][:4], "little").bit_length()

    def _own_note(self) -> tuple[int, Sequence[str]]:
        """The level and the flags that `native.processor` wrote."""
        found = re.search(rb"wheelkiln\0{3}([0-4]) ([ -~]+)\0", b"".join(self._notes()))
        return (int(found[1]), tuple(text(found[2]).split())) if found else (0, ())

    def _recorded_native_flag(self) -> Sequence[str]:
        """From -frecord-gcc-switches. gcc spells `native` out, down to the size of the cache."""
        with suppress(Unreadable):  # The loader needs no sections.
            switches = self.section(".GCC.command.line")
            if re.search(rb"-march=native|-mno-\w+ --param[= ]l1-cache-size", switches):
                return ("-march=native",)
        return ()

    def _name(self, start: int) -> str:
        if (end := self._strings.find(b"\0", start)) < 0:
            raise corrupt("table of names")
        self._spend(end - start)
        return text(self._strings[start:end])

    def _spend(self, size: int) -> None:
        """Names may overlap, and chains may be long, so a small file could cost without end."""
        self._name_bytes += size
        if self._name_bytes > 8 * len(self._strings) + (1 << 20):
            raise corrupt("table of symbols")

    def _numbers(self, address: int, count: int, word: str) -> tuple[int, ...]:
        table = self._mapped(address, count * struct.calcsize(word))
        return struct.unpack(f"{self.order}{count}{word}", table)

    def _mapped(self, address: int, size: int) -> bytes:
        return self.read(self._offset(address), size) if size else b""

    def _offset(self, address: int) -> int:
        for segment in self._segments:
            if segment.kind == _PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise corrupt("dynamic section")
