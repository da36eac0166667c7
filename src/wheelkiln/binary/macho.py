"""Reads the binaries of macOS, whose format is Mach-O.

macholib reads the headers and the load commands. It has no reader for the trie of exports, and its
reader of symbols goes through every local one, so those two tables are walked here.
"""

import io
import mmap
import struct
from collections.abc import Iterator, Sequence
from typing import IO, Any

from macholib import mach_o
from macholib.MachO import MachOHeader
from macholib.ptypes import sizeof

from wheelkiln.binary.model import MACOS, Binary, Export, Import
from wheelkiln.binary.names import NameBudget
from wheelkiln.binary.sections import Unreadable, decode_name

# The names that wheel tags have, by cputype.
_ARCHITECTURES = {0x1000007: "x86_64", 0x100000C: "arm64", 7: "i386"}
_HEADERS_BY_MAGIC = {
    b"\xcf\xfa\xed\xfe": mach_o.mach_header_64,
    b"\xce\xfa\xed\xfe": mach_o.mach_header,
}
_SLICE_ROWS_BY_MAGIC = {
    b"\xca\xfe\xba\xbe": mach_o.fat_arch,
    b"\xca\xfe\xba\xbf": mach_o.fat_arch64,
}
_LOADABLE_TYPES = (mach_o.MH_EXECUTE, mach_o.MH_DYLIB, mach_o.MH_BUNDLE)
_OTHER_SYSTEM = "iOS or another Apple system"
_MOST_SLICES = 16
_MOST_COMMAND_BYTES = 128 << 10

# A symbol names its library by the position among these commands, counted from 1.
_OPTIONAL_LIBRARIES = (mach_o.LC_LOAD_WEAK_DYLIB, mach_o.LC_LAZY_LOAD_DYLIB)
_NEEDED_LIBRARIES = (mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB)
_OTHER_SYSTEMS_COMMANDS = (
    mach_o.LC_VERSION_MIN_IPHONEOS,
    mach_o.LC_VERSION_MIN_TVOS,
    mach_o.LC_VERSION_MIN_WATCHOS,
)
# Bits of a symbol's n_desc, from <mach-o/nlist.h>.
_N_WEAK_REF = 0x40
_N_REF_TO_WEAK = 0x80
_LONGEST_ULEB = 10
_UNVERSIONED = (Export(),)


def read_binary(file: IO[bytes]) -> Binary | None:
    """Return what a library or program imports and exports. Raise Unreadable if it is damaged.

    A universal binary gives its first architecture, which has the rest as `other_slices`. Return
    None for an object file, a static library or debug info, and for an unknown architecture.
    """
    names = NameBudget()
    binaries = []
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            for start, end in _list_slices(content):
                header = _read_header(content, start, end)
                if header:
                    binaries.append(_Slice(content, start, end, header, names).read_binary())
        except (OSError, ValueError, IndexError, struct.error):
            raise Unreadable("is a corrupt macOS binary, or is cut off") from None
    if not binaries:
        return None
    return binaries[0]._replace(other_slices=binaries[1:])


def _list_slices(content: mmap.mmap) -> list[tuple[int, int]]:
    """Return where the file's part for each architecture starts and ends."""
    row_type = _SLICE_ROWS_BY_MAGIC.get(content[:4])
    if not row_type:
        if content[:4] not in _HEADERS_BY_MAGIC:
            raise ValueError("it has no magic number")
        return [(0, len(content))]
    count = mach_o.fat_header.from_fileobj(content).nfat_arch
    if not 0 < count <= _MOST_SLICES:
        raise ValueError("it has too many architectures")
    rows = [row_type.from_fileobj(content) for _ in range(count)]
    if any(row.offset + row.size > len(content) for row in rows):
        raise ValueError("an architecture lies past its end")
    return [(int(row.offset), int(row.offset + row.size)) for row in rows]


def _read_header(content: mmap.mmap, start: int, end: int) -> Any:
    """Return macholib's reading of a slice's load commands, or None if no loader here takes it."""
    header_type = _HEADERS_BY_MAGIC.get(content[start : start + 4])
    if not header_type:  # It is a static library, or for a big-endian PowerPC.
        return None
    commands_start = start + sizeof(header_type)
    header = header_type.from_str(content[start:commands_start], _endian_="<")
    if header.filetype not in _LOADABLE_TYPES or header.cputype not in _ARCHITECTURES:
        return None
    if header.sizeofcmds > _MOST_COMMAND_BYTES:
        raise Unreadable(f"has load commands over the limit of {_MOST_COMMAND_BYTES:,} bytes")
    # macholib gets only the commands, since it would copy every section that it can reach.
    commands = io.BytesIO(content[start : commands_start + header.sizeofcmds])
    return MachOHeader(None, commands, 0, end - start, header.magic, header_type, "<", True)


