"""Tells the linker what a binary must export, and what it may leave undefined."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln.cache import Files, cached
from wheelkiln.config import Target, settings, texts
from wheelkiln.planner import linker
from wheelkiln.planner.build import Build
from wheelkiln.planner.drivers.host import Flags
from wheelkiln.toolchain.hosts.compilers import parse_version

_DECIDES_ON_UNDEFINED = re.compile(r"(^|,|-z)(un)?defs\b|-no-undefined(,|$)|unresolved-symbols")


class _Rule(NamedTuple):
    flag: str
    path: str = ""  # of a file that the flag names
    text: str = ""


def rules(build: Build, target: Target, stem: str, linkopts: Flags) -> tuple[Flags, dict[str, str]]:
    """The flags, and the files that they name."""
    found = [*_exports(build, target, stem, linkopts), *_undefined(build, target, linkopts)]
    return tuple(rule.flag for rule in found), {rule.path: rule.text for rule in found if rule.path}


def _exports(build: Build, target: Target, stem: str, linkopts: Flags) -> Iterator[_Rule]:
    names = list(texts(target.exports))
    if target.is_extension:
        module = target.name.rpartition(".")[2]
        init, export = f"PyInit_{module}", f"PyModExport_{module}"
        # From 3.15 on, Python takes either function.
        takes_either = (parse_version(build.settings[settings.ABI3]) or build.python.version) >= (
            3,
            15,
        )
        names += (_optional(init) if takes_either else init, _optional(export))
        if takes_either and linker.is_gnu_ld(build.toolchain.host.main, linkopts):
            complaint = f"{target.name} defines neither {init} nor {export}"
            script = f'ASSERT(DEFINED({init}) || DEFINED({export}), "{complaint}");\n'
            yield _Rule(f"{stem}.entry", f"{stem}.entry", script)
    if names:
        listed = "".join(f"    {name};\n" for name in dict.fromkeys(names))
        path, script = f"{stem}.exports", f"{{\n  global:\n{listed}  local: *;\n}};\n"
        yield _Rule(f"-Wl,--version-script={path},--no-undefined-version", path, script)


def _optional(name: str) -> str:
    """As a pattern, which unlike a name need not match anything."""
    return f"{name[0]}[{name[1]}]{name[2:]}"


def _undefined(build: Build, target: Target, linkopts: Flags) -> Iterator[_Rule]:
    """A shared library may count on the process for Python's symbols and a sanitizer's alone."""
    if not target.shared or build.is_sanitized or any(map(_DECIDES_ON_UNDEFINED.search, linkopts)):
        return
    if not build.has_extensions:  # Its wheel is for every Python, so it cannot use one's ABI.
        yield _Rule("-Wl,-z,defs")
    elif linker.is_gnu_ld(build.toolchain.host.main, linkopts):
        path = f"{build.directory}/link/python-symbols"
        yield _Rule(f"-Wl,-z,defs,@{path}", path, _ignoring_python(Path(build.python.includes[0])))


def _ignoring_python(include: Path) -> str:
    """From the headers, since a Python for another processor cannot be asked."""

    def read() -> tuple[Any, Files]:
        text = "".join(header.read_text(encoding="latin-1") for header in include.rglob("*.h"))
        declarations = "".join(re.findall(r"PyAPI_(?:FUNC|DATA)[^;]*;", text))
        names = sorted(set(re.findall(r"\b_?P[yY]\w+", declarations)))
        options = "".join(f"--ignore-unresolved-symbol={name}\n" for name in names)
        return options, [include / "patchlevel.h"]

    return str(cached(("python symbols", include), read))
