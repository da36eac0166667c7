"""How each cell of a run ended, and the table of them all."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from wheelkiln import console, sizes
from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, WheelkilnError, listing
from wheelkiln.pipeline.cell import Cell

OK = "ok"
OVER_LIMIT = "over the limit"
FAILED = "failed"
REFUSED = "refused"  # Its settings or the project cannot be used.

# These are the columns of the table, each with its alignment in a format string.
_COLUMNS = {
    "Variant": "<",
    "Python": "<",
    "Size": ">",
    "Verdict": "<",
    "Reused objects": ">",
    "Time": ">",
}


class Outcome(NamedTuple):
    """How one cell of a run ended."""

    cell: Cell
    verdict: str
    wheel: Path | None = None  # It is kept even if it is over the limit.
    seconds: float = 0.0  # of its own steps and its packing, added up
    shared: int = 0  # how many objects another cell had compiled for it

    @property
    def parts(self) -> list[Path]:
        """The files of the wheel's parts, if it was split."""
        if not self.wheel or not self.cell.settings[settings.SPLIT]:
            return []
        from wheelkiln.wheel.parts import parts_beside

        return parts_beside(self.wheel)

    @classmethod
    def from_json(cls, cell: Cell, entry: dict[str, Any]) -> Self:
        """Read what `as_json` gave in another process."""
        wheel = Path(entry["path"]) if entry["path"] else None
        return cls(cell, entry["verdict"], wheel, entry["seconds"], entry["shared"])

    def as_json(self) -> dict[str, Any]:
        """Return its entry in the output of `wheel --json`."""
        return {
            "variant": self.cell.selection.name,
            "python": str(self.cell.python),
            "path": str(self.wheel) if self.wheel else None,
            "bytes": self.wheel.stat().st_size if self.wheel else None,
            "verdict": self.verdict,
            "seconds": round(self.seconds, 2),
            "shared": self.shared,
            **({"parts": [str(part) for part in self.parts]} if self.parts else {}),
        }


def show_summary(outcomes: Sequence[Outcome]) -> None:
    """Print a table with one row for each cell."""
    rows = [list(_COLUMNS), *map(_row, outcomes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [""]
    for row in rows:
        columns = zip(row, _COLUMNS.values(), widths, strict=True)
        lines.append("  ".join(f"{text:{side}{width}}" for text, side, width in columns))
    console.note("\n".join(lines))


def exit_code(outcomes: Sequence[Outcome]) -> int:
    """Return 0 if all cells are fine, 2 if the others were all refused, and otherwise 1."""
    faults = {outcome.verdict for outcome in outcomes} - {OK}
    if not faults:
        return 0
    return ConfigError.exit_code if faults == {REFUSED} else WheelkilnError.exit_code


def require_all(outcomes: Sequence[Outcome]) -> None:
    """Raise an error that names every cell without a usable wheel, if there is any."""
    failed = [outcome.cell for outcome in outcomes if outcome.verdict != OK]
    if not failed:
        return
    error_class = ConfigError if exit_code(outcomes) == ConfigError.exit_code else WheelkilnError
    raise error_class(
        f"No usable wheel was made of {listing(failed)}.",
        "The reasons are above. The same command again does only what is left.",
    )


def _row(outcome: Outcome) -> list[str]:
    """Return the text of one cell's row in the table, in the order of the columns."""
    return [
        outcome.cell.selection.name,
        str(outcome.cell.python),
        sizes.rounded(outcome.wheel.stat().st_size) if outcome.wheel else "",
        outcome.verdict,
        str(outcome.shared),
        f"{outcome.seconds:.1f} s",
    ]
