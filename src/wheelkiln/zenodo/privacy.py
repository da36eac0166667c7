"""This module keeps a project that calls itself private off Zenodo."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.metadata import parse_email

from wheelkiln.config import Project
from wheelkiln.config.pyproject import location_of
from wheelkiln.errors import ConfigError, Location
from wheelkiln.wheel.names import name_and_version
from wheelkiln.wheel.pkginfo import read_pkg_info
from wheelkiln.wheel.wheelfile import open_wheel


def require_public_project(project: Project) -> None:
    """Raise ConfigError if pyproject.toml has a classifier such as "Private :: Do Not Upload"."""
    classifiers = project.pyproject.get("project", {}).get("classifiers")
    if isinstance(classifiers, list):
        location = location_of(project.root, "project", "classifiers")
        _refuse_private_classifiers(map(str, classifiers), location)


def require_public_files(files: Sequence[Path]) -> None:
    """Raise ConfigError if a wheel or an sdist has such a classifier, whichever backend made it."""
    for path in files:
        if not name_and_version(path.name):
            continue
        if path.suffix == ".whl":
            with open_wheel(path) as wheel:
                content = wheel.metadata_bytes
        elif path.name.endswith(".tar.gz"):
            content = read_pkg_info(path)
        else:
            continue
        metadata, _unparsed = parse_email(content)
        _refuse_private_classifiers(metadata.get("classifiers", ()), Location(str(path)))


def _refuse_private_classifiers(classifiers: Iterable[str], location: Location) -> None:
    """Raise ConfigError for a classifier whose first part is "Private"."""
    for classifier in classifiers:
        first_part, _, _ = classifier.partition("::")
        if first_part.strip().lower() == "private":
            raise ConfigError(
                f"the classifier {classifier!r} forbids a deposit, since a DOI is public for good.",
                "Remove the classifier, or leave Zenodo out: wheelkiln release --no-zenodo",
                at=location,
            )
