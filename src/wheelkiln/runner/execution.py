"""A plan on its way to being carried out."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from functools import cached_property
from typing import TextIO

from wheelkiln.errors import WheelkilnError
from wheelkiln.planner.plan import Plan, Step
from wheelkiln.runner.staleness.schedule import Schedule


class Execution:
    def __init__(self, plan: Plan, name: str = "") -> None:
        """`name` tells it from others in the same run."""
        self.plan, self.label = plan, f"{name}: " if name else ""
        self.pending: list[Step] = []
        self.failure: WheelkilnError | OSError | None = None
        self.seconds = 0.0  # of its own steps, added up
        self.taken = 0  # objects that other cells had compiled
        self._has_log = False

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.plan)

    @contextmanager
    def keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except (WheelkilnError, OSError) as error:
            self.failure = error

    def settle(self, outputs: Set[str]) -> None:
        self.pending = [step for step in self.pending if step.output not in outputs]

    def open_log(self) -> TextIO:
        path, adds = self.plan.root / self.plan.directory / "build.log", self._has_log
        self._has_log = True
        return path.open("a" if adds else "w", encoding="utf-8")
