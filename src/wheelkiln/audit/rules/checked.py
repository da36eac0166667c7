"""A sound wheel under `check`, with what its project expects of it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.audit.limits import Limit
from wheelkiln.config import Target
from wheelkiln.errors import Located


class Expected(NamedTuple):
    contents: Mapping[str, Sequence[Located]] = {}
    modules: Sequence[str] = ()
    targets: Sequence[Target] = ()
    capabilities: Sequence[str] | None = None  # None for a wheel without GPU code
    asker: str = ""  # of those capabilities
    provided_libs: Sequence[str] = ()


class Checked:
    """`expect` is told whether the wheel has GPU code, which shows what `auto` decided."""

    def __init__(
        self,
        path: Path,
        limit: Limit,
        baseline: Path | None,
        expect: Callable[[bool], Expected] | None,
    ) -> None:
        self.path, self.limit, self.baseline, self._expect = path, limit, baseline, expect

    @cached_property
    def breakdown(self) -> Breakdown:
        return break_down(self.path, with_dynamic=True)

    @cached_property
    def expected(self) -> Expected:
        return self._expect(bool(self.breakdown.libraries)) if self._expect else Expected()
