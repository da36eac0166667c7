"""Applies an index's rules to files, and to a project's wheels its own rules too."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from wheelkiln import console
from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.audit.rules import project as rules
from wheelkiln.audit.rules import upload
from wheelkiln.audit.rules.findings import ERROR, ONLY_FOR_PYPI, WARNING, Finding
from wheelkiln.binary.elf import Linkage
from wheelkiln.config import settings
from wheelkiln.config.targets import Target
from wheelkiln.config.values import texts
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.gpu.nvidia import capabilities
from wheelkiln.index.destination import is_pypi
from wheelkiln.native import conditions
from wheelkiln.patterns import expand, matcher
from wheelkiln.pipeline import record as records
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.cell import Cell
from wheelkiln.wheel.archive import open_archive

Findings = list[tuple[Path, Finding]]


def check(
    artifacts: Sequence[Artifact], *, for_pypi: bool | None = None, baseline: Path | None = None
) -> Findings:
    """Unless told, the files are for PyPI, or for where their project's releases go."""
    if for_pypi is None:
        named = (s.cell.project.release.get("repository") if s.cell else None for s in artifacts)
        for_pypi = any(not name or is_pypi(name.text) for name in named)
    found = [(s.path, finding) for s in artifacts for finding in _findings(s, baseline)]
    found += upload.set_findings([artifact.path for artifact in artifacts])
    return [
        (path, f) for path, f in dict.fromkeys(found) if for_pypi or f.rule not in ONLY_FOR_PYPI
    ]


def show(findings: Findings, say: Callable[[str], None] = console.result) -> None:
    for path, finding in findings:
        line = f"{path}: {finding.severity}: {console.printable(finding.message)} [{finding.rule}]"
        say(line)
        console.annotate(finding.severity, line)


def require_passing(artifacts: Sequence[Artifact], *, for_pypi: bool | None) -> None:
    """As one step of a longer command, whose result is something else."""
    findings = check(artifacts, for_pypi=for_pypi)
    show(findings, console.note)
    require_no_errors(findings)


def require_no_errors(findings: Findings) -> None:
    if errors := sum(finding.severity == ERROR for _, finding in findings):
        raise WheelkilnError(f"The check found {errors} error{'s' * (errors > 1)}.")


def _findings(artifact: Artifact, baseline: Path | None) -> Iterator[Finding]:
    path, limit = artifact.path, artifact.limit
    general = list(upload.file_findings(path, limit.bytes))
    yield from general
    if not artifact.is_wheel or any(f.rule in ("archive", "crc", "zip-method") for f in general):
        return
    if limit.location and not limit.passes(size := path.stat().st_size):
        yield Finding("size-limit", f"It is {limit.verdict(size)}.")
    if artifact.cell:
        yield from _project_findings(artifact.cell, path)
    if baseline:
        unreadable: list[Finding] = []
        old, new = _linkages(baseline, unreadable), _linkages(path, unreadable)
        yield from (*unreadable, *rules.removed_export_findings(old, new))


def _project_findings(cell: Cell, path: Path) -> Iterator[Finding]:
    breakdown = break_down(path)
    names = breakdown.files.keys()
    # What `auto` decided where the wheel was built shows in the wheel.
    has_cuda = {"on": True, "off": False}.get(
        cell.settings[settings.CUDA_ENABLE], bool(breakdown.libraries)
    )
    targets = conditions.as_built(cell.project, cell.settings, has_cuda=has_cuda)
    yield from rules.contents_findings(names, cell.project.contents)
    yield from rules.module_findings(names, _modules(cell))
    yield from _binary_findings([t for t in targets if t.forbid_deps or t.exports], breakdown)
    sources = (
        name for t in targets for s in t.sources for name in (s.text, *expand(cell.root, s.text))
    )
    if has_cuda and (cell.is_foreign or any(name.endswith(".cu") for name in sources)):
        yield from _gpu_findings(cell, breakdown, is_narrowed=any(t.capabilities for t in targets))


def _modules(cell: Cell) -> Iterator[str]:
    """Every module of the packages, also those that git ignores, but none that `exclude` names."""
    is_excluded = matcher(texts(cell.project.exclude))
    try:
        packages = [Path(package) for package in cell.project.package_paths()]
    except ConfigError:
        if cell.is_foreign:  # Its layout is its backend's business.
            return
        raise
    for package in packages:
        for name in expand(cell.root / package, "**/*.py"):
            member = f"{package.name}/{name}"
            if not (is_excluded(member) or is_excluded(f"{package}/{name}")):
                yield member


def _binary_findings(targets: list[Target], breakdown: Breakdown) -> Iterator[Finding]:
    unreadable: list[Finding] = []
    linked = _linkages(breakdown.path, unreadable) if targets else {}
    yield from unreadable
    for target in (target for target in targets if target.is_linked):
        members = [name for name in linked if _is_binary_of(target, name)]
        if not members:
            yield Finding(
                "missing-file", f"It lacks {target.name}, which {target.location} declares."
            )
        for member in members:
            for forbidden in target.forbid_deps:
                yield from rules.forbidden_findings(member, forbidden, linked, breakdown)
            if target.exports:
                yield from rules.export_findings(member, target.exports, linked[member].exports)


def _is_binary_of(target: Target, member: str) -> bool:
    if target.is_extension:
        return member.partition(".")[0] == target.name.replace(".", "/")
    return member.rpartition("/")[2] == f"lib{target.name.rpartition('.')[2]}.so"


def _gpu_findings(cell: Cell, breakdown: Breakdown, *, is_narrowed: bool) -> Iterator[Finding]:
    words = cell.settings[settings.CUDA_CAPABILITIES]
    asker = str(
        cell.settings.location(settings.CUDA_CAPABILITIES) or "the default of cuda.capabilities"
    )
    record = records.read_record(breakdown.path)
    if record and record["selection"].endswith("+custom") and not cell.selection.sets:
        words, asker = record["settings"][settings.CUDA_CAPABILITIES.key], "its build's --set"
    codes = capabilities.parse(word for word in words if word not in capabilities.KEYWORDS)
    native = {code.number for code in codes if not code.is_ptx}
    wanted = [(code.number, code.number in native) for code in codes]
    # A target with capabilities of its own declares its gaps.
    yield from rules.gpu_findings(breakdown, wanted, asker, WARNING if is_narrowed else ERROR)


def _linkages(path: Path, unreadable: list[Finding]) -> dict[str, Linkage]:
    with open_archive(path) as archive:
        return rules.linkages(archive, unreadable)
