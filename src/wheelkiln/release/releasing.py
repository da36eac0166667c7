"""A whole release. All is checked before the first upload, and each step can be repeated."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name, parse_sdist_filename
from packaging.version import Version

from wheelkiln import console
from wheelkiln.audit import limits
from wheelkiln.config import Project
from wheelkiln.config.sections import NO_REPOSITORY
from wheelkiln.errors import ConfigError
from wheelkiln.files import write_if_changed
from wheelkiln.index.destination import Destination, is_pypi
from wheelkiln.index.publication import Publication, configured_repository
from wheelkiln.index.quota import Addition
from wheelkiln.pipeline import matrix
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.check import require_passing
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.release import distributions, manifest, shell
from wheelkiln.release.leftovers import leftovers
from wheelkiln.release.notes import release_notes
from wheelkiln.release.routes import REPOSITORY, STATIC_INDEX, Router, Routes, bound_for
from wheelkiln.release.static import StaticShare, require_usable
from wheelkiln.source import git
from wheelkiln.verify import verify
from wheelkiln.verify.emulation import DoesNotRun
from wheelkiln.zenodo.sync import require_acceptable, warn_if_outdated

if TYPE_CHECKING:
    from wheelkiln.zenodo.deposit import Outcome
    from wheelkiln.zenodo.depositor import Depositor


class Request(NamedTuple):
    directory: Path | None
    prebuilt: Sequence[Path]
    destination: Destination
    uploads: bool
    zenodo_url: str | None
    as_draft: bool
    with_zenodo: bool
    static_directory: Path | None


class Release(NamedTuple):
    version: str
    notes: str
    routes: Routes
    companions: list[Path]  # SHA256SUMS and the manifest
    static: StaticShare | None
    index_url: str = ""  # once files are uploaded to it
    deposit: "Outcome | None" = None

    @property
    def files(self) -> list[Path]:
        return [*self.routes, *self.companions]


def release(project: Project, request: Request) -> Release:
    cells = matrix.cells_of(project)
    router, index = _places(project, request)
    if router.static:
        require_usable(router.static)
    if not request.uploads:
        return assemble(cells, request, router, None)
    zenodo = _depositor(project, request) if request.with_zenodo else None
    assembled = assemble(cells, request, router, index)
    deposit = _upload(assembled, index, zenodo, as_draft=request.as_draft)
    return assembled._replace(
        index_url=index.url if index and index.states else "", deposit=deposit
    )


def build_part(
    project: Project, request: Request, variant: str | None, python: str | None
) -> list[Path]:
    """One CI job's share. It needs no tag, so it also serves pull requests."""
    cells = matrix.narrowed(matrix.cells_of(project), variant, python)
    router, _ = _places(project, request)
    commit, left = _preflight(cells, request, router)
    router.cells_for_repository(cells, builds=True)
    directory = request.directory or project.root / "dist" / "wheels"
    pairs = list(zip(cells, distributions.sdists(cells, left), strict=True))
    return list(_examine(distributions.build(pairs, directory, commit), router))


def assemble(
    cells: Sequence[Cell], request: Request, router: Router, index: Publication | None
) -> Release:
    """`index` is asked, before the build, about all that it can already tell."""
    project, (commit, left) = cells[0].project, _preflight(cells, request, router)
    if request.with_zenodo:
        require_acceptable(project.root)
        warn_if_outdated(project)
    pairs = list(zip(cells, distributions.sdists(cells, left), strict=True))
    version = parse_sdist_filename(pairs[0][1].path.name)[1].public
    tag = git.require_tag(project.root, version)
    notes = release_notes(project.root, project.release.get("notes"), version)
    # Another backend's sdist is not that of a renamed variant.
    sdists = {s.path: s for cell, s in pairs if s.cell and s.cell.identity == cell.identity}
    bound = router.cells_for_repository(cells, builds=not request.prebuilt)
    sdist_routes = router.route(list(sdists.values()), quietly=True)
    if index:
        _foresee(index, router, bound, bound_for(REPOSITORY, sdist_routes), version)
    directory = request.directory or default_directory(project.root, version)
    if request.prebuilt:
        files = distributions.collect(cells, request.prebuilt, directory, commit, version)
    else:
        files = distributions.build(pairs, directory, commit)
    files += (distributions.taken_sdist(s, directory, request.prebuilt) for s in sdists.values())
    routes, static = _examine(files, router), None
    if router.static:
        static = StaticShare.of(router.static, bound_for(STATIC_INDEX, routes), tag, version)
        static.add(dry_run=True)
    facts = {"name": project.name, "version": version, "tag": tag, "commit": commit, "notes": notes}
    companions = manifest.write(directory, files, facts, routes if static else {})
    if notes:
        write_if_changed(directory / manifest.NOTES, f"{notes}\n")
    return Release(version, notes, routes, companions, static)


