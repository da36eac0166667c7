"""A project's dynamic version."""

import re
from pathlib import Path

from wheelkiln.config.project import Project
from wheelkiln.config.sections import VersionSource
from wheelkiln.config.shapes import Located
from wheelkiln.errors import ConfigError
from wheelkiln.toolchain.buildenv import BuildEnv

_ASSIGNMENT = r"""^(?:__version__|VERSION|version)\s*(?::\s*str\s*)?=\s*["']([^"']+)["']"""


def dynamic_version(project: Project, env: BuildEnv) -> str | None:
    if not (source := project.version):
        return None
    if source.file:
        return _from_file(project.root, source.file, source.pattern)
    env.package_folder("setuptools_scm", source.location)
    return _from_git(project.root, source)


def _from_file(root: Path, file: Located, pattern: Located | None) -> str:
    try:
        text = (root / file.text).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ConfigError(f"{file.text}: {error.strerror}.", file.location) from None
    if not (match := re.search(pattern.text if pattern else _ASSIGNMENT, text, re.MULTILINE)):
        raise ConfigError(
            f"no version was found in {file.text}.",
            (pattern or file).location,
            "Give a pattern whose groups are the version, as in: pattern: 'VERSION \"(.+)\"'",
        )
    return ".".join(filter(None, match.groups())) or match[0]


def _from_git(root: Path, source: VersionSource) -> str:
    from setuptools_scm import get_version

    try:
        return str(
            get_version(root=str(root), fallback_root=str(root), search_parent_directories=True)
        )
    except LookupError:
        raise ConfigError(
            f"the version comes from git, but {root} is in no git repository.",
            source.location,
            "Build from a clone or an sdist, or set SETUPTOOLS_SCM_PRETEND_VERSION.",
        ) from None
