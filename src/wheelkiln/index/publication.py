"""Uploads files to an index: all are checked and compared first, and confirmed afterwards."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelkiln import console, sizes
from wheelkiln.config import Project
from wheelkiln.config.sections import NO_REPOSITORY
from wheelkiln.errors import ConfigError, Problem, WheelkilnError, listing, needs_extra
from wheelkiln.index import admission
from wheelkiln.index.admission import Addition, Holdings
from wheelkiln.index.destination import Destination, is_pypi

if TYPE_CHECKING:
    from wheelkiln.index.listing import Listing

SKIPPED, UPLOADED, PENDING = "already there", "uploaded", "to upload"


def configured_repository(project: Project) -> str:
    return str(project.release["repository"].text) if "repository" in project.release else ""


class Publication:
    def __init__(self, destination: Destination, project: Project) -> None:
        configured = configured_repository(project)
        if destination.chosen(configured) == NO_REPOSITORY:
            hint = "Name one with --repository or --repository-url."
            raise ConfigError("This project has no repository to upload to.", hint)
        with needs_extra("publish"):
            from wheelkiln.index.uploader import Uploader
        self._destination, self._uploader = destination, Uploader(destination, configured)
        self.url, self.timeout = self._uploader.url, destination.timeout
        self.is_for_pypi = is_pypi(self.url)
        usual_quota = sizes.PYPI_PROJECT_LIMIT if self.is_for_pypi else None
        self._quota: int | None = project.release.get("project_limit", usual_quota)
        self.states: dict[Path, str] = {}

    @cached_property
    def _listing(self) -> "Listing":
        with needs_extra("publish"):
            from wheelkiln.index.listing import Listing
        return Listing(self._uploader, self._destination)

    @property
    def is_urgent(self) -> bool:
        """Whether the upload must not wait for other work, because its token would expire."""
        return PENDING in self.states.values() and self._uploader.has_one_exchange

    def holdings(self, projects: Iterable[str]) -> Holdings:
        return {project: self._listing.files(project) for project in sorted(set(projects))}

    def foresee(self, built: Sequence[Path], unbuilt: Sequence[Addition], held: Holdings) -> None:
        """Refuses what would stop the upload, as far as that is known before the wheels are."""
        if self._admit(built, unbuilt, held):
            self._uploader.foresee_credentials()

    def compare(self, paths: Sequence[Path]) -> None:
        """Refuses what the index would. It changes nothing there."""
        self._admit(paths, (), {})

    def _admit(self, paths: Sequence[Path], unbuilt: Sequence[Addition], held: Holdings) -> bool:
        """Gives whether there is anything to upload."""
        # Wheels go first: with only the sdist there, pip would start to compile.
        ordered = sorted({p.name: p for p in paths}.values(), key=lambda p: p.suffix != ".whl")
        self._packages = {path: self._uploader.prepare(path) for path in ordered}
        held = {**held, **self.holdings(self._projects() - held.keys())}
        there = self._among(held)
        self.states = {path: SKIPPED if path in there else PENDING for path in ordered}
        additions = [*unbuilt, *(self._addition(path) for path in ordered if path not in there)]
        problems = list(admission.over_quota(additions, held, self._quota)) if self._quota else []
        if self.is_for_pypi:
            problems += admission.closed_releases(additions, held)
        if self._uploader.is_trusted:
            problems += admission.several_new_names(additions, held)
        if problems:
            raise WheelkilnError.of(problems)
        return bool(additions)

    def _addition(self, path: Path) -> Addition:
        package = self._packages[path]
        name = canonicalize_name(package.safe_name)
        return Addition(name, Version(package.version), path.stat().st_size)

    def require_credentials(self) -> None:
        if PENDING in self.states.values():
            self._uploader.credentials()

    def upload(self) -> None:
        for path in [path for path, state in self.states.items() if state == PENDING]:
            try:
                self._uploader.upload(self._packages[path])
            except WheelkilnError as error:
                # The answer may have been lost, or another job was quicker.
                if error.exit_code != 1 or path not in self._on_index():
                    raise
            self.states[path] = UPLOADED
        self._confirm()

    def _confirm(self) -> None:
        """An index behind a cache takes a while to show new files."""
        deadline, pause = time.monotonic() + self.timeout, 0.5
        while lacking := [path.name for path in self._packages.keys() - self._on_index()]:
            if time.monotonic() + pause > deadline:
                message = f"{self._listing.url} does not list {listing(sorted(lacking))}."
                raise WheelkilnError(message, "Check --index-url, and run the command again.")
            console.note(f"Waiting for the index to list {len(lacking)} more")
            time.sleep(pause)
            pause = min(pause * 2, 15)

    def _projects(self) -> set[str]:
        return {canonicalize_name(package.safe_name) for package in self._packages.values()}

    def _on_index(self) -> set[Path]:
        return self._among(self.holdings(self._projects()))

    def _among(self, held: Holdings) -> set[Path]:
        """Refuses other bytes under a taken name."""
        listed = {name: f.digests for files in held.values() for name, f in (files or {}).items()}
        taken = [path for path in self._packages if path.name in listed]
        if other := [p for p in taken if not self._listing.has_digest(p, listed[p.name])]:
            way_out = ("A file's name can be used only once: release a new version.",)
            raise WheelkilnError.of(
                Problem(f"The index has other bytes under the name {path.name}.", None, way_out)
                for path in other
            )
        return set(taken)
