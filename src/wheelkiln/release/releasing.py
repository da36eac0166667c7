"""A whole release. All is checked before the first upload, and each step can be repeated."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import parse_sdist_filename

from wheelkiln import console
from wheelkiln.audit import limits
from wheelkiln.config import Project
from wheelkiln.errors import ConfigError
from wheelkiln.files import write_if_changed
from wheelkiln.index.destination import Destination
from wheelkiln.index.publication import Publication
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.check import require_passing
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.pipeline.verify import verify
from wheelkiln.platforms import Platform
from wheelkiln.release import distributions, manifest, matrix, shell
from wheelkiln.release.notes import release_notes
from wheelkiln.source import git
from wheelkiln.wheel.names import WheelName
from wheelkiln.zenodo.upkeep import require_acceptable, warn_if_outdated

if TYPE_CHECKING:
    from wheelkiln.zenodo.deposit import Outcome
    from wheelkiln.zenodo.depositor import Depositor


class Request(NamedTuple):
    folder: Path | None
    prebuilt: Sequence[Path]
    destination: Destination | None
    uploads: bool
    zenodo_url: str | None
    as_draft: bool


class Release(NamedTuple):
    version: str
    notes: str
    distributions: list[Path]
    companions: list[Path]  # SHA256SUMS and the manifest
    index_url: str = ""  # once it is uploaded
    deposit: "Outcome | None" = None


def release(project: Project, request: Request) -> Release:
    cells = matrix.cells_of(project)
    index = Publication(request.destination, project) if request.destination else None
    if not (index and request.uploads):
        return assemble(cells, request, index)
    zenodo = _depositor(project, request, index.timeout)
    assembled = assemble(cells, request, index)
    deposit = _upload(assembled, index, zenodo, as_draft=request.as_draft)
    return assembled._replace(index_url=index.url, deposit=deposit)


def build_part(
    project: Project, request: Request, variant: str | None, python: str | None
) -> list[Path]:
    """One CI job's share. It needs no tag, so it also serves pull requests."""
    cells = matrix.narrowed(matrix.cells_of(project), variant, python)
    index = Publication(request.destination, project) if request.destination else None
    commit, folder = _preflight(cells), request.folder or project.root / "dist" / "wheels"
    pairs = zip(cells, distributions.sdists(cells), strict=True)
    wheels = [distributions.build(cell, sdist.path, folder, commit) for cell, sdist in pairs]
    _examine(wheels, index)
    return [wheel.path for wheel in wheels]


def assemble(cells: Sequence[Cell], request: Request, index: Publication | None) -> Release:
    project, commit = cells[0].project, _preflight(cells, builds_wheels=not request.prebuilt)
    require_acceptable(project.root)
    warn_if_outdated(project)
    pairs = list(zip(cells, distributions.sdists(cells), strict=True))
    version = parse_sdist_filename(pairs[0][1].path.name)[1].public
    tag = git.require_tag(project.root, version)
    notes = release_notes(project.root, project.release.get("notes"), version)
    if index and request.uploads:
        index.find_index()  # A wrong URL should not cost a build.
    folder = request.folder or default_folder(project.root, version)
    if request.prebuilt:
        wheels = distributions.collect(cells, request.prebuilt, folder, commit, version)
    else:
        wheels = [distributions.build(cell, sdist.path, folder, commit) for cell, sdist in pairs]
    # Another backend's sdist is not that of a renamed variant.
    sources = [s for cell, s in pairs if s.cell and s.cell.identity == cell.identity]
    sources = [s._replace(path=distributions.taken(s.path, folder)) for s in sources]
    files = list({artifact.path: artifact for artifact in (*wheels, *sources)}.values())
    _examine(files, index)
    facts = {"name": project.name, "version": version, "tag": tag, "commit": commit, "notes": notes}
    companions = manifest.write(folder, files, facts)
    if notes:
        write_if_changed(folder / "NOTES.md", f"{notes}\n")
    return Release(version, notes, [artifact.path for artifact in files], companions)


def publish(files: Sequence[Artifact], index: Publication, *, dry_run: bool) -> None:
    """Files that were built before, with no release around them."""
    require_passing(files, for_pypi=index.is_for_pypi)
    index.compare([artifact.path for artifact in files])
    if not dry_run:
        index.upload()


def default_folder(root: Path, version: str) -> Path:
    return root / "dist" / f"release-{version}"


def _upload(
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


def _depositor(project: Project, request: Request, timeout: float) -> "Depositor | None":
    from wheelkiln.zenodo.depositor import Depositor

    if "zenodo_record" in project.release:
        return Depositor(project, request.zenodo_url, "", timeout)
    if request.zenodo_url or request.as_draft:
        hint = "Put zenodo_record: new, or the record's number, under release in wheelkiln.yaml."
        raise ConfigError("This release has no Zenodo record.", hint)
    return None


def _preflight(cells: Sequence[Cell], *, builds_wheels: bool = True) -> str:
    shell.account_for(cells, builds_wheels=builds_wheels)
    return git.clean_commit(cells[0].root)


def _examine(files: Sequence[Artifact], index: Publication | None) -> None:
    wheels = [artifact for artifact in files if artifact.is_wheel]
    for wheel in wheels:
        limits.enforce(wheel.path, wheel.limit)
    require_passing(files, for_pypi=index.is_for_pypi if index else None)
    for wheel in wheels:
        name, record = wheel.path.name, BuildRecord.read(wheel.path)
        if record and record.verified:
            console.note(f"{name} was verified by the job that built it.")
        elif not WheelName.parse(name).runs_on(Platform.of()):
            console.warn(f"{name} is not verified, since it does not run on this machine.")
        else:
            verify(wheel)
            if record:
                record._replace(verified=True).write(wheel.path)
