"""Keeps what is private to one user or machine out of the configs that an import writes."""

import os
import re
from pathlib import Path

from wheelkiln.config.hiding import hide_url_credentials, is_secret_name
from wheelkiln.source.gitstatus import WorkingTree

# It matches a name, with the = or the space before its value.
_NAME_BEFORE_VALUE = re.compile(r"(?<![\w-])(?P<name>[\w-]+)[=: ](?!--)")
# Bazel sends these to its remote services, and they are how it is given a key.
_HEADER_OR_AUTHORIZATION = re.compile(r"(?i)_header$|auth(?!or$)|apikey")


class SharedFiles:
    """Knows which files everybody has who checks out a workspace."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace.resolve()
        self._trees: dict[Path, WorkingTree] = {}

    def reason_to_skip(self, file: Path) -> str | None:
        """Return the end of a sentence that says why a file is private, or None if it is not."""
        real_path = file.resolve()
        for path in (file.parent.resolve() / file.name, real_path):  # a symlink, and its target
            # It lies above the workspace if one repository holds several workspaces.
            top = Path(os.path.commonpath([self._workspace, path]))
            if top not in self._trees:
                self._trees[top] = WorkingTree(top, scopes=())
            tree = self._trees[top]
            if top != self._workspace and not tree.repository:
                return "is skipped: the file is outside the repository, so it may be private"
            if tree.git_status(path.relative_to(top).as_posix()).is_ignored:
                return "is skipped: git ignores the file, so it may be private"
        return None


def hide_secrets(text: str) -> str:
    """Return options with *** for a URL's password, and for a value that is named like a secret."""
    options = []
    for option in hide_url_credentials(text).split(" --"):
        options.append(_hide_value(option))
    return " --".join(options)


def _hide_value(option: str) -> str:
    """Return one option with *** for all that follows the first name of a secret in it."""
    for match in _NAME_BEFORE_VALUE.finditer(option):
        name = match["name"].replace("-", "_")
        if is_secret_name(name) or _HEADER_OR_AUTHORIZATION.search(name):
            return f"{option[: match.end()]}***"
    return option
