"""`check`: an index's rules for any file, and then the rules for a wheel that can be read."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from wheelkiln import console, sizes
from wheelkiln.audit.rules import linkage, loading, project, requirements, system, tags, upload
from wheelkiln.audit.rules.checked import Checked
from wheelkiln.audit.rules.findings import ERROR, ONLY_FOR_PYPI, Finding
from wheelkiln.errors import WheelkilnError

Findings = list[tuple[Path, Finding]]

WHEEL_RULES: Sequence[Callable[[Checked], Iterator[Finding]]] = (
    project.size_findings,
    project.contents_findings,
    project.module_findings,
    linkage.target_findings,
    loading.loading_findings,
    project.gpu_findings,
    linkage.baseline_findings,
    tags.damage_findings,
    tags.platform_findings,
    tags.python_findings,
    tags.stable_abi_findings,
    system.policy_findings,
    system.stack_findings,
    system.rpath_findings,
    system.processor_findings,
    requirements.contradiction_findings,
    requirements.snapshot_findings,
)


def check_files(files: Sequence[Checked], *, for_pypi: bool, quota: int | None = None) -> Findings:
    found = [(file.path, finding) for file in files for finding in _findings(file)]
    found += upload.set_findings([file.path for file in files], quota or sizes.PYPI_PROJECT_LIMIT)
    return [(p, f) for p, f in dict.fromkeys(found) if for_pypi or f.rule not in ONLY_FOR_PYPI]


def _findings(file: Checked) -> list[Finding]:
    found = list(upload.file_findings(file.path, file.limit.bytes))
    is_damaged = any(finding.rule in ("archive", "crc", "zip-method") for finding in found)
    if file.path.suffix == ".whl" and not is_damaged:
        found += (finding for rule in WHEEL_RULES for finding in rule(file))
    return found


def show(findings: Findings, say: Callable[[str], None] = console.result) -> None:
    for path, finding in findings:
        line = f"{path}: {finding.severity}: {console.printable(finding.message)} [{finding.rule}]"
        say(line)
        console.annotate(finding.severity, line)


def require_no_errors(findings: Findings) -> None:
    if errors := sum(finding.severity == ERROR for _, finding in findings):
        raise WheelkilnError(f"The check found {errors} error{'s' * (errors > 1)}.")
