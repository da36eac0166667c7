"""Makes the wheels of many cells in one run. A cell that fails does not stop the others."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from wheelkiln import console, process
from wheelkiln.audit import limits
from wheelkiln.config import OWN_BACKEND
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline import building, compilation, wheels
from wheelkiln.pipeline.artifacts import limit_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.outcome import FAILED, OK, OVER_LIMIT, REFUSED, Outcome
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.pipeline.wheels import Draft
from wheelkiln.planner.plan import LANGUAGES
from wheelkiln.source.contents import Contents

# Cells compile together once they can keep every job busy, so that the first wheels come early.
_SOURCES_FOR_EACH_JOB = 8
_MOST_AT_ONCE = 32  # Each holds a lock and a log open.


class Run:
    def __init__(self, count: int, directory: Path | None, *, provides: bool) -> None:
        """Of `count` cells in all, or 0 to show no count. `provides` is for build requirements."""
        self.outcomes: list[Outcome] = []
        self._count, self._directory, self._provides = count, directory, provides

    def make(self, cells: Sequence[Cell]) -> None:
        """The cells are of one project, and those of a variant follow each other."""
        with console.without_repeats():
            if cells[0].project.backend != OWN_BACKEND:
                for cell in cells:
                    self._with_other_backend(cell)
            else:
                for batch in _batches(self._drafts(cells)):
                    self._together(batch)

    def _with_other_backend(self, cell: Cell) -> None:
        began = time.monotonic()
        try:
            wheel = building.make_wheel(cell.located(), self._directory or cell.output_directory)
        except (WheelkilnError, OSError) as error:
            self._fail(cell, error, time.monotonic() - began)
        else:
            self._judge(Outcome(cell, OK, wheel, time.monotonic() - began))

    def _drafts(self, cells: Sequence[Cell]) -> Iterator[list[Draft]]:
        """For each variant that can be built in this process."""
        contents = Contents(cells[0].root, cells[0].project.declared_packages())
        for _, group in groupby(cells, lambda cell: cell.selection):
            variant, drafts = list(group), []
            if self._provides and self._ran_with_requirements(variant):
                continue
            for cell in variant:
                try:
                    drafts.append(wheels.draft(cell.located(), contents))
                except (WheelkilnError, OSError) as error:
                    self._fail(cell, error)
            yield drafts

    def _together(self, drafts: Sequence[Draft]) -> None:
        builds = {f"{d.cell.selection.name} {d.cell.python}": (d.cell, d.plan) for d in drafts}
        with compilation.compiled_together(builds) as executions:
            for draft, execution in zip(drafts, executions, strict=True):
                cell, began = draft.cell, time.monotonic()
                if not execution.failure:
                    with execution.keeping_failure():
                        directory = self._directory or cell.output_directory
                        wheel = wheels.complete(draft._replace(plan=execution.plan), directory)
                        BuildRecord.of(cell, wheel).write(wheel)
                seconds = execution.seconds + time.monotonic() - began
                if execution.failure:
                    self._fail(cell, execution.failure, seconds)
                else:
                    self._judge(Outcome(cell, OK, wheel, seconds, execution.taken))

    def _ran_with_requirements(self, variant: Sequence[Cell]) -> bool:
        """In another process, if this one lacks them."""
        pythons = (f"--python={_exactly(cell)}" for cell in variant)
        output = [f"--output={self._directory}"] if self._directory else []
        try:
            if not (again := building.with_requirements(variant[0], "wheel", "--json")):
                return False
            said = process.output((*again.command, *pythons, *output), env=again.variables)
        except (WheelkilnError, OSError) as error:
            for cell in variant:
                self._fail(cell, error)
            return True
        entries = {}
        with suppress(ValueError):  # It ended early, and has said why.
            entries = {entry["python"]: entry for entry in json.loads(said)["wheels"]}
        for cell in variant:
            entry = entries.get(cell.python)
            self._enter(Outcome.from_json(cell, entry) if entry else Outcome(cell, FAILED))
        return True

    def _judge(self, outcome: Outcome) -> None:
        assert outcome.wheel
        try:
            limits.enforce(outcome.wheel, limit_of(outcome.cell), quietly=True)
        except WheelkilnError as error:
            console.report(error)
            outcome = outcome._replace(verdict=OVER_LIMIT)
        self._enter(outcome)

    def _fail(self, cell: Cell, error: WheelkilnError | OSError, seconds: float = 0) -> None:
        console.report(error)
        verdict = REFUSED if isinstance(error, ConfigError) else FAILED
        self._enter(Outcome(cell, verdict, None, seconds))

    def _enter(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        if self._count:
            done = f"{len(self.outcomes)} of {self._count} cells done"
            console.note(f"{done}: {outcome.cell}, {outcome.verdict}")


def in_order_of(cells: Sequence[Cell], outcomes: Sequence[Outcome]) -> list[Outcome]:
    by_name = {str(outcome.cell): outcome for outcome in outcomes}
    return [by_name[str(cell)] for cell in cells]


def _exactly(cell: Cell) -> str:
    return cell.env.release + "t" * cell.python.endswith("t") if cell.env.other else cell.python


def _batches(variants: Iterator[list[Draft]]) -> Iterator[list[Draft]]:
    """One run of Ninja has one environment."""
    batch: list[Draft] = []
    sources = 0
    for drafts in filter(None, variants):
        if batch and drafts[0].plan.env != batch[0].plan.env:
            yield batch
            batch, sources = [], 0
        batch += drafts
        sources += sum(step.kind in LANGUAGES for step in drafts[0].plan.steps)
        enough = _SOURCES_FOR_EACH_JOB * compilation.jobs_of(drafts[0].cell).total
        if sources >= enough or len(batch) >= _MOST_AT_ONCE:
            yield batch
            batch, sources = [], 0
    if batch:
        yield batch
