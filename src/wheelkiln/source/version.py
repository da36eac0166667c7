"""A project's dynamic version."""

import re
from pathlib import Path

from wheelkiln.config import Project
from wheelkiln.config.sections import VersionSource
from wheelkiln.errors import ConfigError, Located
from wheelkiln.toolchain.buildenv import BuildEnv

_ASSIGNMENT = r"""^(?:__version__|VERSION|version)\s*(?::\s*str\s*)?=\s*["']([^"']+)["']"""


def dynamic_version(project: Project, env: BuildEnv) -> str | None:
    if not (source := project.version):
        return None
    if source.file:
        return _from_file(project.root, source.file, source.pattern)
    env.package_directory("setuptools_scm", source.location)
    return _from_git(project.root, source)


def _from_file(root: Path, file: Located, pattern: Located | None) -> str:
    try:
        text = (root / file.text).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ConfigError(f"{file.text}: {error.strerror}.", at=file.location) from None
    if not (match := re.search(pattern.text if pattern else _ASSIGNMENT, text, re.MULTILINE)):
        message = f"no version was found in {file.text}."
        hint = "Give a pattern whose groups are the version, as in: pattern: 'VERSION \"(.+)\"'"
        raise ConfigError(message, hint, at=(pattern or file).location)
    return ".".join(filter(None, match.groups())) or match[0]


def _from_git(root: Path, source: VersionSource) -> str:
    from setuptools_scm import get_version

    try:
        return str(
            get_version(root=str(root), fallback_root=str(root), search_parent_directories=True)
        )
    except LookupError:
        message = f"the version comes from git, but {root} is in no git repository."
        hint = "Build from a clone or an sdist, or set SETUPTOOLS_SCM_PRETEND_VERSION."
        raise ConfigError(message, hint, at=source.location) from None
