"""Adds a release's files to the project's static index."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from wheelkiln.config.sections import StaticIndex
from wheelkiln.errors import ConfigError
from wheelkiln.index.static.directory import extend
from wheelkiln.release.indexing import directory_url, read_candidates


class StaticUpload(NamedTuple):
    """The files of one release that go to the static index, and where that index is."""

    paths: Sequence[Path]
    directory: Path
    base_url: str  # where the files are served, if the directory is not to hold them
    with_metadata: bool  # whether each wheel's .metadata file is served there too
    url: str  # where the index itself is served

    @classmethod
    def of(cls, index: StaticIndex, paths: Sequence[Path], tag: str, version: str) -> Self:
        """Return the upload of these files, with the release's tag and version in the base URL."""
        base_url = index.base_url.format(tag=quote(tag, safe=""), version=quote(version, safe=""))
        return cls(paths, index.directory, base_url, index.metadata, index.url)

    @property
    def files_to_serve(self) -> list[Path]:
        """The files that the user must put at the base URL. Without that URL, there are none."""
        if not self.base_url:
            return []
        files = list(self.paths)
        if self.with_metadata:
            wheels = [path for path in self.paths if path.suffix == ".whl"]
            files += [wheel.with_name(f"{wheel.name}.metadata") for wheel in wheels]
        return files

    def add(self, *, dry_run: bool) -> None:
        """Add the files to the index. A dry run only raises the errors that doing so would."""
        if not self.paths:
            return
        base_url = directory_url(self.base_url)
        candidates = read_candidates(self.paths, base_url, with_metadata=self.with_metadata)
        extend(self.directory, candidates, directory_url(self.url), dry_run=dry_run)


def require_usable(index: StaticIndex) -> None:
    """Raise ConfigError if a static index has an unusable URL, or its directory is not writable."""
    directory_url(index.base_url.format(tag="tag", version="version"), index.location)
    directory_url(index.url, index.location)

    # The directory may not exist yet, and is then made below the nearest one that does.
    nearest = next(path for path in (index.directory, *index.directory.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        message = f"The static index cannot be written: {nearest} is no writable directory."
        hint = "Name another as release.static_index.folder, or --static-index."
        raise ConfigError(message, hint)
