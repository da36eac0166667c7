"""Asks git whether the tree that is to be released is clean and tagged."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from packaging.version import InvalidVersion, Version

from wheelkiln import console, process
from wheelkiln.errors import ConfigError, WheelkilnError, listing

_MAX_CHANGES_SHOWN = 10
# A pathspec for all of the project but the directories that wheelkiln writes to.
_ALL_BUT_OUTPUT = ("--", ".", ":!build", ":!dist")
# What may come before the version in a tag: a directory, and then a name with -, _ or @.
_TAG_PREFIX = re.compile(r"^(.*/)?([A-Za-z][\w.-]*?[-_@](?=v?\d+\.))?")


def clean_commit(root: Path, leftovers: Collection[str] = ()) -> str:
    """Return the hash of HEAD. Raise WheelkilnError if the project's files differ from it.

    build/ and dist/ do not count, and nor do the untracked files that `leftovers` names.
    """
    commit = _require_head(root)
    command = ("git", "status", "--porcelain", "--untracked-files=no", *_ALL_BUT_OUTPUT)
    changes = process.check(command, cwd=root).splitlines()
    for name in untracked(root):
        if name not in leftovers:
            changes.append(f"?? {name}")  # as `git status` shows it
    if changes:
        shown = [console.printable(change) for change in changes[:_MAX_CHANGES_SHOWN]]
        raise WheelkilnError(
            "The tree is not clean, so the release would not be what the commit is:",
            *shown,
            "Commit these, or list them in .gitignore.",
        )
    return commit


def untracked(root: Path) -> list[str]:
    """Return the files outside build/ and dist/ that git neither tracks nor ignores.

    They are relative to `root`. Another repository inside it is one name, with a final slash.
    """
    _require_head(root)
    command = ("git", "ls-files", "-z", "--others", "--exclude-standard", *_ALL_BUT_OUTPUT)
    names = process.check(command, cwd=root).split("\0")
    return [name for name in names if name]


def _require_head(root: Path) -> str:
    """Return the hash of HEAD. Raise ConfigError if there is no repository, or no commit."""
    result = process.run(("git", "rev-parse", "HEAD"), cwd=root)
    if result.status:
        first_line = result.stderr.splitlines()[:1]
        hint = "A release is made from a commit: run git init, and commit the project."
        raise ConfigError(f"git finds no commit in {root}:", *first_line, hint)
    return result.stdout.strip()


def require_tag(root: Path, version: str) -> str:
    """Return the tag on HEAD that names this version. Raise WheelkilnError if there is none."""
    tags_on_head = process.check(("git", "tag", "--points-at", "HEAD"), cwd=root).split()
    tag = _find_tag(version, tags_on_head)
    if tag:
        return tag

    all_tags = process.check(("git", "tag"), cwd=root).split()
    tag_elsewhere = _find_tag(version, all_tags)
    if tag_elsewhere:
        hints = [
            f"{tag_elsewhere} is on another commit. If that was released, raise the version.",
            f"If not, move the tag: git tag --force {tag_elsewhere}",
        ]
    else:
        hints = [f"Tag it: git tag v{version}"]
    state = f"is tagged {listing(tags_on_head)}" if tags_on_head else "has no tag"
    raise WheelkilnError(f"The version is {version}, but this commit {state}.", *hints)


def _find_tag(version: str, tags: list[str]) -> str | None:
    """Return the first tag that names a version. v1.0, 1.0, NAME-1.0 and DIR/v1.0 all name 1.0."""
    for tag in tags:
        with suppress(InvalidVersion):
            if Version(_TAG_PREFIX.sub("", tag)) == Version(version):
                return tag
    return None
