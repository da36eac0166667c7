"""Reads an ELF file as the dynamic loader does: by its segments, for it may have no sections."""

from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from wheelkiln.binary.elf import ElfFile, corrupt
from wheelkiln.binary.elf.cpunotes import read_cpu_needs
from wheelkiln.binary.elf.floatmode import find_start_file
from wheelkiln.binary.elf.segments import PT_DYNAMIC, PT_GNU_STACK, PT_INTERP, MappedElf, Segment
from wheelkiln.binary.model import Binary, Export, Import
from wheelkiln.binary.sections import decode_name

# The tags of the entries in the dynamic section.
_DT_NULL = 0
_DT_NEEDED = 1
_DT_PLTRELSZ = 2
_DT_HASH = 4
_DT_STRTAB = 5
_DT_SYMTAB = 6
_DT_RELA = 7
_DT_RELASZ = 8
_DT_STRSZ = 10
_DT_SONAME = 14
_DT_RPATH = 15
_DT_REL = 17
_DT_RELSZ = 18
_DT_PLTREL = 20
_DT_JMPREL = 23
_DT_INIT_ARRAY = 25
_DT_INIT_ARRAYSZ = 27
_DT_RUNPATH = 29
_DT_GNU_HASH = 0x6FFFFEF5
_DT_VERSYM = 0x6FFFFFF0
_DT_FLAGS_1 = 0x6FFFFFFB
_DT_VERDEF = 0x6FFFFFFC
_DT_VERNEED = 0x6FFFFFFE

_DF_1_PIE = 0x8000000
_PF_X = 1
_STB_LOCAL = 0
_STB_WEAK = 2
_SHN_UNDEF = 0
_VER_FLG_BASE = 1
_VER_FLG_WEAK = 2
# This bit of a version's index marks a symbol as not the default of its name.
_VERSYM_HIDDEN = 0x8000
# The indexes 0 and 1 stand for no version.
_OLDEST_VERSION_INDEX = 2

_MAX_ENTRIES = 1 << 16
# What one step along a chain of records counts as, in bytes. See `_spend`.
_STEP_COST = 64


def read_dynamic(file: IO[bytes]) -> Binary | None:
    """Return what an ELF library or program imports and exports. Raise Unreadable if it is corrupt.

    Return None for what no processor loads, such as an object file, debug info or GPU code.
    """
    header = ElfFile(file)
    if not header.architecture or not header.is_loadable:
        return None
    elf = MappedElf(file)
    table = _first_segment(elf, PT_DYNAMIC)
    if table and not table.size:  # A file of debug info lists the segments, without their bytes.
        return None
    is_static_program = elf.is_fixed_address_program and bool(elf.segments)
    if not table and not is_static_program:
        raise corrupt("table of segments")

    dynamic = _DynamicSection(elf, table)
    needed_versions = dynamic.read_needed_versions()
    defined_versions = dynamic.read_defined_versions()
    cpu_needs = read_cpu_needs(elf)
    interpreter = _read_interpreter(elf)
    soname = dynamic.read_soname()
    needed = dynamic.read_needed_libraries()
    rpath = dynamic.read_search_path(_DT_RPATH)
    runpath = dynamic.read_search_path(_DT_RUNPATH)
    imports, exports = dynamic.read_symbols(needed_versions, defined_versions)
    return Binary(
        cpu=header.architecture,
        is_program=elf.is_fixed_address_program or dynamic.is_position_independent_program,
        soname=soname,
        needed=needed,
        imports=imports,
        exports=exports,
        x86_level=cpu_needs.x86_level,
        cpu_flags=cpu_needs.flags,
        os_abi=elf.os_abi,
        interpreter=interpreter,
        rpath=rpath or (),
        runpath=runpath,
        versions_needed=_required_versions_by_library(needed_versions),
        versions_defined=set(defined_versions.values()),
        has_executable_stack=_has_executable_stack(elf),
        largest_page=elf.find_largest_page(),
        float_mode_start_file=find_start_file(elf, dynamic.read_constructors()),
    )


class _NeededVersion(NamedTuple):
    """A version of a library's symbols that a binary asks for, such as GLIBC_2.17 of libc.so.6."""

    number: int  # by which the binary's symbols refer to it
    name: str
    library: str
    is_weak: bool


