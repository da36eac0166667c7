"""A release's share of the static index."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from wheelkiln.config.sections import StaticIndex
from wheelkiln.errors import ConfigError
from wheelkiln.release.indexing import add_to_index, directory_url


class StaticShare(NamedTuple):
    paths: Sequence[Path]
    directory: Path
    base_url: str
    with_metadata: bool
    url: str

    @classmethod
    def of(cls, index: StaticIndex, paths: Sequence[Path], tag: str, version: str) -> Self:
        url = index.base_url.format(tag=quote(tag, safe=""), version=quote(version, safe=""))
        return cls(paths, index.directory, url, index.metadata, index.url)

    @property
    def served(self) -> list[Path]:
        """What must be put at the base URL. Without one, the directory holds everything."""
        wheels = [path for path in self.paths if self.with_metadata and path.suffix == ".whl"]
        metadata = [wheel.with_name(f"{wheel.name}.metadata") for wheel in wheels]
        return [*self.paths, *metadata] if self.base_url else []

    def add(self, *, dry_run: bool) -> None:
        if self.paths:
            add_to_index(
                self.paths,
                self.directory,
                self.base_url,
                url=self.url,
                with_metadata=self.with_metadata,
                dry_run=dry_run,
            )


def require_usable(index: StaticIndex) -> None:
    for url in (index.base_url.format(tag="tag", version="version"), index.url):
        directory_url(url, index.location)
    directory = index.directory
    nearest = next(path for path in (directory, *directory.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        message = f"The static index cannot be written: {nearest} is no writable directory."
        raise ConfigError(
            message, "Name another as release.static_index.folder, or --static-index."
        )
