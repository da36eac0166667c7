"""Moves the CUDA containers out of finished libraries into a data library, which they then need.

The containers keep the compiler's exact bytes, and equal ones are stored once. The loader itself
points each wrapper at its container, so no code runs for that. It also refuses a library whose data
library is missing or is another one. A data library may in turn need others that have some of its
containers, which is how they reach the parts of a wheel.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelkiln.binary.elf import ElfFile
from wheelkiln.binary.elf.relinking import ADDRESS_RELOCATIONS, Relinking, Removal
from wheelkiln.binary.elf.tables import ElfTables
from wheelkiln.binary.elf.writing import Links, Machine, Payload, format_data_library
from wheelkiln.binary.sections import Unreadable, blocks, round_up
from wheelkiln.cache import digest
from wheelkiln.files import open_for_writing, replacing
from wheelkiln.gpu.nvidia import wrappers
from wheelkiln.gpu.nvidia.wrappers import Container, Immovable
from wheelkiln.gpu.vendors import AMD

_ALIGNMENT = 8


class Holder(NamedTuple):
    """A library whose containers can be moved."""

    path: Path
    containers: Mapping[int, Container]  # by the address of the pointer to each

    @property
    def sections(self) -> list[str]:
        """The names of the sections that have the containers."""
        return sorted({container.section for container in self.containers.values()})


def find_movable(path: Path) -> Holder:
    """Return an ELF library with its CUDA containers, which may be none. Or raise Immovable."""
    try:
        with path.open("rb") as file:
            elf = ElfFile(file)
            if any(section.name in AMD.sections for section in elf.sections()):
                raise Immovable("only CUDA's code can be moved, and not HIP's")
            if elf.architecture not in ADDRESS_RELOCATIONS:
                return Holder(path, {})
            holder = Holder(path, wrappers.read_wrapped(file))
            for section in holder.sections:
                _plan(ElfTables(file), holder, section, library_name="")
    except Unreadable as fault:
        raise Immovable(f"it {fault}") from None
    return holder


def name_data_library(symbols: Iterable[str]) -> str:
    """Return the file name of the data library that leads to these containers.

    It has their digest, since the loader takes two libraries of one name for the same.
    """
    return f"gpu-{digest(sorted(set(symbols)))[:16]}.build"


def vacate(holder: Holder, library_name: str, target: Path) -> None:
    """Write a library without its containers, which it takes from a data library beside it."""
    path = holder.path
    for section in holder.sections:
        # The source is closed first, since Windows replaces no open file.
        with replacing(target) as file, path.open("rb") as source:
            _plan(ElfTables(source), holder, section, library_name).write(source, file)
        path = target


def format_head(machine: Machine, links: Links, containers: Sequence[Container]) -> bytes:
    """Return the start of a data library. `read_padded` gives the rest, for each container."""
    symbols = {}
    end = 0
    for container in containers:
        symbols[container.symbol] = range(end, end + container.size)
        end += round_up(container.size, _ALIGNMENT)
    payload = Payload(
        section=wrappers.CONTAINERS_SECTION,
        symbols=symbols,
        size=end,
        # Nothing registers these wrappers. Tools such as cuobjdump find the containers by them.
        table_section=wrappers.WRAPPERS_SECTION,
        table_row=wrappers.BLANK_WRAPPER,
        pointer_offset=wrappers.POINTER_OFFSET,
    )
    return format_data_library(machine, links, payload)


def read_padded(path: Path, container: Container) -> Iterator[bytes]:
    """Yield the bytes of one container of a file, as a data library stores them."""
    with path.open("rb") as file:
        yield from blocks(file, container.start, container.end)
    if container.size % _ALIGNMENT:
        yield bytes(-container.size % _ALIGNMENT)


def move_containers(holders: Sequence[Holder], directory: Path) -> Path:
    """Replace these libraries with ones that share a new data library, and return its path."""
    sources = {}  # by symbol
    for holder in holders:
        for container in holder.containers.values():
            sources[container.symbol] = (holder.path, container)
    stored = [sources[symbol] for symbol in sorted(sources)]
    name = name_data_library(sources)
    with holders[0].path.open("rb") as file:
        machine = Machine.of(ElfTables(file))

    with open_for_writing(directory / name, "wb") as file:
        file.write(format_head(machine, Links(name), [container for _, container in stored]))
        for path, container in stored:
            file.writelines(read_padded(path, container))
    for holder in holders:
        vacate(holder, name, target=holder.path)
    return directory / name


def _plan(elf: ElfTables, holder: Holder, section: str, library_name: str) -> Relinking:
    """Return how a library is to be written without one section. Or raise Unreadable."""
    pointers = {
        place: container.symbol
        for place, container in holder.containers.items()
        if container.section == section
    }
    new_names = {old: wrappers.VACATED_NAMES[old] for old in (section, wrappers.WRAPPERS_SECTION)}
    return Relinking(elf, Removal(elf.headers_named(section)[0], library_name, pointers, new_names))
