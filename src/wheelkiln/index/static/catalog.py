"""What a static index lists. Its pages follow from this alone, so the wheels need not be there."""

import json
from pathlib import Path
from typing import NamedTuple

from wheelkiln.errors import ConfigError, Location
from wheelkiln.files import write_if_changed

FORMAT = 1
FILE = "catalog.json"


class Entry(NamedTuple):
    file: str
    project: str
    version: str
    sha256: str
    size: int
    requires_python: str = ""
    metadata_sha256: str = ""  # if NAME.metadata is served beside the file
    base_url: str = ""  # Without one, the file is in the project's directory.
    python: str = ""  # This and the rest are for the front page.
    platform: str = ""
    cuda: str = ""
    framework: str = ""
    gpus: str = ""

    @property
    def label(self) -> str:
        return self.version.partition("+")[2]


class Catalog(NamedTuple):
    entries: list[Entry]
    url: str = ""  # where the index is served


def read(directory: Path) -> Catalog:
    """Only a missing file is an empty index: one taken for empty would lose its wheels."""
    location = Location(str(directory / FILE))
    try:
        stored = json.loads((directory / FILE).read_bytes())
        if stored["format"] != FORMAT:
            message = f"has format {stored['format']}, and this wheelkiln knows only {FORMAT}."
            raise ConfigError(message, "Upgrade wheelkiln.", at=location)
        catalog = Catalog([Entry(**entry) for entry in stored["files"]], stored["url"])
        kinds = list(Entry.__annotations__.values())
        if any(list(map(type, entry)) != kinds for entry in catalog.entries):
            raise TypeError("a value is of the wrong type")
        return catalog
    except FileNotFoundError:
        return Catalog([])
    except (ValueError, LookupError, TypeError) as error:
        hint = (
            "Restore it from where the index is served, or index all wheels into a new directory."
        )
        raise ConfigError(f"is not an index's catalog: {error}.", hint, at=location) from None


def write(directory: Path, catalog: Catalog) -> None:
    """One file to a line, which suits version control."""
    lines = ",\n".join(json.dumps(entry._asdict()) for entry in sorted(catalog.entries))
    head = f'"format": {FORMAT}, "url": {json.dumps(catalog.url)}'
    write_if_changed(directory / FILE, f'{{{head}, "files": [\n{lines}\n]}}\n')
