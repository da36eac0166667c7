"""Decides what a release may take from the shell: where things are, and never how to compile."""

from collections.abc import Sequence

from wheelkiln import console
from wheelkiln.config.variables import holds_flags
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.pipeline.backends import backend_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import environment_of

_WAY_OUT = "A release follows from its files alone: unset the variable."


def check_environment(cells: Sequence[Cell], *, builds_wheels: bool) -> None:
    """Refuse variables that add flags or override a file, and announce the others that are used."""
    refusals = []
    for cell in cells:
        refusals += [problem.message for problem in cell.settings.overrides_by_environment()]
    if builds_wheels:
        for cell in cells:
            for name in _list_flag_variables(cell):
                refusals.append(f"${name} adds flags that no file of the project states.")
    if refusals:
        distinct = dict.fromkeys(refusals)
        raise ConfigError.of(Problem(message, hints=(_WAY_OUT,)) for message in distinct)

    used: dict[str, str] = {}
    for cell in cells:
        used |= environment_of(cell)
    for name, text in sorted(used.items()):
        if not holds_flags(name):
            console.note(f"This release takes {name}={text} from the environment.")


def _list_flag_variables(cell: Cell) -> list[str]:
    """Return the names of the variables, such as CFLAGS, that would add flags to a cell's build."""
    if backend_of(cell.project).is_own and not cell.project.targets:  # Nothing is compiled.
        return []
    names = []
    for name in cell.settings.from_environment:
        if holds_flags(name) and cell.env.variables[name].strip():
            names.append(name)
    return names
