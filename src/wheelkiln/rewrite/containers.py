"""Moves the CUDA containers out of finished libraries into a data library, which they then need.

The containers keep the compiler's exact bytes, and equal ones are stored once. Their old place
becomes zeros, which take next to no room in a wheel.

The C library's start file gives a library an `_init`, which runs before all its constructors and
calls the profiler's hook __gmon_start__. That import is renamed to a function of the data library,
which points the caller's wrappers at the containers. So it runs at each load, and the loader itself
refuses a library whose data library is missing or is another one.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from wheelkiln import process
from wheelkiln.binary.elf import ElfFile
from wheelkiln.binary.elf.dynamic import read_dynamic
from wheelkiln.binary.elf.editing import EditableElf
from wheelkiln.binary.sections import Unreadable, blocks, zero_fill
from wheelkiln.cache import digest
from wheelkiln.files import open_for_writing
from wheelkiln.gpu.nvidia import wrappers
from wheelkiln.gpu.nvidia.wrappers import Container, Immovable
from wheelkiln.gpu.vendors import AMD

_SOURCE = Path(__file__).with_name("containers.c")
_HOOK = "__gmon_start__"
_ARCHITECTURES = ("x86_64", "aarch64")
# cuobjdump fails on a library in which the sections have their usual names and no containers.
_NEW_SECTION_NAMES = {
    wrappers.CONTAINERS_SECTION: ".nv_vacant",
    wrappers.WRAPPERS_SECTION: ".nvMovedWrappers",
}


class Compiling(Protocol):
    """Compiles the small libraries that wheelkiln adds to a wheel."""

    @property
    def work(self) -> Path:
        """The directory in which the compiler runs."""

    def compile_library(self, source: str) -> Path:
        """Compile C source into a shared library that needs no other, and return its path."""


class Holder(NamedTuple):
    """A library whose containers can be moved."""

    path: Path  # It is edited in place.
    containers: Sequence[Container]


class DataLibrary(NamedTuple):
    """A library with the containers of others. It must be installed in the same directory."""

    name: str
    path: Path
    numbers: dict[str, int]  # the position of each container in it, by SHA-256


def find_movable(path: Path) -> Holder:
    """Return an ELF library with its CUDA containers, which may be none. Or raise Immovable."""
    try:
        with path.open("rb") as file:
            elf = ElfFile(file)
            if any(section.name in AMD.sections for section in elf.sections()):
                raise Immovable("only CUDA's code can be moved, and not HIP's")
            if elf.architecture not in _ARCHITECTURES:
                return Holder(path, [])
            containers = wrappers.read_containers(file)
            if containers and not _calls_hook(EditableElf(file)):
                raise Immovable("it was linked without the C library's usual start files")
    except Unreadable as fault:
        raise Immovable(f"it {fault}") from None
    return Holder(path, containers)


def move_containers(holders: Sequence[Holder], suffix: str, compiling: Compiling) -> DataLibrary:
    """Move all containers of these libraries into one new library, whose name ends in `suffix`.

    The name starts with a digest, since the loader takes two libraries of one name for the same.
    """
    fingerprint = digest([holder.containers for holder in holders])[:16]
    name = f"gpu-{fingerprint}{suffix}"
    numbers = _save_containers(holders, compiling.work)
    lines = [f'#define NAME "gpu-{fingerprint}"', *_including_lines(numbers)]
    lines.append(_SOURCE.read_text(encoding="utf-8"))
    for position, holder in enumerate(holders):
        function = f"wheelkiln_gpu_code_{fingerprint}_{position}"
        moves = [f"{{{each.wrapper}, {numbers[each.sha256]}}}" for each in holder.containers]
        lines.append(f"USER({function}, {', '.join(moves)})")
        _vacate(holder)
        _link_to(holder.path, name, function)
    path = compiling.compile_library("\n".join(lines) + "\n")
    for sha256 in numbers:
        (compiling.work / f"{sha256}.fatbin").unlink()
    return DataLibrary(name, path, numbers)


def _calls_hook(elf: EditableElf) -> bool:
    """Return whether the loader starts a library with the start file's `_init`."""
    starts = [header.address for header in elf.headers_named(".init")]
    return elf.find_import(_HOOK) is not None and starts == [elf.init_address()]


def _save_containers(holders: Sequence[Holder], directory: Path) -> dict[str, int]:
    """Write each distinct container to SHA256.fatbin, and return their numbers by that digest."""
    numbers: dict[str, int] = {}
    for holder in holders:
        with holder.path.open("rb") as file:
            for container in holder.containers:
                if container.sha256 in numbers:
                    continue
                numbers[container.sha256] = len(numbers)
                with open_for_writing(directory / f"{container.sha256}.fatbin", "wb") as saved:
                    saved.writelines(blocks(file, container.start, container.end))
    return numbers


def _including_lines(numbers: dict[str, int]) -> list[str]:
    """Return the C that includes the saved containers in order, and defines the macro WRAPPERS."""
    assembly = [f'.pushsection {wrappers.CONTAINERS_SECTION}, \\"a\\"']
    lines = []
    rows = []
    for sha256, number in numbers.items():
        symbol = f"container_{number}"
        assembly += [".balign 8", f".globl {symbol}", f".hidden {symbol}", f"{symbol}:"]
        assembly.append(f'.incbin \\"{sha256}.fatbin\\"')
        lines.append(f'extern const char {symbol}[] __attribute__((visibility("hidden")));')
        rows.append(f"{{MAGIC, 1, {symbol}}}")
    assembly.append(".popsection")
    lines += ["__asm__(", *(f'"{line}\\n"' for line in assembly), ");"]
    return [*lines, f"#define WRAPPERS {', '.join(rows)}"]


def _vacate(holder: Holder) -> None:
    """Fill a library's containers with zeros, and rename the sections that tools look for."""
    with open_for_writing(holder.path, "r+b") as file:
        for container in holder.containers:
            zero_fill(file, container.start, container.end)
        elf = EditableElf(file)
        for old, new in _NEW_SECTION_NAMES.items():
            elf.rename_section(old, new)


def _link_to(path: Path, library_name: str, function: str) -> None:
    """Make a library need another beside it, and call that one's `function` when it is loaded."""
    with path.open("rb") as file:
        binary = read_dynamic(file)
    assert binary
    patchelf = process.program("patchelf")
    # patchelf before 0.18 cannot rename a symbol. This leaves the name among the dynamic strings.
    process.check((patchelf, "--add-needed", library_name, "--add-needed", function, path))
    process.check((patchelf, "--remove-needed", function, path))
    with open_for_writing(path, "r+b") as file:
        EditableElf(file).replace_import(_HOOK, function)
    if "$ORIGIN" not in binary.rpaths:
        # It comes last, and RPATH stays RPATH, so that all other libraries are found as before.
        kind = ["--force-rpath"] if binary.runpath is None else []
        rpaths = ":".join((*filter(None, binary.rpaths), "$ORIGIN"))
        process.check((patchelf, *kind, "--set-rpath", rpaths, path))
