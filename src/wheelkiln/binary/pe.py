"""Reads Windows binaries, whose format is PE.

pefile reads the headers and the sections, finds addresses in the file, and knows the layouts of the
tables. Its own walk through imports and exports is made for malware: it cuts names at 512 bytes,
and stops in silence after 4,096 imports. C++ libraries exceed both, so the tables are walked here.
"""

import mmap
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import IO, Any

import pefile

from wheelkiln.binary.model import WINDOWS, Binary, Export, Import
from wheelkiln.binary.names import NameBudget
from wheelkiln.binary.sections import Section, Unreadable

# The names that wheel tags have, by the header's Machine. win32 is for x86.
_ARCHITECTURES = {0x8664: "amd64", 0xAA64: "arm64", 0x14C: "x86", 0x1C4: "arm32", 0x200: "ia64"}
_MOST_LIBRARIES = 4096
_MOST_EXPORTS = 1 << 16  # An ordinal has 16 bits.
_CLR_FLAGS_OFFSET = 16
_COMIMAGE_FLAGS_ILONLY = 1
_HINT_BYTES = 2  # They come before an imported name.
_UNVERSIONED = (Export(),)


def sections(file: IO[bytes]) -> list[Section]:
    """Return the sections of a Windows library or program. Raise Unreadable if it is corrupt."""
    with _open_image(file) as image:
        return image.list_sections()


def read_binary(file: IO[bytes]) -> Binary | None:
    """Return what a DLL or program imports and exports. Raise Unreadable if it is damaged.

    Return None for a .NET assembly without native code, and for an unknown architecture.
    """
    with _open_image(file) as image:
        try:
            return image.read_binary()
        except (pefile.PEFormatError, struct.error, ValueError):
            raise Unreadable("is a Windows binary with corrupt imports or exports") from None


@contextmanager
def _open_image(file: IO[bytes]) -> Iterator["_Image"]:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield _Image(content)


class _Headers(pefile.PE):  # type: ignore[misc]
    """pefile's reader, without the garbage collection that it would start for a corrupt file."""

    def close(self) -> None:
        """Do nothing, since the caller owns the content."""