def _first_segment(elf: MappedElf, kind: int) -> Segment | None:
    """Return the first segment of a type, such as PT_DYNAMIC, or None if there is none."""
    segments = elf.segments_of_kind(kind)
    return segments[0] if segments else None


def _read_interpreter(elf: MappedElf) -> str:
    """Return the path of the dynamic loader that a program names, or "" if it names none."""
    segment = _first_segment(elf, PT_INTERP)
    if not segment:
        return ""
    return decode_name(elf.read(segment.offset, segment.size).rstrip(b"\0"))


def _has_executable_stack(elf: MappedElf) -> bool:
    """Return whether the loader must make the stack executable for this binary."""
    segment = _first_segment(elf, PT_GNU_STACK)
    if segment:
        return bool(segment.flags & _PF_X)
    # Without this segment, x86 takes the stack to be executable.
    return elf.architecture in ("x86_64", "i686")


def _required_versions_by_library(versions: list[_NeededVersion]) -> dict[str, set[str]]:
    """Group the names of needed versions by their library, leaving out those that are weak."""
    by_library: dict[str, set[str]] = {}
    for version in versions:
        required = by_library.setdefault(version.library, set())
        if not version.is_weak:
            required.add(version.name)
    return by_library


def _exports_by_version_index(defined_versions: Mapping[int, str]) -> dict[int, tuple[Export, ...]]:
    """Return how a symbol is exported, for each index that the table of versions may give it.

    Each value is a tuple of one, which all symbols of that version share.
    """
    exports: dict[int, tuple[Export, ...]] = {}
    for index, name in defined_versions.items():
        exports[index] = (Export(name, is_default=True),)
        # A reference without a version also takes a library's oldest one, even if it is hidden.
        is_oldest = index <= _OLDEST_VERSION_INDEX
        exports[index | _VERSYM_HIDDEN] = (Export(name, is_default=is_oldest),)
    return exports


