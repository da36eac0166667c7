"""What the building commands do with a cell, whichever backend the project has."""

from pathlib import Path
from typing import NamedTuple

from wheelkiln import process
from wheelkiln.pipeline import compilation, requirements
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.toolchain.buildenv import Python


def make_wheel(cell: Cell, directory: Path, *, through_build: bool = False) -> Path:
    wheel = backend_of(cell).build_wheel(directory, through_build=through_build)
    BuildRecord.of(cell, wheel).write(wheel)
    return wheel


def make_binaries(cell: Cell) -> list[Path]:
    from wheelkiln.pipeline import editable

    with compilation.compiled(cell, compilation.plan(cell)) as plan:
        editable.refresh(cell, plan)
    return [cell.root / path for path in plan.binaries.values()]


class Again(NamedTuple):
    """A call of this wheelkiln in another environment."""

    command: tuple[str, ...]
    variables: process.Changes


def with_requirements(cell: Cell, *arguments: str) -> Again | None:
    """The command where the cell's build requirements are. None if they are here."""
    compilation.require_own_backend(cell)
    if not (unmet := requirements.unmet(cell)):
        return None
    from wheelkiln.toolchain.python.virtualenvs import providing, search_path

    env = cell.env.for_python(Python.running())
    if (python := providing(env, unmet)) == env.executable:
        return None
    start = (python, "-P", "-m", "wheelkiln", "-C", str(cell.root))
    return Again((*start, *arguments, *cell.selection.arguments()), search_path(env, python))


def run_with_requirements(cell: Cell, *arguments: str) -> int | None:
    """Gives the status, or None if the command is still to be run here."""
    again = with_requirements(cell, *arguments)
    return process.attached(again.command, env=again.variables) if again else None
