"""Finds a version of Python: on PATH, with pyenv or uv, or among the installed toolchains."""

import glob
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.toolchain.buildenv import BuildEnv, Python, abi_of
from wheelkiln.toolchain.hosts.compilers import parse_version
from wheelkiln.toolchain.install import recipes

_PROBE = """
import json, sys, sysconfig
assert sys.implementation.name == "cpython"
abi = "cp3%d%s" % (sys.version_info[1], sys.abiflags)
release = "%d.%d.%d" % sys.version_info[:3]
suffix, include = sysconfig.get_config_var("EXT_SUFFIX"), sysconfig.get_path("include")
print(json.dumps([sys.executable, abi, release, suffix, include]))
"""


def find(env: BuildEnv, version: str) -> Python | None:
    """The first that has its headers, or else the first. `version` is such as 3.14t or 3.12.1."""
    programs = list(_programs(env, glob.escape(_without_patch(version).removesuffix("t"))))

    def search() -> tuple[Python | None, Files | None]:
        fitting: list[Python] = []
        for python in _working(programs):
            if _is(python, version):
                fitting.append(python)
                if python.has_headers:
                    break
        if not fitting:
            return None, None
        files = (file for each in fitting for file in (each.executable, each.header))
        return fitting[-1 if fitting[-1].has_headers else 0], (*programs, *files)

    if _is(running := Python.running(), version) and running.has_headers:
        return running
    answer = cached(("python", version, programs), search)
    return Python(*answer) if answer else running if _is(running, version) else None


def require(env: BuildEnv, version: str, location: Location | None = None) -> Python:
    recipe = recipes.python_recipe(_without_patch(version), location=location)
    if python := find(env, version):
        return python
    raise ConfigError(
        f"Python {version} was not found.",
        f"Install it: {recipe.install_command}",
        f"or put python{version} on PATH.",
        at=location,
    )


def every(env: BuildEnv) -> list[Python]:
    """For each version, the one that `find` gives. Oldest first."""
    names = (os.path.basename(path) for path in _programs(env, "3.*"))
    versions = {env.python, *(name.removeprefix("python") for name in names)}
    ordered = sorted(versions, key=lambda version: (parse_version(version), abi_of(version)))
    return [python for version in ordered if (python := find(env, version))]


def _without_patch(version: str) -> str:
    return re.sub(r"^(3\.\d+)\.\d+", r"\1", version)


def _is(python: Python, version: str) -> bool:
    return version in (python.version, python.release + "t" * python.version.endswith("t"))


def _programs(env: BuildEnv, number: str) -> Iterator[str]:
    """A name proves nothing: python3.14 may be free-threaded, or a shim that only fails."""
    for directory in _directories(env):
        paths = glob.glob(f"{glob.escape(os.path.abspath(directory))}/python{number}*")
        yield from sorted(path for path in paths if re.search(r"/python3\.\d+t?$", path))


def _directories(env: BuildEnv) -> Iterator[str]:
    yield from env.path
    named = env.variables.get
    data = named("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    # On PATH, pyenv and uv show only the versions that are selected.
    pyenv = f"{named('PYENV_ROOT') or os.path.expanduser('~/.pyenv')}/versions"
    for home in (pyenv, named("UV_PYTHON_INSTALL_DIR") or f"{data}/uv/python"):
        with suppress(OSError):
            newest_first = sorted(os.listdir(home), key=parse_version, reverse=True)
            yield from (f"{home}/{name}/bin" for name in newest_first)
    yield from (str(recipe.prefix / "bin") for recipe in recipes.pythons())


def _working(programs: list[str]) -> Iterator[Python]:
    for program in programs:
        with suppress(OSError, ValueError, TypeError, WheelkilnError):
            yield Python(*json.loads(process.check((program, "-I", "-c", _PROBE))))
