"""Turns pyproject.toml's [project] table into one distribution's name, version and METADATA."""

from pathlib import Path
from typing import Any

from wheelkiln.patterns import relative
from wheelkiln.source import coremetadata, entrypoints, project_table
from wheelkiln.wheel.metadata import Distribution, Identity
from wheelkiln.wheel.names import stem_of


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
    standard = project_table.read_project(root, pyproject, identity, version)
    licenses = coremetadata.license_files(root, standard)
    readme = [standard.readme.file] if standard.readme and standard.readme.file else []
    return Distribution(
        name=standard.name,
        version=str(standard.version),
        stem=stem_of(standard.name, standard.version),
        requirements=tuple(map(str, standard.dependencies)),
        metadata=coremetadata.render(standard, licenses, open_requirements=open_requirements),
        entry_points=entrypoints.render(standard),
        license_files=licenses,
        inputs=(*(relative(root, path) for path in readme), *licenses),
    )
