"""Makes virtual environments for build requirements. They never get a wheelkiln from an index.

`build.env.DefaultIsolatedEnv` does not serve: it is removed after one use, so that nothing would be
incremental, and it has only the running Python.
"""

import os
import shutil
import site
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from wheelkiln import console, process
from wheelkiln.cache import digest
from wheelkiln.errors import ConfigError
from wheelkiln.files import locked_build_directory, write_if_changed
from wheelkiln.toolchain.buildenv import BuildEnv, Python
from wheelkiln.toolchain.python.packages import parse_build_requirement

# A directory env-* in build_dir holds the virtual environment, and a marker that is written last.
_VENV = "venv"
_COMPLETE_MARKER = "complete"
_VENV_PYTHON = f"{_VENV}/Scripts/python.exe" if os.name == "nt" else f"{_VENV}/bin/python"
_SITE_PACKAGES_GLOB = "Lib/site-packages" if os.name == "nt" else "lib/python3*/site-packages"


def python_with_requirements(env: BuildEnv, requirements: Iterable[str]) -> str:
    """Return the path of a Python with these requirements, installing them if need be.

    It is of the version that `env` builds for. If that is the running Python, it sees the running
    environment's packages too, and only what that lacks is installed.
    """
    wanted = {text for text in requirements if _requirement_name(text) != "wheelkiln"}
    if env.other:
        return _isolated_environment(env.build_root_path, env.other, sorted(wanted))

    from build import check_dependency

    unmet = sorted(text for text in wanted if any(check_dependency(text)))
    if not unmet:
        return env.executable
    return _layered_environment(env, unmet)


def python_with_frameworks(
    env: BuildEnv, requirements: Iterable[str], sites: Sequence[Path]
) -> str:
    """Return the path of a Python with these requirements, which also imports from `sites`.

    Each of those holds a framework with its own requirements, and pip takes them as installed. The
    running environment is not seen, since its versions of those packages may not fit.
    """
    wanted = {text for text in requirements if _requirement_name(text) != "wheelkiln"}
    return _isolated_environment(env.build_root_path, env.installation, sorted(wanted), sites)


def site_packages_of(python: str) -> list[str]:
    """Return the site-packages directories of a Python that `python_with_requirements` returned."""
    prefix = Path(python).parent.parent
    return [str(directory) for directory in prefix.glob(_SITE_PACKAGES_GLOB)]


def import_directories(env: BuildEnv, python: str) -> list[str]:
    """Return the directories that a Python from `python_with_requirements` imports from."""
    if env.other:  # Its environment is isolated from the running one.
        return site_packages_of(python)
    return [*site_packages_of(python), *sys.path]


def search_path(env: BuildEnv, python: str) -> dict[str, str]:
    """Return the variable PATH for tools that run in the environment of `python`.

    That environment's programs come first, then the running one's, the shell's, and nvcc from PyPI.
    """
    directories = [os.path.dirname(python), process.scripts_directory(), *env.path]
    for site_directory in env.site_directories:
        for nvcc in Path(site_directory).glob("nvidia/cu*/bin/nvcc"):
            directories.append(str(nvcc.parent))
    without_repeats = dict.fromkeys(directories)
    return {"PATH": os.pathsep.join(without_repeats)}


def create(directory: Path, python: str) -> Path:
    """Make a virtual environment of that Python, with pip, and return its site-packages."""
    options = (f"--python={python}", "--no-setuptools", "--no-periodic-update")
    result = process.run((sys.executable, "-m", "virtualenv", *options, directory))
    if result.status:
        raise ConfigError(
            f"No environment could be made with {python}:",
            *result.output.splitlines()[-1:],
            "Install that Python, and put it on PATH.",
        )
    return next(directory.glob(_SITE_PACKAGES_GLOB))


def pip_install(python: Path, *arguments: str | Path, env: process.Changes | None = None) -> None:
    """Run `pip install` quietly, with the pip of that Python's own environment."""
    options = ("--quiet", "--disable-pip-version-check")
    process.check((python, "-m", "pip", "install", *options, *arguments), env=env)


def _layered_environment(env: BuildEnv, requirements: list[str]) -> str:
    """Return the Python of an environment that adds these requirements to the running one.

    The environment is made in build_dir, unless an earlier build left it there.
    """
    directory = env.build_root_path / f"env-{env.abi}-{digest(requirements)[:8]}"
    with locked_build_directory(directory):
        if not _is_complete(directory, base=sys.prefix):
            site_packages = _create_afresh(directory, env.executable)
            write_if_changed(site_packages / "wheelkiln-outer.pth", _outer_pth_text(env))
            _install_and_mark_complete(directory, requirements, base=sys.prefix)
    return str(directory / _VENV_PYTHON)


def _outer_pth_text(env: BuildEnv) -> str:
    """Return the text of a .pth file that makes the running environment's packages importable."""
    outer_sites = (*site.getsitepackages(), site.USER_SITE)
    return _pth_text(directory for directory in env.site_directories if directory in outer_sites)


def _pth_text(sites: Iterable[str | Path]) -> str:
    """Return the text of a .pth file that adds these directories, with their own .pth files."""
    return "".join(f"import site; site.addsitedir({str(directory)!a})\n" for directory in sites)


def _isolated_environment(
    build_root: Path, python: Python, requirements: list[str], sites: Sequence[Path] = ()
) -> str:
    """Return the Python of an environment that has only these requirements, and what `sites` hold.

    It sees nothing of the running environment, whose binaries would not load in another Python. It
    is made in build_dir, unless an earlier build left it there.
    """
    key = digest(("apart", requirements, *map(str, sites)))[:8]
    directory = build_root / f"env-{python.abi}-{key}"
    base = digest(tuple(python))
    with locked_build_directory(directory):
        if not _is_complete(directory, base=base):
            site_packages = _create_afresh(directory, python.executable)
            if sites:
                write_if_changed(site_packages / "wheelkiln-frameworks.pth", _pth_text(sites))
            _install_and_mark_complete(directory, requirements, base=base)
    return str(directory / _VENV_PYTHON)


def _is_complete(directory: Path, *, base: str) -> bool:
    """Return whether a directory has a finished environment that was made from the same Python.

    `base` identifies that Python.
    """
    try:
        recorded_base = (directory / _COMPLETE_MARKER).read_text()
        return recorded_base == base and (directory / _VENV_PYTHON).exists()
    except (OSError, ValueError):  # The marker is absent, or is no text.
        return False


def _create_afresh(directory: Path, python: str) -> Path:
    """Replace the environment in a directory with an empty one, and return its site-packages."""
    (directory / _COMPLETE_MARKER).unlink(missing_ok=True)
    shutil.rmtree(directory / _VENV, ignore_errors=True)
    return create(directory / _VENV, python)


def _install_and_mark_complete(directory: Path, requirements: Sequence[str], *, base: str) -> None:
    """Install requirements into a new environment, and record `base`, the Python it comes from."""
    if requirements:
        names = ", ".join(_requirement_name(text) for text in requirements)
        console.note(f"Installing {names} into {directory}")
        pip_install(directory / _VENV_PYTHON, "--", *requirements)
    write_if_changed(directory / _COMPLETE_MARKER, base)


def _requirement_name(requirement: str) -> str:
    """Return the name in a build requirement, in lower case. Raise ConfigError if it is invalid."""
    return parse_build_requirement(requirement).name.lower()