class _DynamicSection:
    """The entries that tell the loader of a binary's libraries, symbols and versions.

    Each entry is a tag and a number, which is mostly the address or the size of another table.
    A static program has no such section, so `table` is None and there are no entries.
    """

    def __init__(self, elf: MappedElf, table: Segment | None) -> None:
        self._elf = elf
        self._entries = self._read_entries(table) if table else []
        self._values = dict(self._entries)  # by tag
        strings_address = self._values.get(_DT_STRTAB, 0)
        self._strings = elf.read_mapped(strings_address, self._values.get(_DT_STRSZ, 0))
        self._budget = 8 * len(self._strings) + (1 << 20)

    @property
    def is_position_independent_program(self) -> bool:
        """Whether the linker marked it as a program, although its header is a library's."""
        return bool(self._values.get(_DT_FLAGS_1, 0) & _DF_1_PIE)

    def read_soname(self) -> str:
        """Return the name by which other binaries ask for this one, or "" if it has none."""
        if _DT_SONAME not in self._values:
            return ""
        return self._string_at(self._values[_DT_SONAME])

    def read_needed_libraries(self) -> list[str]:
        """Return the names of the libraries that the binary asks for, in their order."""
        return [self._string_at(value) for tag, value in self._entries if tag == _DT_NEEDED]

    def read_search_path(self, tag: int) -> list[str] | None:
        """Return the directories in the entry DT_RPATH or DT_RUNPATH, or None without it."""
        if tag not in self._values:
            return None
        return self._string_at(self._values[tag]).split(":")

    def read_constructors(self) -> list[int]:
        """Return the addresses of the functions that the loader calls in a 64-bit binary."""
        if _DT_INIT_ARRAY not in self._values or not self._elf.is_64_bit:
            return []
        start = self._values[_DT_INIT_ARRAY]
        count = min(self._values.get(_DT_INIT_ARRAYSZ, 0) // 8, _MAX_ENTRIES)
        addresses = self._elf.read_numbers(start, count, "Q")
        if all(addresses) or _DT_RELA not in self._values:
            return list(addresses)
        # Some linkers leave the array empty, and put the addresses only into its relocations.
        layout = self._elf.layout("Q8xQ")  # r_offset and r_addend
        size = self._values.get(_DT_RELASZ, 0) // layout.size * layout.size
        relocations = layout.iter_unpack(self._elf.read_mapped(self._values[_DT_RELA], size))
        end = start + 8 * count
        return [address for place, address in relocations if start <= place < end][:count]

    def read_needed_versions(self) -> list[_NeededVersion]:
        """Return the symbol versions that the binary asks of its libraries."""
        versions = []
        # vn_file, vn_aux and vn_next: one record for each library.
        libraries = self._follow_chain(self._values.get(_DT_VERNEED), "4xIII")
        for address, (library_offset, distance_to_versions) in libraries:
            # vna_flags, vna_other, vna_name and vna_next: one record for each of its versions.
            records = self._follow_chain(address + distance_to_versions, "4xHHII")
            for _, (flags, index, name_offset) in records:
                version = _NeededVersion(
                    number=index & ~_VERSYM_HIDDEN,
                    name=self._string_at(name_offset),
                    library=self._string_at(library_offset),
                    is_weak=bool(flags & _VER_FLG_WEAK),
                )
                versions.append(version)
        return versions

    def read_defined_versions(self) -> dict[int, str]:
        """Return the names of the symbol versions that the binary defines, by their indexes."""
        versions = {}
        # vd_flags, vd_ndx, vd_aux and vd_next
        records = self._follow_chain(self._values.get(_DT_VERDEF), "2xHH6xII")
        for address, (flags, index, distance_to_name) in records:
            if flags & _VER_FLG_BASE:  # That one is the file's own name.
                continue
            (name_offset,) = self._elf.unpack(self._elf.offset_of(address + distance_to_name), "I")
            versions[index] = self._string_at(name_offset)
        return versions

    def read_symbols(
        self, needed_versions: list[_NeededVersion], defined_versions: Mapping[int, str]
    ) -> tuple[list[Import], dict[str, tuple[Export, ...]]]:
        """Return the symbols that the binary imports, and by name those that it exports."""
        relocated = self._read_relocated_symbols()
        count = self._count_symbols(relocated)
        layout = self._elf.layout("IBxH16x", "I8xBxH")  # st_name, st_info and st_shndx
        table = self._elf.read_mapped(self._values.get(_DT_SYMTAB, 0), count * layout.size)
        version_indexes: tuple[int, ...] = ()
        if _DT_VERSYM in self._values:
            version_indexes = self._elf.read_numbers(self._values[_DT_VERSYM], count, "H")

        needed_by_index = {version.number: version for version in needed_versions}
        exports_by_index = _exports_by_version_index(defined_versions)
        unversioned = (Export(),)
        imports = []
        exports: dict[str, tuple[Export, ...]] = {}
        # A large library has very many symbols, so this loop calls as little as it can.
        for number, (name_offset, info, section) in enumerate(layout.iter_unpack(table)):
            binding = info >> 4
            if binding == _STB_LOCAL:
                continue
            index = version_indexes[number] if version_indexes else 0
            if section != _SHN_UNDEF:
                name = self._string_at(name_offset)
                exported_as = exports_by_index.get(index, unversioned)
                if name == exported_as[0].version:  # Each version has a symbol of its own name.
                    continue
                if name in exports:
                    exported_as = tuple({*exports[name], *exported_as})
                exports[name] = exported_as
            elif number in relocated:  # The loader looks up no others.
                name = self._string_at(name_offset)
                is_weak = binding == _STB_WEAK
                version = needed_by_index.get(index & ~_VERSYM_HIDDEN)
                if version:
                    imports.append(Import(name, version.name, version.library, is_weak))
                else:
                    imports.append(Import(name, is_weak=is_weak))
        return imports, exports

    def _read_entries(self, table: Segment) -> list[tuple[int, int]]:
        """Return the tag and the value of each entry, up to the one that ends the table."""
        layout = self._elf.layout("QQ", "II")
        count = min(table.size // layout.size, _MAX_ENTRIES)
        content = self._elf.read_mapped(table.address, count * layout.size)
        entries = []
        for tag, value in layout.iter_unpack(content):
            if tag == _DT_NULL:
                break
            entries.append((tag, value))
        return entries

    def _follow_chain(self, address: int | None, layout: str) -> Iterator[tuple[int, list[Any]]]:
        """Yield the address and the fields of each record in a linked list that starts there.

        The last field of `layout` is the distance to the next record, and is not yielded.
        """
        while address:
            *fields, distance = self._elf.unpack(self._elf.offset_of(address), layout)
            self._spend(_STEP_COST)
            yield address, fields
            if not distance:
                return
            address += distance

    def _read_relocated_symbols(self) -> set[int]:
        """Return the numbers of the symbols that some relocation refers to."""
        plt_has_addends = self._values.get(_DT_PLTREL) == _DT_RELA
        symbols = self._read_symbols_of_relocations(_DT_RELA, _DT_RELASZ, has_addends=True)
        symbols |= self._read_symbols_of_relocations(_DT_REL, _DT_RELSZ, has_addends=False)
        symbols |= self._read_symbols_of_relocations(_DT_JMPREL, _DT_PLTRELSZ, plt_has_addends)
        return symbols

    def _read_symbols_of_relocations(
        self, address_tag: int, size_tag: int, has_addends: bool
    ) -> set[int]:
        """Return the numbers of the symbols in the table of relocations that two entries locate."""
        if address_tag not in self._values:
            return set()
        # Both layouts pick out r_info, whose upper bits are the symbol's number.
        if has_addends:
            layout = self._elf.layout("8xQ8x", "4xI4x")
        else:
            layout = self._elf.layout("8xQ", "4xI")
        type_bits = 32 if self._elf.is_64_bit else 8
        count = self._values.get(size_tag, 0) // layout.size
        table = self._elf.read_mapped(self._values[address_tag], count * layout.size)
        # Most relocations name no symbol and so are alike. A set drops those without a loop.
        distinct = set(layout.iter_unpack(table))
        return {info >> type_bits for (info,) in distinct}

    def _count_symbols(self, relocated: set[int]) -> int:
        """Return the length of the symbol table, which no entry states.

        It reaches as far as the hash table does, or the numbers of the `relocated` symbols.
        """
        if _DT_SYMTAB not in self._values:
            return 0
        hashed_count = 0
        if _DT_GNU_HASH in self._values:
            hashed_count = self._count_symbols_by_gnu_hash(self._values[_DT_GNU_HASH])
        elif _DT_HASH in self._values:
            word = "Q" if self._elf.architecture == "s390x" else "I"
            _bucket_count, hashed_count = self._elf.read_numbers(self._values[_DT_HASH], 2, word)
        return max(hashed_count, max(relocated, default=0) + 1)

    def _count_symbols_by_gnu_hash(self, address: int) -> int:
        """Return one more than the highest symbol number in the GNU hash table at `address`.

        The table has a header of 16 bytes, a Bloom filter, buckets, and a hash for each symbol.
        A bucket holds the number of its first symbol, and the hash of its last one is odd.
        """
        elf = self._elf
        bucket_count, first_hashed, filter_words = elf.read_numbers(address, 3, "I")
        word_size = 8 if elf.is_64_bit else 4
        buckets_address = address + 16 + filter_words * word_size
        hashes_address = buckets_address + 4 * bucket_count
        symbol = max(elf.read_numbers(buckets_address, bucket_count, "I"), default=0)
        if symbol < max(first_hashed, 1):  # All buckets are empty.
            return 0
        while True:
            (symbol_hash,) = elf.read_numbers(hashes_address + 4 * (symbol - first_hashed), 1, "I")
            if symbol_hash & 1:
                return symbol + 1
            self._spend(_STEP_COST)
            symbol += 1

    def _string_at(self, offset: int) -> str:
        """Return the name that starts at `offset` in the table of strings."""
        end = self._strings.find(b"\0", offset)
        if end < 0:
            raise corrupt("table of names")
        self._spend(end - offset)
        return decode_name(self._strings[offset:end])

    def _spend(self, cost: int) -> None:
        """Take bytes of work from this file's budget, and raise Unreadable once it is used up.

        Names may overlap, and chains may be long, so a small file could cost without end.
        """
        self._budget -= cost
        if self._budget < 0:
            raise corrupt("table of symbols")
