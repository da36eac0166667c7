"""Distributions to load against: wheels, and those that an environment has installed."""

import csv
import io
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from email.message import Message
from email.parser import BytesHeaderParser
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelkiln.binary.dynamic import Dynamic, read_dynamic
from wheelkiln.binary.formats import HEAD_BYTES, format_of
from wheelkiln.binary.sections import Unreadable
from wheelkiln.errors import ConfigError
from wheelkiln.wheel import tags
from wheelkiln.wheel.archive import Archive, open_archive
from wheelkiln.wheel.layout import installed_path
from wheelkiln.wheel.names import WheelName

_LARGEST_SOURCE = 4 << 20
_OPENS_LIBRARIES = re.compile(rb"CDLL|cdll|LoadLibrary|dlopen|load_\w*lib|setdlopenflags")


class Package:
    """`files` has each member by its path from site-packages. Binaries are read when first met."""

    def __init__(
        self,
        metadata: Message,
        tags: tags.Tags,
        files: Mapping[str, str],
        open_file: Callable[[ExitStack, str], IO[bytes]],
    ) -> None:
        self.metadata, self.tags, self.files, self._open = metadata, tags, files, open_file
        self.name, self.version = (
            canonicalize_name(metadata["Name"] or ""),
            metadata["Version"] or "",
        )
        self.binaries: dict[str, Dynamic | Unreadable | None] = {}  # by member

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @cached_property
    def requirements(self) -> list[Requirement]:
        """`check` reports those that cannot be read."""
        found = []
        for text in self.metadata.get_all("Requires-Dist", ()):
            with suppress(InvalidRequirement):
                found.append(Requirement(str(text)))
        return found

    @cached_property
    def loading_code(self) -> bytes:
        """The text of its Python modules that load libraries by hand."""
        modules = (member for member in self.files.values() if member.endswith(".py"))
        return b"\n".join(filter(_OPENS_LIBRARIES.search, map(self.text, modules)))

    def text(self, member: str) -> bytes:
        with suppress(OSError), ExitStack() as stack:
            return self._open(stack, member).read(_LARGEST_SOURCE)
        return b""

    def binary(self, member: str) -> Dynamic | Unreadable | None:
        if member not in self.binaries:
            try:
                with ExitStack() as stack:
                    file = self._open(stack, member)
                    is_elf = format_of(member, file.read(HEAD_BYTES)) == "elf"
                    self.binaries[member] = read_dynamic(file) if is_elf else None
            except Unreadable as fault:
                self.binaries[member] = fault
            except OSError as error:
                self.binaries[member] = Unreadable(f"cannot be read: {error.strerror}")
        return self.binaries[member]


def of_wheel(archive: Archive) -> Package:
    entries = {entry.filename: entry for entry in archive.members}
    described = [name for name in entries if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
    metadata = BytesHeaderParser().parsebytes(
        archive.read(entries[described[0]]) if described else b""
    )

    def open_member(stack: ExitStack, member: str) -> IO[bytes]:
        if member.endswith(".py"):
            return io.BytesIO(archive.head(entries[member], _LARGEST_SOURCE))
        return stack.enter_context(archive.unpacked(entries[member]))

    files = {installed_path(name): name for name in entries}
    return Package(metadata, WheelName.parse(archive.path.name).tags, files, open_member)


def site_directories(environment: Path) -> list[Path]:
    directories = (environment, *sorted(environment.glob("lib*/python3*/*-packages")))
    return list(dict.fromkeys(f.resolve() for f in directories if any(f.glob("*.dist-info"))))


def by_name(paths: Sequence[Path], stack: ExitStack) -> dict[str, Package]:
    """A wheel stands in for what an environment has installed under its name."""
    found: dict[str, Package] = {}
    installed = [path for path in paths if site_directories(path)]
    for package in _given([path for path in paths if path not in installed], stack):
        if package.name in found:
            message = f"--with names both {found[package.name]} and {package}."
            raise ConfigError(
                message, "Only one can be installed: ask about each in a run of its own."
            )
        found[package.name] = package
    return {package.name: package for package in _given(installed[::-1], stack)} | found


def _given(paths: Sequence[Path], stack: ExitStack) -> Iterator[Package]:
    """Each path is a wheel, an environment, its site-packages, or a directory of wheels."""
    for path in paths:
        if sites := site_directories(path):
            yield from (package for site in sites for package in _installed(site))
        elif wheels := [w for w in (path, *sorted(path.glob("*.whl"))) if _is_wheel(w)]:
            yield from (of_wheel(stack.enter_context(open_archive(wheel))) for wheel in wheels)
        else:
            fault = "is neither a wheel nor an environment" if path.exists() else "does not exist"
            hint = "Name a .whl file, or a directory such as .venv that has packages installed."
            raise ConfigError(f"--with {path} {fault}.", hint)


def _is_wheel(path: Path) -> bool:
    return path.suffix == ".whl" and path.is_file()


def _installed(site: Path) -> Iterator[Package]:
    def open_member(stack: ExitStack, member: str) -> IO[bytes]:
        return stack.enter_context(open(os.path.join(site, member), "rb"))

    for info in sorted(site.glob("*.dist-info")):
        metadata, wheel, record = map(partial(_contents, info), ("METADATA", "WHEEL", "RECORD"))
        listed = (row[0] for row in csv.reader(io.StringIO(os.fsdecode(record))) if row)
        spelled = re.findall(r"(?m)^Tag: *(\w\S*-\S+-\S+)", os.fsdecode(wheel))
        found = tuple(tag for text in spelled for tag in tags.parse(text))
        files = {posixpath.normpath(member): member for member in listed}
        yield Package(BytesHeaderParser().parsebytes(metadata), found, files, open_member)


def _contents(directory: Path, name: str) -> bytes:
    return (directory / name).read_bytes() if (directory / name).exists() else b""
