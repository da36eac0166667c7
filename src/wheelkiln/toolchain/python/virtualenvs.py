"""Python environments for build requirements. They never get a wheelkiln from an index.

`build.env.DefaultIsolatedEnv` does not serve: it is removed after one use, so that nothing would be
incremental, and it has only the running Python.
"""

import os
import shutil
import site
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from wheelkiln import console, process
from wheelkiln.cache import digest
from wheelkiln.config import PYPROJECT
from wheelkiln.errors import ConfigError
from wheelkiln.files import owned, write_if_changed
from wheelkiln.toolchain.buildenv import BuildEnv, Python

_PYTHON = "venv/Scripts/python.exe" if os.name == "nt" else "venv/bin/python"
_SITE = "Lib/site-packages" if os.name == "nt" else "lib/python3*/site-packages"


def providing(env: BuildEnv, requirements: Iterable[str]) -> str:
    """A Python with `requirements`. If it is the running one, it has this one's packages too."""
    wanted = [text for text in requirements if _name(text) != "wheelkiln"]
    if env.other:
        return _apart(env.root, env.other, sorted(set(wanted)))
    from build import check_dependency

    if not (missing := sorted({text for text in wanted if any(check_dependency(text))})):
        return env.executable
    directory = env.root / "build" / f"env-{env.abi}-{digest(missing)[:8]}"
    sites = [
        path for path in env.site_directories if path in (*site.getsitepackages(), site.USER_SITE)
    ]
    link = "".join(f"import site; site.addsitedir({path!a})\n" for path in sites)
    with owned(directory):
        if not _is_complete(directory, sys.prefix):
            write_if_changed(_create(directory, env.executable) / "wheelkiln-outer.pth", link)
            _install(directory, missing, sys.prefix)
    return str(directory / _PYTHON)


def site_of(python: str) -> list[str]:
    """The site-packages of a Python that `providing` gave."""
    return [*map(str, Path(python).parents[1].glob(_SITE))]


def import_directories(env: BuildEnv, python: str) -> list[str]:
    return [*site_of(python), *(() if env.other else sys.path)]


def _apart(root: Path, python: Python, requirements: Sequence[str]) -> str:
    """Nothing of the running environment is in it: its binaries are for another Python."""
    directory = root / "build" / f"env-{python.abi}-{digest(('apart', requirements))[:8]}"
    with owned(directory):
        if not _is_complete(directory, stamp := digest(tuple(python))):
            _create(directory, python.executable)
            _install(directory, requirements, stamp)
    return str(directory / _PYTHON)


def search_path(env: BuildEnv, python: str) -> dict[str, str]:
    """PATH with the programs of that environment and of this one, nvcc from PyPI included."""
    nvidia = (
        str(p)
        for directory in env.site_directories
        for p in Path(directory).glob("nvidia/cu*/bin/nvcc")
    )
    directories = (os.path.dirname(python), process.scripts_directory(), *env.path)
    return {"PATH": os.pathsep.join(dict.fromkeys((*directories, *map(os.path.dirname, nvidia))))}


def create(directory: Path, python: str) -> Path:
    """An environment with pip. Gives its site-packages."""
    options = (f"--python={python}", "--no-setuptools", "--no-periodic-update")
    answer = process.run((sys.executable, "-m", "virtualenv", *options, directory))
    if answer.status:
        raise ConfigError(
            f"No environment could be made with {python}:",
            *answer.output.splitlines()[-1:],
            "Install that Python, and put it on PATH.",
        )
    return next(directory.glob(_SITE))


def pip_install(python: Path, *arguments: str | Path, env: process.Changes | None = None) -> None:
    options = ("--quiet", "--disable-pip-version-check")
    process.check((python, "-m", "pip", "install", *options, *arguments), env=env)


def _create(directory: Path, python: str) -> Path:
    (directory / "complete").unlink(missing_ok=True)
    shutil.rmtree(directory / "venv", ignore_errors=True)
    return create(directory / "venv", python)


def _install(directory: Path, requirements: Sequence[str], stamp: str) -> None:
    if requirements:
        console.note(f"Installing {', '.join(map(_name, requirements))} into {directory}")
        pip_install(directory / _PYTHON, "--", *requirements)
    write_if_changed(directory / "complete", stamp)


def _is_complete(directory: Path, stamp: str) -> bool:
    with suppress(OSError, ValueError):
        return (directory / "complete").read_text() == stamp and (directory / _PYTHON).exists()
    return False


def _name(requirement: str) -> str:
    try:
        return Requirement(requirement).name.lower()
    except (InvalidRequirement, TypeError):
        message = f"{requirement!r} in build-system.requires is not a requirement."
        raise ConfigError(message, at=PYPROJECT) from None
