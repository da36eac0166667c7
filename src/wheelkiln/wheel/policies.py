"""What a Linux platform tag lets a wheel take from the system, by auditwheel's tables."""

import json
import re
from collections.abc import Mapping, Set
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln.errors import ConfigError

_TAG = re.compile(r"(manylinux(?:_\d+_\d+|\d+)|musllinux_\d+_\d+|linux)_(\w+)")
_LOADER = re.compile(r"ld(-linux[\w-]*|64|-musl-\w+)?\.so\.\d")
_MUSL = re.compile(r"libc\.musl-\w+\.so\.1|libc\.so|ld-musl-\w+\.so\.1")


class Policy(NamedTuple):
    family: str  # manylinux, musllinux, or linux, which promises nothing
    libc: tuple[int, ...]  # the oldest version of it, or () for linux
    cpu: str
    libraries: Set[str]
    versions: Mapping[str, Set[str]]  # by prefix, as GLIBCXX gives 3.4.22. Others are not limited.
    forbidden: Mapping[str, Set[str]]  # symbols, by library

    def provides(self, library: str) -> bool:
        is_libc = self.family == "musllinux" and is_musl(library)
        return is_libc or library in self.libraries or bool(_LOADER.fullmatch(library))

    def allows(self, symbol_version: str) -> bool:
        prefix, _, number = symbol_version.partition("_")
        return prefix not in self.versions or number in self.versions[prefix]


def is_musl(library: str) -> bool:
    return bool(_MUSL.fullmatch(library))


def policy_of(platform_tag: str) -> Policy | None:
    """None for another system's tag. A glibc without a table takes the next older one."""
    if not (parts := _TAG.fullmatch(platform_tag)):
        return None
    name, cpu = parts.groups()
    family = re.sub(r"[\d_]", "", name)
    tables = _tables("musllinux" if family == "musllinux" else "manylinux")
    if family == "linux":
        return Policy(family, (), cpu, set(tables[-1]["lib_whitelist"]), {}, {})
    name = next((table["name"] for table in tables if name in table["aliases"]), name)
    libc = _numbers(name)
    table = next((t for t in reversed(tables) if _numbers(t["name"]) <= libc), tables[0])
    versions = {key: set(v) for key, v in table["symbol_versions"].get(cpu, {}).items()}
    if "GLIBC" in versions:
        versions["GLIBC"] |= {
            f"2.{n}" for n in range(_numbers(table["name"])[1], min(libc[-1], 999) + 1)
        }
    forbidden = {library: set(symbols) for library, symbols in table["blacklist"].items()}
    return Policy(family, libc, cpu, set(table["lib_whitelist"]), versions, forbidden)


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", name)))


@cache
def _tables(family: str) -> list[dict[str, Any]]:
    """Oldest first. Importing auditwheel would take longer than reading most wheels."""
    if not ((spec := find_spec("auditwheel")) and spec.origin):
        raise ConfigError("auditwheel was not found.", "Install it: pip install auditwheel")
    text = (Path(spec.origin).parent / "policy" / f"{family}-policy.json").read_bytes()
    tables = (table for table in json.loads(text) if table["name"] != "linux")
    return sorted(tables, key=lambda table: _numbers(table["name"]))