class _Slice:
    """What a Mach-O file has for one architecture. A fault in it raises ValueError."""

    def __init__(
        self, content: mmap.mmap, start: int, end: int, header: Any, names: NameBudget
    ) -> None:
        self._content = content
        self._start = start
        self._end = end
        self._header = header.header
        self._commands = header.commands
        self._names = names

    def read_binary(self) -> Binary:
        """Return the model of the slice."""
        for segment in self._list_commands(mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
            self._locate(segment.fileoff, segment.filesize)
        system, oldest_system = self._read_system()
        return Binary(
            _ARCHITECTURES[self._header.cputype],
            system=system,
            oldest_system=oldest_system,
            is_program=self._header.filetype == mach_o.MH_EXECUTE,
            soname=next(iter(self._list_paths(mach_o.LC_ID_DYLIB)), ""),
            needed=self._list_paths(*_NEEDED_LIBRARIES),
            optional=self._list_paths(*_OPTIONAL_LIBRARIES),
            reexported=self._list_paths(mach_o.LC_REEXPORT_DYLIB),
            rpath=self._list_paths(mach_o.LC_RPATH),
            imports=list(self._read_imports()),
            exports=dict.fromkeys(map(_as_in_c, self._read_exports()), _UNVERSIONED),
        )

    def _list_commands(self, *kinds: int) -> list[Any]:
        """Return the load commands of these kinds, in the file's order."""
        return [command for head, command, _rest in self._commands if head.cmd in kinds]

    def _list_paths(self, *kinds: int) -> list[str]:
        """Return the path that each load command of these kinds holds after its fields."""
        paths = []
        for head, command, rest in self._commands:
            if head.cmd in kinds:
                offset = command.path if head.cmd == mach_o.LC_RPATH else command.name
                start = offset - sizeof(type(head)) - sizeof(type(command))
                paths.append(self._names.read(rest, start, len(rest)))
        return paths

    def _read_system(self) -> tuple[str, tuple[int, ...]]:
        """Return the system that it was built for, and the oldest version of that, if it says."""
        builds = self._list_commands(mach_o.LC_BUILD_VERSION)
        versions = [build.minos for build in builds if build.platform == mach_o.PLATFORM_MACOS]
        versions += [each.version for each in self._list_commands(mach_o.LC_VERSION_MIN_MACOSX)]
        if versions:
            return MACOS, (versions[0] >> 16, versions[0] >> 8 & 0xFF)
        if builds or self._list_commands(*_OTHER_SYSTEMS_COMMANDS):
            return _OTHER_SYSTEM, ()
        return MACOS, ()

    def _read_imports(self) -> Iterator[Import]:
        """Yield the undefined symbols. One without a library is sought in the whole process."""
        libraries: Sequence[str] = ()
        if self._header.flags & mach_o.MH_TWOLEVEL:
            libraries = self._list_paths(*_NEEDED_LIBRARIES, *_OPTIONAL_LIBRARIES)
        for groups in self._list_commands(mach_o.LC_DYSYMTAB)[:1]:
            for name, flags in self._read_symbols(groups.iundefsym, groups.nundefsym):
                position = flags >> 8
                # Any library's copy of a weak definition, such as a C++ template's, will do.
                is_bound = 0 < position <= len(libraries) and not flags & _N_REF_TO_WEAK
                library = libraries[position - 1] if is_bound else ""
                yield Import(_as_in_c(name), library=library, is_weak=bool(flags & _N_WEAK_REF))

    def _read_exports(self) -> Iterator[str]:
        """Yield the exported symbols: from the trie, as dyld does, or else from the table."""
        tries = []
        for command in self._list_commands(mach_o.LC_DYLD_EXPORTS_TRIE):
            tries.append(self._locate(command.dataoff, command.datasize))
        for command in self._list_commands(mach_o.LC_DYLD_INFO, mach_o.LC_DYLD_INFO_ONLY):
            tries.append(self._locate(command.export_off, command.export_size))
        if tries:
            start, end = tries[0]
            yield from _walk_trie(self._content[start:end], self._names)
            return
        for groups in self._list_commands(mach_o.LC_DYSYMTAB)[:1]:
            for name, _flags in self._read_symbols(groups.iextdefsym, groups.nextdefsym):
                yield name

    def _read_symbols(self, first: int, count: int) -> Iterator[tuple[str, int]]:
        """Yield the name and n_desc of `count` rows of the symbol table, from row `first` on."""
        if not count:
            return
        (table,) = self._list_commands(mach_o.LC_SYMTAB)
        is_64_bit = self._header.magic == mach_o.MH_MAGIC_64
        row = struct.Struct("<I2xH8x" if is_64_bit else "<I2xH4x")  # n_strx and n_desc
        start, end = self._locate(table.symoff + first * row.size, count * row.size)
        names_start, names_end = self._locate(table.stroff, table.strsize)
        for offset in range(start, end, row.size):
            name_offset, flags = row.unpack_from(self._content, offset)
            yield self._names.read(self._content, names_start + name_offset, names_end), flags

    def _locate(self, offset: int, size: int) -> tuple[int, int]:
        """Return where a range of the slice starts and ends in the file."""
        start = self._start + offset
        if size and start + size > self._end:
            raise ValueError("a table lies past its end")
        return start, start + size


def _walk_trie(trie: bytes, names: NameBudget) -> Iterator[str]:
    """Yield the names in a trie of exports.

    A node has the size of its export's details, which is 0 if no name ends there, and then those.
    A count of children follows, and for each child the next part of the name and its offset.
    """
    pending = [(0, b"")] if trie else []
    visited = set()
    while pending:
        offset, name = pending.pop()
        if offset in visited:
            raise ValueError("its trie has a loop")
        visited.add(offset)
        details_size, offset = _read_uleb(trie, offset)
        if details_size:
            yield decode_name(name)
        offset += details_size
        child_count = trie[offset]
        offset += 1
        for _ in range(child_count):
            end = trie.index(b"\0", offset)
            longer_name = name + trie[offset:end]
            names.spend(len(longer_name))
            child, offset = _read_uleb(trie, end + 1)
            pending.append((child, longer_name))


def _read_uleb(data: bytes, offset: int) -> tuple[int, int]:
    """Return a number that is stored seven bits to the byte, and the offset after it."""
    number = 0
    for index in range(_LONGEST_ULEB):
        byte = data[offset + index]
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, offset + index + 1
    raise ValueError("a number has no end")


def _as_in_c(symbol: str) -> str:
    """Return a symbol without the underscore that Apple's compilers put before every name."""
    return symbol.removeprefix("_")
