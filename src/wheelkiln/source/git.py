"""What git says about the tree that is to be released."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from packaging.version import InvalidVersion, Version

from wheelkiln import console, process
from wheelkiln.errors import ConfigError, WheelkilnError, listing

_SHOWN = 10
_OUTSIDE_OUTPUT = ("--", ".", ":!build", ":!dist")
_TAG_PREFIX = re.compile(r"^(.*/)?([A-Za-z][\w.-]*?[-_@](?=v?\d+\.))?")


def clean_commit(root: Path, leftovers: Collection[str] = ()) -> str:
    """The commit that the project's files are exactly. Its own output does not count."""
    commit = _head(root)
    status = ("git", "status", "--porcelain", "--untracked-files=no")
    changed = process.check((*status, *_OUTSIDE_OUTPUT), cwd=root).splitlines()
    if changes := [*changed, *(f"?? {name}" for name in untracked(root) if name not in leftovers)]:
        raise WheelkilnError(
            "The tree is not clean, so the release would not be what the commit is:",
            *map(console.printable, changes[:_SHOWN]),
            "Commit these, or list them in .gitignore.",
        )
    return commit


def untracked(root: Path) -> list[str]:
    """Relative to `root`. Another repository inside it is one name, with a final slash."""
    _head(root)
    command = ("git", "ls-files", "-z", "--others", "--exclude-standard", *_OUTSIDE_OUTPUT)
    return list(filter(None, process.check(command, cwd=root).split("\0")))


def _head(root: Path) -> str:
    head = process.run(("git", "rev-parse", "HEAD"), cwd=root)
    if head.status:
        hint = "A release is made from a commit: run git init, and commit the project."
        raise ConfigError(f"git finds no commit in {root}:", *head.stderr.splitlines()[:1], hint)
    return head.stdout.strip()


def require_tag(root: Path, version: str) -> str:
    tags = process.check(("git", "tag", "--points-at", "HEAD"), cwd=root).split()
    if tag := _tag_of(version, tags):
        return tag
    found = f"is tagged {listing(tags)}" if tags else "has no tag"
    hints = [f"Tag it: git tag v{version}"]
    if taken := _tag_of(version, process.check(("git", "tag"), cwd=root).split()):
        hints = [
            f"{taken} is on another commit. If that was released, raise the version.",
            f"If not, move the tag: git tag --force {taken}",
        ]
    raise WheelkilnError(f"The version is {version}, but this commit {found}.", *hints)


def _tag_of(version: str, tags: list[str]) -> str | None:
    """v1.0, 1.0, NAME-1.0 and DIRECTORY/v1.0 all match."""
    for tag in tags:
        with suppress(InvalidVersion):
            if Version(_TAG_PREFIX.sub("", tag)) == Version(version):
                return tag
    return None
