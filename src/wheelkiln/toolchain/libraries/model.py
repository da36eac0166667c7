"""What a library from outside the project adds to a build."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import Project, Settings
from wheelkiln.config.settings import Setting
from wheelkiln.errors import Located, Location
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.hosts.compilers import parse_version


class StableAbi(NamedTuple):
    """The part of a library that a binary must keep to."""

    title: str
    location: Location | None  # of the setting that asks for it
    whole: tuple[str, ...]  # files with all that the library exports
    stable: tuple[str, ...]


class Dependency(NamedTuple):
    """A library as it was found for one build."""

    includes: tuple[str, ...] = ()
    copts: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # files to link
    linkopts: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # compiled into each extension that depends on it
    rpaths: tuple[str, ...] = ()  # directories in site-packages that hold it at run time
    requirements: tuple[str, ...] = ()
    unbundled: tuple[str, ...] = ()  # beside those that are never bundled
    description: str = ""
    module_name_macro: str = ""  # which its headers expect to be the extension's name
    shares_cxx_runtime: bool = False
    cuda_macros: tuple[str, ...] = ()  # defined for CUDA sources alone
    nvcc_options: tuple[str, ...] = ()
    cxx_standard: int = 0  # that its headers need
    versions: Mapping[str, str] = {}  # by distribution, for the build's record
    registers_operators: bool = False  # Loading a binary is enough, so it needs no module.
    stable_abi: StableAbi | None = None


class Context(NamedTuple):
    env: BuildEnv
    settings: Settings
    toolkit: Toolkit | None = None
    project: Project | None = None
    may_fetch: bool = True  # a framework's release


class KnownLibrary(NamedTuple):
    """One name that `deps` takes."""

    name: str
    locate: Callable[[Located, Context], Dependency]
    condition: str = ""  # cuda, rocm or tensorrt, if that must be on
    is_python_package: bool = False  # of this name, which isolated builds install
    adds_requirement: bool = False
    file_stem: str = ""  # a regular expression for NAME in libNAME.so
    unbundled: tuple[str, ...] = ()  # patterns of libraries that no wheel may bundle
    usage: str = ""  # a regular expression for source text that needs it
    to_install: Callable[[Project, Settings], list[str]] | None = None  # if not just its name
    release: Setting[str] | None = None  # the setting that has a release of it fetched

    def build_requirements(self, project: Project, resolved: Settings) -> list[str]:
        if self.to_install:
            return self.to_install(project, resolved)
        return [self.name] if self.is_python_package else []


def including(header: str) -> str:
    return rf"#\s*include\s*.{header}"


def shared_libraries(directories: Iterable[Path], stem: str) -> Iterator[Path]:
    """Wheels ship only libNAME.so.N, so the unversioned link is the last resort."""
    for directory in directories:
        versioned = [p for p in directory.glob(f"lib{stem}.so.*") if p.suffixes[-2] == ".so"]
        yield from sorted(versioned, key=lambda path: parse_version(path.suffix), reverse=True)
        yield from directory.glob(f"lib{stem}.so")


def macro_version(header: Path, prefix: str) -> tuple[int, ...]:
    """PREFIX_MAJOR and PREFIX_MINOR, which may be aliases of other macros."""
    text = header.read_text(encoding="latin-1") if header.exists() else ""
    macros = dict(re.findall(r"^\s*#\s*define\s+(\w+)[ \t]+(\w+)", text, re.MULTILINE))
    values = (macros.get(f"{prefix}_{part}", "") for part in ("MAJOR", "MINOR"))
    return parse_version(" ".join(macros.get(value, value) for value in values))


def same_major(name: str, version: tuple[int, ...]) -> str:
    return f"{name}>={'.'.join(map(str, version[:2]))},<{version[0] + 1}"
