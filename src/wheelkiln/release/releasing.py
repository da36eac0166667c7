"""A whole release. All is checked before the first upload, and each step can be repeated."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import parse_sdist_filename

from wheelkiln import console
from wheelkiln.audit import limits
from wheelkiln.config.project import Project
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.files import write_if_changed
from wheelkiln.index.publication import Publication
from wheelkiln.pipeline import check, record, verify
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.release import distributions as assembling
from wheelkiln.release import manifest
from wheelkiln.release.matrix import Slot
from wheelkiln.release.notes import release_notes
from wheelkiln.source import git
from wheelkiln.zenodo.upkeep import require_acceptable, warn_if_outdated

if TYPE_CHECKING:
    from wheelkiln.release.deposit import Depositor
    from wheelkiln.zenodo.deposit import Outcome


class Release(NamedTuple):
    version: str
    notes: str
    distributions: list[Path]
    companions: list[Path]  # SHA256SUMS and the manifest


def default_folder(root: Path, version: str) -> Path:
    return root / "dist" / f"release-{version}"


def build_part(slots: Sequence[Slot], folder: Path, *, for_pypi: bool | None) -> list[Path]:
    """One CI job's share. It needs no tag, so it also serves pull requests."""
    commit = _preflight(slots)
    sdists = assembling.sdists(slots, slots[0].cell.root)
    wheels = [assembling.build(slot, sdist.path, folder, commit) for slot, sdist in sdists]
    _examine(wheels, for_pypi)
    return [wheel.path for wheel in wheels]


def assemble(
    project: Project,
    slots: Sequence[Slot],
    folder: Path | None,
    prebuilt: Sequence[Path],
    *,
    for_pypi: bool | None,
    uploads_to: Publication | None,
) -> Release:
    commit = _preflight(slots)
    require_acceptable(project.root)
    warn_if_outdated(project)
    sdists = assembling.sdists(slots, project.root)
    version = _version(sdists[0][1].path)
    tag = git.require_tag(project.root, version)
    notes = release_notes(project.root, project.release.get("notes"), version)
    if uploads_to:
        uploads_to.find_index()  # A wrong URL should not cost a build.
    folder = folder or default_folder(project.root, version)
    if prebuilt:
        wheels = assembling.collect(slots, prebuilt, folder, commit, version)
    else:
        wheels = [assembling.build(slot, sdist.path, folder, commit) for slot, sdist in sdists]
    # Another backend's sdist is not that of a renamed variant.
    sources = [s for slot, s in sdists if s.cell and s.cell.identity == slot.cell.identity]
    sources = [s._replace(path=assembling.taken(s.path, folder)) for s in sources]
    files = list({artifact.path: artifact for artifact in (*wheels, *sources)}.values())
    _examine(files, for_pypi)
    facts = {"name": project.name, "version": version, "tag": tag, "commit": commit, "notes": notes}
    companions = manifest.write(folder, files, facts)
    if notes:
        write_if_changed(folder / "NOTES.md", f"{notes}\n")
    return Release(version, notes, [artifact.path for artifact in files], companions)


def upload(
    release: Release, index: Publication, zenodo: "Depositor | None", *, as_draft: bool
) -> "Outcome | None":
    """What can be undone comes first. Gives the state of the deposit."""
    index.compare(release.distributions)
    index.require_credentials()
    files = (*release.distributions, *release.companions)
    deposited = zenodo.prepare(files, release.version, release.notes) if zenodo else None
    index.upload()
    if zenodo and deposited and not as_draft:
        deposited = zenodo.publish(deposited)
    return deposited


def _preflight(slots: Sequence[Slot]) -> str:
    way_out = ("A release follows from its files alone: unset the variable.",)
    overrides = (p for slot in slots for p in slot.cell.settings.overrides_by_environment())
    if problems := dict.fromkeys(Problem(p.message, None, way_out) for p in overrides):
        raise ConfigError.of(problems)
    return git.clean_commit(slots[0].cell.root)


def _version(sdist: Path) -> str:
    return parse_sdist_filename(sdist.name)[1].public


def _examine(files: Sequence[Artifact], for_pypi: bool | None) -> None:
    wheels = [artifact for artifact in files if artifact.is_wheel]
    for wheel in wheels:
        limits.enforce(wheel.path, wheel.limit)
    check.require_passing(files, for_pypi=for_pypi)
    for wheel in wheels:
        if (record.read_record(wheel.path) or {}).get("verified"):
            console.note(f"{wheel.path.name} was verified by the job that built it.")
        elif verify.runs_here(wheel.path):
            verify.verify(wheel)
            record.amend(wheel.path, verified=True)
        else:
            console.warn(
                f"{wheel.path.name} is not verified, since it does not run on this machine."
            )
