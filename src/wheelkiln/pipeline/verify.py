"""Installs a wheel into a new environment, away from the source tree, and tests it there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from wheelkiln import console, process
from wheelkiln.audit.breakdown import break_down
from wheelkiln.binary.dynamic import Dynamic
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.pipeline.cell import Cell
from wheelkiln.platforms import Platform
from wheelkiln.toolchain import virtualenvs
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.wheel.archive import open_archive
from wheelkiln.wheel.names import WheelName

_IMPORT = """
import importlib, sys
try:
    importlib.import_module(sys.argv[1])
except ImportError as error:
    sys.exit(f"ImportError: {error}")
"""
_LOAD = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"


def verify(artifact: Artifact) -> list[str]:
    """Gives what was tested."""
    wheel, cell = artifact.path.absolute(), artifact.cell
    modules, libraries = _contents(wheel)
    if not (name := WheelName.parse(wheel.name)).runs_on(Platform.of()):
        message = f"{wheel.name} does not run on this machine."
        raise ConfigError(message, "Verify it on its own.")
    smoke = cell.project.verify if cell else {}
    with TemporaryDirectory(prefix="wheelkiln-verify-") as folder:
        env, python = BuildEnv.current(Path(folder)), Path(folder, "venv/bin/python")
        site = virtualenvs.create(python.parents[1], _python_for(name, env, cell))
        virtualenvs.pip_install(python, wheel, *smoke.get("requires", ()))
        tests: dict[str, process.Command] = {
            **{f"import {name}": (python, "-I", "-c", _IMPORT, name) for name in modules},
            **{f"load {name}": (python, "-I", "-c", _LOAD, site / name) for name in libraries},
        }
        if cell and (command := smoke.get("command")):
            tests[" ".join(command)] = [w.replace("{project}", str(cell.root)) for w in command]
        for title, test in tests.items():
            console.note(f"{wheel.name}: {title}")
            if status := _run(test, python, env):
                message = f"{wheel.name} fails `{title}` with status {status}, once installed."
                hint = f"After an edit, build it again: {cell.wheel_command}" if cell else ""
                raise WheelkilnError(message, hint)
    return list(tests)


def _run(test: process.Command, python: Path, env: BuildEnv) -> int:
    variables = {"PYTHONPATH": "", "PYTHONSAFEPATH": "1", "VIRTUAL_ENV": str(python.parents[1])}
    variables["PATH"] = os.pathsep.join((str(python.parent), *env.path))
    return process.stream(
        test, lambda line: console.note(f"  {line.rstrip()}"), cwd=env.root, env=variables
    )


def _python_for(wheel: WheelName, env: BuildEnv, cell: Cell | None) -> str:
    if cell and not env.is_python(cell.python):
        return f"cpython{cell.python}"  # A release built it with that one.
    match = re.fullmatch(r"cp3(\d+t?)", wheel.tags[0].abi)
    return f"cpython3.{match[1]}" if match and match[0] != env.abi else env.executable


def _contents(wheel: Path) -> tuple[list[str], list[str]]:
    """The top-level packages and the extensions. Without extensions, the libraries."""
    with open_archive(wheel) as archive:
        names = [member.filename for member in archive.members]
    linked = break_down(wheel, with_dynamic=True).binaries
    packages = (m[1] for name in names if (m := re.fullmatch(r"(\w+)(/__init__)?\.py", name)))
    extensions = list(_extensions(linked))
    libraries = [name for name in linked if re.fullmatch(r"(\w+/)*lib\w+\.so", name)]
    # A plain library may need a driver, or another library first. Its package knows best.
    loadable = [
        n for n in libraries if not any(re.match("libcuda\\.", x) for x in linked[n].needed)
    ]
    return [*sorted(packages), *extensions], [] if extensions else loadable


def _extensions(linked: dict[str, Dynamic]) -> Iterator[str]:
    for name, linkage in linked.items():
        module = re.sub(r"^[^/]*\.data/p\w+lib/", "", name).partition(".")[0].replace("/", ".")
        if f"PyInit_{module.rpartition('.')[2]}" in linkage.exports:
            yield module
