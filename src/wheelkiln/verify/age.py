"""Tells when a wheel is older than the project's sources."""

import re
from collections.abc import Iterator
from pathlib import Path

from wheelkiln.audit.rules.findings import WARNING, Finding, some
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.source.contents import present_files

_READ_BY_BUILDS = re.compile(
    r".*\.(c|cc|cpp|cxx|cu|hip|h|hh|hpp|hxx|cuh|inc|inl|pyx|pxd|cmake)"
    r"|(.*/)?(CMakeLists\.txt|meson\.build)"
    r"|pyproject\.toml|wheelkiln\.ya?ml|setup\.(py|cfg)|configs/.*\.ya?ml"
)


def age_findings(wheel: Path, cell: Cell) -> Iterator[Finding]:
    try:
        packages = tuple(f"{path}/" for path in backend_of(cell).package_paths())
    except ConfigError:  # That is for a build to report.
        packages = ()
    built = wheel.stat().st_mtime_ns
    newer = [
        name
        for name in present_files(cell.root)
        if (_READ_BY_BUILDS.fullmatch(name) or f"{name}/".startswith(packages))
        and (path := cell.root / name).is_file()
        and path.stat().st_mtime_ns > built
    ]
    if newer:
        message = f"It is older than {some(newer)}. Build it again: {cell.wheel_command}"
        yield Finding("age", message, WARNING)
