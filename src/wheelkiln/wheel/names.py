"""The file names of wheels and sdists."""

import re
from typing import NamedTuple, Self

from packaging.utils import BuildTag, canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from wheelkiln.errors import ConfigError
from wheelkiln.platforms import Platform
from wheelkiln.wheel.tags import Tags, as_written, compressed


class WheelName(NamedTuple):
    project: str
    version: Version
    tags: Tags
    build: BuildTag = ()

    @classmethod
    def parse(cls, file_name: str) -> Self:
        try:
            project, version, build, tags = parse_wheel_filename(file_name)
        except ValueError as error:
            raise ConfigError(f"{error}.", "Give the wheel its name back.") from None
        return cls(project, version, as_written(tags, file_name), build)

    @property
    def stem(self) -> str:
        return stem_of(self.project, self.version)

    @property
    def platforms(self) -> list[str]:
        return list(dict.fromkeys(tag.platform for tag in self.tags))

    def runs_on(self, platform: Platform) -> bool:
        return any(map(platform.runs, self.platforms))

    def __str__(self) -> str:
        parts = (self.stem, "".join(map(str, self.build)), compressed(self.tags))
        return f"{'-'.join(filter(None, parts))}.whl"


def stem_of(project: str, version: object) -> str:
    """The normalised NAME-VERSION that the names of files and of .dist-info start with."""
    return f"{canonicalize_name(project).replace('-', '_')}-{version}"


def name_and_version(file_name: str) -> tuple[str, Version] | None:
    try:
        parse = parse_wheel_filename if file_name.endswith(".whl") else parse_sdist_filename
        return parse(file_name)[:2]
    except ValueError:
        return None


def renaming_hint(file_name: str) -> str:
    """For a wheel whose name has what a browser or a file manager adds to a copy, such as (1)."""
    found = re.fullmatch(r"([\w.!+-]+?)[ (].*\.whl", file_name)
    return f"pip refuses this name. Rename the file to {found[1]}.whl." if found else ""


def info_directory(file_name: str) -> str:
    """Where PyPI looks for a wheel's metadata, whether or not the name is valid or normalised."""
    return f"{'-'.join(file_name.split('-')[:2])}.dist-info"
