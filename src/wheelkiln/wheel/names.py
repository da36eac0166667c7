"""The file names of wheels and sdists."""

import re
from typing import NamedTuple, Self

from packaging.utils import BuildTag, canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from wheelkiln.errors import ConfigError
from wheelkiln.platforms import Platform
from wheelkiln.wheel.tags import Tags, compressed, in_written_order


class WheelName(NamedTuple):
    """The parts of a wheel's file name. As text, it is that name."""

    project: str
    version: Version
    tags: Tags
    build: BuildTag = ()  # a number and the text after it, if the name has a build tag

    @classmethod
    def parse(cls, file_name: str) -> Self:
        """Read a wheel's file name. Raise ConfigError if it is not a valid one."""
        try:
            project, version, build, tags = parse_wheel_filename(file_name)
        except ValueError as error:
            raise ConfigError(f"{error}.", "Give the wheel its name back.") from None
        return cls(project, version, in_written_order(tags, file_name), build)

    @property
    def stem(self) -> str:
        """The normalised NAME-VERSION that the file name starts with."""
        return stem_of(self.project, self.version)

    @property
    def platforms(self) -> list[str]:
        """The platform parts of its tags, each once, such as manylinux_2_28_x86_64 or any."""
        return list(dict.fromkeys(tag.platform for tag in self.tags))

    def runs_on(self, platform: Platform) -> bool:
        """Return whether one of the wheel's tags is for that platform."""
        return any(platform.runs(platform_tag) for platform_tag in self.platforms)

    def __str__(self) -> str:
        parts = [self.stem]
        if self.build:
            number, text = self.build
            parts.append(f"{number}{text}")
        if self.tags:
            parts.append(compressed(self.tags))
        return "-".join(parts) + ".whl"


def stem_of(project: str, version: object) -> str:
    """Return the normalised NAME-VERSION that the names of files and of .dist-info start with."""
    name = canonicalize_name(project).replace("-", "_")
    return f"{name}-{version}"


def name_and_version(file_name: str) -> tuple[str, Version] | None:
    """Return the project and version in the name of a wheel or sdist, or None if invalid."""
    try:
        if file_name.endswith(".whl"):
            project, version, _build, _tags = parse_wheel_filename(file_name)
            return project, version
        return parse_sdist_filename(file_name)
    except ValueError:
        return None


def renaming_hint(file_name: str) -> str:
    """Return advice for a wheel whose name marks it as a copy, or "" for any other name.

    A browser or a file manager adds such a mark, as in "demo-1.0-py3-none-any (1).whl".
    """
    match = re.fullmatch(r"(?P<original>[\w.!+-]+?)[ (].*\.whl", file_name)
    if not match:
        return ""
    return f"pip refuses this name. Rename the file to {match['original']}.whl."


def info_directory(file_name: str) -> str:
    """Return the .dist-info directory in which PyPI looks for the metadata of a wheel so named.

    The file name need be neither valid nor normalised.
    """
    project_and_version = file_name.split("-")[:2]
    return "-".join(project_and_version) + ".dist-info"
