"""This module keeps .zenodo.json in sync with the project, and checks it before a release."""

from pathlib import Path
from typing import NamedTuple

from wheelkiln import files
from wheelkiln.config import Project, load_project
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.zenodo import citation, committed, handmade, rules
from wheelkiln.zenodo.committed import FILE_NAME, Comparison
from wheelkiln.zenodo.findings import Finding
from wheelkiln.zenodo.metadata import Metadata, gather_metadata

_WRITE_HINT = "Run: wheelkiln zenodo write"


class SyncResult(NamedTuple):
    """What `zenodo write` found and did."""

    metadata: Metadata
    comparison: Comparison  # of the file as it was before
    was_written: bool
    error: WheelkilnError | None  # to raise once the result has been printed


class CheckResult(NamedTuple):
    """What `zenodo check` found."""

    path: Path  # of the file that was checked, as the user would name it
    findings: list[Finding]


def sync_file(root: Path, *, check_only: bool, force: bool) -> SyncResult:
    """Bring a project's .zenodo.json up to date with its metadata.

    `check_only` writes nothing, and `force` replaces hand-made content too. The result holds an
    error if the file is left out of date.
    """
    metadata = gather_metadata(load_project(root))
    old_content = committed.read(root)
    comparison = committed.compare(old_content, metadata.fields)
    new_text = committed.render(metadata.fields)

    may_write = not check_only and (force or _is_safe_to_replace(comparison))
    must_write = may_write and old_content != new_text.encode()
    if must_write:
        files.write_if_changed(root / FILE_NAME, new_text)

    error = None
    if not may_write and comparison.state != "current":
        error = _make_out_of_date_error(comparison, check_only=check_only)
    return SyncResult(metadata, comparison, must_write, error)


def _is_safe_to_replace(comparison: Comparison) -> bool:
    """Return whether .zenodo.json is missing, or is as wheelkiln wrote it."""
    if comparison.state == "current":
        # A current file without the marker is still its author's.
        return comparison.has_marker
    return comparison.state != "hand-made"


def _make_out_of_date_error(comparison: Comparison, *, check_only: bool) -> WheelkilnError:
    """Return the error that says how .zenodo.json differs from the project, and what to run."""
    location = Location(FILE_NAME)
    if comparison.state == "missing":
        return WheelkilnError("is missing or empty.", _WRITE_HINT, at=location)
    if comparison.state == "outdated":
        return WheelkilnError("is out of date.", *comparison.differences, _WRITE_HINT, at=location)
    verdict = "is out of date" if check_only else "was left as it is"
    return WheelkilnError(
        f"{verdict}: it was written or edited by hand, and differs from the project.",
        *comparison.differences,
        "Move what you want to keep into CITATION.cff or the zenodo block of wheelkiln.yaml,",
        "then run: wheelkiln zenodo write --force",
        at=location,
    )


def check_path(root: Path, given_path: Path | None) -> CheckResult:
    """Check a file against Zenodo's rules. Nothing else of the project is read.

    `given_path` is the file or its directory. Without one, the project's own file is checked.
    """
    if given_path is None:
        path = Path(FILE_NAME)
        if not (root / path).exists():
            hint = "Name a file, or make this one: wheelkiln zenodo write"
            raise ConfigError("does not exist.", hint, at=Location(FILE_NAME))
    elif (root / given_path).is_dir():
        path = given_path / FILE_NAME
    else:
        path = given_path
    content = files.read_input(root / path, str(path))
    return CheckResult(path, rules.check_file(content, str(path)))


def require_acceptable(project: Project) -> None:
    """Raise an error if the project has a .zenodo.json that Zenodo would refuse.

    Zenodo reads the file only after a release has been made, and then fails silently. A file
    that contradicts wheelkiln.yaml is refused too.
    """
    content = committed.read(project.root)
    if content is None:
        return
    findings = rules.check_file(content, FILE_NAME)
    errors = [finding.problem for finding in findings if finding.severity == "error"]
    if errors:
        raise WheelkilnError.of(errors)
    handmade.require_agreement(project, content)


def require_current_citation(root: Path, version: str) -> None:
    """Raise an error if Zenodo would read CITATION.cff, and get a wrong version or author.

    It reads that file after a GitHub release, unless there is a .zenodo.json.
    """
    if committed.read(root) is not None:
        return
    errors = citation.check_for_release(root, version)
    if errors:
        raise WheelkilnError.of(errors)


def require_up_to_date(project: Project) -> None:
    """Raise an error if a generated .zenodo.json lags behind the project.

    After a GitHub release, Zenodo would archive its old licence or authors under a DOI. A
    hand-made file may differ from the project.
    """
    content = committed.read(project.root)
    # A project with a hand-made file may have metadata that `gather_metadata` refuses.
    if not committed.is_unedited(content):
        return
    metadata = gather_metadata(project, for_deposit=True)
    comparison = committed.compare(content, metadata.fields)
    if comparison.state == "outdated":
        raise _make_out_of_date_error(comparison, check_only=True)
