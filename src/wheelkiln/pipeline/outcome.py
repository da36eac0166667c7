"""How each cell of a run ended, and the table of them all."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from wheelkiln import console, sizes
from wheelkiln.errors import ConfigError, WheelkilnError, listing
from wheelkiln.pipeline.cell import Cell

OK, OVER_LIMIT, FAILED, REFUSED = "ok", "over the limit", "failed", "refused"


class Outcome(NamedTuple):
    cell: Cell
    verdict: str
    wheel: Path | None = None
    seconds: float = 0.0  # of its own steps and its packing, added up
    shared: int = 0  # objects that another cell had compiled

    @classmethod
    def from_json(cls, cell: Cell, entry: dict[str, Any]) -> Self:
        wheel = Path(entry["path"]) if entry["path"] else None
        return cls(cell, entry["verdict"], wheel, entry["seconds"], entry["shared"])

    def as_json(self) -> dict[str, Any]:
        return {
            "variant": self.cell.selection.name,
            "python": self.cell.python,
            "path": str(self.wheel) if self.wheel else None,
            "bytes": self.wheel.stat().st_size if self.wheel else None,
            "verdict": self.verdict,
            "seconds": round(self.seconds, 2),
            "shared": self.shared,
        }


def show_summary(outcomes: Sequence[Outcome]) -> None:
    console.note("\n".join(("", *_table(outcomes))))


def exit_code(outcomes: Sequence[Outcome]) -> int:
    faults = {outcome.verdict for outcome in outcomes} - {OK}
    return 0 if not faults else 2 if faults == {REFUSED} else 1


def require_all(outcomes: Sequence[Outcome]) -> None:
    if failed := [outcome for outcome in outcomes if outcome.verdict != OK]:
        kind = ConfigError if exit_code(outcomes) == 2 else WheelkilnError
        raise kind(
            f"No usable wheel was made of {listing(outcome.cell for outcome in failed)}.",
            "The reasons are above. The same command again does only what is left.",
        )


def _table(outcomes: Sequence[Outcome]) -> Iterator[str]:
    rows = [("Variant", "Python", "Size", "Verdict", "Reused objects", "Time")]
    for cell, verdict, wheel, seconds, shared in outcomes:
        size = sizes.rounded(wheel.stat().st_size) if wheel else ""
        name, time = cell.selection.name, f"{seconds:.1f} s"
        rows.append((name, cell.python, size, verdict, str(shared), time))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        columns = zip(row, "<<><>>", widths, strict=True)
        yield "  ".join(f"{text:{side}{width}}" for text, side, width in columns)
