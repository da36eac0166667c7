"""Makes a job's wheel or sdist, with whichever backend the project has."""

import sys
from pathlib import Path

from wheelkiln import process
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline import record
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.interpreter import running_abi


def make_wheel(cell: Cell, folder: Path, *, through_build: bool = False) -> Path:
    if cell.is_foreign:
        from wheelkiln.pipeline.backends import other

        wheel = other.build_wheel(cell, folder)
    elif through_build:
        from wheelkiln.pipeline import frontend

        wheel = frontend.build_own(cell, "wheel", folder)
    else:
        from wheelkiln.pipeline import wheels

        wheel = wheels.build_wheel(cell, folder)
    record.write_record(cell, wheel)
    return wheel


def make_sdist(cell: Cell, folder: Path, *, through_build: bool = False) -> Path:
    if cell.is_foreign:
        from wheelkiln.pipeline.backends import other

        return other.build_sdist(cell, folder)
    if through_build:
        from wheelkiln.pipeline import frontend

        return frontend.build_own(cell, "sdist", folder)
    from wheelkiln.pipeline import sdists

    return sdists.build_sdist(cell, folder)


def is_running(version: str) -> bool:
    return f"cp{version.replace('.', '')}" == running_abi()


def wheel_on_python(cell: Cell, version: str, folder: Path, home: Path) -> Path:
    """Built by this wheelkiln under another Python, whose environment is kept in `home`."""
    from wheelkiln.toolchain import virtualenvs

    python = sys.executable if is_running(version) else virtualenvs.on_python(home, version)
    command = (python, "-P", "-m", "wheelkiln", "-C", cell.root, "wheel", "--through-build")
    lines: list[str] = []

    def show(line: str) -> None:
        lines.append(line.rstrip("\n"))
        sys.stderr.write(line)

    arguments = (*cell.selection.arguments(), f"--output={folder}")
    status = process.stream((*command, *arguments), show, env=virtualenvs.search_path(python))
    if status:
        raise (ConfigError if status == 2 else WheelkilnError)(
            f"The build on Python {version} failed."
        )
    return next(
        Path(line) for line in lines if line.endswith(".whl") and Path(line).parent == folder
    )
