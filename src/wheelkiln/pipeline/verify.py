"""Installs a wheel into a new environment, away from the source tree, and tests it there."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from wheelkiln import console, process
from wheelkiln.audit.rules.project import linkages
from wheelkiln.binary.elf import Linkage
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline.artifacts import Artifact
from wheelkiln.toolchain import virtualenvs
from wheelkiln.toolchain.interpreter import running_abi, this_cpu
from wheelkiln.wheel.archive import open_archive

_IMPORT = """
import importlib, sys
try:
    importlib.import_module(sys.argv[1])
except ImportError as error:
    sys.exit(f"ImportError: {error}")
"""
_LOAD = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"


def runs_here(wheel: Path) -> bool:
    platform = wheel.stem.rpartition("-")[2]
    return platform == "any" or ("linux" in platform and platform.endswith(this_cpu()))


def verify(artifact: Artifact) -> list[str]:
    """Gives what was tested."""
    wheel, cell = artifact.path.absolute(), artifact.cell
    modules, libraries = _contents(wheel)
    if not runs_here(wheel):
        raise ConfigError(
            f"{wheel.name} does not run on this machine.", None, "Verify it on its own."
        )
    smoke = cell.project.verify if cell else {}
    with TemporaryDirectory(prefix="wheelkiln-verify-") as folder:
        python = Path(folder, "venv/bin/python")
        site = virtualenvs.create(python.parents[1], _python_for(wheel))
        virtualenvs.pip_install(python, wheel, *smoke.get("requires", ()))
        tests: dict[str, process.Command] = {
            **{f"import {name}": (python, "-I", "-c", _IMPORT, name) for name in modules},
            **{f"load {name}": (python, "-I", "-c", _LOAD, site / name) for name in libraries},
        }
        if cell and (command := smoke.get("command")):
            tests[" ".join(command)] = [
                word.replace("{project}", str(cell.root)) for word in command
            ]
        path = os.pathsep.join((str(python.parent), *os.get_exec_path()))
        env = {
            "PATH": path,
            "VIRTUAL_ENV": str(python.parents[1]),
            "PYTHONPATH": "",
            "PYTHONSAFEPATH": "1",
        }
        for title, test in tests.items():
            console.note(f"{wheel.name}: {title}")
            if status := process.stream(
                test, lambda line: console.note(f"  {line.rstrip()}"), cwd=Path(folder), env=env
            ):
                raise WheelkilnError(
                    f"{wheel.name} fails `{title}` with status {status}, once installed.",
                    None,
                    f"After an edit, build it again: {cell.wheel_command}" if cell else "",
                )
    return list(tests)


def _python_for(wheel: Path) -> str:
    abi = wheel.stem.split("-")[-2:][0]
    if abi == running_abi() or not (match := re.fullmatch(r"cp3(\d+t?)", abi)):
        return sys.executable
    return f"cpython3.{match[1]}"


def _contents(wheel: Path) -> tuple[list[str], list[str]]:
    """The top-level packages and the extensions. Without extensions, the libraries."""
    with open_archive(wheel) as archive:
        names = [member.filename for member in archive.members]
        linked = linkages(archive, [])
    packages = (m[1] for name in names if (m := re.fullmatch(r"(\w+)(/__init__)?\.py", name)))
    extensions = list(_extensions(linked))
    libraries = [name for name in linked if re.fullmatch(r"(\w+/)*lib\w+\.so", name)]
    # A plain library may need a driver, or another library first. Its package knows best.
    loadable = [
        n for n in libraries if not any(re.match("libcuda\\.", x) for x in linked[n].needed)
    ]
    return [*sorted(packages), *extensions], [] if extensions else loadable


def _extensions(linked: dict[str, Linkage]) -> Iterator[str]:
    for name, linkage in linked.items():
        module = re.sub(r"^[^/]*\.data/p\w+lib/", "", name).partition(".")[0].replace("/", ".")
        if f"PyInit_{module.rpartition('.')[2]}" in linkage.exports:
            yield module
