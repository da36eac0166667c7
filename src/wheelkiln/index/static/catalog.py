"""The catalog stores what a static index lists.

The index's pages follow from it alone, so the wheels need not be there.
"""

import json
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import ConfigError, Location
from wheelkiln.files import write_if_changed

FILE_NAME = "catalog.json"
_FORMAT = 1


class Entry(NamedTuple):
    """One wheel or sdist in the index.

    The fields' names, order and types are the stored format of catalog.json. A text that does not
    apply is empty.
    """

    file: str  # its name, without a directory
    project: str  # the normalised name
    version: str
    sha256: str
    size: int
    requires_python: str = ""
    metadata_sha256: str = ""  # set if FILE.metadata is served beside the file
    base_url: str = ""  # Without one, the file is in the project's directory.
    # The remaining fields are the columns of the front page.
    python: str = ""
    platform: str = ""
    cuda: str = ""
    framework: str = ""
    gpus: str = ""

    @property
    def label(self) -> str:
        """The local version, such as cu130 in 1.0+cu130, or an empty string."""
        _, _, local_version = self.version.partition("+")
        return local_version


class Catalog(NamedTuple):
    """The content of catalog.json."""

    entries: list[Entry]
    url: str = ""  # where the index is served, if that is known


def read(directory: Path) -> Catalog:
    """Return the catalog of the index in a directory. Raise ConfigError if it is damaged.

    Only a missing file is an empty index: one that was taken for empty would lose its wheels.
    """
    path = directory / FILE_NAME
    location = Location(str(path))
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != _FORMAT:
            message = f"has format {stored['format']}, and this wheelkiln knows only {_FORMAT}."
            raise ConfigError(message, "Upgrade wheelkiln.", at=location)
        entries = [Entry(**fields) for fields in stored["files"]]
        url = stored["url"]
        _require_declared_types(entries)
    except FileNotFoundError:
        return Catalog([])
    except (ValueError, LookupError, TypeError) as error:
        hint = (
            "Restore it from where the index is served, or index all wheels into a new directory."
        )
        raise ConfigError(f"is not an index's catalog: {error}.", hint, at=location) from None
    return Catalog(entries, url)


def _require_declared_types(entries: list[Entry]) -> None:
    """Raise TypeError unless each field of each entry has exactly the type that Entry declares."""
    declared_types = list(Entry.__annotations__.values())
    for entry in entries:
        actual_types = list(map(type, entry))
        if actual_types != declared_types:
            raise TypeError("a value is of the wrong type")


def write(directory: Path, catalog: Catalog) -> None:
    """Write catalog.json, sorted and with one file to a line, which suits version control."""
    entry_lines = [json.dumps(entry._asdict()) for entry in sorted(catalog.entries)]
    lines = [
        f'{{"format": {_FORMAT}, "url": {json.dumps(catalog.url)}, "files": [',
        ",\n".join(entry_lines),
        "]}",
    ]
    write_if_changed(directory / FILE_NAME, "\n".join(lines) + "\n")
