"""A pure project in a git repository, and the files of what is built from it."""

import tarfile
import zipfile

from support.commands import run
from support.project import PYPROJECT

PURE = {"pyproject.toml": PYPROJECT, "wheelkiln.yaml": "{}", "demo/__init__.py": ""}
_OPTIONS = ("user.name=A", "user.email=a@example.org", "commit.gpgsign=false")


def git(directory, *arguments):
    options = (f for o in (*_OPTIONS, "protocol.file.allow=always") for f in ("-c", o))
    return run("git", *options, *arguments, cwd=directory).stdout


def commit(directory, *forced):
    git(directory, "init")
    git(directory, "add", ".")
    if forced:
        git(directory, "add", "--force", *forced)
    git(directory, "commit", "--allow-empty", "-m", "Files")


def built(project, kind, *arguments):
    """The files that are not metadata, and what the build said."""
    result = project.run(kind, *arguments)
    path = result.stdout.splitlines()[0]
    if kind == "wheel":
        with zipfile.ZipFile(path) as wheel:
            return {name for name in wheel.namelist() if ".dist-info/" not in name}, result.stderr
    with tarfile.open(path) as sdist:
        return {name.partition("/")[2] for name in sdist.getnames()} - {"PKG-INFO"}, result.stderr
