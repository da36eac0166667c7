"""Uploads files to an index: all are checked and compared first, and confirmed afterwards."""

import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wheelkiln import console
from wheelkiln.config import Project
from wheelkiln.errors import Problem, WheelkilnError, listing, needs_extra
from wheelkiln.index.destination import Destination, is_pypi

if TYPE_CHECKING:
    from wheelkiln.index.listing import Listing

SKIPPED, UPLOADED, PENDING = "already there", "uploaded", "to upload"


class Publication:
    def __init__(self, destination: Destination, project: Project) -> None:
        with needs_extra("publish"):
            from wheelkiln.index.uploader import Uploader
        configured = project.release["repository"].text if "repository" in project.release else ""
        self._destination, self._uploader = destination, Uploader(destination, configured)
        self.url, self.timeout = self._uploader.url, destination.timeout
        self.is_for_pypi = is_pypi(self.url)
        self.states: dict[Path, str] = {}

    @cached_property
    def _listing(self) -> "Listing":
        with needs_extra("publish"):
            from wheelkiln.index.listing import Listing
        return Listing(self._uploader, self._destination)

    def find_index(self) -> str:
        """The URL of its list of files."""
        return self._listing.url

    def compare(self, paths: Sequence[Path]) -> None:
        """Refuses other bytes under a taken name. It changes nothing on the index."""
        # Wheels go first: with only the sdist there, pip would start to compile.
        ordered = sorted({p.name: p for p in paths}.values(), key=lambda p: p.suffix != ".whl")
        self._packages = {path: self._uploader.prepare(path) for path in ordered}
        there = self._on_index()
        self.states = {path: SKIPPED if path in there else PENDING for path in ordered}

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

    def _on_index(self) -> set[Path]:
        projects = {package.safe_name for package in self._packages.values()}
        listed = {name: d for p in sorted(projects) for name, d in self._listing.files(p).items()}
        taken = [path for path in self._packages if path.name in listed]
        if other := [p for p in taken if not self._listing.has_digest(p, listed[p.name])]:
            way_out = ("A file's name can be used only once: release a new version.",)
            raise WheelkilnError.of(
                Problem(f"The index has other bytes under the name {path.name}.", None, way_out)
                for path in other
            )
        return set(taken)
