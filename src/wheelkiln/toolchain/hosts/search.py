"""Lists the C and C++ compilers that a build may use, the likeliest choice first."""

import glob
import os
import re
import shutil
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from typing import NamedTuple

from wheelkiln.config import Settings, settings
from wheelkiln.errors import ConfigError, Location
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.hosts import compilers
from wheelkiln.toolchain.hosts.compilers import Compiler, parse_version
from wheelkiln.toolchain.install.recipes import Recipe

Command = tuple[str, ...]

_SETTINGS = {"c": settings.CC, "c++": settings.CXX}
_C_NAMES = {"clang++": "clang", "g++": "gcc", "c++": "cc"}
_CXX_NAMES = {c: cxx for cxx, c in _C_NAMES.items()}


class Host(NamedTuple):
    """A compiler for each language that the build has: c, c++ or both."""

    compilers: dict[str, Compiler]
    recipe: Recipe | None = None

    @property
    def main(self) -> Compiler:
        return self.compilers.get("c++") or self.compilers["c"]


class Search(NamedTuple):
    """Where to look: on PATH (None) and in installed toolchains, in this order."""

    env: BuildEnv
    platform: Platform
    languages: Set[str]
    origins: Sequence[Recipe | None]

    def directories(self, origin: Recipe | None) -> list[str]:
        return [str(origin.prefix / "bin")] if origin else self.env.path


def named_by(resolved: Settings, search: Search) -> Host | None:
    """The compilers that cc and cxx name. One of them brings its sibling along."""
    named = {
        language: _locate(resolved[setting], resolved.location(setting), search)
        for language, setting in _SETTINGS.items()
        if resolved[setting]
    }
    if not named:
        return None
    host = {}
    for language in sorted(search.languages):
        location = resolved.location(_SETTINGS[language])
        if command := named.get(language) or _sibling(next(iter(named.values())), language):
            host[language] = compilers.probe(command, language, location)
        elif other := next(found(search._replace(languages={language})), None):
            host[language] = other.main
        else:
            raise missing(search._replace(languages={language}))
    paths = [compiler.path for compiler in host.values()]
    owners = (r for r in search.origins if r and any(p.startswith(f"{r.prefix}/") for p in paths))
    return Host(host, next(owners, None))


def found(search: Search) -> Iterator[Host]:
    lead = "c++" if "c++" in search.languages else "c"
    seen: set[str] = set()
    for recipe in search.origins:
        for path in _programs(search.directories(recipe), search.platform, lead):
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                with suppress(ConfigError):  # A broken compiler that nobody named is no choice.
                    yield from _host(path, lead, search, recipe)


def missing(search: Search, family: str = "", location: Location | None = None) -> ConfigError:
    language = "C++" if "c++" in search.languages else "C"
    is_cross = not search.platform.is_host
    gcc = f"g++-{search.platform.triple}" if is_cross else "g++"
    package = "clang" if family == "clang" else gcc
    if is_cross and family == "clang":
        hint = "Cross-compile C and C++ with gcc: --set host_compiler=gcc"
        return ConfigError(f"no clang for {search.platform.cpu} was found.", hint, at=location)
    recipe = "arm" if is_cross else "cuda-12.9" if family == "clang" else "cpu"
    return ConfigError(
        f"no {family or language} compiler for {search.platform.cpu} was found.",
        f"Install one:  wheelkiln toolchain install {recipe}",
        f"or on Debian: apt-get install {package.replace('_', '-')}",
        "or name yours with the settings cc and cxx.",
        at=location,
    )


def _host(path: str, lead: str, search: Search, recipe: Recipe | None) -> Iterator[Host]:
    host = {lead: compilers.probe((path,), lead)}
    for language in search.languages - {lead}:
        if not (sibling := _sibling((path,), language)):
            return
        host[language] = compilers.probe(sibling, language)
    if host[lead].cpu == search.platform.cpu:
        yield Host(host, recipe)


def _programs(directories: list[str], platform: Platform, language: str) -> Iterator[str]:
    default, gcc, clang = ("c++", "g++", "clang++") if language == "c++" else ("cc", "gcc", "clang")
    cross = f"{platform.triple}-{gcc}"
    for name in (default, gcc, f"{platform.conda_triple}-{gcc}", cross, clang):
        if path := shutil.which(name, path=os.pathsep.join(directories)):
            yield os.path.abspath(path)
    for name in (gcc, cross, clang):
        patterns = (
            f"{glob.escape(os.path.abspath(directory))}/{name}-[0-9]*" for directory in directories
        )
        paths = (path for pattern in patterns for path in glob.glob(pattern))
        yield from sorted(paths, key=lambda p: parse_version(p.rpartition("-")[2]), reverse=True)


def _locate(command: Command, location: Location | None, search: Search) -> Command:
    directories = [
        directory for origin in (*search.origins, None) for directory in search.directories(origin)
    ]
    if path := search.env.which(command[0], directories):
        return (path, *command[1:])
    hint = "Install it, give its full path, or remove the setting so that one is found."
    raise ConfigError(f"the compiler {command[0]} was not found.", hint, at=location)


def _sibling(command: Command, language: str) -> Command | None:
    """`ccache g++-13 -m64` gives `ccache gcc-13 -m64`."""
    names = _C_NAMES if language == "c" else _CXX_NAMES
    pattern = rf"(?<![^/-])({'|'.join(map(re.escape, names))})(?=(-[0-9.]+)?$)"
    sibling = tuple(re.sub(pattern, lambda match: names[match[1]], word) for word in command)
    changed = [word for word in sibling if word not in command]
    return sibling if changed and all(map(shutil.which, changed)) else None
