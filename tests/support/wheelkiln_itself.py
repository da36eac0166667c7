"""wheelkiln as its users get it: as a wheel, and from a git URL."""

from pathlib import Path

from support.commands import run
from support.tools import REPOSITORY, require, uv

_AUTHOR = ("-c", "user.name=Given Family", "-c", "user.email=given@example.org")


def own_wheel(directory: Path) -> Path:
    run(uv(), "build", "--quiet", "--wheel", "--out-dir", directory, REPOSITORY)
    (wheel,) = directory.glob("*.whl")
    return wheel


def own_git_url(directory: Path) -> str:
    """A new repository with the working tree committed, so uncommitted edits are tested too."""
    git = require("git", "apt-get install git")
    run(git, "init", "--quiet", directory)
    snapshot = (git, "--git-dir", directory / ".git", "--work-tree", REPOSITORY)
    run(*snapshot, "add", ".", cwd=REPOSITORY)
    run(*snapshot, *_AUTHOR, "commit", "--quiet", "--no-gpg-sign", "-m", "Snapshot", cwd=REPOSITORY)
    return f"git+{directory.as_uri()}"


def commit_and_tag(directory: Path, tag: str) -> None:
    git = (require("git", "apt-get install git"), "-C", directory, *_AUTHOR)
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--allow-empty", "-m", "Release")
    run(*git, "tag", tag)
