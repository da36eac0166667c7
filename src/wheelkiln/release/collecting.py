"""Gathers a release's files in its directory, when other CI jobs have built the wheels."""

from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from wheelkiln.audit.check import Findings
from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.errors import Problem, WheelkilnError
from wheelkiln.files import copy, files_below, sha256_of
from wheelkiln.index import attestations
from wheelkiln.pipeline.artifacts import WHEELS, Artifact, is_from
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.release import manifest
from wheelkiln.release.gate import Gate, report
from wheelkiln.release.manifest import ReleaseFacts, released_files
from wheelkiln.wheel.authorship import may_replace, record_path
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.parts import without_parts

UNKNOWN_COMMIT = Rule("unknown-commit")


def collect_wheels(
    cells: Sequence[Cell], sources: Sequence[Path], directory: Path, facts: ReleaseFacts, gate: Gate
) -> list[Artifact]:
    """Copy each cell's wheel from the files and directories in `sources` into `directory`.

    Raise WheelkilnError unless each cell has exactly one wheel there, and each wheel has a cell
    and is from the release's commit.
    """
    wheels = without_parts(released_files(sources, WHEELS, commit=facts.commit))
    problems = []
    for wheel in wheels:
        fault = _find_fault(wheel, cells, facts)
        if fault:
            problems.append(Problem(f"{wheel} {fault}"))

    found = []
    for cell in cells:
        candidates = [wheel for wheel in wheels if _could_be_built_by(cell, wheel)]
        if not candidates:
            problems.append(Problem(f"There is no wheel of {cell}."))
        elif len(candidates) > 1:
            message = f"There are {len(candidates)} wheels of {cell}."
            problems.append(Problem(message, hints=tuple(map(str, candidates))))
        else:
            found.append(Artifact(candidates[0], cell))
    problems += _find_clashing_parts(found)
    if problems:
        raise WheelkilnError.of(problems)
    report(gate.allowances.remove_overruled(_check_commits_are_known(wheels)))
    for artifact in found:
        for part in artifact.parts:
            _copy_with_companions(part, directory)
    return [wheel._replace(path=_copy_with_companions(wheel.path, directory)) for wheel in found]


def collect_sdist(sdist: Artifact, directory: Path, sources: Sequence[Path]) -> Artifact:
    """Copy an sdist into `directory`, with any attestation of it that is found below `sources`.

    The sdist was built anew to the same bytes, so an attestation that another job made still holds.
    """
    for source in filter(Path.is_dir, sources):
        for file in files_below(source):
            if file.match(attestations.pattern(sdist.path)):
                copy(file, directory / file.name)
    return sdist._replace(path=_copy_with_companions(sdist.path, directory))


def is_wheel_of(cell: Cell, version: str, wheel: Path) -> bool:
    """Return whether a wheel is the cell's for that version.

    Its name is enough to tell, so the wheel need not be on this machine.
    """
    return _could_be_built_by(cell, wheel) and _has_version(wheel, version)


def _has_version(wheel: Path, version: str) -> bool:
    """Return whether the wheel's name has that version, apart from any local version."""
    return Version(WheelName.parse(wheel.name).version.public) == Version(version)


def _could_be_built_by(cell: Cell, wheel: Path) -> bool:
    """Return whether a wheel has the cell's name, label, Python and platform, in any version.

    If the wheel has a build record, that must name the cell's selection too.
    """
    if not is_from(cell, wheel):
        return False
    name = WheelName.parse(wheel.name)
    if name.version.local and not cell.identity.local_version:  # It is an experiment, like +dbg.
        return False

    abis = ["none", cell.python.abi_tag]
    if not cell.forgoes_abi3:
        abis.append("abi3")  # Another backend may choose it by itself.
    if not any(tag.abi in abis and cell.platform.runs(tag.platform) for tag in name.tags):
        return False
    record = BuildRecord.read(wheel)
    return not record or record.selection == cell.selection.name


def _find_fault(wheel: Path, cells: Sequence[Cell], facts: ReleaseFacts) -> str | None:
    """Return why a wheel is not part of this release, as words to follow its path, or None."""
    if not any(_could_be_built_by(cell, wheel) for cell in cells):
        return "is no wheel of this release: another project, variant or Python, or an experiment."
    if not _has_version(wheel, facts.version):
        return f"is not of version {facts.version}."
    record = BuildRecord.read(wheel)
    if record and record.commit and record.commit != facts.commit:
        return f"was built from the commit {record.commit[:12]}, and this is {facts.commit[:12]}."
    return None


def _find_clashing_parts(wheels: Sequence[Artifact]) -> list[Problem]:
    """Return a problem for each part that two jobs have made with one name and other bytes."""
    problems = []
    first_parts: dict[str, Path] = {}
    for part in dict.fromkeys(part for wheel in wheels for part in wheel.parts):
        first = first_parts.setdefault(part.name, part)
        if first != part and sha256_of(first) != sha256_of(part):
            hint = "Build all Pythons of a variant in one job, which then keeps such parts apart."
            problems.append(Problem(f"{part} differs from {first}.", hints=(hint,)))
    return problems


def _check_commits_are_known(wheels: Sequence[Path]) -> Findings:
    """Report each wheel whose build record is missing or names no commit.

    Only a release fills that in, after it has made sure that the tree was clean.
    """
    findings = []
    for wheel in wheels:
        record = BuildRecord.read(wheel)
        if not record or not record.commit:
            message = (
                "Nothing says which commit it is from. Build it with `release --build-only`,"
                f" and keep the hidden file {record_path(wheel).name} beside it."
            )
            findings.append((wheel, Finding(UNKNOWN_COMMIT, message)))
    return findings


def _copy_with_companions(file: Path, directory: Path) -> Path:
    """Copy a file with its build record and attestations into `directory`, and return the copy."""
    companions = [record_path(file), *attestations.beside(file)]
    target = directory / file.name
    copy(file, target, may_replace=may_replace(target) or manifest.lists(target))
    for path in companions:
        if path.exists():
            copy(path, directory / path.name)
    return target