class _Image:
    """A PE file whose headers have been read. An address in it is relative to its base: an RVA."""

    def __init__(self, content: mmap.mmap) -> None:
        self._content = content
        self._names = NameBudget()
        try:
            self._pe = _Headers(data=content, fast_load=True)
        except pefile.PEFormatError as error:
            raise Unreadable(f"is a corrupt Windows binary ({error.value})") from None
        except (AttributeError, IndexError, ValueError, struct.error):  # pefile lets these through.
            raise Unreadable("is a Windows binary with a corrupt header") from None
        if len(self._pe.sections) != self._pe.FILE_HEADER.NumberOfSections:
            raise Unreadable("is a Windows binary with a corrupt table of sections")
        self._section_starts = [section.VirtualAddress for section in self._pe.sections]

    def list_sections(self) -> list[Section]:
        """Return the sections in the order of their addresses."""
        listed = []
        for header in self._pe.sections:
            name = header.Name.rstrip(b"\0").decode("latin-1")
            start = header.PointerToRawData
            listed.append(Section(name, start, start + header.SizeOfRawData))
        return listed

    def read_binary(self) -> Binary | None:
        """Return the model of the file, or None if it has no native code that a tag could name."""
        for section in self.list_sections():
            if section.end > max(section.start, len(self._content)):
                raise Unreadable(f"is cut off or corrupt, at its section {section.name!r}")
        cpu = _ARCHITECTURES.get(self._pe.FILE_HEADER.Machine)
        if not cpu or self._is_only_for_dotnet():
            return None

        needed = []
        imports = []
        for row in self._read_descriptors("IMPORT", pefile.PE.__IMAGE_IMPORT_DESCRIPTOR_format__):
            if not row.FirstThunk:  # The loader stops here too.
                break
            library = self._read_name(row.Name)
            needed.append(library)
            for name in self._read_imported_names(row.OriginalFirstThunk or row.FirstThunk):
                imports.append(Import(name, library=library))

        names, ordinals = self._read_exports()
        header = self._pe.OPTIONAL_HEADER
        return Binary(
            cpu,
            system=WINDOWS,
            is_program=not self._pe.FILE_HEADER.IMAGE_FILE_DLL,
            needed=list(dict.fromkeys(needed)),
            optional=self._list_delayed_libraries(),
            imports=imports,
            exports=dict.fromkeys(names, _UNVERSIONED),
            ordinals=ordinals,
            oldest_system=(header.MajorSubsystemVersion, header.MinorSubsystemVersion),
        )

    def _is_only_for_dotnet(self) -> bool:
        """Return whether it has only .NET's bytecode, for which the header's Machine is a dummy."""
        address = self._find_directory("COM_DESCRIPTOR")
        if not address:
            return False
        (flags,) = self._unpack("<I", address + _CLR_FLAGS_OFFSET)
        return bool(flags & _COMIMAGE_FLAGS_ILONLY)

    def _list_delayed_libraries(self) -> list[str]:
        """Return the DLLs that are loaded only when one of their functions is first called."""
        layout = pefile.PE.__IMAGE_DELAY_IMPORT_DESCRIPTOR_format__
        libraries = []
        for row in self._read_descriptors("DELAY_IMPORT", layout):
            if not row.szName:
                break
            # Old linkers wrote absolute addresses here.
            libraries.append(self._read_name(self._pe.normalize_import_va(row.szName)))
        return libraries

    def _read_descriptors(self, directory: str, layout: Any) -> Iterator[Any]:
        """Yield rows from the start of a directory of imports. The caller knows the last one."""
        address = self._find_directory(directory)
        if not address:
            return
        for _ in range(_MOST_LIBRARIES):
            row = self._read_record(layout, address)
            yield row
            address += row.sizeof()
        raise Unreadable(f"imports from over {_MOST_LIBRARIES:,} libraries")

    def _read_imported_names(self, table: int) -> Iterator[str]:
        """Yield the symbols in the lookup table of one DLL."""
        layout, ordinal_flag = "<I", pefile.IMAGE_ORDINAL_FLAG
        if self._pe.PE_TYPE == pefile.OPTIONAL_HEADER_MAGIC_PE_PLUS:
            layout, ordinal_flag = "<Q", pefile.IMAGE_ORDINAL_FLAG64
        for offset in count(self._find_offset(table), struct.calcsize(layout)):
            (entry,) = struct.unpack_from(layout, self._content, offset)
            if not entry:
                return
            if entry & ordinal_flag:
                self._names.spend(0)
                yield f"#{entry & 0xFFFF}"
            else:
                yield self._read_name(entry + _HINT_BYTES)

    def _read_exports(self) -> tuple[list[str], frozenset[int]]:
        """Return the names and the ordinals that it exports, forwarded ones among them."""
        address = self._find_directory("EXPORT")
        if not address:
            return [], frozenset()
        table = self._read_record(pefile.PE.__IMAGE_EXPORT_DIRECTORY_format__, address)
        name_addresses = self._read_addresses(table.AddressOfNames, table.NumberOfNames)
        functions = self._read_addresses(table.AddressOfFunctions, table.NumberOfFunctions)
        ordinals = [ordinal for ordinal, target in enumerate(functions, table.Base) if target]
        return [self._read_name(each) for each in name_addresses], frozenset(ordinals)

    def _read_addresses(self, table: int, length: int) -> tuple[int, ...]:
        """Return one of the arrays that the directory of exports points to."""
        if length > _MOST_EXPORTS:
            raise Unreadable(f"has over {_MOST_EXPORTS:,} exports")
        return self._unpack(f"<{length}I", table) if length else ()

    def _find_directory(self, name: str) -> int:
        """Return the address of a data directory such as EXPORT, or 0 if there is none."""
        index = pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{name}"]
        directories = self._pe.OPTIONAL_HEADER.DATA_DIRECTORY
        return int(directories[index].VirtualAddress) if index < len(directories) else 0

    def _read_record(self, layout: Any, address: int) -> Any:
        """Return the record at an address, with the fields that pefile's `layout` names."""
        record = pefile.Structure(layout)
        offset = self._find_offset(address)
        record.__unpack__(self._content[offset : offset + record.sizeof()])
        return record

    def _read_name(self, address: int) -> str:
        return self._names.read(self._content, self._find_offset(address), len(self._content))

    def _unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack_from(layout, self._content, self._find_offset(address))

    def _find_offset(self, address: int) -> int:
        """Return where in the file an address lies. Raise ValueError if it is in no section."""
        # pefile has sorted the sections, but would try them one by one.
        index = bisect_right(self._section_starts, address) - 1
        if index < 0 or not self._pe.sections[index].contains_rva(address):
            raise ValueError("an address lies in no section")
        return int(self._pe.sections[index].get_offset_from_rva(address))