def publish(files: Sequence[Artifact], index: Publication, *, dry_run: bool) -> None:
    """Files that were built before, with no release around them."""
    require_passing(files, for_pypi=index.is_for_pypi)
    index.compare([artifact.path for artifact in files])
    if not dry_run:
        index.upload()


def default_directory(root: Path, version: str) -> Path:
    return root / "dist" / f"release-{version}"


def _places(project: Project, request: Request) -> tuple[Router, Publication | None]:
    if static := project.release.get("static_index"):
        static = static._replace(
            directory=request.static_directory or project.root / static.directory
        )
    repository = request.destination.chosen(configured_repository(project))
    if repository == NO_REPOSITORY:
        if not static:
            raise ConfigError(
                "the wheels have no destination: there is no repository, and no static index.",
                "Add `static_index: {}` under release, or name a repository.",
                at=project.release["repository"].location
                if "repository" in project.release
                else None,
            )
        return Router(False, False, static), None
    if not (request.uploads or request.destination.repository):
        for_pypi = is_pypi(repository)
        # A section of .pypirc may stand for PyPI, but a run that uploads nothing need not have it.
        if static:
            with suppress(ConfigError):
                for_pypi = Publication(request.destination, project).is_for_pypi
        return Router(True, for_pypi, static), None
    index = Publication(request.destination, project)
    return Router(True, index.is_for_pypi, static), index


def _foresee(
    index: Publication, router: Router, cells: Sequence[Cell], sdists: list[Path], version: str
) -> None:
    names = [canonicalize_name(cell.project.name + cell.identity.name_suffix) for cell in cells]
    held = index.fetch_listed_files(names)

    def is_there(cell: Cell, name: str) -> bool:
        wheels = (Path(file) for file in held[name] or () if file.endswith(".whl"))
        return any(distributions.is_of(wheel, cell, version) for wheel in wheels)

    lacking = [name for cell, name in zip(cells, names, strict=True) if not is_there(cell, name)]
    # With a static index, only the built wheel shows whether it is for the repository.
    certain = [] if router.static else lacking
    index.preflight(sdists, [Addition(name, Version(version)) for name in certain], held)


def _upload(
    release: Release, index: Publication | None, zenodo: "Depositor | None", *, as_draft: bool
) -> "Outcome | None":
    """What can be undone comes first, if the index's token allows. Gives the deposit's state."""
    if index:
        index.compare(bound_for(REPOSITORY, release.routes))
        index.require_credentials()
    if index and zenodo and index.is_urgent:
        console.note("The index comes before Zenodo, since this job's token cannot be renewed.")
        index.upload()
        index = None
    deposited = zenodo.prepare(release.files, release.version, release.notes) if zenodo else None
    if index:
        index.upload()
    if release.static:
        release.static.add(dry_run=False)
    if zenodo and deposited and not as_draft:
        deposited = zenodo.publish(deposited)
    return deposited


def _depositor(project: Project, request: Request) -> "Depositor | None":
    if "zenodo_record" in project.release:
        from wheelkiln.zenodo.depositor import Depositor

        return Depositor(project, request.zenodo_url, "", request.destination.timeout)
    if request.zenodo_url or request.as_draft:
        hint = "Put zenodo_record: new, or the record's number, under release in wheelkiln.yaml."
        raise ConfigError("This release has no Zenodo record.", hint)
    return None


def _preflight(cells: Sequence[Cell], request: Request, router: Router) -> tuple[str, set[str]]:
    """Gives the commit, and the files of releases that lie in the tree."""
    shell.account_for(cells, builds_wheels=not request.prebuilt)
    root, directories = cells[0].root, [*request.prebuilt, *filter(None, [request.directory])]
    left = leftovers(root, directories, router.static.directory if router.static else None)
    return git.clean_commit(root, left), left


def _examine(files: Sequence[Artifact], router: Router) -> Routes:
    wheels = [artifact for artifact in files if artifact.is_wheel]
    for wheel in wheels:
        limits.enforce(wheel.path, wheel.limit)
    routes = router.route(files)
    for wheel in wheels:
        name, record = wheel.path.name, BuildRecord.read(wheel.path)
        if record and record.verified:
            console.note(f"{name} was verified by the job that built it.")
        elif _is_verified_here(wheel) and record:
            record._replace(verified=True).write(wheel.path)
    return routes


def _is_verified_here(wheel: Artifact) -> bool:
    """A wheel that fails raises."""
    try:
        verify(wheel)
    except DoesNotRun as error:
        console.warn(f"{wheel.path.name} is not verified, since it does not run on this machine.")
        console.note(str(error))
        return False
    return True
