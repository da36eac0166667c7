"""Turns pyproject.toml's [project] table into one distribution's name, version and METADATA."""

from pathlib import Path
from typing import Any, NamedTuple


class Identity(NamedTuple):
    """What a variant adds to the project's name, version and requirements."""

    name_suffix: str = ""
    local_version: str = ""
    dependencies: tuple[str, ...] = ()


class Distribution(NamedTuple):
    """Strings only, so that it can be cached as JSON. Paths are relative to the project."""

    name: str
    version: str
    stem: str  # the normalised "name-version" that file names start with
    requirements: tuple[str, ...]  # without those of the extras
    metadata: str
    entry_points: str
    license_files: tuple[str, ...]
    inputs: tuple[str, ...]  # the readme and licence files


def describe(
    root: Path,
    pyproject: dict[str, Any],
    identity: Identity,
    *,
    version: str | None = None,
    open_requirements: bool = False,
) -> Distribution:
    """The distribution that `identity` makes of the project.

    `version` supplies a dynamic version, and `identity.dependencies` dynamic dependencies.
    `open_requirements` is for an sdist whose wheels will gain requirements.
    """
    from wheelkiln.source import coremetadata, entrypoints, project_table

    standard = project_table.read_project(root, pyproject, identity, version)
    licenses = coremetadata.license_files(root, standard)
    readme = [standard.readme.file] if standard.readme and standard.readme.file else []
    return Distribution(
        name=standard.name,
        version=str(standard.version),
        stem=f"{standard.canonical_name.replace('-', '_')}-{standard.version}",
        requirements=tuple(map(str, standard.dependencies)),
        metadata=coremetadata.render(standard, licenses, open_requirements=open_requirements),
        entry_points=entrypoints.render(standard),
        license_files=licenses,
        inputs=(*(coremetadata.relative(root, path) for path in readme), *licenses),
    )
