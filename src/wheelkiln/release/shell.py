"""What a release may take from the shell: where things are, and never how to compile."""

from collections.abc import Iterator, Sequence

from wheelkiln import console
from wheelkiln.config import OWN_BACKEND
from wheelkiln.config.variables import holds_flags
from wheelkiln.errors import ConfigError, Problem
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.record import environment_of

_WAY_OUT = ("A release follows from its files alone: unset the variable.",)


def account_for(cells: Sequence[Cell], *, builds_wheels: bool) -> None:
    """Stops for flags and for a variable that overrides a file, and announces all others."""
    refusals = [p.message for cell in cells for p in cell.settings.overrides_by_environment()]
    if builds_wheels:
        refusals += (message for cell in cells for message in _added_flags(cell))
    if refusals:
        raise ConfigError.of(Problem(text, None, _WAY_OUT) for text in dict.fromkeys(refusals))
    taken = {name: text for cell in cells for name, text in environment_of(cell).items()}
    for name, text in sorted(taken.items()):
        if not holds_flags(name):
            console.note(f"This release takes {name}={text} from the environment.")


def _added_flags(cell: Cell) -> Iterator[str]:
    if cell.project.backend == OWN_BACKEND and not cell.project.targets:
        return
    for name in filter(holds_flags, cell.settings.from_environment):
        if cell.env.variables[name].strip():
            yield f"${name} adds flags that no file of the project states."
