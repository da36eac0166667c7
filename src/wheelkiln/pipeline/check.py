"""Says what a cell expects of its wheel, and has `audit` check files against that."""

from collections.abc import Container, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from packaging.version import Version

from wheelkiln import console
from wheelkiln.audit.check import Findings, check_files, require_no_errors, show
from wheelkiln.audit.rules.checked import Checked, Expected
from wheelkiln.config import Target, settings, texts
from wheelkiln.config.selection import CUSTOM
from wheelkiln.config.settings import Setting
from wheelkiln.gpu.vendors import AMD, NVIDIA, GpuVendor
from wheelkiln.index.destination import is_pypi
from wheelkiln.patterns import expand, matcher
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.backends.other import OtherBackend
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.planner import conditions, processor


def check(
    artifacts: Sequence[Artifact], *, for_pypi: bool | None = None, baseline: Path | None = None
) -> Findings:
    """Unless told, the files are for PyPI, or for where their project's releases go."""
    releases = [a.cell.project.release if a.cell else {} for a in artifacts]
    if for_pypi is None:
        # A static index takes whatever PyPI would refuse.
        named = (r.get("repository") for r in releases if "static_index" not in r)
        for_pypi = any(not name or is_pypi(name.text) for name in named)
    files = [
        Checked(a.path, a.limit, baseline, partial(_expected, a.cell, a.path) if a.cell else None)
        for a in artifacts
    ]
    quota = max((r["project_limit"] for r in releases if "project_limit" in r), default=None)
    return check_files(files, for_pypi=for_pypi, quota=quota)


def require_passing(artifacts: Sequence[Artifact], *, for_pypi: bool | None) -> None:
    """As one step of a longer command, whose result is something else."""
    findings = check(artifacts, for_pypi=for_pypi)
    show(findings, console.note)
    require_no_errors(findings)


def _expected(cell: Cell, wheel: Path, vendors: Container[GpuVendor]) -> Expected:
    switch = {"on": True, "off": False}
    has_cuda = switch.get(cell.settings[settings.CUDA_ENABLE], NVIDIA in vendors)
    has_rocm = switch.get(cell.settings[settings.ROCM_ENABLE], AMD in vendors)
    targets = conditions.as_built(cell.project, cell.settings, has_cuda=has_cuda, has_rocm=has_rocm)
    expected = Expected(cell.project.contents, list(_modules(cell)), targets)
    record = BuildRecord.read(wheel)
    torch = record.build_requires.get("torch") if record else None
    expected = expected._replace(
        provided_libs=cell.settings[settings.PROVIDED_LIBS],
        is_own=True,
        link_flags=_link_flags(cell, targets, record),
        backend_cpu_flags=_backend_cpu_flags(cell, record),
        torch_version=Version(torch) if torch else None,
    )
    suffix = ".hip" if has_rocm else ".cu"
    if not ((has_cuda or has_rocm) and backend_of(cell).has_sources(targets, suffix)):
        return expected
    setting = settings.ROCM_TARGETS if has_rocm else settings.CUDA_CAPABILITIES
    if record and record.selection.endswith(f"+{CUSTOM}") and not cell.selection.sets:
        asked = record.settings.get(setting.key, ())
        return expected._replace(capabilities=asked, asker="its build's --set")
    asker = str(cell.settings.location(setting) or f"the default of {setting.key}")
    return expected._replace(capabilities=cell.settings[setting], asker=asker)


def _flags(cell: Cell, record: BuildRecord | None, setting: Setting[Any]) -> Sequence[str]:
    """The record knows what the build's command line and shell added."""
    stated = texts(cell.settings[setting])
    return record.settings.get(setting.key, stated) if record else stated


def _link_flags(cell: Cell, targets: Sequence[Target], record: BuildRecord | None) -> list[str]:
    own = (flag.text for target in targets for flag in target.linkopts)
    rpath = cell.settings.variables.get("LD_RUN_PATH") or ""
    return [*_flags(cell, record, settings.LINKOPTS), *own, *filter(None, [rpath])]


def _backend_cpu_flags(cell: Cell, record: BuildRecord | None) -> Sequence[str]:
    if not isinstance(backend_of(cell), OtherBackend):
        return ()
    lists = (settings.COPTS, settings.CONLYOPTS, settings.CXXOPTS)
    return processor.cpu_flags(flag for each in lists for flag in _flags(cell, record, each))


def _modules(cell: Cell) -> Iterator[str]:
    """Every module of the packages, also those that git ignores, but none that `exclude` names."""
    is_excluded = matcher(texts(cell.project.exclude))
    for package in backend_of(cell).package_paths():
        place = cell.project.package_places()[package]
        for name in expand(cell.root / package, "**/*.py"):
            member = f"{place}/{name}"
            if not (is_excluded(member) or is_excluded(f"{package}/{name}")):
                yield member
