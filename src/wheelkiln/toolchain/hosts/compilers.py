"""Asks a C or C++ compiler what it is."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

from wheelkiln import process
from wheelkiln.cache import Files, cached, digest, stamp
from wheelkiln.errors import ConfigError, Location

Version = tuple[int, ...]


class Compiler(NamedTuple):
    command: tuple[str, ...]
    family: str
    version: Version
    cpu: str
    glibc: Version
    fingerprint: str
    is_wrapped: bool = False  # by a script, or a link to ccache

    @property
    def path(self) -> str:
        """The compiler itself, also in a command such as `ccache g++ -m64`."""
        return _programs(self.command)[-1]

    def __str__(self) -> str:
        return f"{self.family} {dotted(self.version)} ({self.path})"


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def parse_version(text: str) -> Version:
    return tuple(map(int, re.findall("[0-9]+", text)))


def probe(command: Sequence[str], language: str, location: Location | None = None) -> Compiler:
    """`command` starts with an absolute path. `language` is c or c++."""
    facts = cached(
        ("compiler", tuple(command), language), lambda: _ask(tuple(command), language, location)
    )
    family, version, cpu, glibc, *rest = facts
    return Compiler(tuple(command), family, tuple(version), cpu, tuple(glibc), *rest)


def companion(compiler: Compiler, name: str) -> str:
    """The program, such as objcopy, that understands this compiler's binaries."""
    answer = process.run((*compiler.command, f"-print-prog-name={name}")).stdout.strip()
    if not (path := shutil.which(answer) or shutil.which(name)):
        raise ConfigError(f"{name} was not found.", "On Debian: apt-get install binutils")
    return os.path.abspath(path)


def programs_behind(said: str) -> list[str]:
    """The real driver and the compiler proper, from the output of -v."""
    driver = re.findall(r"^COLLECT_GCC=(.+)", said, re.MULTILINE)
    return driver + re.findall(r'^ "?(/[^"\n]*?)"? (?:-E|-cc1) ', said, re.MULTILINE)


def _programs(command: tuple[str, ...]) -> list[str]:
    later = (shutil.which(word) for word in command[1:] if not word.startswith("-"))
    return [command[0], *filter(None, later)]


def _ask(
    command: tuple[str, ...], language: str, location: Location | None
) -> tuple[Any, Files | None]:
    question = ("-x", language, "-E", "-dM", "-v", "-include", "features.h", os.devnull)
    answer = process.run((*command, *question), env={"LC_ALL": "C"})
    macros = dict(re.findall(r"^#define (\w+) (.*)", answer.stdout, re.MULTILINE))
    if answer.status or "__GNUC__" not in macros:
        raise ConfigError(
            f"{shlex.join(command)} is not a working gcc or clang for {language.upper()}.",
            *answer.stderr.strip().splitlines()[-3:],
            at=location,
        )
    family, *names = (
        ("clang", "__clang_major__", "__clang_minor__")
        if "__clang__" in macros
        else ("gcc", "__GNUC__", "__GNUC_MINOR__")
    )
    target = re.search(r"^Target: (\w+)", answer.stderr, re.MULTILINE)
    glibc = [int(macros[name]) for name in ("__GLIBC__", "__GLIBC_MINOR__") if name in macros]
    behind = list(filter(None, map(shutil.which, programs_behind(answer.stderr))))
    is_wrapped = not (behind and os.path.samefile(behind[0], command[0]))
    files = [*_programs(command), *behind]
    version = [int(macros[name]) for name in names]
    fingerprint = digest([stamp(file) for file in files])
    facts = [family, version, target[1] if target else "", glibc, fingerprint, is_wrapped]
    return facts, None if is_wrapped else files  # What lies behind a wrapper can change unseen.
