"""Works out what a cell expects of its wheel, and has `audit` check files against that."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from wheelkiln import console, sizes
from wheelkiln.audit.breakdown import break_down_wheel
from wheelkiln.audit.check import Findings, check_wheel_contents, require_no_errors, show
from wheelkiln.audit.rules import upload
from wheelkiln.audit.rules.checked import CheckedWheel, Expected, GpuRequest
from wheelkiln.audit.rules.findings import Finding
from wheelkiln.config import Target, settings, texts
from wheelkiln.config.selection import CUSTOM
from wheelkiln.config.settings import Setting
from wheelkiln.gpu.coverage import group_by_vendor
from wheelkiln.gpu.vendors import GpuVendor
from wheelkiln.index.destination import is_pypi
from wheelkiln.patterns import expand, matcher
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.planner.configuration import Configuration, configure
from wheelkiln.planner.gnu import userflags
from wheelkiln.planner.stacks import STACKS


def check(
    artifacts: Sequence[Artifact], *, for_pypi: bool | None = None, baseline: Path | None = None
) -> Findings:
    """Apply every rule to these wheels and sdists, and return each finding once.

    `for_pypi` says whether the rules that only PyPI has count. If it is None, that depends on where
    the project's releases go. `baseline` is an earlier wheel whose exports must all still be there.
    """
    if for_pypi is None:
        for_pypi = any(_is_bound_for_pypi(artifact) for artifact in artifacts)

    findings: Findings = []
    for artifact in artifacts:
        for finding in _check_artifact(artifact, baseline):
            findings.append((artifact.path, finding))
    paths = [artifact.path for artifact in artifacts]
    findings += upload.check_together(paths, _find_project_quota(artifacts))

    distinct = list(dict.fromkeys(findings))
    if for_pypi:
        return distinct
    return [(path, finding) for path, finding in distinct if not finding.is_only_for_pypi]


def require_passing(artifacts: Sequence[Artifact], *, for_pypi: bool | None) -> None:
    """Check the files as one step of a longer command, and raise WheelkilnError on any error.

    The findings are shown as notes, since that command's result is something else.
    """
    findings = check(artifacts, for_pypi=for_pypi)
    show(findings, console.note)
    require_no_errors(findings)


def _is_bound_for_pypi(artifact: Artifact) -> bool:
    """Return whether a file has to meet PyPI's rules, as any does unless its project says no."""
    if not artifact.cell:
        return True
    release = artifact.cell.project.release
    if "static_index" in release:  # A static index takes whatever PyPI would refuse.
        return False
    repository = release.get("repository")
    return not repository or is_pypi(repository.text)


def _find_project_quota(artifacts: Sequence[Artifact]) -> int:
    """Return the most bytes that a project may have on the index: project_limit, or PyPI's."""
    quota = 0
    for artifact in artifacts:
        if artifact.cell:
            quota = max(quota, artifact.cell.project.release.get("project_limit", 0))
    return quota or sizes.PYPI_PROJECT_LIMIT


def _check_artifact(artifact: Artifact, baseline: Path | None) -> list[Finding]:
    """Apply an index's rules to one file, and to a sound wheel the rules for its contents too."""
    limit = artifact.limit
    with upload.open_upload(artifact.path, limit.bytes) as opened:
        if not opened.sound_wheel:
            return opened.findings
        breakdown = break_down_wheel(opened.sound_wheel, with_dynamic=True)
        if artifact.cell:
            vendors_in_wheel = group_by_vendor(breakdown.libraries).keys()
            expected = _work_out_expectation(artifact.cell, artifact.path, vendors_in_wheel)
        else:
            expected = Expected()
        wheel = CheckedWheel(opened.sound_wheel, breakdown, expected, limit, baseline)
        return opened.findings + check_wheel_contents(wheel)


def _work_out_expectation(
    cell: Cell, wheel: Path, vendors_in_wheel: Collection[GpuVendor]
) -> Expected:
    """Return what the cell expects of its wheel, which has GPU code for `vendors_in_wheel`."""
    # Where a switch is `auto`, the GPU code in the wheel shows what the build found.
    available = [stack for stack in STACKS if stack.vendor in vendors_in_wheel]
    configuration = configure(cell.project, cell.settings, available)
    targets = configuration.targets
    record = BuildRecord.read(wheel)
    torch_version = record.build_requires.get("torch") if record else None
    return Expected(
        is_own=True,
        contents=cell.project.contents,
        modules=_list_modules(cell),
        targets=targets,
        gpus=_find_gpu_request(cell, configuration, record),
        provided_libs=cell.settings[settings.PROVIDED_LIBS],
        link_flags=_list_link_flags(cell, targets, record),
        backend_cpu_flags=_list_backend_cpu_flags(cell, record),
        torch_version=Version(torch_version) if torch_version else None,
    )


def _list_backend_cpu_flags(cell: Cell, record: BuildRecord | None) -> Sequence[str]:
    """Return the flags such as -march=native that another backend was given.

    For wheelkiln's own backend there are none, since its binaries note their flags themselves.
    """
    if backend_of(cell.project).is_own:
        return ()
    flags: list[str] = []
    for setting in (settings.COPTS, settings.CONLYOPTS, settings.CXXOPTS):
        flags += _list_flags_used(cell, record, setting)
    return userflags.cpu_flags_among(flags)


def _list_modules(cell: Cell) -> list[str]:
    """Return the member that each Python module in the project's packages should become.

    Modules that git ignores count too, but not those that `exclude` names.
    """
    is_excluded = matcher(texts(cell.project.exclude))
    members = []
    for package in backend_of(cell.project).package_paths():
        directory_in_wheel = cell.project.package_places()[package]
        for module in expand(cell.root / package, "**/*.py"):
            member = f"{directory_in_wheel}/{module}"
            if not is_excluded(member, f"{package}/{module}"):
                members.append(member)
    return members


def _find_gpu_request(
    cell: Cell, configuration: Configuration, record: BuildRecord | None
) -> GpuRequest | None:
    """Return the GPUs that the wheel was to be built for, or None if it is to have no GPU code."""
    stack = configuration.gpu_stack
    if not stack or not backend_of(cell.project).may_have_gpu_code(configuration.targets, stack):
        return None
    setting = stack.gpus
    # If the build had --set and this command has not, only the record knows what was asked for.
    if record and record.selection.endswith(f"+{CUSTOM}") and not cell.selection.sets:
        return GpuRequest(record.settings.get(setting.key, ()), origin="its build's --set")
    origin = cell.settings.location(setting) or f"the default of {setting.key}"
    return GpuRequest(cell.settings[setting], str(origin))


def _list_link_flags(
    cell: Cell, targets: Sequence[Target], record: BuildRecord | None
) -> list[str]:
    """Return the flags that any binary was linked with, and the rpath in $LD_RUN_PATH."""
    flags = list(_list_flags_used(cell, record, settings.LINKOPTS))
    for target in targets:
        flags += texts(target.linkopts)
    rpath = cell.settings.variables.get("LD_RUN_PATH")
    if rpath:
        flags.append(rpath)
    return flags


def _list_flags_used(
    cell: Cell, record: BuildRecord | None, setting: Setting[Any]
) -> Sequence[str]:
    """Return the flags that the build had for a setting such as copts.

    The build's record comes first, since it knows what the command line and the shell added.
    """
    if record and setting.key in record.settings:
        return list(record.settings[setting.key])
    return texts(cell.settings[setting])
