"""`gpus`: whether a wheel runs on the GPUs that are required of it."""

from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.console import printable
from wheelkiln.errors import Location, Problem
from wheelkiln.gpu.nvidia import coverage


class GpuReport(NamedTuple):
    breakdown: Breakdown
    problems: list[Problem]


def gpu_report(path: Path, required: Set[int], *, must_be_native: bool) -> GpuReport:
    wheel = break_down(path)
    return GpuReport(wheel, list(_shortfalls(wheel, [(gpu, must_be_native) for gpu in required])))


def _shortfalls(wheel: Breakdown, wanted: list[tuple[int, bool]]) -> Iterator[Problem]:
    location = Location(str(wheel.path))
    for name, fault in wheel.unreadable.items():
        yield Problem(f"{printable(f'{name} {fault}')}. Where it runs is unknown.", location)
    if wanted and not wheel.libraries and not wheel.unreadable:
        yield Problem("has no GPU code, and --require asks for some.", location)
    for name, gpu, verdict in coverage.shortfalls(wheel.libraries, wanted):
        yield Problem(f"{printable(name)} is {verdict} on {coverage.named([gpu])}.", location)
