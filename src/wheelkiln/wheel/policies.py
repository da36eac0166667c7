"""What a Linux platform tag lets a wheel take from the system, by auditwheel's tables."""

import json
import re
from collections.abc import Mapping, Set
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln.errors import ConfigError

# manylinux_2_28, manylinux2014, musllinux_1_2 or linux, and then the architecture.
_LINUX_TAG = re.compile(
    r"(?P<name>manylinux(?:_\d+_\d+|\d+)|musllinux_\d+_\d+|linux)_(?P<architecture>\w+)"
)
# The dynamic loader, such as ld-linux-x86-64.so.2, ld64.so.2 or ld-musl-aarch64.so.1.
_LOADER = re.compile(r"ld(-linux[\w-]*|64|-musl-\w+)?\.so\.\d")
_MUSL = re.compile(r"libc\.musl-\w+\.so\.1|libc\.so|ld-musl-\w+\.so\.1")
# A tag may state any number, and each minor version up to it gets an entry in a set.
_HIGHEST_GLIBC_MINOR = 999

# One policy, as auditwheel's JSON file has it.
_Table = dict[str, Any]


class Policy(NamedTuple):
    """The libraries and symbols that every system has which takes a given platform tag."""

    family: str  # manylinux, musllinux, or linux, which promises nothing
    libc: tuple[int, ...]  # the oldest version of it, or () for linux
    cpu: str
    libraries: Set[str]
    versions: Mapping[str, Set[str]]  # by prefix, as GLIBCXX gives 3.4.22. Others are not limited.
    forbidden: Mapping[str, Set[str]]  # symbols, by library

    def provides(self, library: str) -> bool:
        """Return whether every such system has this library, so that no wheel need bundle it."""
        if self.family == "musllinux" and is_musl(library):
            return True
        return library in self.libraries or bool(_LOADER.fullmatch(library))

    def allows(self, symbol_version: str) -> bool:
        """Return whether a wheel may need this version of a symbol, such as GLIBC_2.28."""
        prefix, _, number = symbol_version.partition("_")
        return prefix not in self.versions or number in self.versions[prefix]


def is_musl(library: str) -> bool:
    """Return whether a library's name is one of those that musl's libc goes by."""
    return bool(_MUSL.fullmatch(library))


def policy_of(platform_tag: str) -> Policy | None:
    """Return the policy of a tag such as manylinux_2_28_x86_64, or None if it is not for Linux."""
    match = _LINUX_TAG.fullmatch(platform_tag)
    if not match:
        return None
    name = match["name"]
    architecture = match["architecture"]
    if name == "linux":
        newest = _load_tables("manylinux")[-1]
        libraries = set(newest["lib_whitelist"])
        return Policy("linux", (), architecture, libraries, versions={}, forbidden={})

    family = "musllinux" if name.startswith("musllinux") else "manylinux"
    tables = _load_tables(family)
    libc = _libc_version(_resolve_alias(name, tables))
    table = _newest_table_up_to(libc, tables)
    return Policy(
        family=family,
        libc=libc,
        cpu=architecture,
        libraries=set(table["lib_whitelist"]),
        versions=_allowed_symbol_versions(table, architecture, libc),
        forbidden={library: set(symbols) for library, symbols in table["blacklist"].items()},
    )


def _resolve_alias(name: str, tables: list[_Table]) -> str:
    """Return the current name for an old one, such as manylinux_2_17 for manylinux2014."""
    for table in tables:
        if name in table["aliases"]:
            return str(table["name"])
    return name


def _newest_table_up_to(libc: tuple[int, ...], tables: list[_Table]) -> _Table:
    """Return the table for that version of libc, or else the next older one, or else the oldest."""
    for table in reversed(tables):
        if _libc_version(table["name"]) <= libc:
            return table
    return tables[0]


def _allowed_symbol_versions(
    table: _Table, architecture: str, libc: tuple[int, ...]
) -> dict[str, set[str]]:
    """Return the symbol versions that a table allows on an architecture, by their prefixes.

    If the tag's `libc` is newer than the table's, glibc's own versions up to it are allowed too.
    """
    listed = table["symbol_versions"].get(architecture, {})
    versions = {prefix: set(numbers) for prefix, numbers in listed.items()}
    if "GLIBC" in versions:
        _, table_minor = _libc_version(table["name"])
        tag_minor = min(libc[-1], _HIGHEST_GLIBC_MINOR)
        for minor in range(table_minor, tag_minor + 1):
            versions["GLIBC"].add(f"2.{minor}")
    return versions


def _libc_version(policy_name: str) -> tuple[int, ...]:
    """Return the numbers in a policy's name, such as (2, 28) for manylinux_2_28."""
    return tuple(map(int, re.findall(r"\d+", policy_name)))


@cache
def _load_tables(family: str) -> list[_Table]:
    """Return auditwheel's policies for manylinux or for musllinux, the oldest first.

    They are read from its JSON file: importing auditwheel takes longer than reading most wheels.
    """
    spec = find_spec("auditwheel")
    if not spec or not spec.origin:
        raise ConfigError("auditwheel was not found.", "Install it: pip install auditwheel")
    path = Path(spec.origin).parent / "policy" / f"{family}-policy.json"
    tables = [table for table in json.loads(path.read_bytes()) if table["name"] != "linux"]
    return sorted(tables, key=lambda table: _libc_version(table["name"]))
