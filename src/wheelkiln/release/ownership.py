"""Checks that files to be published have this project's name and its present version."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from wheelkiln.audit.check import Findings
from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.config import Project, Selection
from wheelkiln.config.variables import holds_flags
from wheelkiln.errors import ConfigError, listing
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.cell import Cell, resolve_cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.source.version import dynamic_version
from wheelkiln.wheel.names import name_and_version

OTHER_PROJECT = Rule("other-project")
OTHER_VERSION = Rule("other-version")
EXPERIMENT = Rule("experiment")


def check_names(project: Project, artifacts: Sequence[Artifact], nightly: str) -> Findings:
    """Report each file whose name or version no variant of the project would give it now.

    `nightly` is the version of a nightly, if this is one. Outside a project there is nothing to
    compare with, and so nothing to report.
    """
    if not project.name:
        return []
    selections = [Selection(), *map(Selection, project.variants)]
    cells = [resolve_cell(project, selection) for selection in selections]
    version = Version(nightly) if nightly else _find_present_version(cells[0])

    findings: Findings = []
    for artifact in artifacts:
        findings += [(artifact.path, found) for found in _check_name(artifact, cells, version)]
    if not version:
        own_files = [artifact.path for artifact in artifacts if artifact.cell]
        findings += _require_one_version(own_files)
    return findings


def _find_present_version(cell: Cell) -> Version | None:
    """Return the project's version, or None if only a build can tell it."""
    stated = cell.project.static_version
    try:
        return Version(str(stated or dynamic_version(cell.project, cell.env)))
    except InvalidVersion:  # Another backend works it out.
        return None
    except ConfigError:  # `version: git` needs a package that only the build's environment has.
        return None


def _check_name(
    artifact: Artifact, cells: Sequence[Cell], present: Version | None
) -> Iterator[Finding]:
    """Report a file of another project, of another version, or from an experiment."""
    parsed = name_and_version(artifact.path.name)
    if not parsed:  # An index's rules report that.
        return
    name, version = parsed
    namesakes = [cell for cell in cells if cell.distribution_name == name]
    if not namesakes:
        own_names = listing(sorted({cell.distribution_name for cell in cells}))
        yield Finding(OTHER_PROJECT, f"It belongs to {name}, and this project builds {own_names}.")
    elif present and Version(version.public) != Version(present.public):
        message = f"It is of version {version.public}, and the project is at {present.public}."
        yield Finding(OTHER_VERSION, message)
    else:
        sign = _find_sign_of_experiment(artifact, version, namesakes, present)
        if sign:
            message = f"It is an experiment: {sign}. To release such a build, make it a variant."
            yield Finding(EXPERIMENT, message)


def _find_sign_of_experiment(
    artifact: Artifact, version: Version, cells: Sequence[Cell], present: Version | None
) -> str | None:
    """Return what shows that a file is from none of the cells as they are, or None."""
    if artifact.is_wheel and artifact.cell:
        # Without a record, the cell has been guessed from a directory such as dist/cpu+dbg.
        record = BuildRecord.read(artifact.path)
        selection = record.selection if record else artifact.cell.selection.name
        if all(cell.selection.name != selection for cell in cells):
            return f"it was built as {selection}"
        variables = _list_flag_variables(record, artifact.path) if record else []
        if variables:
            return f"it was built with flags from the shell's {listing(variables)}"
    # Another backend may add a label of its own to a version that only it knows.
    is_label_known = not present or any(
        cell.identity.labelled(present) == version for cell in cells
    )
    if not artifact.cell or not is_label_known:
        return f"no variant has the version {version}"
    return None


def _list_flag_variables(record: BuildRecord, wheel: Path) -> list[str]:
    """Return the variables, such as CFLAGS, with which a shell added flags to a wheel's build."""
    # A release has refused them before it built, and nothing is compiled for a pure wheel.
    if record.commit or wheel.name.endswith("-any.whl"):
        return []
    return [name for name in record.environment if holds_flags(name)]


def _require_one_version(paths: Sequence[Path]) -> Findings:
    """Report every file, if they are not all of one version."""
    versions = set()
    for path in paths:
        parsed = name_and_version(path.name)
        if parsed:
            _name, version = parsed
            versions.add(Version(version.public))
    if len(versions) < 2:
        return []
    message = f"The files are of the versions {listing(sorted(versions))}. Name those of one."
    return [(path, Finding(OTHER_VERSION, message)) for path in paths]
