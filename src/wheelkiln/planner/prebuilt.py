"""Archives and shared libraries that others have compiled: what each is, and whether it fits."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from wheelkiln.cache import Files, cached
from wheelkiln.config import Target
from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.files import LFS_ADVICE, is_lfs_pointer
from wheelkiln.planner.sources import as_argument, matches
from wheelkiln.platforms import Platform

# Objects for Windows have no magic number, and start with their processor.
_OTHER_SYSTEMS = {
    "macOS": (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe"),
    "Windows": (b"MZ", b"\x64\x86", b"\x64\xaa", b"\x4c\x01", b"\0\0\xff\xff"),
}
_LINUX_ABIS = (0, 3)


class Library(NamedTuple):
    path: str
    location: Location
    is_archive: bool
    has_gpu_code: bool = False
    soname: str = ""
    needed: Sequence[str] = ()
    rpaths: Sequence[str] = ()

    @property
    def file_name(self) -> str:
        """By which the loader seeks it."""
        return os.path.basename(self.soname or self.path)


class Vendored(NamedTuple):
    """What a target's `prebuilt` names, and what its `cmake` has installed."""

    libraries: tuple[Library, ...] = ()
    includes: tuple[str, ...] = ()
    library_directories: tuple[str, ...] = ()  # where CMake found shared libraries of the machine


def prebuilt_of(target: Target, root: Path, platform: Platform, problems: Problems) -> Vendored:
    libraries: dict[str, Library] = {}
    for pattern in target.prebuilt:
        for path in matches(root, pattern, {}, problems):
            with problems.gathering():
                libraries.setdefault(path, examine(root, path, platform, pattern.location))
    return Vendored(tuple(libraries.values()))


def examine(root: Path, path: str, platform: Platform, location: Location) -> Library:
    from wheelkiln.binary.sections import Unreadable

    def read() -> tuple[Any, Files]:
        with (root / path).open("rb") as file:
            return _facts(file), [root / path]

    try:
        if is_lfs_pointer(root / path):
            message = f"{path} is a Git LFS pointer, not the file itself."
            raise ConfigError(message, LFS_ADVICE, at=location)
        systems, facts = cached(("library", root / path), read)
    except (Unreadable, OSError) as fault:
        reason = f"cannot be read: {fault.strerror}" if isinstance(fault, OSError) else fault
        raise ConfigError(f"{path} {reason}.", at=location) from None
    for system, member in systems.items():
        if system != platform.cpu:
            name = f"{member} in {path}" if member else path
            raise ConfigError(
                f"{name} is for {system}, but this build is for {platform.cpu} Linux with glibc.",
                "Name each processor's own file under `when`, as in"
                f" `when: {{{platform.cpu}: {{prebuilt: [...]}}}}`.",
                at=location,
            )
    return Library(as_argument(path), location, **facts)


def _facts(file: IO[bytes]) -> tuple[dict[str, str], dict[str, Any]]:
    """The systems that it is for, each with a member that shows it, and the fields of a Library."""
    from wheelkiln.binary import archive
    from wheelkiln.binary.dynamic import read_dynamic
    from wheelkiln.binary.sections import Unreadable

    head = file.read(len(archive.ARCHIVE_MAGIC))
    if head == archive.ARCHIVE_MAGIC:
        return _archive_facts(archive.members(file))
    if head == archive.THIN_ARCHIVE_MAGIC:
        raise Unreadable("is a thin archive, which only names its objects: make it without ar's T")
    if (system := _system_of(file)) in _OTHER_SYSTEMS:
        return {system: ""}, {}
    if not (dynamic := read_dynamic(file) if system else None) or dynamic.is_program:
        raise Unreadable("is neither an archive nor a shared library")
    if any(name == "libc.so" or name.startswith("libc.musl-") for name in dynamic.needed):
        system += " with musl or Android's libc"
    facts = {"soname": dynamic.soname, "needed": dynamic.needed, "rpaths": dynamic.rpaths}
    return {system: ""}, {"is_archive": False, **facts}


def _archive_facts(
    members: Iterator[tuple[str, IO[bytes]]],
) -> tuple[dict[str, str], dict[str, Any]]:
    systems, has_gpu_code = dict[str, str](), False
    for name, content in members:
        has_gpu_code |= b"\0__cudaRegisterFatBinary\0" in content.read()
        if system := _system_of(content):
            systems.setdefault(system, name)
    return systems, {"is_archive": True, "has_gpu_code": has_gpu_code}


def _system_of(file: IO[bytes]) -> str:
    """For Linux, the processor alone. Nothing for what is no object, such as LLVM's bitcode."""
    from wheelkiln.binary.dynamic import processor_of
    from wheelkiln.binary.elf import ELF_MAGIC, ElfFile

    file.seek(0)
    if (head := file.read(len(ELF_MAGIC))) != ELF_MAGIC:
        return next((name for name, heads in _OTHER_SYSTEMS.items() if head.startswith(heads)), "")
    if (elf := ElfFile(file)).os_abi not in _LINUX_ABIS:
        return "another operating system"
    return processor_of(elf) or "another processor"
