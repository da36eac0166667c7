"""What the building commands do with a cell, whichever backend the project has."""

import sys
from pathlib import Path

from wheelkiln import process
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline import compilation, requirements
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import BuildRecord


def make_wheel(cell: Cell, folder: Path, *, through_build: bool = False) -> Path:
    wheel = backend_of(cell).build_wheel(folder, through_build=through_build)
    BuildRecord.of(cell, wheel).write(wheel)
    return wheel


def make_wheel_apart(cell: Cell, folder: Path, source: Path) -> Path:
    """From the project in `source`, by this wheelkiln in another process, on the cell's Python."""
    from wheelkiln.toolchain import virtualenvs

    python = virtualenvs.on_python(cell.env, cell.python)
    command = (python, "-P", "-m", "wheelkiln", "-C", source, "wheel", "--through-build")
    arguments = (*cell.selection.arguments(), f"--output={folder}")
    lines: list[Path] = []

    def show(line: str) -> None:
        lines.append(Path(line.rstrip("\n")))
        sys.stderr.write(line)

    variables = virtualenvs.search_path(cell.env, python)
    if status := process.stream((*command, *arguments), show, env=variables):
        failure = ConfigError if status == ConfigError.exit_code else WheelkilnError
        raise failure(f"The build on Python {cell.python} failed.")
    return next(path for path in lines if path.suffix == ".whl" and path.parent == folder)


def make_binaries(cell: Cell) -> list[Path]:
    from wheelkiln.pipeline import editable

    with compilation.compiled(cell, compilation.plan(cell)) as plan:
        editable.refresh(cell, plan)
    return [cell.root / path for path in plan.binaries.values()]


def run_with_requirements(cell: Cell, *command: str) -> int | None:
    """Runs the command again where the build requirements are. None if they are here."""
    from wheelkiln.pipeline.frontend import Frontend
    from wheelkiln.toolchain.virtualenvs import search_path

    compilation.require_own_backend(cell)
    if (python := Frontend(cell).python_with(requirements.for_wheel(cell))) == cell.env.executable:
        return None
    again = (python, "-P", "-m", "wheelkiln", "-C", str(cell.root), *command)
    return process.attached(
        (*again, *cell.selection.arguments()), env=search_path(cell.env, python)
    )
