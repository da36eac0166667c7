"""What a library from outside the project adds to a build."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config.resolve import Settings
from wheelkiln.toolchain.compilers import parse_version
from wheelkiln.toolchain.toolkits import Toolkit


class Dependency(NamedTuple):
    includes: tuple[str, ...] = ()
    copts: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # files to link
    linkopts: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # compiled into each extension that depends on it
    run_paths: tuple[str, ...] = ()  # folders in site-packages that hold it at run time
    requirements: tuple[str, ...] = ()
    unbundled: tuple[str, ...] = ()  # patterns of libraries that must stay out of the wheel
    description: str = ""


class Context(NamedTuple):
    root: Path
    settings: Settings
    cpu: str
    toolkit: Toolkit | None = None


def shared_libraries(folders: Iterable[Path], stem: str) -> Iterator[Path]:
    """Wheels ship only libNAME.so.N, so the unversioned link is the last resort."""
    for folder in folders:
        versioned = [p for p in folder.glob(f"lib{stem}.so.*") if p.suffixes[-2] == ".so"]
        yield from sorted(versioned, key=lambda path: parse_version(path.suffix), reverse=True)
        yield from folder.glob(f"lib{stem}.so")


def macro_version(header: Path, prefix: str) -> tuple[int, ...]:
    """PREFIX_MAJOR and PREFIX_MINOR, which may be aliases of other macros."""
    text = header.read_text(encoding="latin-1") if header.exists() else ""
    macros = dict(re.findall(r"^\s*#\s*define\s+(\w+)[ \t]+(\w+)", text, re.MULTILINE))
    values = (macros.get(f"{prefix}_{part}", "") for part in ("MAJOR", "MINOR"))
    return parse_version(" ".join(macros.get(value, value) for value in values))


def same_major(name: str, version: tuple[int, ...]) -> str:
    return f"{name}>={'.'.join(map(str, version[:2]))},<{version[0] + 1}"
